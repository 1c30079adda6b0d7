//! A wrong node: when `selected-node` may be deleted, and when it must stay.

use berth_cluster::Typed;
use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Event, Node, Pod, Volume, qualified_name};
use jiff::Timestamp;
use serde_json::json;

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::decision::{MAX_MESSAGE, MAX_NAME, clip};
use crate::history::Failure;
use crate::reach::{self, Reach};
use crate::time::{self, PATIENCE};
use crate::{Decision, Notice, Repair, helper, pin, reject};

/// A row of the table that allows a release.
struct Grounds {
    why: String,
    not_before: Timestamp,
    rejects_node: bool,
}

/// Why the node stays.
type Refusal = String;

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let Some(node) = case.claim.selected_node() else { return };
    let shown = show(node);
    if !case.settings.allows(Repair::Release) {
        return decision.say(&format!("would keep the node {shown}: releases are switched off"));
    }
    if let Err(reason) = case.require::<Event>().and(case.require::<Pod>()).and(case.require::<Volume>()) {
        return case.cannot_tell(&reason, decision);
    }
    match check_unused(case, node).and_then(|()| consult_table(case, node, decision)) {
        Err(why) => {
            decision.say(&format!("would keep the node {shown}: {why}"));
            case.poll(decision);
        }
        Ok(Grounds { why, not_before, .. }) if case.now < not_before => {
            let wait = time::remaining(case.now, not_before);
            decision.say(&format!("would release the node {shown} in {wait}, if nothing changes: {why}"));
            decision.wake_at(not_before);
        }
        Ok(grounds) => release(case, node, &grounds, decision),
    }
}

fn show(node: &str) -> String {
    if node.is_empty() { "\"\" (the annotation is empty)".into() } else { clip(node, MAX_NAME) }
}

/// What forbids a release whatever the table says, and so also the advice to make one by hand.
fn check_unused(case: &Case, node: &str) -> Result<(), Refusal> {
    if let Some(volume) = case.cluster.volumes_reserved_for(case.claim).next() {
        return Err(format!("the volume {} already names the claim", volume.metadata.name));
    }
    // A pod that is being deleted still counts: its kubelet may not have stopped it yet.
    let is_there = |pod: &&Pod| !node.is_empty() && pod.spec.node_name == node && !pod.is_finished();
    if let Some(pod) = case.cluster.pods_using(case.claim).find(is_there) {
        return Err(format!("the pod {} on that node uses the claim", pod.metadata.name));
    }
    if let Some(helper) = helper::helper_of(case.cluster, case.claim) {
        let name = qualified_name(&helper.metadata.namespace, &helper.metadata.name);
        return Err(format!("the helper claim {name} exists"));
    }
    if let Some(helped) = helper::helped_by(case.cluster, case.claim) {
        let name = qualified_name(&helped.metadata.namespace, &helped.metadata.name);
        return Err(format!("it is a helper of the claim {name}, whose populator chose the node"));
    }
    Ok(())
}

fn consult_table(case: &Case, name: &str, decision: &mut Decision) -> Result<Grounds, Refusal> {
    let after_grace = time::after(case.seen.quiet_since, case.settings.grace);
    let after_patience = |since| time::after(since, PATIENCE).max(after_grace);
    let grounds = |why, not_before| Ok(Grounds { why, not_before, rejects_node: false });
    match (case.node(name), Attempts::of(case).progress(case)) {
        (_, Progress::Succeeded) => Err("the provisioner has made its volume".into()),
        (None, Progress::Unknown) if name.is_empty() => grounds("no node can match it".into(), after_grace),
        (None, Progress::Unknown) => grounds("the node is gone, and no attempt is under way".into(), after_grace),
        (None, Progress::Failing { code, .. }) => {
            grounds(format!("the node is gone, and provisioning failed with {code}"), after_grace)
        }
        (None, Progress::Started { last } | Progress::Unsettled { last }) => {
            // Each new attempt puts the release off, and the provisioner may never stop.
            if after_grace < last && case.now < after_patience(last) {
                let why = "it is gone, but attempts go on and may be left running. It is released after 10 minutes \
                           without one";
                decision.warnings.push(warning(case, name, why));
            }
            let why = "the node is gone, and its last attempt had 10 minutes to finish; it may have left a disk behind";
            grounds(why.into(), after_patience(last))
        }
        (Some(node), Progress::Failing { since, code }) => {
            check_schedulers(case)?;
            match reach::ask(case, node, decision) {
                Reach::Unknown(reason) => Err(format!("whether it can reach the source is unknown: {reason}")),
                Reach::No(place) => grounds(
                    format!("provisioning failed with {code}, and the node cannot reach the source: {place}"),
                    after_grace,
                ),
                // Judging every node is costly, and the answer may change before it is needed.
                Reach::Yes if case.now < time::after(since, PATIENCE) => {
                    let why = format!("by then it will have failed with {code} for 10 minutes");
                    grounds(format!("{why}, which is enough if another node is feasible"), after_patience(since))
                }
                Reach::Yes => {
                    let other =
                        other_node(case, name).map_err(|why| format!("provisioning fails with {code}, but {why}"))?;
                    let why = format!(
                        "provisioning has failed for 10 minutes, last with {code}, and the node {other} is feasible"
                    );
                    Ok(Grounds { why, not_before: after_grace, rejects_node: true })
                }
            }
        }
        (Some(node), progress) => Err(leave_to_a_person(case, node, progress, decision)),
    }
}

