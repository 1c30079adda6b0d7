//! Chooses the node for a copy that no Berth scheduler will see again.

use berth_model::annotations::SELECTED_NODE;
use berth_model::{Node, topology_allows};
use serde_json::json;

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::failure::Meaning;
use crate::reach::{self, InReach};
use crate::release_reason::Refusal;
use crate::{Decision, Recheck, Repair, Write, elsewhere, reject, release};

/// Whether the controller must choose the claim's next node itself. A pinned pod's is left to `pin`.
pub(crate) fn applies(case: &Case) -> bool {
    let meets_berth = case.pods().next().is_some() && case.pods().all(|pod| case.settings.serves(pod));
    let is_pinned = case.pods().any(|pod| !pod.spec.node_name.is_empty());
    case.settings.allows(Repair::Redirect)
        && case.claim.source().is_some()
        && case.cluster.needs_source(case.claim)
        && case.class().is_some_and(|class| class.can_provision())
        && !(case.waits_for_consumer() && (meets_berth || is_pinned))
}

/// For a copy that has no node: one that was handed back, or that a central provisioner tried in a wrong place.
pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    if case.claim.selected_node().is_some() || decision.write.is_some() || !applies(case) {
        return;
    }
    let attempts = Attempts::of(case);
    let why = match attempts.progress(case) {
        Progress::Failing { failure, .. } if failure.meaning == Meaning::Final && !case.waits_for_consumer() => {
            "provisioning without a node failed"
        }
        Progress::Failing { .. } | Progress::Unknown if case.moved_at().is_some() => "the claim was handed back",
        _ => return,
    };
    if let Err(reason) = release::check_readable(case) {
        return case.cannot_tell(&reason, decision);
    }
    if attempts.report_volume(case) || release::check_unused(case, "").is_err() {
        return;
    }
    // The provisioner tries an Immediate claim again as soon as it has lost its node.
    if !case.waits_for_consumer() && case.now < case.after_grace() {
        return decision.wake_at(case.after_grace());
    }
    match target(case, "", decision) {
        Ok(None) => {}
        Ok(Some(node)) => {
            let what = format!("the node {node}, which reaches the source: {why}");
            let event = case.event("NodeRedirected", &format!("Selected {what}"));
            let history = release::history_after(case);
            let write = case.write(Repair::Redirect, json!({SELECTED_NODE: node}), &history, event);
            decision
                .propose(Write { recheck: Recheck::Release(String::new()), ..write }, &format!("would select {what}"));
        }
        Err(why) => refuse(case, &why, decision),
    }
}

pub(crate) fn refuse(case: &Case, why: &str, decision: &mut Decision) {
    decision.events.push(case.warning("RedirectRefused", &format!("Cannot give the claim another node: {why}")));
    decision.say(&format!("cannot give the claim another node: {why}"));
    decision.refusal = Some(why.into());
    case.poll(decision);
}

/// The best node other than `current`. `None` if the guest rules out no node for the copy, so that any choice is as
/// good.
pub(crate) fn target(case: &Case, current: &str, decision: &mut Decision) -> Result<Option<String>, Refusal> {
    let Some(InReach { mut nodes, summary: place, .. }) = reach::nodes_in_reach(case, decision) else {
        return Ok(None);
    };
    if nodes.is_empty() {
        return Err(format!("no node reaches the source ({place})"));
    }
    let rejected = reject::listed(case.claim).unwrap_or_default();
    let allowed = case.class().map_or(&[][..], |class| &class.allowed_topologies);
    nodes.retain(|Node { metadata, .. }| {
        metadata.name != current
            && rejected.iter().all(|entry| entry.node != metadata.name)
            && topology_allows(allowed, &metadata.labels)
    });
    if nodes.is_empty() {
        return Err(format!(
            "each node that reaches the source ({place}) has failed the claim, or its class rules it out"
        ));
    }
    for pod in case.pods() {
        let fitting = match pod.spec.node_name.as_str() {
            "" => elsewhere::feasible_without(case, pod, current, usize::MAX)?,
            pinned => vec![pinned],
        };
        nodes.retain(|node| fitting.binary_search(&node.metadata.name.as_str()).is_ok());
        if nodes.is_empty() {
            let pod = &pod.metadata.name;
            return Err(format!(
                "the pod {pod} fits on no node that reaches the source ({place}). `berth explain {pod}` says why"
            ));
        }
    }
    // A choice by the claim's name spreads a zone's copies over its nodes.
    let claim = &case.claim.metadata;
    let rank = |node: &&Node| {
        (node.spec.unschedulable, !node.spec.taints.is_empty(), berth_core::shuffled(&claim.name, &node.metadata.name))
    };
    Ok(nodes.into_iter().min_by_key(rank).map(|node| node.metadata.name.clone()))
}
