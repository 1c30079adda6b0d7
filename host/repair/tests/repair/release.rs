use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Event, Node, Pod};
use serde_json::json;

use crate::world::{HISTORY, STARTED, World, from_source};

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Gone,
    OutOfReach,
    InReach,
}
use Place::*;

/// The claim `data` of a waiting pod, with n1 selected.
pub fn stuck(place: Place) -> World {
    let mut world = World::new();
    world.claim("data", if matches!(place, OutOfReach) { from_source() } else { json!({}) });
    world.select(Some("n1"));
    world.pod("app", "", &["data"]);
    if matches!(place, Gone) {
        world.delete::<Node>("n1");
    }
    world
}

#[test]
fn the_table_decides_when_a_node_is_released() {
    let nested = "rpc error: code = Unavailable desc = rpc error: code = NotFound desc = no";
    let running =
        ["Canceled", "DeadlineExceeded", "Unavailable", "Aborted", "NewCode", "no gRPC here", nested, STARTED];
    let mut table: Vec<(Vec<&str>, [Option<u64>; 3])> = vec![
        (vec![], [Some(30), None, None]),
        (vec![STARTED, "NotFound"], [Some(30), Some(30), Some(600)]),
        (vec![STARTED, "Unknown"], [Some(30), Some(30), Some(600)]),
        (vec!["DeadlineExceeded", "Internal"], [Some(30), Some(30), Some(600)]),
        // The provisioner takes the node away after this one, so the node is a new choice.
        (vec!["ResourceExhausted"], [Some(30), None, None]),
        (vec![STARTED, "NotFound", STARTED], [Some(600), None, None]),
        (vec![STARTED, STARTED, "NotFound"], [Some(600), None, None]),
        (vec!["NotFound", "Aborted"], [Some(600), None, None]),
        (vec!["NotFound", "succeeded"], [None, None, None]),
    ];
    table.extend(running.map(|outcome| (vec![outcome], [Some(600), None, None])));
    for (reports, expected) in table {
        for (place, expected) in [Gone, OutOfReach, InReach].into_iter().zip(expected) {
            let mut world = stuck(place);
            reports.iter().for_each(|outcome| world.report("data", outcome));
            assert_eq!(world.seconds_to_release(), expected, "{place:?} after {reports:?}");
            let is_rejected = world.annotation("data", REJECTED_NODES).is_some();
            assert_eq!(is_rejected, matches!(place, InReach) && expected.is_some(), "{place:?} after {reports:?}");
        }
    }
}

#[test]
fn a_wait_starts_again_when_its_cause_does() {
    type Change = fn(&mut World);
    let table: [(&str, Place, &str, Change, u64); 6] = [
        ("a restart", Gone, "Internal", World::restart, 30),
        ("an update, which starts an attempt", OutOfReach, "NotFound", |w| w.annotate("data", "a", Some("b")), 30),
        (
            "new labels",
            OutOfReach,
            "NotFound",
            |w| w.put::<Node>("n1", json!({"metadata": {"labels": {"a": "b"}}})),
            30,
        ),
        ("a new attempt", Gone, STARTED, |w| w.report("data", STARTED), 600),
        (
            "a timeout among the errors",
            InReach,
            "Internal",
            |w| ["Aborted", "Internal"].into_iter().for_each(|code| w.report("data", code)),
            600,
        ),
        ("not a restart, since Events keep the time", InReach, "Internal", World::restart, 580),
    ];
    for (name, place, outcome, change, expected) in table {
        let mut world = stuck(place);
        world.report("data", outcome);
        world.run(20);
        change(&mut world);
        assert_eq!(world.seconds_to_release(), Some(expected), "{name}");
    }
}

#[test]
fn errors_on_an_earlier_node_do_not_count_against_the_next() {
    for restart in [false, true] {
        let mut world = stuck(InReach);
        world.node("n3");
        world.report("data", "Internal");
        assert_eq!(world.seconds_to_release(), Some(600));
        world.select(Some("n2"));
        if restart {
            world.restart();
        }
        world.run(120);
        assert!(world.ask("data").summary.contains("no attempt on it has been reported"));
        world.report("data", "Internal");
        assert_eq!(world.seconds_to_release(), Some(480), "restart: {restart}");
    }
}

