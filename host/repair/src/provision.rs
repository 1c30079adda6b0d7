//! A full zone. An autoscaler knows nothing of a copy's source, but adds a node where the copy's volume is.

use berth_model::annotations::SELECTED_NODE;
use berth_model::{Node, Pod};
use berth_scheduling::Fit;
use jiff::Timestamp;
use serde_json::json;

use crate::case::Case;
use crate::{Decision, Repair, elsewhere, reach, time};

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let is_copy = case.claim.data_source().is_some() && case.class().is_some_and(|class| class.can_provision());
    let waits =
        |pod: &Pod| pod.spec.node_name.is_empty() && pod.spec.scheduling_gates.is_empty() && case.settings.serves(pod);
    if !is_copy || !case.settings.allows(Repair::Provision) || !case.awaits_node() || !case.pods().all(waits) {
        return;
    }
    let Some(pod) = case.pods().min_by_key(|pod| time::created(&pod.metadata)) else { return };
    let due = time::after(waiting_since(case, pod), case.settings.grace);
    if case.now < due {
        return decision.wake_at(due);
    }
    let Some(zone) = reach::nodes_in_reach(case, decision).filter(|found| found.is_domain) else { return };
    case.poll(decision);
    if let Err(reason) = case.require::<Pod>() {
        return case.cannot_tell(&reason, decision);
    }
    if zone.nodes.is_empty() {
        // The gate has written the zone into the pod's affinity, where an autoscaler sees it.
        if case.cluster.all().all(|node| !berth_scheduling::affinity_allows(pod, node)) {
            return;
        }
        let why = format!(
            "no node reaches the source ({}), and an autoscaler cannot tell where one is needed. Add a node there",
            zone.summary
        );
        decision.events.push(case.warning("ProvisionRefused", &format!("Cannot select a node for the claim: {why}")));
        return decision.say(&format!("cannot select a node for the claim: {why}"));
    }
    match full_node(case, zone.nodes) {
        Ok(None) => {}
        Ok(Some(node)) => {
            let what = format!(
                "the node {node}: no node that reaches the source has room for the pod {}, \
                 and an autoscaler can add one there once the volume exists",
                pod.metadata.name
            );
            let event = case.event("NodeSelected", &format!("Selected {what}"));
            decision.events.extend(case.cluster.passed_over(case.claim));
            let write = case.write(Repair::Provision, json!({SELECTED_NODE: node}), &case.history, event);
            decision.propose(write, &format!("would select {what}"));
        }
        Err(why) => case.cannot_tell(&why, decision),
    }
}

fn waiting_since(case: &Case, pod: &Pod) -> Timestamp {
    let created =
        [&pod.metadata, &case.claim.metadata].map(|object| time::created(object).unwrap_or(case.seen.quiet_since));
    created.into_iter().chain(case.moved_at()).fold(Timestamp::MIN, Timestamp::max)
}

/// A node of the zone that suits the claim's pods apart from room and a cordon, if none suits them now.
fn full_node<'a>(case: &Case<'a>, zone: Vec<&'a Node>) -> Result<Option<String>, String> {
    // Preemption is already making room for such a pod.
    let is_nominated = |pod: &Pod| {
        case.object_of(pod).is_some_and(|pod| {
            pod.to_value()["status"]["nominatedNodeName"].as_str().is_some_and(|node| !node.is_empty())
        })
    };
    if case.pods().any(is_nominated) {
        return Ok(None);
    }
    let found = elsewhere::choose(case, &Vec::from_iter(case.pods()), "", Some(zone), Fit::Uncordoned)?;
    Ok(found.ok().filter(|(_, fit)| *fit != Fit::Now).map(|(node, _)| node))
}
