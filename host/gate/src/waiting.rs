//! What a held pod waits for, when it is told so, and when its wait should alarm someone.

use std::time::Duration;

use berth_cluster::{Cluster, Object};
use berth_core::{Timestamp, created};
use berth_model::{Claim, CsiNode, Node, Pod, StorageCapacity};

use crate::Kept;

/// Most holds are over sooner, as when an ephemeral claim follows its pod, and get no Event.
pub(crate) const QUIET: Duration = Duration::from_secs(1);
/// A claim that is much older than its pod was restored for an earlier one.
const SAME_RESTORE: Duration = Duration::from_hours(1);

/// The changes, besides those to what the guest has read, that can end a hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Awaited {
    /// A change to this node, or to the pods on it.
    RoomOn(String),
    AnyNode,
    /// A change to any node, or to any node's pods or storage.
    Anything,
}

impl Kept {
    pub(crate) fn awaits(&self) -> Option<Awaited> {
        match self {
            Self::Room(_, Some(node)) => Some(Awaited::RoomOn(node.clone())),
            Self::Node(_) => Some(Awaited::AnyNode),
            Self::Room(_, None) | Self::Unfit(_) => Some(Awaited::Anything),
            _ => None,
        }
    }

    /// How long the hold lasts before the pod gets a Normal Event, and before that becomes a Warning.
    pub(crate) fn patience(&self) -> (Duration, Option<Duration>) {
        match self {
            Self::Failure(_) => (Duration::ZERO, Some(Duration::ZERO)),
            Self::Node(_) | Self::Unfit(_) => (QUIET, Some(Duration::from_mins(1))),
            Self::Object(_) | Self::Room(..) => (QUIET, Some(Duration::from_mins(15))),
            Self::Label(_) => (10 * QUIET, Some(Duration::from_mins(15))),
            // The repairs warn of a copy that fails.
            Self::Copy(_) => (10 * QUIET, None),
            Self::Gate(_) => (QUIET, None),
        }
    }
}

/// The holds that a change can end.
pub(crate) fn ended_by(before: Option<&Object>, after: Option<&Object>) -> Vec<Awaited> {
    let on = |node: &str| vec![Awaited::RoomOn(node.into()), Awaited::Anything];
    let Some(object) = after.or(before) else { return Vec::new() };
    if object.as_typed::<Node>().is_some() {
        let [old, new] = [before, after].map(|node| {
            node?.as_typed().map(|Node { metadata, spec, status }| {
                (&metadata.labels, &metadata.annotations, spec, &status.allocatable)
            })
        });
        return if old == new { Vec::new() } else { [on(&object.metadata().name), vec![Awaited::AnyNode]].concat() };
    }
    let [old, new] = [before, after].map(|object| object?.as_typed::<Pod>().map(|pod| &pod.spec.node_name));
    let claimed_node = |object: Option<&Object>| {
        let claim = object?.as_typed::<Claim>().filter(|claim| claim.spec.volume_name.is_empty())?;
        claim.selected_node().map(String::from)
    };
    match (old, new) {
        (Some(node), None) => on(node),
        // A pod that arrives can meet an affinity, or turn out not to need the room that it was expected to take.
        (old, Some(new)) if old != Some(new) && !new.is_empty() => vec![Awaited::Anything],
        _ if object.as_typed::<CsiNode>().is_some() => on(&object.metadata().name),
        _ if object.as_typed::<StorageCapacity>().is_some() => vec![Awaited::Anything],
        _ => claimed_node(before)
            .filter(|node| claimed_node(after).as_ref() != Some(node))
            .map_or(Vec::new(), |node| on(&node)),
    }
}

/// A wait that someone should look into if it goes on.
pub enum RestoreWait {
    /// The pod has had the gate since then.
    Gated(Timestamp),
    /// The pod has no gate, but has found no node for its copy since then.
    Pending(Timestamp),
}

/// `None` while a copy is being made, or someone else's gate holds the pod. It asks only the cluster, so that a standby
/// replica reports the same as the leader.
pub fn restore_wait(cluster: &Cluster, pod: &Pod) -> Option<RestoreWait> {
    let since = created(&pod.metadata).filter(|_| pod.is_pending() && pod.other_gate().is_none())?;
    let copies = || cluster.claims_of(pod).filter(|claim| cluster.needs_source(claim));
    let is_being_made = |claim: &Claim| {
        claim.spec.volume_name.is_empty()
            && (claim.selected_node().is_some() || !pod.has_gate() && !cluster.waits_for_consumer(claim))
    };
    let is_for_pod = |claim: &Claim| {
        claim.spec.volume_name.is_empty()
            || created(&claim.metadata).is_some_and(|made| since < berth_core::after(made, SAME_RESTORE))
    };
    match pod.has_gate() {
        _ if copies().any(is_being_made) => None,
        true => Some(RestoreWait::Gated(since)),
        false => copies().any(is_for_pod).then_some(RestoreWait::Pending(since)),
    }
}