#[test]
fn claims_that_fail_on_one_node_together_are_both_released() {
    let mut world = stuck(InReach);
    world.claim("logs", json!({"metadata": {"annotations": {SELECTED_NODE: "n1"}}}));
    world.pod("app", "", &["data", "logs"]);
    world.report("data", "Internal");
    world.run(700);
    assert!(world.ask("data").summary.contains("no other node is feasible"), "logs may be being provisioned there");
    world.report("logs", "Internal");
    world.run(600);
    assert_eq!([world.selected(), world.annotation("logs", SELECTED_NODE)], [None, None]);
}

#[test]
fn what_cannot_be_read_is_never_taken_for_missing() {
    let essential = ["nodes", "pods", "persistentvolumes", "persistentvolumeclaims", "events"];
    for resource in essential.into_iter().chain(["storageclasses.storage.k8s.io"]) {
        let mut world = stuck(Gone);
        std::sync::Arc::make_mut(&mut world.cluster).set_unreadable(resource, Some(format!("cannot list {resource}")));
        assert_eq!(world.seconds_to_release(), None, "{resource}");
        assert!(world.ask("data").summary.ends_with(&format!("cannot list {resource}.")));
    }
}

#[test]
fn a_source_that_is_missing_is_not_out_of_reach() {
    let mut world = stuck(OutOfReach);
    world.report("data", "NotFound");
    world.delete::<Claim>("source");
    assert_eq!(world.seconds_to_release(), None);
    assert!(world.ask("data").summary.contains("whether it can reach the source is unknown"));
}

