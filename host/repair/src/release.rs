//! A wrong node: when `selected-node` may be deleted, and when it must stay.

use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Event, Pod, Volume, qualified_name};
use serde_json::json;

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::history::History;
use crate::release_reason::{self, Refusal, ReleaseReason, show};
use crate::{Decision, Recheck, Repair, Write, helper, redirect, reject, time};

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let Some(node) = case.claim.selected_node() else { return };
    let shown = show(node);
    if !case.settings.allows(Repair::Release) && !redirect::applies(case) {
        return keep(node, "releases are switched off", decision);
    }
    if let Err(reason) = check_readable(case) {
        return case.cannot_tell(&reason, decision);
    }
    if case.claim.awaits_velero() && case.node(node).is_some() {
        return keep(node, "Velero is filling a volume for the claim there", decision);
    }
    let is_helper = helper::helped_by(case.cluster, case.claim).is_some();
    let unused = check_unused(case, node).map_err(|why| advise_on_helper(case, node, why, decision));
    let attempts = Attempts::of(case);
    match unused.and_then(|()| release_reason::find(case, node, &attempts, decision)) {
        Err(why) => {
            note_volume(case, node, &attempts, decision);
            keep(node, &why, decision);
            match attempts.progress(case) {
                Progress::Failing { .. } => case.poll(decision),
                // The provisioner's next Event wakes the claim. In a mass restore, thousands wait like this.
                _ => decision.wake_at(time::after(case.now, time::PATIENCE)),
            }
        }
        Ok(ReleaseReason { why, not_before, .. }) if case.now < not_before => {
            let wait = time::remaining(case.now, not_before);
            decision.say(&format!("would release the node {shown} in {wait}, if nothing changes: {why}"));
            decision.wake_at(not_before);
        }
        Ok(ReleaseReason { target: Some(Err(why)), .. }) => redirect::refuse(case, &why, decision),
        Ok(ref reason @ ReleaseReason { target: Some(Ok(ref target)), .. }) => {
            release(case, node, Some(target), reason, decision)
        }
        Ok(reason) if !redirect::applies(case) => release(case, node, None, &reason, decision),
        Ok(reason) => match redirect::target(case, node, decision) {
            Ok(Some(target)) => release(case, node, Some(&target), &reason, decision),
            // Nothing would give a helper another node.
            Ok(None) if is_helper => {
                keep(node, "it is a populator's helper, and its source is not tied to a node or zone", decision)
            }
            Err(why) if is_helper => redirect::refuse(case, &why, decision),
            Ok(None) if case.settings.allows(Repair::Release) => release(case, node, None, &reason, decision),
            Ok(None) => keep(node, "releases are switched off", decision),
            // Nothing can be made on a node that is gone, and only a claim without one lets an autoscaler help.
            Err(_) if case.node(node).is_none() && case.settings.allows(Repair::Release) => {
                release(case, node, None, &reason, decision)
            }
            Err(why) => redirect::refuse(case, &why, decision),
        },
    }
}

fn keep(node: &str, why: &str, decision: &mut Decision) {
    decision.say(&format!("would keep the node {}: {why}", show(node)));
    decision.refusal = Some(why.into());
}

pub(crate) fn check_readable(case: &Case) -> Result<(), String> {
    case.require::<Event>().and(case.require::<Pod>()).and(case.require::<Volume>())
}

/// What forbids a release whatever the table says, and so also the advice to make one by hand.
pub(crate) fn check_unused(case: &Case, node: &str) -> Result<(), Refusal> {
    if let Some(volume) = case.cluster.volumes_reserved_for(case.claim).next() {
        return Err(format!("the volume {} already names the claim", volume.metadata.name));
    }
    let helped = helper::helped_by(case.cluster, case.claim);
    // A populator pins its pod to wherever the helper is, so that pod is no reason for the helper to stay.
    if helped.is_some() && redirect::applies(case) {
        return Ok(());
    }
    // A pod that is being deleted still counts: its kubelet may not have stopped it yet.
    if let Some(pod) = case.cluster.placed_pods_using(case.claim).find(|pod| pod.spec.node_name == node) {
        return Err(format!("the pod {} on that node uses the claim", pod.metadata.name));
    }
    if let Some(helper) = helper::helper_of(case.cluster, case.claim) {
        let name = qualified_name(&helper.metadata.namespace, &helper.metadata.name);
        return Err(format!("the helper claim {name} exists"));
    }
    if let Some(helped) = helped {
        let name = qualified_name(&helped.metadata.namespace, &helped.metadata.name);
        return Err(format!("it is a helper of the claim {name}, whose populator chose the node"));
    }
    Ok(())
}

/// Whatever else is reported, the Event about the volume will expire.
fn note_volume(case: &Case, node: &str, attempts: &Attempts, decision: &mut Decision) {
    if case.history.volume_on.as_deref() != Some(node)
        && attempts.report_volume(case)
        && !attempts.keep_reporting_volume()
    {
        let mut history = case.history.clone();
        history.volume_on = Some(node.into());
        let what = format!(
            "on the claim that the driver holds a volume for the node {}, since the Event that says so will \
             expire",
            show(node)
        );
        let event = case.event("VolumeNoted", &format!("Noted {what}"));
        decision.propose(case.write(Repair::Release, json!({}), &history, event), &format!("would note {what}"));
    }
}

/// A claim that is being filled on a wrong node would wait for ever, unless `redirect` moves its helper.
fn advise_on_helper(case: &Case, node: &str, why: Refusal, decision: &mut Decision) -> Refusal {
    let stays = |helper: &Claim| {
        helper.spec.volume_name.is_empty()
            && helper.selected_node() == Some(node)
            && !redirect::applies(&case.of(helper))
    };
    if !helper::helper_of(case.cluster, case.claim).is_some_and(stays) {
        return why;
    }
    release_reason::advise_recreating(case, node, why, decision)
}

/// The claim's history once the controller has ended its attempts in the present place.
pub(crate) fn history_after(case: &Case) -> History {
    let mut history = case.history.clone();
    history.releases = history.releases.wrapping_add(1);
    history.note_freed(Attempts::of(case).latest_time().map_or(case.now, |latest| latest.max(case.now)));
    history
}

/// With a `target`, it is a redirect.
fn release(case: &Case, node: &str, target: Option<&str>, reason: &ReleaseReason, decision: &mut Decision) {
    let mut history = history_after(case);
    let mut annotations = json!({SELECTED_NODE: target});
    let instead = target.map(|target| format!(" and selected {target}")).unwrap_or_default();
    let mut why = reason.why.clone();
    if let Some(cause) = reason.rejects_node.filter(|_| case.settings.allows(Repair::Reject)) {
        let (list, until) = reject::add(case, node, cause, &mut history);
        annotations[REJECTED_NODES] = list;
        why += &format!("; {node} stays rejected for {}", time::remaining(case.now, until));
    }
    let (repair, reason) =
        if target.is_some() { (Repair::Redirect, "NodeRedirected") } else { (Repair::Release, "NodeReleased") };
    let event = case.event(reason, &format!("Released the node {}{instead}: {why}", show(node)));
    let predicate =
        format!("would release the node {}{}: {why}", show(node), instead.replacen("selected", "select", 1));
    decision.propose(
        Write { recheck: Recheck::Release(node.into()), ..case.write(repair, annotations, &history, event) },
        &predicate,
    );
}
