//! A full zone. An autoscaler knows nothing of a copy's source, but adds a node where the copy's volume is.

use berth_core::CallError;
use berth_model::Pod;
use berth_model::annotations::SELECTED_NODE;
use jiff::Timestamp;
use serde_json::json;

use crate::case::Case;
use crate::{Decision, Repair, reach, time};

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
        let why =
            format!("no node reaches the source ({}), and an autoscaler cannot tell. Add a node there", zone.summary);
        decision.events.push(case.warning("ProvisionRefused", &format!("Cannot have the volume made: {why}")));
        return decision.say(&format!("cannot have the volume made: {why}"));
    }
    match full_node(case, pod) {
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
        Err(error) => case.cannot_tell(&error.to_string(), decision),
    }
}

fn waiting_since(case: &Case, pod: &Pod) -> Timestamp {
    let created =
        [&pod.metadata, &case.claim.metadata].map(|object| time::created(object).unwrap_or(case.seen.quiet_since));
    created.into_iter().chain(case.moved_at()).fold(Timestamp::MIN, Timestamp::max)
}

/// The node on which the claim would be provisioned for the pod, if room is all that the pod lacks.
fn full_node(case: &Case, pod: &Pod) -> Result<Option<String>, CallError> {
    let Some(pod) = case.object_of(pod) else { return Ok(None) };
    // Preemption is already making room for it.
    let is_nominated = pod.to_value()["status"]["nominatedNodeName"].as_str().is_some_and(|node| !node.is_empty());
    if is_nominated || berth_scheduling::evaluate(case.cluster, Some(case.guest), pod)?.selected.is_some() {
        return Ok(None);
    }
    let cycle = berth_scheduling::evaluate_with_room(case.cluster, Some(case.guest), pod)?;
    let is_made =
        cycle.bindings.iter().any(|binding| binding.claim == case.claim.metadata.name && binding.volume.is_none());
    Ok(cycle.selected.filter(|_| is_made))
}
