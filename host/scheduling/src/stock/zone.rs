//! VolumeZone: the zone and region labels of bound volumes.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Pod, RENAMED_LABELS, Volume};

use crate::Obstacle;

pub(crate) const NAME: &str = "VolumeZone";

/// Each label that is read, with the one that stands in for it on a node. That works one way only.
const LABELS: [(&str, &str); 4] = {
    let [(zone, legacy_zone), (region, legacy_region)] = RENAMED_LABELS;
    [(legacy_zone, zone), (legacy_region, region), (zone, zone), (region, region)]
};

#[derive(PartialEq)]
pub(crate) struct ZoneLabel<'a> {
    keys: (&'static str, &'static str),
    values: Vec<&'a str>,
}

pub(crate) struct Zones<'a>(Vec<(&'a Volume, ZoneLabel<'a>)>);

impl<'a> Zones<'a> {
    /// The plugin does not look at ephemeral claims.
    pub(crate) fn of(cluster: &'a Cluster, pod: &Pod) -> Result<Self, String> {
        let named = pod.claims().filter(|mounted| !mounted.ephemeral);
        let claims = named.filter_map(|mounted| cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name));
        let mut all = Vec::new();
        for name in claims.map(|claim| &claim.spec.volume_name).filter(|name| !name.is_empty()) {
            let volume = cluster.get("", name).ok_or_else(|| format!("persistentvolume {name:?} not found"))?;
            all.extend(zone_labels(volume).into_iter().map(|label| (volume, label)));
        }
        Ok(Self(all))
    }

    pub(crate) fn conflict(&self, node: &Node) -> Option<Obstacle<'a>> {
        self.0.iter().find(|(_, label)| !label.allows(node)).map(|(volume, _)| Obstacle::OtherZone(volume))
    }
}

impl ZoneLabel<'_> {
    fn allows(&self, node: &Node) -> bool {
        let (labels, Self { keys, values }) = (&node.metadata.labels, self);
        labels.get(keys.0).or(labels.get(keys.1)).is_some_and(|value| values.contains(&value))
            || LABELS.iter().all(|(key, _)| labels.get(key).is_none())
    }
}

/// Whether the node meets the volume's node affinity and its zone labels.
pub fn reaches_volume(node: &Node, volume: &Volume) -> bool {
    volume.is_reachable_from(&node.metadata.labels) && zone_labels(volume).iter().all(|label| label.allows(node))
}

/// The volume's node affinity, or else its zone label, in words.
pub fn topology_of_volume(volume: &Volume) -> Option<String> {
    let zone =
        || zone_labels(volume).first().map(|ZoneLabel { keys, values }| format!("{}={}", keys.0, values.join("__")));
    volume.spec.node_affinity.required.as_ref().map(ToString::to_string).or_else(zone)
}

/// The volume's zone and region labels. One with an empty item is ignored.
pub(crate) fn zone_labels(volume: &Volume) -> Vec<ZoneLabel<'_>> {
    let label = |keys: (&'static str, &'static str)| {
        let values: Vec<&str> = volume.metadata.labels.get(keys.0)?.split("__").map(str::trim).collect();
        (!values.contains(&"")).then_some(ZoneLabel { keys, values })
    };
    LABELS.into_iter().filter_map(label).collect()
}
