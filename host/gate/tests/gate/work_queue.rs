use std::sync::Arc;

use berth_gate::{FailurePolicy, RestoreWait, Step, UpdateFailure, restore_wait};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, GATE, Node, Pod};
use serde_json::{Value, json};

use crate::world::*;

#[test]
fn the_policy_ignore_outwaits_a_short_outage() {
    for resource in ["nodes", "persistentvolumes"] {
        for (outage, expected) in [(30, "GateLifted"), (90, "BerthIgnored")] {
            let world = World::new().unsuited();
            let (mut work_queue, mut cluster) = (world.work_queue(FailurePolicy::Ignore), world.cluster);
            let lifted = (0..100).find_map(|second| {
                Arc::make_mut(&mut cluster).set_unreadable(resource, (second < outage).then(|| "refused".into()));
                let Step::Update(update) = work_queue.next(&mut cluster, &*BUILT_IN, at(second), |_| true)? else {
                    return None;
                };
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
            let world = World::new().unsuited();
            let (mut work_queue, mut cluster) = (world.work_queue(policy), world.cluster);
            let step = |second| match work_queue.next(&mut cluster, &*BUILT_IN, at(second), |_| true)? {
                Step::Update(update) => {
                    work_queue.retry(&mut cluster, &update, failure("a webhook is down".into()), at(second))
                }
                Step::Report(warning) => Some(warning),
                Step::Wait => None,
            };
            let warnings: Vec<_> = (0..300).filter_map(step).collect();
            assert_eq!(warnings.iter().map(|warning| warning.reason).collect::<Vec<_>>(), ["GateFailed"]);
            assert!(warnings[0].message.ends_with("a webhook is down"));
        }
    }
}

#[test]
fn a_restart_of_the_api_server_gives_no_warning() {
    for failure in [UpdateFailure::Error, UpdateFailure::Refusal] {
        for resource in ["nodes", "csidrivers.storage.k8s.io"] {
            let world = World::new().unsuited();
            let (mut work_queue, mut cluster) = (world.work_queue(FailurePolicy::Fail), world.cluster);
            Arc::make_mut(&mut cluster).set_unreadable(resource, Some("refused".into()));
            for second in 0..45 {
                let warning = match work_queue.next(&mut cluster, &*BUILT_IN, at(second), |_| true) {
                    Some(Step::Update(update)) => {
                        work_queue.retry(&mut cluster, &update, failure(second.to_string()), at(second))
                    }
                    Some(Step::Report(warning)) => Some(warning),
                    _ => None,
                };
                assert_eq!(warning, None, "{resource}");
            }
        }
    }
}

#[test]
fn a_hold_becomes_a_warning_only_once_it_needs_a_person() {
    let on_n2 = || World::new().source_at(&[term(&[is_in(HOST, &["n2"])])]);
    for (world, seconds) in [
        (on_n2().set::<Node>("n2", json!({"spec": {"unschedulable": true}})), Some(60)),
        (on_n2().set::<Claim>("data", json!({"spec": {"dataSource": {"name": "later"}}})), Some(900)),
        (on_n2().set::<Claim>("data", annotated(SELECTED_NODE, "n2")), None),
        (on_n2().pod(json!({"spec": {"schedulingGates": [{"name": GATE}, {"name": "kueue"}]}})), None),
    ] {
        let mut running = Running::start(world);
        assert_eq!(running.run(seconds.unwrap_or(1700) - 1).said(), ["Normal GateHeld"]);
        assert_eq!(running.run(1).said(), Vec::from_iter(seconds.map(|_| "Warning GateHeld")));
    }
}

#[test]
fn a_pod_whose_copy_is_being_made_is_left_alone_until_its_claim_changes() {
    let mut running = Running::start(World::new().source_at(&[term(&[is_in(HOST, &["n2"])])]));
    assert_eq!(running.run(20).said(), ["Normal NodeSelected", "Normal GateHeld"]);
    assert!(running.work_queue.next_due(|_| true) > Some(at(600)));
    assert_eq!(running.set::<Claim>("data", json!({"spec": {"volumeName": "made"}})).said(), ["Normal GateLifted"]);
}

#[test]
fn a_wait_counts_towards_an_alert_unless_the_copy_is_being_made_or_another_gate_holds() {
    let created = |time: &str| json!({"metadata": {"creationTimestamp": format!("2030-01-01T{time}:00Z")}});
    let bound = json!({"spec": {"volumeName": "made"}});
    let (ours, both) = (json!([{"name": GATE}]), json!([{"name": GATE}, {"name": "kueue"}]));
    for (gates, claim, claim_created, expected) in [
        (&ours, json!({}), "12:00", "gated"),
        (&ours, annotated(SELECTED_NODE, "n1"), "12:00", ""),
        (&both, json!({}), "12:00", ""),
        (&Value::Null, json!({}), "01:00", "pending"),
        (&Value::Null, annotated(SELECTED_NODE, "n1"), "12:00", ""),
        (&Value::Null, bound.clone(), "12:00", "pending"),
        (&Value::Null, bound, "01:00", ""),
    ] {
        let world = World::new().pod(created("12:00")).pod(json!({"spec": {"schedulingGates": gates}}));
        let cluster = world.set::<Claim>("data", claim.clone()).set::<Claim>("data", created(claim_created)).cluster;
        let found = match restore_wait(&cluster, cluster.get::<Pod>("default", "app").unwrap()) {
            Some(RestoreWait::Gated(_)) => "gated",
            Some(RestoreWait::Pending(_)) => "pending",
            None => "",
        };
        assert_eq!(found, expected, "{gates}, {claim}, {claim_created}");
    }
}
