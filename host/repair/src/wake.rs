//! Sees a release or a hand-back through. The scheduler's queue and VolumeBinding's cache hear of it separately, so
//! the pod may be tried against the old node and then parked for five minutes. An update of the claim wakes it.

use std::time::Duration;

use berth_cluster::Object;
use berth_model::Pod;
use berth_scheduling::{Fit, NO_VOLUME};
use serde_json::json;

use crate::case::Case;
use crate::{Decision, Repair, elsewhere, time};

/// The seconds before each touch. They end, since a rule that is not modelled may be what holds the pod.
const WAITS: [u64; 4] = [1, 4, 16, 64];

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let was_freed = case.moved_at().is_some() || case.history.wakes > 0;
    if !was_freed || !case.settings.allows(Repair::Wake) || !case.awaits_node() {
        return;
    }
    let Some(&wait) = WAITS.get(case.history.wakes as usize) else { return };
    let unplaced = case.pods().filter(|pod| pod.spec.node_name.is_empty());
    let parked: Vec<&Object> =
        unplaced.filter_map(|pod| case.object_of(pod)).map(AsRef::as_ref).filter(is_parked).collect();
    if parked.is_empty() {
        return;
    }
    let due = time::after(case.seen.quiet_since, Duration::from_secs(wait));
    if case.now < due {
        return decision.wake_at(due);
    }
    if let Err(reason) = case.require::<Pod>() {
        return case.cannot_tell(&reason, decision);
    }
    let has_node = |pod: &&Object| {
        pod.as_typed()
            .is_some_and(|pod| matches!(elsewhere::choose(case, &[pod], "", None, Fit::ByPreemption), Ok(Ok(_))))
    };
    let Some(pod) = parked.into_iter().find(has_node) else { return case.poll(decision) };

    let mut history = case.history.clone();
    history.wakes += 1;
    let why = format!(
        "so that the scheduler tries the pod {} again. Its last attempt was before it had seen that the claim has \
         no node",
        pod.metadata().name
    );
    let event = case.event("SchedulingRetried", &format!("Touched the claim {why}"));
    decision.propose(case.write(Repair::Wake, json!({}), &history, event), &format!("would touch the claim {why}"));
}

/// Whether PodScheduled has the reason that VolumeBinding gives for every node but the claim's selected one.
fn is_parked(pod: &&Object) -> bool {
    pod.to_value()["status"]["conditions"].as_array().into_iter().flatten().any(|condition| {
        condition["type"] == "PodScheduled"
            && condition["message"].as_str().is_some_and(|text| text.contains(NO_VOLUME))
    })
}
