//! Arithmetic on times that come from cluster objects, and so may be anything.

use std::time::Duration;

pub(crate) use berth_core::{after, created};
use jiff::{SignedDuration, Timestamp};

/// How long provisioning must have failed, or been silent, before it is given up or a person is warned.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);
/// How often to look at a claim that waits for something whose change is not tracked.
pub(crate) const POLL: Duration = Duration::from_secs(30);

pub(crate) fn parse(text: &str) -> Option<Timestamp> {
    text.parse().ok()
}

/// Drops the fraction, as Kubernetes does in most of its times.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Such as `9m 30s`, rounded up.
pub(crate) fn remaining(now: Timestamp, until: Timestamp) -> String {
    let left = until.duration_since(now);
    format!("{:#}", SignedDuration::from_secs(left.as_secs().saturating_add(i64::from(left.subsec_nanos() > 0))))
}
