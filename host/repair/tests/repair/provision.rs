use berth_core::Repair;
use berth_model::{Node, Pod, Volume};
use serde_json::{Value, json};

use crate::world::{World, affinity, from_source};

const ZONE: &str = "topology.kubernetes.io/zone";

fn room(pods: &str) -> Value {
    json!({"status": {"allocatable": {"pods": pods}}})
}

/// A clone whose source is in the zone b, where the one node, n2, is full.
fn full_zone() -> World {
    let mut world = World::new();
    for (node, zone) in [("n1", "a"), ("n2", "b")] {
        world.put::<Node>(node, json!({"metadata": {"labels": {ZONE: zone}}}));
    }
    let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}]);
    world.put::<Volume>("pv-source", json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}));
    world.put::<Node>("n2", room("0"));
    world.claim("data", from_source());
    world.pod("app", "", &["data"]);
    world
}

#[test]
fn a_full_zone_gets_the_volume_after_the_grace() {
    let mut world = full_zone();
    world.run(29);
    assert_eq!(world.selected(), None);
    world.run(1);
    assert_eq!((world.selected(), world.reasons()), (Some("n2"), vec!["NodeSelected"]));
}

#[test]
fn an_available_volume_in_the_zone_is_passed_over() {
    let mut world = full_zone();
    world.volume("spare", "n2", json!({}));
    world.run(30);
    assert_eq!((world.selected(), &world.warnings[..]), (Some("n2"), &["VolumePassedOver"][..]));
}

#[test]
fn nothing_is_made_unless_a_new_node_in_the_zone_would_help() {
    type Change = fn(&mut World);
    let table: [(&str, Change); 9] = [
        ("there is room", |w| w.put::<Node>("n2", room("1"))),
        ("the source is on one node", |w| {
            w.put::<Volume>("pv-source", json!({"spec": {"nodeAffinity": affinity("n2")}}))
        }),
        ("the source is gone", |w| w.delete::<Volume>("pv-source")),
        ("the pod cannot run there", |w| w.put::<Pod>("app", json!({"spec": {"nodeSelector": {ZONE: "a"}}}))),
        ("the pod is gated", |w| w.put::<Pod>("app", json!({"spec": {"schedulingGates": [{"name": "a"}]}}))),
        ("preemption makes room", |w| w.put::<Pod>("app", json!({"status": {"nominatedNodeName": "n2"}}))),
        ("there is no pod", |w| w.delete::<Pod>("app")),
        ("another scheduler", |w| w.settings.scheduler_names = vec!["berth".into()]),
        ("it is switched off", |w| w.settings.disabled = vec![Repair::Provision]),
    ];
    for (name, change) in table {
        let mut world = full_zone();
        change(&mut world);
        world.run(600);
        assert_eq!((world.reasons(), &world.warnings), (vec![], &vec![]), "{name}");
    }
}

#[test]
fn a_zone_with_no_node_is_warned_of_once() {
    let mut world = full_zone();
    world.delete::<Node>("n2");
    world.run(600);
    assert_eq!((world.selected(), &world.warnings), (None, &vec!["ProvisionRefused"]));
}
