//! Where else a claim could go, and whether a release would get its pods any further.

use berth_core::CallError;
use berth_model::{Claim, Node, Pod};
use berth_scheduling::{Chooser, Fit, Premises};

use crate::attempts::{Attempts, Progress};
use crate::case::Case;
use crate::release_reason::Refusal;
use crate::{Decision, helper, pin, redirect, reject, release};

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
        return Err("none of the claim's pods uses a scheduler that is listed in --scheduler-name".into());
    }
    Ok(())
}

/// A node other than `current` on which a waiting pod could use the claim.
pub(crate) fn other_node(case: &Case, current: &str) -> Result<String, Refusal> {
    if redirect::applies(case) {
        return redirect::target(case, current, &mut Decision::default())?
            .ok_or("its source is not tied to a node or zone".into());
    }
    let rejected = reject::listed(case.claim).unwrap_or_default();
    let mut why = "no pod waits for the claim".to_owned();
    for pod in case.pods() {
        why = "no other node is feasible".into();
        let pinned = &pod.spec.node_name;
        if pinned.is_empty() {
            if let Ok((node, _)) = choose(case, &[pod], current, None, Fit::Now)? {
                return Ok(node);
            }
        } else if rejected.iter().all(|entry| entry.node != *pinned) && pin::could_use(case, pinned) {
            return Ok(pinned.clone());
        }
    }
    Err(why)
}

/// The best node other than `current` for the claim and these pods, of `among` or else of the cluster. The inner error
/// says why none is `enough`, and the outer one why that cannot be told.
pub(crate) fn choose<'a>(
    case: &Case<'a>,
    pods: &[&'a Pod],
    current: &str,
    among: Option<Vec<&'a Node>>,
    enough: Fit,
) -> Result<Result<(String, Fit), String>, Refusal> {
    // Claims that fail on the node together would otherwise hold each other there.
    let is_stuck_too = |sibling: &Case| {
        // An Immediate claim holds its pod on every node.
        !sibling.waits_for_consumer() && sibling.claim.data_source().is_some() && case.settings.redirect
            || sibling.claim.selected_node() == Some(current)
                && (helper::helper_of(case.cluster, sibling.claim).is_some()
                    && helper::helped_by(case.cluster, case.claim).is_some()
                    || is_failing(sibling) && release::check_unused(sibling, current).is_ok())
    };
    let stuck = pods.iter().flat_map(|pod| case.siblings(pod)).filter(is_stuck_too).map(|sibling| sibling.claim);
    let moving = stuck.chain([case.claim]).chain(helper::helped_by(case.cluster, case.claim));
    let released = &Vec::from_iter(moving.map(|claim| claim.metadata.name.as_str()));
    let is_leaving = &|other: &Claim| {
        let filled_by = helper::helper_of(case.cluster, other).unwrap_or(other);
        other.spec.volume_name.is_empty()
            && (filled_by.selected_node() != other.selected_node() || is_failing(&case.of(filled_by)))
    };
    let unknown = |error: CallError| format!("whether another node is feasible is unknown: {error}");
    let chooser = Chooser::new(case.cluster, Some(case.guest), pods.iter().copied(), Premises { released, is_leaving });
    let chooser = chooser.map_err(unknown)?.with_claim(case.claim);
    let mut nodes = chooser.accepted(among).map_err(unknown)?;
    nodes.retain(|node| node.metadata.name != current);
    Ok(match chooser.choose(&nodes, &case.claim.metadata.name, enough).map_err(unknown)? {
        Some((node, fit)) if fit <= enough => Ok((node.metadata.name.clone(), fit)),
        Some((node, _)) => Err(chooser.why_not(node)),
        None => Err("the pod's other rules leave no node".into()),
    })
}

fn is_failing(case: &Case) -> bool {
    matches!(Attempts::of(case).standing(case), Progress::Failing { .. })
}
