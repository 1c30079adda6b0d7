//! What the work queue remembers of one gated pod. Losing it only makes the pod's timers start again.

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use berth_cluster::{NewEvent, Patch, REPEAT_WARNINGS};
use berth_core::{Timestamp, after};
use berth_model::{Metadata, Pod};

use crate::Kept;
use crate::waiting::{Awaited, QUIET};

/// The longest wait after a failure, and between two looks at a pod that is held.
const POLL: Duration = Duration::from_secs(60);
/// The wait between two looks at a pod whose copy is being made. Its claim wakes it, and a mass restore has thousands.
const POLL_COPY: Duration = Duration::from_mins(10);
/// How long a pod waits at the gate for room on its one node. There, the pods in the scheduler's queue come first.
const STARVING: Duration = Duration::from_mins(5);
/// As in the scheduler, a pod that is woken again and again in vain is looked at less often, down to this.
const MAX_BACKOFF: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Gated {
    /// The kind of its present hold, and when that began.
    pub(crate) held: Option<(Discriminant<Kept>, Timestamp)>,
    /// Since when it has lacked room. The wait for a label, which follows, does not end that.
    lacks_room_since: Option<Timestamp>,
    pub(crate) awaits: Option<Awaited>,
    /// Whether its last decision ended before the guest was asked.
    pub(crate) lacks_objects: bool,
    pub(crate) decided_at: Timestamp,
    pub(crate) wakes: u32,
    /// After a hand-back, the repairs get time to reject that node.
    pub(crate) not_before: Timestamp,
    pub(crate) hand_backs: u32,
    pub(crate) is_lifting: bool,
    /// The latest writes to its claims.
    pub(crate) selection: Vec<Patch>,
    pub(crate) failures: u32,
    pub(crate) failing_since: Option<Timestamp>,
    /// Why the API server refused the last patch.
    pub(crate) refusal: Option<String>,
    pub(crate) said: Option<(NewEvent, Timestamp)>,
    pub(crate) unreadable_since: Option<Timestamp>,
}

impl Gated {
    /// Notes a hold. Gives the Event for it if one is due, and when to look again.
    pub(crate) fn hold(&mut self, pod: &Metadata, kept: &Kept, now: Timestamp) -> (Option<NewEvent>, Timestamp) {
        let kind = discriminant(kept);
        let (_, since) = *self.held.insert(self.held.filter(|(earlier, _)| *earlier == kind).unwrap_or((kind, now)));
        self.lacks_room_since = match kept {
            Kept::Room(..) => self.lacks_room_since.or(Some(now)),
            Kept::Label(_) => self.lacks_room_since,
            _ => None,
        };
        let (quiet, patience) = kept.patience();
        let (speak_at, warn_at) = (after(since, quiet), patience.map(|patience| after(since, patience)));
        let (reason, intro, wait) = match kept {
            Kept::Failure(_) => {
                ("GateFailed", "Keeping the gate, as the failure policy is Fail", self.back_off_failure())
            }
            // Nothing else wakes a pod whose label has yet to be assigned.
            Kept::Label(_) => ("GateHeld", "Keeping the gate", QUIET),
            Kept::Copy(_) => ("GateHeld", "Keeping the gate", POLL_COPY),
            _ => ("GateHeld", "Keeping the gate", POLL),
        };
        let event =
            if warn_at.is_some_and(|at| at <= now) { NewEvent::warning::<Pod> } else { NewEvent::normal::<Pod> };
        let event =
            (speak_at <= now).then(|| self.say(event(pod, reason, &format!("{intro}: {}", kept.why())), now)).flatten();
        let starves_at = self.lacks_room_since.map(|since| after(since, STARVING));
        let times = [Some(speak_at), warn_at, starves_at].into_iter().flatten().filter(|time| now < *time);
        (event, times.fold(after(now, wait), Timestamp::min))
    }

    pub(crate) fn is_starving(&self, now: Timestamp) -> bool {
        self.lacks_room_since.is_some_and(|since| after(since, STARVING) <= now)
    }

    pub(crate) fn note_hand_back(&mut self, now: Timestamp) {
        self.not_before = after(now, doubled(QUIET, &mut self.hand_backs, POLL));
    }

    /// The Event, unless the pod got the same one lately.
    pub(crate) fn say(&mut self, event: NewEvent, now: Timestamp) -> Option<NewEvent> {
        let is_repeat =
            self.said.as_ref().is_some_and(|(last, at)| *last == event && now < after(*at, REPEAT_WARNINGS));
        (!is_repeat).then(|| self.said.insert((event, now)).0.clone())
    }

    pub(crate) fn back_off_failure(&mut self) -> Duration {
        doubled(Duration::from_millis(100), &mut self.failures, POLL)
    }

    /// The earliest time for the decision after a change that may have ended its hold.
    pub(crate) fn back_off_wake(&mut self) -> Timestamp {
        after(self.decided_at, doubled(Duration::from_millis(10), &mut self.wakes, MAX_BACKOFF))
    }
}

/// `first`, doubled for each earlier call with this counter.
fn doubled(first: Duration, count: &mut u32, most: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(std::mem::replace(count, count.saturating_add(1)))).min(most)
}
