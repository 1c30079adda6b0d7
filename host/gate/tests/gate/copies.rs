//! A copy that an Available volume fits gets its node from the gate.

use berth_core::Timestamp;
use berth_gate::{FailurePolicy, GateAction, Kept, Step, WorkQueue};
use berth_model::annotations::{SELECTED_NODE, SOURCE_TOPOLOGY};
use berth_model::{Claim, GATE, Node, Pod, StorageClass};
use serde_json::{Value, json};

use crate::world::*;

/// The node and the objects that are written, or why the gate stays, or the Warnings that go with lifting it.
fn outcome(world: &World) -> String {
    match world.decide() {
        Ok(GateAction::Select(selection)) => {
            let names = Vec::from_iter(selection.patches.iter().map(|patch| patch.name.as_str()));
            format!("{}: {}", selection.node, names.join(" "))
        }
        Ok(GateAction::Lift { risks, .. }) => {
            format!("lifted {:?}", Vec::from_iter(risks.iter().map(|risk| risk.reason)))
        }
        Err(kept) => format!("{kept:?}"),
    }
}

fn on_n2() -> World {
    World::new().source_at(&[term(&[is_in(HOST, &["n2"])])]).spare("n4")
}

fn anywhere() -> World {
    World::new().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "ignored")).spare("n1")
}

fn full() -> Value {
    json!({"status": {"allocatable": {"pods": "0"}}})
}

#[test]
fn the_node_is_one_where_the_copy_can_be_made_and_the_pod_can_run() {
    let all_full =
        |world: World| ["n1", "n2", "n3", "n4"].iter().fold(world, |world, name| world.set::<Node>(name, full()));
    let only_in_b = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]});
    let seeking = json!({"spec": {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"a": "b"}}}]}}}});
    for (world, expected) in [
        (on_n2(), "n2: data"),
        (on_n2().set::<Node>("n2", full()), "n2: data"),
        (on_n2().set::<Node>("n2", json!({"spec": {"unschedulable": true}})), "Node(\"claim data needs a node"),
        (
            on_n2().pod(json!({"spec": {"schedulingGates": [{"name": GATE}, {"name": "kueue"}]}})),
            "the gate kueue may still",
        ),
        (on_n2().set::<Claim>("data", json!({"spec": {"dataSource": {"name": "typo"}}})), "typo is missing"),
        (on_n2().set::<Claim>("data", annotated("berth.sched/allow-existing-volume", "true")), "lifted []"),
        (World::new().spare("n4").set::<Node>("n1", full()), "n2: data"),
        (World::new().spare("n4").source_at(&[term(&[is_in(ZONE, &["empty"])])]), "lifted [\"MayBindWithoutSource\"]"),
        (anywhere().set::<StorageClass>("fast", only_in_b), "n3: data"),
        (anywhere().pod(seeking), "cannot follow the pod's affinity"),
        (all_full(anywhere()), "lifted [\"MayBindWithoutSource\"]"),
    ] {
        assert!(outcome(&world).contains(expected), "{expected}: {}", outcome(&world));
    }
}

#[test]
fn the_gate_stays_until_the_copy_is_bound_and_then_adds_nothing() {
    let world = on_n2().set::<Claim>("data", annotated(SELECTED_NODE, "n2"));
    assert_eq!(world.decide().unwrap_err(), Kept::Copy("data".into()));
    let mut work_queue = WorkQueue::new(&world.cluster, FailurePolicy::Fail, Timestamp::UNIX_EPOCH);
    for minute in 0..60 {
        let step = work_queue.next(&world.cluster, world.guest, Timestamp::from_second(minute * 60).unwrap());
        assert!(matches!(step, Some(Step::Wait)) && work_queue.gated() == (1, None));
    }
    assert_eq!(world.set::<Claim>("data", json!({"spec": {"volumeName": "made"}})).affinity(), Value::Null);
}

#[test]
fn a_source_that_is_made_with_the_pod_gets_its_node_or_volume_first() {
    let volumes = ["data", "source"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let world = World::new().spare("n1").pod(json!({"spec": {"volumes": volumes}}));
    let world = world.set::<Claim>("source", json!({"spec": {"volumeName": null}, "status": null}));
    assert_eq!(outcome(&world), "n1: spare data");
    assert_eq!(outcome(&world.set::<Node>("n1", full())), "n2: source data");
}

#[test]
fn a_burst_counts_the_choices_that_the_cluster_does_not_show_yet() {
    let avoiding = json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": {}}]}});
    for (pods_on_a_node, affinity) in [("1", Value::Null), ("10", avoiding)] {
        let mut world = anywhere().pod(json!({"spec": {"affinity": affinity}}));
        for name in ["n1", "n2", "n3", "n4"] {
            world = world.set::<Node>(name, json!({"status": {"allocatable": {"pods": pods_on_a_node}}}));
        }
        for name in ["b", "c", "d"] {
            let (mut claim, mut pod) = (world.value::<Claim>("data"), world.value::<Pod>("app"));
            (claim["metadata"]["name"], pod["metadata"]["name"]) = (name.into(), name.into());
            pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = name.into();
            world = world.set::<Claim>(name, claim).set::<Pod>(name, pod);
        }
        let mut work_queue = WorkQueue::new(&world.cluster, FailurePolicy::Fail, Timestamp::UNIX_EPOCH);
        let chosen =
            std::iter::from_fn(|| match work_queue.next(&world.cluster, world.guest, Timestamp::UNIX_EPOCH)? {
                Step::Update(update) => Some(update.patches[0].body["metadata"]["annotations"][SELECTED_NODE].clone()),
                _ => None,
            });
        assert_eq!(Vec::from_iter(chosen), ["n1", "n2", "n3", "n4"]);
    }
}
