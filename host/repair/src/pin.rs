//! Pinned pods: does for a pod with `nodeName` what the scheduler would have done for its claims.

use berth_cluster::{NewEvent, Patch, clip};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Node, Pod, Volume, topology_allows};
use jiff::Timestamp;
use serde_json::json;

use crate::case::Case;
use crate::decision::MAX_NAME;
use crate::history::RejectionCause;
use crate::reach::{self, Reach};
use crate::{Decision, Recheck, Repair, Write, reject, time};

/// What a claim needs in order to be used on a node.
enum Step<'a> {
    Nothing,
    Reserve(&'a Volume),
    Select,
    /// It may become possible, as when the source is not ready yet.
    Wait(String),
    Refuse(String),
}

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    if !case.waits_for_consumer() {
        return;
    }
    if let Err(reason) = case.require::<Pod>().and(case.require::<Volume>()) {
        return case.cannot_tell(&reason, decision);
    }
    let Some(pod) = pinned_pods(case).next() else { return };
    let node = pod.spec.node_name.as_str();
    if !case.settings.allows(Repair::Pin) {
        return decision.say(&format!("would not pin the claim to {node}: pinning is switched off"));
    }
    match next_step(case, node, decision) {
        Step::Nothing => {}
        Step::Reserve(_) | Step::Select if let Some(until) = awaits_kubelet(case, pod) => {
            decision.say(&format!("would pin the claim to {node} once its kubelet has admitted the pod"));
            decision.wake_at(until);
        }
        Step::Reserve(volume) => reserve(case, pod, volume, decision),
        Step::Select => select(case, pod, decision),
        Step::Wait(why) | Step::Refuse(why) => {
            let message = format!("Cannot give the claim {} this pod's node: {why}", case.claim.metadata.name);
            let warning = |pod: &Pod| NewEvent::warning::<Pod>(&pod.metadata, "PinRefused", &message);
            decision.events.extend(pinned_pods(case).map(warning));
            decision.say(&format!("would not pin the claim to {node}: {why}"));
            case.poll(decision);
        }
    }
}

/// The pinned pod that waits for the claim to get a node, and why a pin would not help, if it would not.
pub(crate) fn wait<'a>(case: &Case<'a>) -> Option<(&'a Pod, Result<(), String>)> {
    let pod = pinned_pods(case).next().filter(|_| case.waits_for_consumer())?;
    match next_step(case, &pod.spec.node_name, &mut Decision::default()) {
        Step::Nothing => None,
        Step::Reserve(_) | Step::Select => Some((pod, Ok(()))),
        Step::Wait(why) | Step::Refuse(why) => Some((pod, Err(why))),
    }
}

fn next_step<'a>(case: &Case<'a>, node: &str, decision: &mut Decision) -> Step<'a> {
    let own = step(case, node, &[], decision);
    let obstacle = match own {
        Step::Reserve(volume) => obstacle(case, node, Some(volume), decision),
        Step::Select => obstacle(case, node, None, decision),
        _ => None,
    };
    obstacle.map_or(own, Step::Refuse)
}

/// A kubelet refuses pods for more reasons than can be modelled, and says so at once. Gives when to go on without that.
fn awaits_kubelet(case: &Case, pod: &Pod) -> Option<Timestamp> {
    let has_kubelet = !case.node(&pod.spec.node_name)?.status.node_info.kubelet_version.is_empty();
    let until = time::after(time::created(&pod.metadata)?, case.settings.grace);
    (has_kubelet && case.now < until && pinned_pods(case).all(Pod::awaits_admission)).then_some(until)
}

/// Why the node will admit none of the claim's pods.
fn kubelet_refusal(case: &Case, node: &Node) -> Option<String> {
    let refusal = |pod: &Pod| {
        let why = pod.awaits_admission().then(|| berth_scheduling::kubelet_refusal(case.cluster, node, pod))??;
        Some(format!("the kubelet of {} will refuse the pod {}: {why}", node.metadata.name, pod.metadata.name))
    };
    pinned_pods(case).map(refusal).collect::<Option<Vec<_>>>()?.into_iter().next()
}

/// Whether the claim, once it has no node, could be pinned to this one.
pub(crate) fn could_use(case: &Case, node: &str) -> bool {
    matches!(placement(case, node, &[], &mut Decision::default()), Step::Reserve(_) | Step::Select)
}

fn pinned_pods<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Pod> + use<'a> {
    case.pods().filter(|pod| !pod.spec.node_name.is_empty())
}

/// What else keeps the pods from starting on the node. A volume made there for this claim would be stranded.
fn obstacle(case: &Case, node: &str, own: Option<&Volume>, decision: &mut Decision) -> Option<String> {
    if let Some(why) = kubelet_refusal(case, case.node(node)?) {
        return Some(why);
    }
    let labels = &case.node(node)?.metadata.labels;
    let claims = pinned_pods(case).flat_map(Pod::claims);
    let claims = claims.filter_map(|mounted| case.cluster.get::<Claim>(&case.claim.metadata.namespace, &mounted.name));
    let mut volumes = claims.filter_map(|claim| case.cluster.get::<Volume>("", &claim.spec.volume_name));
    if let Some(volume) = volumes.find(|volume| !volume.is_reachable_from(labels)) {
        return Some(format!("the pod also needs the volume {}, which {node} cannot reach", volume.metadata.name));
    }
    let mut siblings: Vec<Case> =
        pinned_pods(case).flat_map(|pod| case.siblings(pod)).filter(Case::waits_for_consumer).collect();
    siblings.sort_by_key(|sibling| (sibling.claim.requested_size(), &sibling.claim.metadata.name));
    siblings.dedup_by_key(|sibling| &sibling.claim.metadata.name);
    let mut taken = Vec::from_iter(own.map(|volume| volume.metadata.name.as_str()));
    for sibling in &siblings {
        match step(sibling, node, &taken, decision) {
            Step::Reserve(volume) => taken.push(&volume.metadata.name),
            // It may be waiting for this very claim.
            Step::Wait(_) if !reach::is_held_in(sibling, pinned_pods(case)) => {}
            Step::Wait(why) | Step::Refuse(why) => {
                return Some(format!("the pod also needs the claim {}, and {why}", sibling.claim.metadata.name));
            }
            Step::Nothing | Step::Select => {}
        }
    }
    None
}

