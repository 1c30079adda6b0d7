//! Whether a release would get the claim's pods any further.

use berth_model::Pod;

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::release_reason::Refusal;
use crate::{Decision, pin, redirect, reject, release};

/// A scheduler without Berth would only pick blindly again.
pub(crate) fn check_schedulers(case: &Case) -> Result<(), Refusal> {
    let is_pinned = |pod: &Pod| !pod.spec.node_name.is_empty();
    if redirect::applies(case) || case.settings.redirect && case.pods().any(is_pinned) {
        return Ok(());
    }
    if let Some(pod) = case.pods().find(|pod| !case.settings.serves(pod)) {
        let (pod, scheduler) = (&pod.metadata.name, pod.scheduler_name());
        return Err(format!("the pod {pod} uses the scheduler {scheduler}, which --scheduler-name does not name"));
    }
    if (case.settings.redirect || !case.settings.scheduler_names.is_empty()) && case.pods().next().is_none() {
        return Err("no pod of a scheduler that --scheduler-name names uses the claim".into());
    }
    Ok(())
}

/// A node other than `current` on which a waiting pod could use the claim.
pub(crate) fn other_node(case: &Case, current: &str) -> Result<String, Refusal> {
    if redirect::applies(case) {
        return redirect::target(case, current, &mut Decision::default())?
            .ok_or("its source is in no one place".into());
    }
    let rejected = reject::listed(case.claim).unwrap_or_default();
    let mut why = "no pod waits for the claim".to_owned();
    for pod in case.pods() {
        why = "no other node is feasible".into();
        let pinned = &pod.spec.node_name;
        if pinned.is_empty() {
            if let Some(node) = feasible_without(case, pod, current, 1)?.first() {
                return Ok((*node).into());
            }
        } else if rejected.iter().all(|entry| entry.node != *pinned) && pin::could_use(case, pinned) {
            return Ok(pinned.clone());
        }
    }
    Err(why)
}

/// The nodes other than `current` that fit the pod once the claim is released, by name. It may stop after `wanted`.
pub(crate) fn feasible_without<'a>(
    case: &Case<'a>,
    pod: &'a Pod,
    current: &str,
    wanted: usize,
) -> Result<Vec<&'a str>, Refusal> {
    // Claims that fail on the node together would otherwise hold each other there.
    let is_stuck_too = |sibling: &Case| {
        // An Immediate claim holds its pod on every node.
        !sibling.waits_for_consumer() && redirect::applies(sibling)
            || sibling.claim.selected_node() == Some(current)
                && matches!(Attempts::of(sibling).progress(sibling), Progress::Failing { .. })
                && release::check_unused(sibling, current).is_ok()
    };
    let stuck = case.siblings(pod).filter(is_stuck_too).map(|sibling| sibling.claim);
    let released: Vec<&str> = stuck.chain([case.claim]).map(|claim| claim.metadata.name.as_str()).collect();
    let Some(object) = case.object_of(pod) else { return Ok(Vec::new()) };
    let feasible = berth_scheduling::feasible_if_released(
        case.cluster,
        Some(case.guest),
        object,
        &released,
        wanted.saturating_add(1),
    )
    .map_err(|error| format!("whether another node is feasible is unknown: {error}"))?;
    Ok(feasible.into_iter().filter(|name| *name != current).collect())
}
