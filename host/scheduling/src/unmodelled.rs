//! Says what the real scheduler would also weigh for a pod, so that nobody takes silence for a promise.

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_model::{CsiDriver, CsiNode, DeviceClass, Namespace, Pod, StorageCapacity, VolumeAttachment};

use crate::Cycle;
use crate::stock::{NodeInfo, pod_affinity, resources, spread, volume_limits};

pub(crate) fn list(cluster: &Cluster, object: &Object, pod: &Pod, cycle: &Cycle, nodes: &[NodeInfo]) -> Vec<String> {
    let spec = &pod.spec;
    // A score cannot keep a pod waiting, nor matter where one node fits.
    let has_choice = cycle.feasible().nth(1).is_some();
    let prefers = spec
        .affinity
        .as_ref()
        .is_some_and(|to| to.pod_affinity.preferred.len() + to.pod_anti_affinity.preferred.len() > 0);
    let prefers_spread = spread::required(pod).count() < spec.topology_spread_constraints.len();
    let own = [
        (has_choice && prefers, "the scores of inter-pod affinity"),
        (has_choice && prefers_spread, "the scores of topology spread constraints"),
        (!spec.resource_claims.is_empty(), "resource claims"),
        (!resources::Requests::in_cluster(cluster, pod).from_devices.is_empty(), "the devices of a DeviceClass"),
        (spec.scheduling_group.is_some(), "the other pods of its schedulingGroup"),
        (could_preempt(cluster, object, pod, cycle, nodes), "preemption of pods with a lower priority"),
    ];
    let own = own.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.to_owned());
    own.chain(unread(cluster, pod)).collect()
}

fn unread(cluster: &Cluster, pod: &Pod) -> impl Iterator<Item = String> {
    let unreadable = |kinds: &[&Kind]| kinds.iter().find_map(|kind| cluster.check_readable(&kind.resource).err());
    let of_storage = |kinds: &[&Kind]| pod.claims().next().and_then(|_| unreadable(kinds));
    let lacks_namespaces = cluster.all::<Namespace>().next().is_none() && {
        let of_others = cluster.pods_with_anti_affinity().flat_map(Pod::required_anti_affinity);
        let own = pod_affinity::required_affinity(pod).iter().chain(pod.required_anti_affinity());
        own.chain(of_others).any(pod_affinity::needs_namespaces)
    };
    let namespaces = || unreadable(&[Namespace::KIND]).unwrap_or_else(|| "the input has no Namespace".into());
    let lacks_drivers = cluster.all::<CsiNode>().next().is_none()
        && !volume_limits::drivers_that_must_be_installed(cluster, pod).is_empty();
    let drivers = || unreadable(&[CsiNode::KIND]).unwrap_or_else(|| "the input has no CSINode".into());
    let of_devices = resources::Requests::of(pod).extended().next().and_then(|_| unreadable(&[DeviceClass::KIND]));
    let unread = [
        ("storage capacity", of_storage(&[CsiDriver::KIND, StorageCapacity::KIND])),
        ("volume limits", of_storage(&[CsiNode::KIND, VolumeAttachment::KIND])),
        ("where its CSI driver is installed", lacks_drivers.then(drivers)),
        ("what DeviceClasses supply", of_devices),
        ("namespaces' labels", lacks_namespaces.then(namespaces)),
        ("what other pods use", unreadable(&[Pod::KIND])),
    ];
    unread.into_iter().filter_map(|(what, why)| Some(format!("{what} ({})", why?)))
}

/// Whether the pod fits nowhere, yet evicting lesser pods might make room.
fn could_preempt(cluster: &Cluster, object: &Object, pod: &Pod, cycle: &Cycle, nodes: &[NodeInfo]) -> bool {
    if cycle.selected.is_some() || !cycle.rejectors.contains(resources::NAME) {
        return false;
    }
    let spec = &object.to_value()["spec"];
    // In a manifest, the class has not been turned into a number yet.
    let unknown = spec["priority"].is_null() && spec["priorityClassName"].is_string();
    let requests = resources::Requests::in_cluster(cluster, pod);
    let mut full = nodes.iter().zip(&cycle.nodes).filter(|(_, result)| result.rejected_by == Some(resources::NAME));
    spec["preemptionPolicy"] != "Never"
        && full.any(|(info, _)| {
            requests.fits_when_empty(info.node)
                && info.load().lowest_priority().is_some_and(|lowest| unknown || lowest < pod.spec.priority)
        })
}
