//! Where a volume or a snapshot is.

use berth_model::annotations::{SOURCE_AFFINITY, parse_source_affinity};
use berth_model::{NodeSet, SnapshotContent, Volume};
use berth_sdk::{Cluster, Link, Result};

use super::record;
use super::resolve::Resolution;
use crate::config::Config;
use crate::lookups::Lookups;
use crate::resources::{BY_IMPORTED_HANDLE, BY_TAKEN_HANDLE, BY_VOLUME_HANDLE};
use crate::rows::Data;
use crate::topology;

const MANAGED_BY: &str = "snapshot.storage.kubernetes.io/managed-by";

/// What a topology rests on, which bears on how strongly it binds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Witness {
    /// The driver itself says where the snapshot can be restored.
    Declared,
    /// The source volume's affinity, seen or recorded, or the driver's own record.
    Volume,
    /// The node that took the snapshot. On zonal storage it is an arbitrary one.
    ManagedBy,
}

pub struct Evidence {
    pub links: Vec<Link>,
    pub resolution: Resolution,
}

type Clue = fn(&SnapshotContent, &mut Cluster) -> Result<Option<Evidence>>;

/// What a content can show about itself, best first.
const DIRECT_CLUES: [Clue; 3] = [declared, recorded, source_volume];

pub fn of_volume(volume: &Volume, cluster: &mut Cluster, config: &Config) -> Evidence {
    let direct = by_affinity(volume);
    let csi = volume.spec.csi.as_ref().filter(|_| !direct.is_located());
    let recorded = csi.and_then(|csi| record::find(&csi.driver, Data::Volume, &csi.volume_handle, cluster, config));
    recorded.map_or(direct, |evidence| evidence.reached_from(Link::to(volume, "no node affinity")))
}

fn by_affinity(volume: &Volume) -> Evidence {
    let (note, resolution) = match volume.spec.node_affinity.required.as_ref().and_then(topology::of_selector) {
        Some(nodes) => ("its node affinity says where", Resolution::At(nodes, Witness::Volume)),
        None => ("no node affinity", Resolution::Anywhere("the source volume is not tied to any node")),
    };
    Evidence { links: vec![Link::to(volume, note)], resolution }
}

pub fn of_content(content: &SnapshotContent, cluster: &mut Cluster, config: &Config) -> Result<Evidence> {
    let mut evidence = None;
    for clue in DIRECT_CLUES {
        evidence = evidence.map_or_else(|| clue(content, cluster), |found| Ok(Some(found)))?;
    }
    let others = if evidence.is_none() { with_same_handle(content, cluster)? } else { Vec::new() };
    let by_others = |clue: Clue, cluster: &mut Cluster| -> Result<Option<Evidence>> {
        for other in &others {
            if let Some(evidence) = clue(other, cluster)? {
                let note = format!("shares snapshot handle {} with another content", content.snapshot_handle());
                return Ok(Some(evidence.reached_from(Link::to(content, note))));
            }
        }
        Ok(None)
    };
    for clue in DIRECT_CLUES {
        evidence = evidence.map_or_else(|| by_others(clue, cluster), |found| Ok(Some(found)))?;
    }
    let mut unrecorded = None;
    // A driver with records of its own may give its volumes no affinity, though they are on a node.
    if evidence.as_ref().is_none_or(|found| !found.is_located() && record::has_any(&content.spec.driver, config)) {
        unrecorded = evidence.map(|found| Evidence { resolution: Resolution::Unknown, ..found });
        evidence = by_handle(content, cluster, config)?;
    }
    if let Some(evidence) = evidence.or(by_others(managed_by, cluster)?) {
        return Ok(evidence);
    }
    let unknown =
        || Evidence { links: vec![Link::to(content, "no volume has its handle")], resolution: Resolution::Unknown };
    Ok(managed_by(content, cluster)?.or(unrecorded).unwrap_or_else(unknown))
}