/// `taken` names the volumes that the pod's other claims get.
fn step<'a>(case: &Case<'a>, node: &str, taken: &[&str], decision: &mut Decision) -> Step<'a> {
    let reserved = case.cluster.volumes_reserved_for(case.claim).next();
    let is_open = reserved.is_none() && case.claim.selected_node().is_none();
    if is_open && let Some(elsewhere) = pinned_pods(case).find(|pod| pod.spec.node_name != node) {
        // Listing or counting them would change the text, and so warn every pod again, whenever one came or went.
        let two = pinned_pods(case).find(|pod| pod.spec.node_name == node).into_iter().chain([elsewhere]);
        let two: Vec<_> = two.map(|pod| format!("{} on {}", pod.metadata.name, pod.spec.node_name)).collect();
        return Step::Refuse(format!("its pods are pinned to different nodes, such as {}", two.join(" and ")));
    }
    match (reserved, case.claim.selected_node()) {
        (Some(volume), _) if case.node(node).is_some_and(|node| !volume.is_reachable_from(&node.metadata.labels)) => {
            Step::Refuse(format!("the volume {} is reserved for it, which {node} cannot reach", volume.metadata.name))
        }
        (Some(_), _) => Step::Nothing,
        (None, Some(selected)) if pinned_pods(case).all(|pod| pod.spec.node_name == selected) => Step::Nothing,
        (None, Some(selected)) => {
            Step::Refuse(format!("the node \"{}\" is already selected for it", clip(selected, MAX_NAME)))
        }
        (None, None) => placement(case, node, taken, decision),
    }
}

fn placement<'a>(case: &Case<'a>, name: &str, taken: &[&str], decision: &mut Decision) -> Step<'a> {
    let (Some(node), Some(class)) = (case.node(name), case.class()) else {
        return Step::Refuse(format!("the node {name} does not exist"));
    };
    let (labels, class_name) = (&node.metadata.labels, &class.metadata.name);
    if let Some(volume) = berth_scheduling::matching_volume(case.cluster, case.claim, node, taken)
        && !reach::is_copy(case, decision)
    {
        return Step::Reserve(volume);
    }
    if !class.can_provision() {
        return Step::Refuse(format!(
            "the StorageClass {class_name} has no provisioner, and no Available volume on {name} fits"
        ));
    }
    if !topology_allows(&class.allowed_topologies, labels) {
        return Step::Refuse(format!("the allowedTopologies of the StorageClass {class_name} rule out {name}"));
    }
    match reach::ask(case, node, decision) {
        Reach::Yes => Step::Select,
        Reach::No(place) => Step::Refuse(format!("{name} cannot reach its source: {place}")),
        Reach::Unknown(reason) => Step::Wait(reason),
    }
}

fn select(case: &Case, pod: &Pod, decision: &mut Decision) {
    let node = &pod.spec.node_name;
    let mut history = case.history.clone();
    let back_off = format!("would back off before it pins the claim to {node} again");
    if let Some(entry) = reject::listed(case.claim).unwrap_or_default().iter().find(|entry| entry.node == *node) {
        match reject::expiry(entry) {
            None => return decision.say(&format!("would not pin the claim to {node}: that node is rejected for good")),
            Some(until) if case.now < until => {
                decision.wake_at(until);
                return decision.say(&back_off);
            }
            Some(_) => {}
        }
    }
    if let Some((_, at)) = reject::unrecorded_hand_back(case).filter(|(other, _)| other == node) {
        // This is the whole backoff when rejections are switched off.
        let until = time::after(at, history.backoff(node, RejectionCause::HandedBack));
        if case.now < until || case.settings.allows(Repair::Reject) {
            decision.wake_at(if case.now < until { until } else { time::after(case.now, time::POLL) });
            return decision.say(&back_off);
        }
        history.count_failure(node, RejectionCause::HandedBack);
        history.note_freed(at);
    }
    history.pinned = Some(node.clone());
    let what =
        format!("the node {node}: the pod {} names it in nodeName, so no scheduler will select one", pod.metadata.name);
    let event = case.event("NodeSelected", &format!("Selected {what}"));
    let write = case.write(Repair::Pin, json!({SELECTED_NODE: node}), &history, event);
    decision.events.extend(case.cluster.passed_over(case.claim).filter(|_| case.cluster.needs_source(case.claim)));
    decision.propose(Write { recheck: Recheck::Pin(node.clone()), ..write }, &format!("would select {what}"));
}

fn reserve(case: &Case, pod: &Pod, volume: &Volume, decision: &mut Decision) {
    let what = format!(
        "the volume {} for the claim: the pod {} names {} in nodeName, so no scheduler will reserve one",
        volume.metadata.name, pod.metadata.name, pod.spec.node_name
    );
    let event = case.event("VolumeReserved", &format!("Reserved {what}"));
    let (patch, recheck) = (Patch::reserve(volume, case.claim), Recheck::Pin(pod.spec.node_name.clone()));
    decision.propose(Write { repair: Repair::Pin, patch, recheck, event }, &format!("would reserve {what}"));
}
