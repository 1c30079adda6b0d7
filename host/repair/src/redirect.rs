//! Chooses the node for a copy that no Berth scheduler will see again.

use berth_model::annotations::{SELECTED_NODE, SOURCE_TOPOLOGY};
use berth_model::{Node, Pod, topology_allows};
use berth_scheduling::Fit;
use serde_json::json;

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::failure::Meaning;
use crate::reach::{self, InReach};
use crate::release_reason::Refusal;
use crate::{Decision, Recheck, Repair, Write, elsewhere, helper, reject, release};

/// Whether the controller must choose the claim's next node itself. A pinned pod's is left to `pin`.
pub(crate) fn applies(case: &Case) -> bool {
    let meets_berth = case.pods().next().is_some() && case.pods().all(|pod| case.settings.serves(pod));
    let is_pinned = case.pods().any(|pod| !pod.spec.node_name.is_empty());
    let is_helper = || helper::helped_by(case.cluster, case.claim).is_some();
    case.settings.allows(Repair::Redirect)
        && case.claim.source().is_some()
        && case.cluster.needs_source(case.claim)
        && case.class().is_some_and(|class| class.can_provision())
        && (!(case.waits_for_consumer() && (meets_berth || is_pinned)) || is_helper())
}

/// For a copy that has no node: one that was handed back, or that a central provisioner tried in a wrong place.
pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    // The gate chooses again by itself.
    let is_gated = || case.waits_for_consumer() && case.pods().any(Pod::has_gate);
    if case.claim.selected_node().is_some() || decision.write.is_some() || !applies(case) || is_gated() {
        return;
    }
    let attempts = Attempts::of(case);
    let (mut why, has_failed) = match attempts.progress(case) {
        Progress::Failing { failure, .. } if failure.meaning == Meaning::Final && !case.waits_for_consumer() => {
            ("provisioning without a node failed".to_owned(), true)
        }
        Progress::Failing { .. } | Progress::Unknown if case.moved_at().is_some() => {
            ("the claim was handed back".to_owned(), false)
        }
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
    let found = match has_failed.then(|| preferred_target(case, "", decision)).flatten() {
        Some(found) => {
            why += &avoidable(case);
            found.map(Some)
        }
        None => target(case, "", decision),
    };
    match found {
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
    reach::nodes_in_reach(case, decision).map(|reach| choose(case, current, reach)).transpose()
}

/// The best node at the source of a copy that only prefers it. `None` for any other claim, or if `current` is there.
pub(crate) fn preferred_target(case: &Case, current: &str, decision: &mut Decision) -> Option<Result<String, Refusal>> {
    let source = reach::preferred_nodes(case, decision)
        .filter(|source| source.nodes.iter().all(|node| node.metadata.name != current))?;
    Some(choose(case, current, source))
}

/// The sentence, with the full stop before it, for a copy that had to go to the source that it only preferred.
pub(crate) fn avoidable(case: &Case) -> String {
    format!(
        ". Annotating the StorageClass {} with {SOURCE_TOPOLOGY}=required would have avoided this",
        case.claim.class_name()
    )
}

fn choose<'a>(
    case: &Case<'a>,
    current: &str,
    InReach { mut nodes, summary: place, is_domain }: InReach<'a>,
) -> Result<String, Refusal> {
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
            "each node that reaches the source ({place}) has already failed to make the volume, or is ruled out \
             by the claim's class"
        ));
    }
    // A helper's own pod is pinned to wherever the helper is, and is made anew.
    let is_helper = helper::helped_by(case.cluster, case.claim).is_some();
    let pods =
        Vec::from_iter(case.users().filter(|pod| !(is_helper && pod.is_on_a_node() && pod.uses(&case.claim.metadata))));
    let enough = match pods.is_empty() {
        true => Fit::Uncordoned,
        // In a full zone, the volume tells an autoscaler where to add a node.
        false if is_domain => Fit::WithRoom,
        false => Fit::ByPreemption,
    };
    elsewhere::choose(case, &pods, current, Some(nodes), enough)?.map(|(node, _)| node).map_err(|why| {
        let explain = pods.first().map(|pod| format!(". `berth explain {}` says more", pod.metadata.name));
        format!("no node that reaches the source ({place}) will do: {why}{}", explain.unwrap_or_default())
    })
}
