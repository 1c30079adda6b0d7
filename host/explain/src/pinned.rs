//! Pods that have their node, and wait there for a volume.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_core::{Guest, Question};
use berth_model::{Claim, Node, Pod, Volume};
use berth_scheduling::{reaches_volume, topology_of_volume};

use crate::Input;
use crate::claims::{self, check_readable, unbound};
use crate::report::{PodReport, PodVerdict};

pub fn is_waiting(input @ Input { cluster, .. }: &Input, pod: &Pod) -> bool {
    // A running pod has its volumes, whatever the input leaves out.
    pod.is_on_a_node()
        && !pod.metadata.is_being_deleted()
        && pod.status.phase != "Running"
        && pod.claims().next().is_some()
        && (check_readable(cluster, pod).is_err()
            || unbound(cluster, pod).next().is_some()
            || obstacle(input, pod).is_some())
}

/// For any pod that no scheduler will place. What is wrong with its unbound claims is added later.
pub fn judge(input: &Input, pod: &Pod) -> PodReport {
    if let Some((message, advice)) = pod.is_on_a_node().then(|| obstacle(input, pod)).flatten() {
        return PodReport { verdict: PodVerdict::Stuck, message, advice: vec![advice], ..PodReport::default() };
    }
    let selected = Some(pod.spec.node_name.clone()).filter(|node| !node.is_empty());
    PodReport {
        verdict: PodVerdict::Placed,
        feasible: Vec::from_iter(selected.clone()),
        selected,
        ..PodReport::default()
    }
}

/// What keeps the pod from starting on its node, and what to do about it.
fn obstacle(input @ Input { cluster, .. }: &Input, pod: &Pod) -> Option<(String, String)> {
    let (name, namespace) = (&pod.spec.node_name, &pod.metadata.namespace);
    let node = cluster.get::<Node>("", name);
    if node.is_some_and(Node::is_unreachable) {
        let advice =
            format!("Bring node {name} back. `berth audit --without {name}` says what can be restored without it.");
        return Some((format!("its node {name} is unreachable"), advice));
    }
    if pod.status.phase == "Running" {
        return None;
    }
    let is_missing = |claim: &String| cluster.get::<Claim>(namespace, claim).is_none();
    if let Some(claim) = pod.claims().map(|claim| claim.name).find(is_missing) {
        cluster.check_readable_in(&Claim::KIND.resource, namespace).ok()?;
        return Some((format!("claim {claim} does not exist"), claims::create(&claim)));
    }
    let Some(node) = node else {
        cluster.check_readable(&Node::KIND.resource).ok()?;
        let advice = "Recreate the pod without nodeName, or with that of a node that exists.";
        return Some((format!("its node {name} does not exist"), advice.into()));
    };
    cluster.claims_of(pod).find_map(|claim| out_of_reach(input, node, claim).or_else(|| in_use(cluster, pod, claim)))
}

fn out_of_reach(Input { cluster, guest, .. }: &Input, node: &Node, claim: &Claim) -> Option<(String, String)> {
    let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
    let place = match topology_of_volume(volume) {
        Some(place) => Some(place).filter(|_| !reaches_volume(node, volume))?,
        None => recorded_place(cluster, &**guest, volume, node)?,
    };
    let (node, volume, claim) = (&node.metadata.name, &volume.metadata.name, &claim.metadata.name);
    Some((
        format!("its node {node} cannot reach the volume {volume} of claim {claim}, which is at {place}"),
        format!("Recreate the pod without nodeName, so that it is scheduled to {place}."),
    ))
}

/// Where the driver's record has the volume, if that is out of the node's reach.
fn recorded_place(cluster: &Arc<Cluster>, guest: &dyn Guest, volume: &Volume, node: &Node) -> Option<String> {
    let attempt = guest.locate(Question::Volume(&volume.metadata.name), cluster.clone()).ok()?;
    attempt.accepted(guest, None, [node]).ok().filter(Vec::is_empty)?;
    attempt.findings.into_iter().find(|finding| finding.required().is_some()).map(|finding| finding.evidence.place)
}

/// Why the kubelet cannot mount a volume that the node reaches.
fn in_use(cluster: &Cluster, pod: &Pod, claim: &Claim) -> Option<(String, String)> {
    let name = &claim.metadata.name;
    if claim.metadata.is_being_deleted() {
        return Some((format!("claim {name} is being deleted"), claims::recreate(claim)));
    }
    let is_attached = |other: &Pod| {
        let mut attachments = cluster.attachments_on(&other.spec.node_name);
        attachments.any(|attachment| attachment.spec.source.persistent_volume_name == claim.spec.volume_name)
    };
    let [mode] = &claim.spec.access_modes[..] else { return None };
    let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
    let is_for_one_node = volume.spec.access_modes.iter().all(|mode| !mode.ends_with("Many"));
    let excludes = |other: &&Pod| {
        other.status.phase == "Running"
            && (mode == "ReadWriteOncePod"
                || is_for_one_node && other.spec.node_name != pod.spec.node_name && is_attached(other))
    };
    let other = cluster.placed_pods_using(claim).find(excludes)?;
    let (advice, other, node) = (claims::stop(other), &other.metadata.name, &other.spec.node_name);
    Some((format!("claim {name} is {mode}, and pod {other} uses it on node {node}"), advice))
}