/// What the snapshot's handle tells, by itself or through the driver's records.
fn by_handle(content: &SnapshotContent, cluster: &mut Cluster, config: &Config) -> Result<Option<Evidence>> {
    let (driver, handle) = (&content.spec.driver, content.snapshot_handle());
    let inner = record::split_handle(driver, handle, config).map(|(volume, _)| volume);
    let volume = volume_with_handle(driver, inner.unwrap_or_default(), cluster)?;
    let evidence = (volume.as_ref().map(by_affinity).filter(Evidence::is_located))
        .or_else(|| record::find(driver, Data::Snapshot, handle, cluster, config))
        .or_else(|| {
            record::find(driver, Data::Volume, inner.unwrap_or(&content.spec.source.volume_handle), cluster, config)
        });
    Ok(evidence.map(|evidence| evidence.reached_from(Link::to(content, format!("has snapshot handle {handle}")))))
}

impl Evidence {
    fn on(content: &SnapshotContent, note: String, nodes: NodeSet, witness: Witness) -> Self {
        Self { links: vec![Link::to(content, note)], resolution: Resolution::At(nodes, witness) }
    }

    fn is_located(&self) -> bool {
        matches!(self.resolution, Resolution::At(..))
    }

    fn reached_from(mut self, link: Link) -> Self {
        self.links.insert(0, link);
        self
    }
}

fn declared(content: &SnapshotContent, _: &mut Cluster) -> Result<Option<Evidence>> {
    let nodes = topology::of_terms(&content.spec.node_affinity);
    Ok(nodes.map(|nodes| Evidence::on(content, "its spec.nodeAffinity says where".into(), nodes, Witness::Declared)))
}

fn recorded(content: &SnapshotContent, cluster: &mut Cluster) -> Result<Option<Evidence>> {
    let nodes =
        cluster.annotation(content, SOURCE_AFFINITY, parse_source_affinity).as_ref().and_then(topology::of_selector);
    Ok(nodes.map(|nodes| Evidence::on(content, format!("its {SOURCE_AFFINITY} says where"), nodes, Witness::Volume)))
}

/// By handle, never by the snapshot's source claim, whose name may have been reused.
fn source_volume(content: &SnapshotContent, cluster: &mut Cluster) -> Result<Option<Evidence>> {
    let handle = &content.spec.source.volume_handle;
    let link = Link::to(content, format!("taken of volume handle {handle}"));
    Ok(volume_with_handle(&content.spec.driver, handle, cluster)?.map(|volume| by_affinity(&volume).reached_from(link)))
}

pub fn volume_with_handle(driver: &str, handle: &str, cluster: &Cluster) -> Result<Option<Volume>> {
    if handle.is_empty() {
        return Ok(None);
    }
    let volumes = cluster.find::<Volume>(BY_VOLUME_HANDLE, &[driver, handle])?;
    Ok(volumes.into_iter().min_by_key(|volume| volume.spec.node_affinity.required.is_none()))
}

fn managed_by(content: &SnapshotContent, _: &mut Cluster) -> Result<Option<Evidence>> {
    let node = content.metadata.labels.get(MANAGED_BY).filter(|node| !node.is_empty());
    let note = format!("its label {MANAGED_BY} says where");
    Ok(node.map(|node| Evidence::on(content, note, NodeSet::Names(vec![node.into()]), Witness::ManagedBy)))
}

/// The other contents that stand for the same snapshot.
fn with_same_handle(content: &SnapshotContent, cluster: &Cluster) -> Result<Vec<SnapshotContent>> {
    let handle = content.snapshot_handle();
    if handle.is_empty() {
        return Ok(Vec::new());
    }
    let key = [content.spec.driver.as_str(), handle];
    let mut others = cluster.find::<SnapshotContent>(BY_TAKEN_HANDLE, &key)?;
    let imported = cluster.find::<SnapshotContent>(BY_IMPORTED_HANDLE, &key)?;
    others.extend(imported.into_iter().filter(|other| other.status.snapshot_handle.is_empty()));
    others.retain(|other| other.metadata.name != content.metadata.name);
    Ok(others)
}
