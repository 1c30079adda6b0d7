//! NodeVolumeLimits, for CSI volumes.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::Cluster;
use berth_model::{Claim, CsiDriver, CsiNode, CsiNodeDriver, Pod, Volume, qualified_name};

use super::NodeInfo;
use super::placed::Placed;
use crate::Obstacle;

pub(crate) const NAME: &str = "NodeVolumeLimits";

/// Volumes' handles by their driver. A claim's name stands in for a volume that is not made yet.
pub(super) type Handles = BTreeMap<String, BTreeSet<String>>;

pub(super) struct Volumes<'a> {
    placed: Placed<'a>,
    wanted: Handles,
    /// The drivers that a node must have.
    required: Vec<&'a str>,
}

impl<'a> Volumes<'a> {
    pub(super) fn of(placed: Placed<'a>, pod: &Pod) -> Self {
        let wanted = by_driver(volumes_of(placed.cluster, pod));
        let mut required = drivers_that_must_be_installed(placed.cluster, pod);
        // An input without any CSINode tells nothing of where a driver runs.
        required.retain(|_| placed.cluster.all::<CsiNode>().next().is_some());
        Self { placed, wanted, required }
    }

    pub(super) fn obstacles(&self, info: &NodeInfo<'a>) -> Vec<Obstacle<'a>> {
        let node = &info.node.metadata.name;
        let registered = (!self.wanted.is_empty()).then(|| self.placed.cluster.get::<CsiNode>("", node)).flatten();
        let over = |CsiNodeDriver { name: driver, allocatable, .. }: &'a CsiNodeDriver| {
            let (limit, wanted) = (allocatable.count?, self.wanted.get(driver)?);
            let there = info.attached.get_or_init(|| self.attached_to(node)).get(driver);
            let more = wanted.iter().filter(|handle| there.is_none_or(|there| !there.contains(*handle))).count();
            let attached = there.map_or(0, BTreeSet::len);
            let is_over = more > 0 && attached + more > usize::try_from(limit).unwrap_or(0);
            is_over.then_some(Obstacle::VolumeLimit { driver, limit, attached, more })
        };
        let installed = registered.map_or(&[][..], |registered| &registered.spec.drivers);
        let missing = self.required.iter().filter(|required| installed.iter().all(|driver| driver.name != **required));
        missing.map(|driver| Obstacle::DriverMissing(driver)).chain(installed.iter().filter_map(over)).collect()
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

pub(crate) fn drivers_that_must_be_installed<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<&'a str> {
    let names: BTreeSet<_> = volumes_of(cluster, pod).map(|(driver, _)| driver).collect();
    let drivers = names.into_iter().filter_map(|name| cluster.get::<CsiDriver>("", name));
    drivers
        .filter(|driver| driver.spec.prevent_pod_scheduling_if_missing)
        .map(|driver| &*driver.metadata.name)
        .collect()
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