#[test]
fn a_rejected_node_is_not_out_of_reach() {
    let mut world = stuck(InReach);
    world.annotate("data", REJECTED_NODES, Some(r#"["n1"]"#));
    world.report("data", "Internal");
    assert_eq!(world.seconds_to_release(), Some(600));
}

#[test]
fn an_empty_node_name_is_deleted() {
    let mut world = stuck(InReach);
    world.select(Some(""));
    assert_eq!(world.seconds_to_release(), Some(30));
}

#[test]
fn events_of_an_earlier_claim_of_the_name_do_not_count() {
    let mut world = stuck(OutOfReach);
    world.report("data", "NotFound");
    world.put::<Event>("data.NotFound", json!({"involvedObject": {"uid": "earlier"}}));
    assert_eq!(world.seconds_to_release(), None);
}

#[test]
fn the_last_time_of_a_series_counts() {
    let mut world = stuck(Gone);
    world.report("data", STARTED);
    let series = json!({"count": 2, "lastObservedTime": "2030-01-01T00:01:00.000000Z"});
    world.put::<Event>("data.started", json!({"lastTimestamp": null, "series": series}));
    assert_eq!(world.seconds_to_release(), Some(660));
}

#[test]
fn only_the_named_schedulers_pods_leave_a_node_that_exists() {
    for (place, scheduler, expected) in
        [(OutOfReach, "berth", Some(30)), (OutOfReach, "", None), (InReach, "", None), (Gone, "", Some(30))]
    {
        let mut world = stuck(place);
        world.settings.scheduler_names = vec!["berth".into()];
        world.put::<Pod>("app", json!({"spec": {"schedulerName": scheduler}}));
        world.report("data", "NotFound");
        assert_eq!(world.seconds_to_release(), expected, "{place:?}, {scheduler:?}");
    }
}

#[test]
fn a_person_is_warned_once_and_not_about_a_copy_that_takes_its_time() {
    let mut world = stuck(InReach);
    world.report("data", STARTED);
    world.run(599);
    assert!(world.warnings.is_empty());
    world.run(1000);
    assert_eq!(world.warnings, ["ReleaseRefused"]);
}

#[test]
fn a_claim_in_a_busy_provisioners_queue_gets_no_warning_unless_its_node_is_wrong() {
    for (place, patience) in [(InReach, 600), (OutOfReach, 30)] {
        let mut world = stuck(place);
        world.run(patience - 1);
        assert!(world.warnings.is_empty(), "{place:?}");
        world.run(1);
        assert_eq!(world.warnings, ["ReleaseRefused"], "{place:?}");
    }
}

#[test]
fn a_result_that_was_lost_holds_the_claim_only_until_the_next_attempt_has_ended() {
    for (next, expected) in [(&[STARTED, "NotFound"][..], true), (&[STARTED, "NotFound", STARTED], false)] {
        let mut world = stuck(OutOfReach);
        [STARTED, STARTED, "NotFound"].iter().for_each(|outcome| world.report("data", outcome));
        world.run(10);
        next.iter().for_each(|outcome| world.report("data", outcome));
        assert_eq!(world.seconds_to_release().is_some(), expected, "{next:?}");
    }
}

#[test]
fn a_start_that_arrives_last_counts_though_its_clock_is_behind() {
    let mut world = stuck(OutOfReach);
    world.report("data", "NotFound");
    world.report("data", STARTED);
    let earlier = "2029-12-31T23:59:57Z";
    world.put::<Event>("data.started", json!({"firstTimestamp": earlier, "lastTimestamp": earlier}));
    assert_eq!(world.seconds_to_release(), None);
}

#[test]
fn an_error_from_before_a_move_during_downtime_does_not_count() {
    let mut world = stuck(InReach);
    let written_at = |time| json!({"metadata": {"annotations": {berth_model::annotations::WRITTEN_AT: time}}});
    world.report("data", "Internal");
    world.put::<Event>("data.Internal", written_at("2030-01-01T00:00:00Z"));
    world.put::<Claim>("data", written_at("2030-01-01T00:00:01Z"));
    world.restart();
    assert_eq!(world.seconds_to_release(), None);
}

#[test]
fn a_person_is_warned_once_if_attempts_go_on_for_a_node_that_is_gone() {
    for (attempts, expected) in [(1, &[][..]), (5, &["ReleaseRefused"])] {
        let mut world = stuck(Gone);
        for _ in 0..attempts {
            world.report("data", STARTED);
            world.run(10);
            world.report("data", "DeadlineExceeded");
            world.run(300);
        }
        assert_eq!(world.seconds_to_release(), Some(300));
        assert_eq!(world.warnings, expected, "{attempts} attempts");
    }
}

#[test]
fn nobody_is_advised_to_release_a_helper_or_the_claim_that_it_fills() {
    for restart in [false, true] {
        let mut world = stuck(InReach);
        world.run(0);
        world.claim("prime-uid-data", json!({"metadata": {"annotations": {SELECTED_NODE: "n1"}}}));
        if restart {
            world.restart();
        }
        world.run(1000);
        assert!(world.warnings.is_empty(), "{:?}", world.warnings);
        assert!(world.ask("data").summary.ends_with("the helper claim default/prime-uid-data exists."));
        assert!(world.ask("prime-uid-data").summary.contains("it is a helper of the claim default/data"));

        world.delete::<Claim>("prime-uid-data");
        world.run(600);
        assert_eq!(world.warnings, ["ReleaseRefused"]);
    }
}

#[test]
fn hand_backs_do_not_lengthen_the_rejection_after_a_release() {
    for (stored, wait) in [(json!({"count": 5}), "15m"), (json!({"count": 0, "givenUp": 1}), "30m")] {
        let mut world = stuck(InReach);
        let history = json!({"version": 1, "uid": "uid-data", "nodes": {"n1": stored}});
        world.annotate("data", HISTORY, Some(&history.to_string()));
        world.report("data", "Internal");
        assert_eq!(world.seconds_to_release(), Some(600));
        let message = &world.writes[0].event.message;
        assert!(message.ends_with(&format!("n1 stays rejected for {wait}")), "{message}");

        let history: serde_json::Value = serde_json::from_str(world.annotation("data", HISTORY).unwrap()).unwrap();
        assert_eq!(history["nodes"]["n1"]["count"], stored["count"]);
        assert_eq!(history["nodes"]["n1"]["givenUp"], stored["givenUp"].as_u64().unwrap_or(0) + 1);
    }
}
