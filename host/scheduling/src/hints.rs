//! The events that the stock plugins register, and their queueing hints.

use berth_cluster::{Cluster, Object};
use berth_model::{Claim, CsiNode, DeviceClass, Node, Pod, StorageCapacity, StorageClass, Volume, VolumeAttachment};

use crate::stock::resources::{Requests, allocatable};
use crate::stock::{
    SCHEDULING_GATES, affinity, binding, exclusive, features, pod_affinity, ports, resources, spread, taints,
    volume_limits, zone,
};

/// Whether a stock plugin that rejected `pod` has it tried again after this change to an object.
/// `before` is none for a new object, and `after` for a deleted one.
pub fn stock_hint(cluster: &Cluster, plugin: &str, pod: &Pod, before: Option<&Object>, after: Option<&Object>) -> bool {
    let Some(object) = after.or(before) else { return false };
    if object.as_typed::<Pod>().is_some() {
        let (before, after) = (before.and_then(Object::as_typed), after.and_then(Object::as_typed));
        before.zip(after).is_some_and(|(before, after)| pod_helps(plugin, pod, before, after))
            || placed_pod_helps(cluster, plugin, pod, [before, after])
    } else if after.is_none() {
        plugin == volume_limits::NAME && object.as_typed::<VolumeAttachment>().is_some()
            || plugin == spread::NAME && object.as_typed::<Node>().is_some()
    } else if let Some(node) = object.as_typed() {
        node_helps(cluster, plugin, pod, before.and_then(Object::as_typed), node)
    } else if object.as_typed::<CsiNode>().is_some() {
        matches!(plugin, volume_limits::NAME | binding::NAME)
    } else if let Some(class) = object.as_typed::<DeviceClass>() {
        plugin == resources::NAME && Requests::of(pod).extended().any(|name| class.supplies(name))
    } else {
        matches!(plugin, binding::NAME | zone::NAME) && storage_helps(plugin == zone::NAME, pod, before, object)
    }
}

/// A pod came to a node, left it, or changed its labels there. The scheduler does not watch finished pods.
fn placed_pod_helps(cluster: &Cluster, plugin: &str, pod: &Pod, sides: [Option<&Pod>; 2]) -> bool {
    let [before, after] = sides.map(|side| side.filter(|other| other.is_on_a_node()));
    let gone = before.filter(|_| after.is_none());
    let is_neighbour = |other: &Pod| other.metadata.namespace == pod.metadata.namespace;
    let starts_to = |holds: &dyn Fn(&Pod) -> bool| after.is_some_and(holds) && !before.is_some_and(holds);
    let ceases_to = |holds: &dyn Fn(&Pod) -> bool| before.is_some_and(holds) && !after.is_some_and(holds);
    let avoids = |owner: &Pod, other: &Pod| {
        owner.required_anti_affinity().iter().any(|term| pod_affinity::selects(cluster, owner, term, other))
    };
    match plugin {
        resources::NAME => gone.is_some(),
        ports::NAME => gone.is_some_and(|gone| ports::share_a_port(pod, gone)),
        exclusive::NAME => gone.is_some_and(|gone| {
            is_neighbour(gone) && gone.claims().any(|theirs| pod.claims().any(|ours| ours == theirs))
        }),
        volume_limits::NAME => gone.is_some_and(|gone| gone.claims().next().is_some()),
        spread::NAME => spread::required(pod).any(|constraint| {
            let counts = |other: &Pod| is_neighbour(other) && spread::selects(pod, constraint, &other.metadata.labels);
            starts_to(&counts) || ceases_to(&counts)
        }),
        pod_affinity::NAME => {
            let terms = pod_affinity::required_affinity(pod);
            let is_sought = |other: &Pod| terms.iter().all(|term| pod_affinity::selects(cluster, pod, term, other));
            !terms.is_empty() && starts_to(&is_sought) || ceases_to(&|other| avoids(pod, other) || avoids(other, pod))
        }
        _ => false,
    }
}

fn node_helps(cluster: &Cluster, plugin: &str, pod: &Pod, before: Option<&Node>, after: &Node) -> bool {
    let starts_to = |passes: &dyn Fn(&Node) -> bool| passes(after) && !before.is_some_and(passes);
    let is_relabelled = before.is_none_or(|before| before.metadata.labels != after.metadata.labels);
    match plugin {
        taints::CORDON_NAME => starts_to(&|node| !node.spec.unschedulable),
        taints::NAME => starts_to(&|node| taints::tolerates(pod, node)),
        affinity::NAME => starts_to(&|node| affinity::allows(pod, node)),
        resources::NAME => {
            let requests = Requests::in_cluster(cluster, pod);
            let grew = |name| before.is_none_or(|before| allocatable(after, name) > allocatable(before, name));
            requests.fits_when_empty(after) && requests.names().chain(["pods"]).any(grew)
        }
        features::NAME => starts_to(&|node| features::missing(pod, node).is_none()),
        binding::NAME | zone::NAME | pod_affinity::NAME => is_relabelled,
        spread::NAME => is_relabelled || before.is_some_and(|before| before.spec.taints != after.spec.taints),
        ports::NAME | exclusive::NAME => before.is_none(),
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
        spread::NAME | pod_affinity::NAME => tolerates_more || is_own && before.metadata.labels != theirs.labels,
        resources::NAME if is_own || !after.spec.node_name.is_empty() => {
            let (was, is) = (Requests::of(before), Requests::of(after));
            let shrank = |name| is.amount(name) < was.amount(name);
            if is_own { was.names().any(shrank) } else { Requests::of(pod).names().any(shrank) }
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
        !for_zones
            || before.and_then(Object::as_typed).is_none_or(|old| zone::zone_labels(old) != zone::zone_labels(volume))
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
