//! NodeVolumeLimits, for CSI volumes.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::Cluster;
use berth_model::{Claim, CsiNode, CsiNodeDriver, Pod, Volume, qualified_name};

use super::NodeInfo;
use super::placed::Placed;
use crate::Obstacle;

pub(crate) const NAME: &str = "NodeVolumeLimits";

/// Volumes' handles by their driver. A claim's name stands in for a volume that is not made yet.
pub(super) type Handles = BTreeMap<String, BTreeSet<String>>;

pub(super) struct Volumes<'a> {
    placed: Placed<'a>,
    wanted: Handles,
}

impl<'a> Volumes<'a> {
    pub(super) fn of(placed: Placed<'a>, pod: &Pod) -> Self {
        Self { placed, wanted: by_driver(volumes_of(placed.cluster, pod)) }
    }

    pub(super) fn over_limit(&self, info: &NodeInfo<'a>) -> Vec<Obstacle<'a>> {
        let node = &info.node.metadata.name;
        let registered = (!self.wanted.is_empty()).then(|| self.placed.cluster.get::<CsiNode>("", node)).flatten();
        let over = |CsiNodeDriver { name: driver, allocatable }: &'a CsiNodeDriver| {
            let (limit, wanted) = (allocatable.count?, self.wanted.get(driver)?);
            let there = info.attached.get_or_init(|| self.attached_to(node)).get(driver);
            let more = wanted.iter().filter(|handle| there.is_none_or(|there| !there.contains(*handle))).count();
            let attached = there.map_or(0, BTreeSet::len);
            let is_over = more > 0 && attached + more > usize::try_from(limit).unwrap_or(0);
            is_over.then_some(Obstacle::VolumeLimit { driver, limit, attached, more })
        };
        registered.iter().flat_map(|registered| &registered.spec.drivers).filter_map(over).collect()
    }

    /// A volume stays attached for a while after its pod has gone.
    fn attached_to(&self, node: &'a str) -> Handles {
        let cluster = self.placed.cluster;
        let attachments = cluster.attachments_on(node).filter_map(|attachment| {
            let volume = cluster.get::<Volume>("", &attachment.spec.source.persistent_volume_name)?;
            Some((attachment.spec.attacher.as_str(), volume.spec.csi.as_ref()?.volume_handle.clone()))
        });
        by_driver(self.placed.on(node).flat_map(|pod| volumes_of(cluster, pod)).chain(attachments))
    }
}

fn volumes_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a str, String)> {
    let claims = pod.claims().filter_map(|mounted| cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name));
    claims.filter_map(|claim| match cluster.get::<Volume>("", &claim.spec.volume_name) {
        Some(volume) => volume.spec.csi.as_ref().map(|csi| (csi.driver.as_str(), csi.volume_handle.clone())),
        None => {
            let name = qualified_name(&claim.metadata.namespace, &claim.metadata.name);
            Some((&cluster.class_of(claim)?.provisioner, format!("claim {name}")))
        }
    })
}

fn by_driver<'a>(volumes: impl Iterator<Item = (&'a str, String)>) -> Handles {
    let mut handles = Handles::new();
    for (driver, handle) in volumes {
        handles.entry(driver.into()).or_default().insert(handle);
    }
    handles
}
