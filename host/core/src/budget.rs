//! The limit on all the calls of one attempt together.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::{CallError, Fault, Hook};

/// The CPU time that one attempt may take, on all threads. Without it a pod could hold up the others for a deadline
/// on each node.
#[derive(Debug)]
pub struct Budget {
    limit: Duration,
    spent_nanos: AtomicU64,
    /// The call that ran past its deadline. Later ones repeat its error, lest theirs be reported and hide the cause.
    overrun: OnceLock<CallError>,
}

impl Budget {
    pub fn new(limit: Duration) -> Self {
        Self { limit, spent_nanos: AtomicU64::new(0), overrun: OnceLock::new() }
    }

    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Gives back the time that was spent, for a host that keeps no other pod waiting.
    pub fn renew(&self) {
        self.spent_nanos.store(0, Ordering::Release);
    }

    /// Makes a call of `hook` unless the time is used up. One that has begun may run to its own deadline.
    pub fn spend<T>(&self, hook: Hook, call: impl FnOnce() -> Result<T, CallError>) -> Result<T, CallError> {
        if Duration::from_nanos(self.spent_nanos.load(Ordering::Acquire)) >= self.limit {
            return Err(self.overrun.get().cloned().unwrap_or(CallError { hook, fault: Fault::Budget(self.limit) }));
        }
        let began = thread_time();
        let answer = call();
        if let Err(error @ CallError { fault: Fault::Deadline(_), .. }) = &answer {
            self.overrun.get_or_init(|| error.clone());
        }
        self.spent_nanos.fetch_add(thread_time().saturating_sub(began).as_nanos() as u64, Ordering::Release);
        answer
    }
}

/// Limits are in CPU time, so that waiting for a core cannot use them up.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
