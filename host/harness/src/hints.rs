//! The events that the stock plugins register, and their queueing hints.

use berth_cluster::Object;
use berth_model::{Claim, Node, Pod, StorageCapacity, StorageClass, Volume};

use crate::stock::resources::{Requests, allocatable};
use crate::stock::{SCHEDULING_GATES, affinity, binding, resources, taints, zone};

/// Whether a stock plugin that rejected `pod` has it tried again after this change to an object.
/// `before` is none for a new object, and `after` for a deleted one.
pub fn stock_hint(plugin: &str, pod: &Pod, before: Option<&Object>, after: Option<&Object>) -> bool {
    let Some(after) = after else {
        let freed = before.and_then(Object::as_typed::<Pod>).is_some_and(|gone| !gone.spec.node_name.is_empty());
        return freed && plugin == resources::NAME;
    };
    if let Some(node) = after.as_typed() {
        node_helps(plugin, pod, before.and_then(Object::as_typed), node)
    } else if let Some(changed) = after.as_typed() {
        before.and_then(Object::as_typed).is_some_and(|before| pod_helps(plugin, pod, before, changed))
    } else {
        matches!(plugin, binding::NAME | zone::NAME) && storage_helps(plugin == zone::NAME, pod, before, after)
    }
}

fn node_helps(plugin: &str, pod: &Pod, before: Option<&Node>, after: &Node) -> bool {
    let starts_to = |passes: &dyn Fn(&Node) -> bool| passes(after) && !before.is_some_and(passes);
    match plugin {
        taints::CORDON_NAME => starts_to(&|node| !node.spec.unschedulable),
        taints::NAME => starts_to(&|node| taints::tolerates(pod, node, false)),
        affinity::NAME => starts_to(&|node| affinity::allows(pod, node)),
        resources::NAME => {
            let requests = Requests::of(pod);
            let grew = |name| before.is_none_or(|before| allocatable(after, name) > allocatable(before, name));
            requests.fits_when_empty(after) && requests.names().chain(["pods"]).any(grew)
        }
        binding::NAME | zone::NAME => before.is_none_or(|before| before.metadata.labels != after.metadata.labels),
        _ => false,
    }
}

fn pod_helps(plugin: &str, pod: &Pod, before: &Pod, after: &Pod) -> bool {
    let (ours, theirs) = (&pod.metadata, &after.metadata);
    let is_own = ours.namespace == theirs.namespace && ours.name == theirs.name;
    let tolerates_more = is_own && after.spec.tolerations.len() > before.spec.tolerations.len();
    match plugin {
        SCHEDULING_GATES => is_own && after.spec.scheduling_gates.is_empty(),
        taints::CORDON_NAME => tolerates_more && taints::tolerates_cordon(after),
        taints::NAME => tolerates_more,
        resources::NAME if is_own || !after.spec.node_name.is_empty() => {
            let (was, is) = (Requests::of(before), Requests::of(after));
            let shrank = |name| is.amount(name) < was.amount(name);
            // The scheduler does not watch finished pods, so to it one that finishes is deleted.
            let finished = after.is_finished() && !before.is_finished();
            finished || if is_own { was.names().any(shrank) } else { Requests::of(pod).names().any(shrank) }
        }
        _ => false,
    }
}

/// VolumeZone's hints are narrower than VolumeBinding's.
fn storage_helps(for_zones: bool, pod: &Pod, before: Option<&Object>, after: &Object) -> bool {
    if let Some(Claim { metadata, .. }) = after.as_typed() {
        metadata.namespace == pod.metadata.namespace
            && pod.claims().any(|mounted| mounted.name == metadata.name && !(for_zones && mounted.ephemeral))
    } else if let Some(volume) = after.as_typed::<Volume>() {
        !for_zones || before.and_then(Object::as_typed).is_none_or(|old| zone::limits(old) != zone::limits(volume))
    } else if let Some(class) = after.as_typed::<StorageClass>() {
        match before.and_then(Object::as_typed::<StorageClass>) {
            Some(old) => !for_zones && old.allowed_topologies != class.allowed_topologies,
            None => !for_zones || class.waits_for_first_consumer(),
        }
    } else if let Some(pool) = after.as_typed::<StorageCapacity>() {
        let grew = |old| binding::largest_volume(pool) > binding::largest_volume(old);
        !for_zones && before.and_then(Object::as_typed).is_none_or(grew)
    } else {
        false
    }
}
