//! Pods that have their node, and do not start there.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_core::{Guest, Question};
use berth_model::{Claim, CsiNode, Node, Pod, Volume, VolumeAttachment, excerpt};
use berth_scheduling::{Flaw, Needs, reaches_volume, topology_of_volume};

use crate::claims::{self, check_readable, unbound};
use crate::kubelet::{self, Stuck};
use crate::report::{PodReport, PodVerdict};
use crate::{Input, conflict, flaws};

pub fn is_waiting(input @ Input { cluster, .. }: &Input, pod: &Pod) -> bool {
    let lacks_volume = || check_readable(cluster, pod).is_err() || unbound(cluster, pod).next().is_some();
    // A running pod has its volumes, whatever the input leaves out.
    pod.is_on_a_node()
        && !pod.metadata.is_being_deleted()
        && pod.status.phase != "Running"
        && (pod.claims().next().is_some() && (lacks_volume() || obstacle(input, pod).is_some())
            || kubelet::last_error(cluster, pod).is_some())
}

/// For any pod that no scheduler will place. What is wrong with its unbound claims is added later.
pub fn judge(input @ Input { cluster, .. }: &Input, pod: &Pod) -> PodReport {
    let stuck = if pod.is_on_a_node() { obstacle_with_error(input, pod) } else { kubelet::refusal(pod) };
    if let Some((message, advice)) = stuck {
        return PodReport { verdict: PodVerdict::Stuck, message, advice: vec![advice], ..PodReport::default() };
    }
    let selected = Some(pod.spec.node_name.clone()).filter(|node| !node.is_empty());
    let is_starting = pod.is_on_a_node() && pod.status.phase != "Running" && pod.claims().next().is_some();
    let unread = [VolumeAttachment::KIND, CsiNode::KIND].map(|kind| cluster.check_readable(&kind.resource).err());
    PodReport {
        verdict: PodVerdict::Placed,
        feasible: Vec::from_iter(selected.clone()),
        selected,
        unmodelled: unread
            .iter()
            .flatten()
            .filter(|_| is_starting)
            .map(|why| format!("attaching its volumes ({why})"))
            .collect(),
        ..PodReport::default()
    }
}

fn obstacle_with_error(input @ Input { cluster, .. }: &Input, pod: &Pod) -> Option<Stuck> {
    // The error for a claim that has no volume says less than that claim's diagnosis.
    let is_mounting = pod.status.phase != "Running" && unbound(cluster, pod).next().is_none();
    let Some(event) = kubelet::last_error(cluster, pod).filter(|_| is_mounting) else { return obstacle(input, pod) };
    let user = || {
        let mut users = cluster.claims_of(pod).flat_map(|claim| cluster.users_of(claim).map(move |user| (claim, user)));
        let (claim, holder) = users.find(|(_, user)| user.spec.node_name != pod.spec.node_name)?;
        let flaw = Flaw::HeldElsewhere { claim, holder };
        event
            .message
            .contains("Multi-Attach")
            .then(|| (flaw.to_string(), flaws::advice(cluster, pod, &flaw, &pod.spec.node_name)))
    };
    let (cause, advice) = obstacle(input, pod).or_else(user).unwrap_or_else(|| kubelet::on_error(pod, event));
    Some((format!("{cause}. Its Event {} says: \"{}\"", event.reason, excerpt(&event.message, 700)), advice))
}