/// A scheduler without Berth would only pick blindly again.
fn check_schedulers(case: &Case) -> Result<(), Refusal> {
    if let Some(pod) = case.pods().find(|pod| !case.settings.serves(pod)) {
        let (pod, scheduler) = (&pod.metadata.name, pod.scheduler_name());
        return Err(format!("the pod {pod} uses the scheduler {scheduler}, which --scheduler-name does not name"));
    }
    if !case.settings.scheduler_names.is_empty() && case.pods().next().is_none() {
        return Err("no pod of a scheduler that --scheduler-name names uses the claim".into());
    }
    Ok(())
}

/// A node other than `current` on which a waiting pod could use the claim.
fn other_node(case: &Case, current: &str) -> Result<String, Refusal> {
    let rejected = reject::listed(case.claim).unwrap_or_default();
    let mut why = "no pod waits for the claim".to_owned();
    for pod in case.pods() {
        why = "no other node is feasible".into();
        let pinned = &pod.spec.node_name;
        if pinned.is_empty() {
            if let Some(node) = feasible_without(case, pod, current)? {
                return Ok(node);
            }
        } else if rejected.iter().all(|entry| entry.node != *pinned) && pin::could_use(case, pinned) {
            return Ok(pinned.clone());
        }
    }
    Err(why)
}

fn feasible_without(case: &Case, pod: &Pod, current: &str) -> Result<Option<String>, Refusal> {
    // Claims that fail on the node together would otherwise hold each other there.
    let is_stuck_too = |sibling: &Case| {
        sibling.claim.selected_node() == Some(current)
            && matches!(Attempts::of(sibling).progress(sibling), Progress::Failing { .. })
            && check_unused(sibling, current).is_ok()
    };
    let stuck = case.siblings(pod).filter(is_stuck_too).map(|sibling| sibling.claim);
    let released: Vec<&str> = stuck.chain([case.claim]).map(|claim| claim.metadata.name.as_str()).collect();
    let Some(object) = case.cluster.object(&Pod::KIND.resource, &pod.metadata.namespace, &pod.metadata.name) else {
        return Ok(None);
    };
    let cycle = berth_harness::evaluate_released(case.cluster, Some(case.plugin), object, &released)
        .map_err(|error| format!("whether another node is feasible is unknown: {error}"))?;
    Ok(cycle.nodes.into_iter().find(|node| node.rejected_by.is_none() && node.name != current).map(|node| node.name))
}

/// The node exists and a call may be running on it, which only a person can rule out.
fn leave_to_a_person(case: &Case, node: &Node, progress: Progress, decision: &mut Decision) -> Refusal {
    let state = match progress {
        Progress::Unknown => "no attempt on it has been reported, so one may be running",
        Progress::Started { .. } => "an attempt has started and has no result yet",
        _ => "the last attempt failed in a way that may have left it running",
    };
    // An attempt gets time to end by itself, and on a suitable node a large copy may take long.
    let (why, allowance) = match reach::ask(case, node, decision) {
        Reach::No(place) => (format!("it cannot reach the source ({place}), but {state}"), case.settings.grace),
        _ => (state.into(), PATIENCE),
    };
    let mut warn_at = time::after(case.seen.quiet_since, case.settings.grace);
    if let Progress::Started { last } = progress {
        warn_at = warn_at.max(time::after(last, allowance));
    }
    if case.now < warn_at {
        decision.wake_at(warn_at);
    } else {
        decision.warnings.push(warning(case, &node.metadata.name, &why));
    }
    format!("{why}. {} (a release during an attempt can leak a volume)", advice(case))
}

/// If it is too long, the reason is cut, and never the command.
fn warning(case: &Case, node: &str, why: &str) -> Notice {
    let advice = format!(". {}", advice(case));
    let reason = clip(&format!("Keeping the node {}: {why}", show(node)), MAX_MESSAGE.saturating_sub(advice.len()));
    case.notice("ReleaseRefused", &(reason + &advice))
}

fn advice(case: &Case) -> String {
    let claim = &case.claim.metadata;
    format!(
        "Check the provisioner's log, and that the storage system holds no volume for the claim. Then release it with: \
         kubectl annotate pvc -n {} {} {SELECTED_NODE}-",
        claim.namespace, claim.name
    )
}

fn release(case: &Case, node: &str, grounds: &Grounds, decision: &mut Decision) {
    let mut history = case.history.clone();
    history.releases = history.releases.wrapping_add(1);
    history.note_freed(Attempts::of(case).latest_time().map_or(case.now, |latest| latest.max(case.now)));
    let mut annotations = json!({SELECTED_NODE: null});
    let mut what = format!("the node {}: {}", show(node), grounds.why);
    if grounds.rejects_node && case.settings.allows(Repair::Reject) {
        let (list, until) = reject::add(case, node, Failure::GivenUp, &mut history);
        annotations[REJECTED_NODES] = list;
        what += &format!("; {node} stays rejected for {}", time::remaining(case.now, until));
    }
    let event = case.notice("NodeReleased", &format!("Released {what}"));
    let write = case.write(Repair::Release, annotations, &history, event);
    decision.propose(write.concerning(node), &format!("would release {what}"));
}
