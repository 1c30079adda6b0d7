//! A copy that a gated pod waits for. The pod's scheduler has not seen it yet, so only the controller can say why it waits.

use std::time::Duration;

use berth_cluster::NewEvent;
use berth_model::{Pod, excerpt};
use jiff::Timestamp;

use crate::attempts::{Attempts, Progress, written_at};
use crate::case::Case;
use crate::failure::Meaning;
use crate::release_reason::show;
use crate::{Decision, time};

/// A large copy and a stalled driver look alike. This is how long the former gets the benefit of the doubt.
const LONGEST_COPY: Duration = Duration::from_hours(6);

/// If the driver seems to be busy with the copy, the time until which that is no cause for concern.
pub(crate) fn is_normal_until(case: &Case, attempts: &Attempts) -> Option<Timestamp> {
    let is_awaited = case.cluster.needs_source(case.claim) && case.users().any(Pod::has_gate);
    let began = written_at(&case.claim.metadata).or(case.moved_at()).or(time::created(&case.claim.metadata));
    let until = time::after(began.unwrap_or(case.seen.quiet_since), LONGEST_COPY);
    (is_awaited && case.now < until && attempts.are_only_slow(case)).then_some(until)
}

pub(crate) fn warn_of_failure(case: &Case, decision: &mut Decision) {
    let Some(node) = case.claim.selected_node().filter(|_| decision.write.is_none() && case.users().any(Pod::has_gate))
    else {
        return;
    };
    let attempts = Attempts::of(case);
    let fails = match attempts.standing(case) {
        Progress::Failing { failure, .. } => failure.meaning != Meaning::Conflict,
        Progress::Unsettled { .. } => is_normal_until(case, &attempts).is_none(),
        _ => false,
    };
    let Some(error) = attempts.latest_error().filter(|_| fails) else { return };
    if case.now < case.after_grace() {
        return decision.wake_at(case.after_grace());
    }
    let message = format!(
        "Keeping the gate: claim {} fails to be made on {}: {}",
        case.claim.metadata.name,
        show(node),
        excerpt(error, 500)
    );
    let gated = case.users().filter(|pod| pod.has_gate());
    decision.events.extend(gated.map(|pod| NewEvent::warning::<Pod>(&pod.metadata, "GateHeld", &message)));
}