/// What keeps the pod from starting on its node, or from having its data there.
fn obstacle(input @ Input { cluster, .. }: &Input, pod: &Pod) -> Option<Stuck> {
    let (name, namespace) = (&pod.spec.node_name, &pod.metadata.namespace);
    let node = cluster.get::<Node>("", name);
    if node.is_some_and(Node::is_unreachable) {
        let advice =
            format!("Bring node {name} back. `berth audit --without {name}` says what can be restored without it.");
        return Some((format!("its node {name} is unreachable"), advice));
    }
    if pod.status.phase == "Running" {
        return flaw(cluster, pod, node?);
    }
    let is_missing = |claim: &String| cluster.get::<Claim>(namespace, claim).is_none();
    if let Some(claim) = pod.claims().map(|claim| claim.name).find(is_missing) {
        cluster.check_readable_in(&Claim::KIND.resource, namespace).ok()?;
        return Some((format!("claim {claim} does not exist"), claims::create(&claim)));
    }
    let Some(node) = node else {
        cluster.check_readable(&Node::KIND.resource).ok()?;
        let advice = "Recreate the pod without nodeName, or set nodeName to a node that exists.";
        return Some((format!("its node {name} does not exist"), conflict::on_leaving(cluster, pod, advice.into())));
    };
    let of_attachment =
        |claim| kubelet::stale_attachment(cluster, claim, name).or_else(|| kubelet::attach_error(cluster, pod, claim));
    let of_claim = |claim| out_of_reach(input, pod, node, claim).or_else(|| in_use(cluster, pod, claim));
    let claims = || cluster.claims_of(pod);
    claims().find_map(of_claim).or_else(|| flaw(cluster, pod, node)).or_else(|| claims().find_map(of_attachment))
}

fn flaw(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<Stuck> {
    let flaws = Needs::of(cluster, pod, |claim| cluster.existing_volume(claim).is_none()).unmet_on(&[node]);
    // A running pod has mounted its volumes, but perhaps an empty folder in place of one.
    let counts = |flaw: &Flaw| pod.status.phase != "Running" || matches!(flaw, Flaw::OutsideMatchFields(_));
    let (flaw, name) = (flaws.into_iter().map(|(flaw, _)| flaw).find(counts)?, &node.metadata.name);
    let advice = match flaw {
        Flaw::HeldElsewhere { .. } => flaws::advice(cluster, pod, &flaw, name),
        Flaw::OutsideMatchFields(_) => format!(
            "Whatever the pod has written went to a folder on {name}, and not to its volume. Copy that off if you need \
             it. Then recreate the pod with a node affinity for the node that the volume names."
        ),
        _ => flaws::advice(cluster, pod, &flaw, name) + " Or recreate the pod for another node.",
    };
    Some((format!("it is on {name}, but {flaw}"), advice))
}

fn out_of_reach(Input { cluster, guest, .. }: &Input, pod: &Pod, node: &Node, claim: &Claim) -> Option<Stuck> {
    let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
    let place = match topology_of_volume(volume) {
        Some(place) => Some(place).filter(|_| !reaches_volume(node, volume))?,
        None => recorded_place(cluster, &**guest, volume, node)?,
    };
    let leave = conflict::on_leaving(
        cluster,
        pod,
        format!("Recreate the pod without nodeName, so that it is scheduled to {place}."),
    );
    let advice =
        conflict::on_cache(cluster, pod, [node]).map(|cache| cache + " Otherwise: ").unwrap_or_default() + &leave;
    let (node, volume, claim) = (&node.metadata.name, &volume.metadata.name, &claim.metadata.name);
    Some((format!("its node {node} cannot reach the volume {volume} of claim {claim}, which is at {place}"), advice))
}

/// Where the driver's record has the volume, if that is out of the node's reach.
fn recorded_place(cluster: &Arc<Cluster>, guest: &dyn Guest, volume: &Volume, node: &Node) -> Option<String> {
    let attempt = guest.locate(Question::Volume(&volume.metadata.name), cluster.clone()).ok()?;
    attempt.accepted(guest, None, [node]).ok().filter(Vec::is_empty)?;
    attempt.findings.into_iter().find(|finding| finding.required().is_some()).map(|finding| finding.evidence.place)
}

/// Why the kubelet cannot use the claim on any node.
fn in_use(cluster: &Cluster, pod: &Pod, claim: &Claim) -> Option<Stuck> {
    let name = &claim.metadata.name;
    if claim.metadata.is_being_deleted() {
        return Some((format!("claim {name} is being deleted"), claims::recreate(claim)));
    }
    let is_exclusive = *claim.spec.access_modes == ["ReadWriteOncePod"];
    let is_other = |other: &&Pod| is_exclusive && other.status.phase == "Running" && !std::ptr::eq(*other, pod);
    let other = cluster.users_of(claim).find(is_other)?;
    let (advice, other, node) = (claims::on_exclusive(other), &other.metadata.name, &other.spec.node_name);
    Some((format!("claim {name} is ReadWriteOncePod, and pod {other} uses it on node {node}"), advice))
}
