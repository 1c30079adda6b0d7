use berth_core::{Settings, Timestamp};
use berth_gate::ADDED;
use berth_gate::admission::{NewPod, select_node};
use berth_model::annotations::{SELECTED_NODE, SOURCE_TOPOLOGY};
use berth_model::{Claim, GATE, Pod, StorageClass};
use serde_json::{Value, json};

use crate::world::*;

fn patched(mut value: Value, patch: Vec<Value>) -> Value {
    json_patch::patch(&mut value, &serde_json::from_value::<json_patch::Patch>(patch.into()).unwrap()).unwrap();
    value
}

fn admit(world: &World, pod: Value) -> Value {
    let settings = Settings { redirect: true, scheduler_names: vec!["berth".into()], ..Settings::default() };
    let new = NewPod::review(pod.clone(), &*BUILT_IN, &settings).unwrap();
    let claims = new
        .claims_to_read()
        .iter()
        .map(|name| world.value::<Claim>(name))
        .filter(|claim| claim["spec"].is_object())
        .collect();
    patched(pod, new.patch(new.needs_gate(&world.cluster, &*BUILT_IN, claims)))
}

#[test]
fn only_a_pod_that_needs_the_gate_gets_it() {
    let mounting = |claim| json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]}});
    let ephemeral =
        |spec| json!({"spec": {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]}});
    let clone = World::new().value::<Claim>("data")["spec"].take();
    for (patch, is_gated) in [
        (json!({}), true),
        (mounting("missing"), true),
        (mounting("source"), false),
        (ephemeral(clone.clone()), true),
        (ephemeral(json!({"dataSource": clone["dataSource"]})), true),
        (ephemeral(json!({"storageClassName": "fast"})), false),
        (json!({"spec": {"schedulerName": "berth"}}), true),
        (
            json!({"metadata": {"annotations": {"berth.sched/node-annotation-selector": "a"}}, "spec": {"schedulerName": "berth", "volumes": null}}),
            false,
        ),
        (json!({"spec": {"schedulingGates": [{"name": GATE}]}}), true),
        (json!({"spec": {"schedulingGates": [{"name": GATE}], "nodeName": "n1"}}), false),
    ] {
        let world = World::new().pod(json!({"spec": {"schedulingGates": null}})).pod(patch.clone());
        let gates = admit(&world, world.value::<Pod>("app"))["spec"]["schedulingGates"].take();
        assert_eq!(gates, if is_gated { json!([{"name": GATE}]) } else { Value::Null }, "{patch}");
    }
}

#[test]
fn a_restored_pod_loses_what_the_gate_added_and_nothing_else() {
    let zone = term(&[is_in(ZONE, &["a"])]);
    let preferring =
        json!({"spec": {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": zone}]}}}});
    for mode in ["required", "preferred"] {
        for own in [json!({}), requiring(std::slice::from_ref(&zone)), preferring.clone()] {
            let world = World::new().unsuited().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, mode)).pod(own.clone());
            let restored = admit(&world, world.lifted().unwrap().0);
            assert_eq!(restored["spec"]["affinity"]["nodeAffinity"], own["spec"]["affinity"]["nodeAffinity"]);
            assert!(restored["metadata"]["annotations"][ADDED].is_null());
            assert_eq!(restored["spec"]["schedulingGates"], json!([{"name": GATE}]));
        }
    }

    let (world, theirs) = (World::new().unsuited(), is_in("pool", &["batch"]));
    let mut pod = world.lifted().unwrap().0;
    json_patch::merge(&mut pod, &requiring(&[term(&[is_in(ZONE, &["a"]), theirs.clone()])]));
    assert_eq!(admit(&world, pod)["spec"]["affinity"], requiring(&[term(&[theirs])])["spec"]["affinity"]);
}

#[test]
fn a_restored_pod_that_the_webhook_missed_is_told_so_and_keeps_its_record() {
    let gated_again = |source: &[&str]| {
        let restored = World::new().unsuited().lifted().unwrap().0;
        let world = World::new().unsuited().pod(restored).pod(json!({"spec": {"schedulingGates": [{"name": GATE}]}}));
        world.source_at(&[term(&[is_in(ZONE, source)])]).says("an earlier gate")
    };
    gated_again(&["b"]).says("Err(Node(");
    let world = gated_again(&["a", "b"]);
    assert_eq!(admit(&world, world.lifted().unwrap().0)["spec"]["affinity"]["nodeAffinity"], Value::Null);
}

#[test]
fn a_new_copy_gets_a_node_only_if_it_is_immediate_and_its_place_matters() {
    for (mode, patch, expected) in [
        ("Immediate", json!({}), json!("n3")),
        ("WaitForFirstConsumer", json!({}), Value::Null),
        ("Immediate", annotated(SOURCE_TOPOLOGY, "preferred"), Value::Null),
        ("Immediate", annotated(SELECTED_NODE, "n1"), json!("n1")),
        ("Immediate", json!({"spec": {"volumeName": "other"}}), Value::Null),
        ("Immediate", json!({"spec": {"dataSource": {"name": "missing"}}}), Value::Null),
        ("Immediate", json!({"metadata": {"name": "vs-prime-1"}}), json!("n3")),
    ] {
        let world = World::new().source_at(&[term(&[is_in(ZONE, &["b"])])]);
        let world = world.set::<StorageClass>("fast", json!({"volumeBindingMode": mode}));
        let mut claim =
            json!({"metadata": {"namespace": "default", "name": "new"}, "spec": world.value::<Claim>("data")["spec"]});
        json_patch::merge(&mut claim, &patch);
        let typed = serde_json::from_value(claim.clone()).unwrap();
        let node = berth_repair::node_for_new_claim(&world.cluster, &*BUILT_IN, &typed, Timestamp::UNIX_EPOCH);
        let changes = Vec::from_iter(node.map(|node| select_node(&claim, &node)));
        assert_eq!(patched(claim, changes)["metadata"]["annotations"][SELECTED_NODE], expected, "{mode}: {patch}");
    }
}

#[test]
fn a_copy_that_any_node_can_make_is_gated_if_an_available_volume_fits_it() {
    let ignored = || World::new().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "ignored"));
    for (world, is_gated) in [(ignored(), false), (ignored().spare("n4"), true)] {
        let template = json!({"metadata": {"annotations": {SOURCE_TOPOLOGY: "ignored"}}, "spec": world.value::<Claim>("data")["spec"]});
        let ephemeral = json!([{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}]);
        for volumes in [world.value::<Pod>("app")["spec"]["volumes"].take(), ephemeral] {
            let pod =
                json!({"metadata": {"namespace": "default", "generateName": "app-"}, "spec": {"volumes": volumes}});
            assert_eq!(admit(&world, pod)["spec"]["schedulingGates"].is_array(), is_gated, "{volumes}");
        }
    }
}
