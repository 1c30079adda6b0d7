use std::sync::Arc;
use std::time::Duration;

use berth_core::Timestamp;
use berth_gate::{FailurePolicy, Step, UpdateFailure, WorkQueue};

use crate::world::*;

fn at(second: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(second)
}

#[test]
fn the_policy_ignore_outwaits_a_short_outage() {
    for resource in ["nodes", "persistentvolumes"] {
        for (outage, expected) in [(30, "GateLifted"), (90, "BerthIgnored")] {
            let mut cluster = World::new().cluster;
            let mut work_queue = WorkQueue::new(&cluster, FailurePolicy::Ignore, at(0));
            let lifted = (0..100).find_map(|second| {
                Arc::make_mut(&mut cluster).set_unreadable(resource, (second < outage).then(|| "refused".into()));
                let Step::Update(update) = work_queue.next(&cluster, &*BUILT_IN, at(second))? else { return None };
                Some(update.events[0].reason)
            });
            assert_eq!(lifted, Some(expected), "{resource} for {outage} s");
        }
    }
}

#[test]
fn updates_that_keep_failing_get_one_warning_with_the_servers_words() {
    for policy in [FailurePolicy::Fail, FailurePolicy::Ignore] {
        for failure in [UpdateFailure::Error, UpdateFailure::Refusal] {
            let cluster = World::new().cluster;
            let mut work_queue = WorkQueue::new(&cluster, policy, at(0));
            let step = |second| match work_queue.next(&cluster, &*BUILT_IN, at(second))? {
                Step::Update(update) => work_queue.retry(&update.pod, failure("a webhook is down".into()), at(second)),
                Step::Warn(warning) => Some(warning),
                Step::Wait => None,
            };
            let warnings: Vec<_> = (0..300).filter_map(step).collect();
            assert_eq!(warnings.iter().map(|warning| warning.reason).collect::<Vec<_>>(), ["GateFailed"]);
            assert!(warnings[0].message.ends_with("a webhook is down"));
        }
    }
}
