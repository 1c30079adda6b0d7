//! Where a volume or a snapshot is.

use berth_model::annotations::{SOURCE_AFFINITY, parse_source_affinity};
use berth_model::{SnapshotContent, Volume};

use super::resolve::Resolution;
use crate::Link;
use crate::declarations::{BY_IMPORTED_HANDLE, BY_TAKEN_HANDLE, BY_VOLUME_HANDLE};
use crate::place::Place;
use crate::reader::{Reader, Result};

const MANAGED_BY: &str = "snapshot.storage.kubernetes.io/managed-by";

/// What a place rests on, which bears on how strongly it binds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// The driver itself says where the snapshot can be restored.
    Declared,
    /// The source volume's affinity, seen or recorded.
    Volume,
    /// The node that took the snapshot. On zonal storage it is an arbitrary one.
    ManagedBy,
}

pub struct Evidence {
    pub links: Vec<Link>,
    pub resolution: Resolution,
}

type Rule = fn(&SnapshotContent, &mut Reader) -> Result<Option<Evidence>>;

/// What a content can show about itself, best first.
const DIRECT_RULES: [Rule; 3] = [declared, recorded, source_volume];

pub fn of_volume(volume: &Volume) -> Evidence {
    let (note, resolution) = match volume.spec.node_affinity.required.as_ref().and_then(Place::of_selector) {
        Some(place) => ("its node affinity says where", Resolution::At(place, Basis::Volume)),
        None => ("no node affinity", Resolution::NoLimit("the source volume is not tied to any node")),
    };
    Evidence { links: vec![Link::to(volume, note)], resolution }
}

pub fn of_content(content: &SnapshotContent, reader: &mut Reader) -> Result<Evidence> {
    for rule in DIRECT_RULES {
        if let Some(evidence) = rule(content, reader)? {
            return Ok(evidence);
        }
    }
    let twins = twins_of(content, reader)?;
    for rule in DIRECT_RULES.into_iter().chain([managed_by as Rule]) {
        for twin in &twins {
            if let Some(evidence) = rule(twin, reader)? {
                let note = format!("shares snapshot handle {} with another content", content.snapshot_handle());
                return Ok(evidence.reached_from(Link::to(content, note)));
            }
        }
    }
    let unknown =
        || Evidence { links: vec![Link::to(content, "no volume has its handle")], resolution: Resolution::Unknown };
    Ok(managed_by(content, reader)?.unwrap_or_else(unknown))
}

impl Evidence {
    fn on(content: &SnapshotContent, note: String, place: Place, basis: Basis) -> Self {
        Self { links: vec![Link::to(content, note)], resolution: Resolution::At(place, basis) }
    }

    fn reached_from(mut self, link: Link) -> Self {
        self.links.insert(0, link);
        self
    }
}

fn declared(content: &SnapshotContent, _: &mut Reader) -> Result<Option<Evidence>> {
    let place = Place::of_topology(&content.spec.node_affinity);
    Ok(place.map(|place| Evidence::on(content, "its spec.nodeAffinity says where".into(), place, Basis::Declared)))
}

fn recorded(content: &SnapshotContent, reader: &mut Reader) -> Result<Option<Evidence>> {
    let place =
        reader.annotation(content, SOURCE_AFFINITY, parse_source_affinity).as_ref().and_then(Place::of_selector);
    Ok(place.map(|place| Evidence::on(content, format!("its {SOURCE_AFFINITY} says where"), place, Basis::Volume)))
}

/// By handle, never by the snapshot's source claim, whose name may have been reused.
fn source_volume(content: &SnapshotContent, reader: &mut Reader) -> Result<Option<Evidence>> {
    let handle = &content.spec.source.volume_handle;
    if handle.is_empty() {
        return Ok(None);
    }
    let volumes = reader.find::<Volume>(&BY_VOLUME_HANDLE, &[&content.spec.driver, handle])?;
    let volume = volumes.iter().find(|volume| volume.spec.node_affinity.required.is_some()).or(volumes.first());
    Ok(volume
        .map(|volume| of_volume(volume).reached_from(Link::to(content, format!("taken of volume handle {handle}")))))
}

fn managed_by(content: &SnapshotContent, _: &mut Reader) -> Result<Option<Evidence>> {
    let node = content.metadata.labels.get(MANAGED_BY).filter(|node| !node.is_empty());
    let note = format!("its label {MANAGED_BY} says where");
    Ok(node.map(|node| Evidence::on(content, note, Place::NodeName(node.into()), Basis::ManagedBy)))
}

/// The other contents that stand for the same snapshot.
fn twins_of(content: &SnapshotContent, reader: &Reader) -> Result<Vec<SnapshotContent>> {
    let handle = content.snapshot_handle();
    if handle.is_empty() {
        return Ok(Vec::new());
    }
    let key = [content.spec.driver.as_str(), handle];
    let mut twins = reader.find::<SnapshotContent>(&BY_TAKEN_HANDLE, &key)?;
    let imported = reader.find::<SnapshotContent>(&BY_IMPORTED_HANDLE, &key)?;
    twins.extend(imported.into_iter().filter(|twin| twin.status.snapshot_handle.is_empty()));
    twins.retain(|twin| twin.metadata.name != content.metadata.name);
    Ok(twins)
}
