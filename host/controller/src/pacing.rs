//! The mechanisms that keep the reconciler from writing too often, or twice.

use std::collections::HashMap;
use std::time::Duration;

use berth_cluster::{Cluster, Patch};
use berth_core::Timestamp;
use berth_repair::Subject;
use tokio::time::Instant;

pub(crate) const RETRY_FIRST: Duration = Duration::from_secs(1);
const RETRY_MOST: Duration = Duration::from_secs(60);

/// The longest that one kind of work keeps the main loop from the others, beyond one object's turn.
pub(crate) const SLICE: Duration = Duration::from_millis(1);

pub(crate) fn until(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()
}

/// The least time between two repairs, or two Events.
pub(crate) struct RateLimit {
    interval: Duration,
    next: Instant,
}

impl RateLimit {
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, next: Instant::now() }
    }

    pub(crate) fn wait(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    pub(crate) fn take_turn(&mut self) {
        self.next = Instant::now() + self.interval;
    }
}

/// The writes that the cache does not show yet. Deciding without them could reserve a second volume.
#[derive(Default)]
pub(crate) struct UnseenWrites(Vec<(Subject, Patch)>);

impl UnseenWrites {
    pub(crate) fn add(&mut self, subject: Subject, patch: Patch) {
        self.0.push((subject, patch));
    }

    pub(crate) fn has(&mut self, cluster: &Cluster, subject: &Subject) -> bool {
        self.0.retain(|(_, patch)| patch.is_unseen(cluster));
        self.0.iter().any(|(other, _)| other == subject)
    }
}

/// How often in a row each subject's write has failed.
#[derive(Default)]
pub(crate) struct FailedWrites(HashMap<Subject, u32>);

impl FailedWrites {
    /// Counts one more, and returns how long to wait.
    pub(crate) fn back_off(&mut self, subject: &Subject) -> Duration {
        let failures = self.0.entry(subject.clone()).or_default();
        crate::backoff(RETRY_FIRST, RETRY_MOST, std::mem::replace(failures, failures.saturating_add(1)))
    }

    pub(crate) fn forget(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }
}
