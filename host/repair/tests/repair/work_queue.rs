use berth_model::annotations::{SELECTED_NODE, SOURCE_AFFINITY};
use berth_model::{Claim, Node, SnapshotContent, StorageClass};
use serde_json::json;

use crate::world::{DRIVER, STARTED, World, affinity, from_source};

fn content(world: &mut World, name: &str, handle: &str) {
    world.put::<SnapshotContent>(name, json!({"spec": {"driver": DRIVER, "source": {"volumeHandle": handle}}}));
}

#[test]
fn a_change_costs_only_the_decisions_that_it_can_alter() {
    let mut world = World::new();
    world.run(0);
    for index in 0..50 {
        let name = format!("copy{index}");
        world.claim(
            &name,
            json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": format!("source{index}")}}}),
        );
        world.pod(&name, "n1", &[&name]);
    }
    assert_eq!(world.run(0), 50);
    world.pod("unrelated", "n1", &["source"]);
    world.put::<Node>("n1", json!({"metadata": {"annotations": {"heartbeat": "1"}}}));
    world.node("n3");
    assert_eq!(world.run(0), 0);
    world.put::<Claim>("source7", json!({"spec": {"volumeName": "pv"}}));
    assert_eq!(world.run(0), 1);
}

#[test]
fn a_claim_that_waits_for_its_provisioner_costs_no_decision_meanwhile() {
    for reports in [&[][..], &[STARTED], &[STARTED, "succeeded"]] {
        let mut world = World::new();
        world.claim("data", from_source());
        world.select(Some("n2"));
        world.pod("app", "", &["data"]);
        reports.iter().for_each(|outcome| world.report("data", outcome));
        world.run(0);
        assert_eq!(world.run(599), 0, "{reports:?}");
    }
}

#[test]
fn claims_go_before_a_backlog_of_snapshots() {
    let mut world = World::new();
    content(&mut world, "nightly", "pv-source");
    world.now += std::time::Duration::from_secs(1);
    world.claim("data", json!({}));
    world.pod("app", "n1", &["data"]);
    world.run(0);
    assert_eq!(world.reasons(), ["NodeSelected", "SourceAffinityRecorded"]);
}

#[test]
fn a_pin_goes_before_a_backlog_of_releases_even_if_its_claim_was_queued_without_a_pod() {
    let mut world = World::new();
    for name in ["a", "b"] {
        world.claim(name, json!({"metadata": {"annotations": {SELECTED_NODE: "gone"}}}));
    }
    world.run(0);
    world.now += std::time::Duration::from_secs(60);
    world.claim("data", json!({}));
    world.pod("app", "n1", &["data"]);
    world.run(0);
    assert_eq!(world.reasons(), ["NodeSelected", "NodeReleased", "NodeReleased"]);
}

#[test]
fn a_class_is_answered_once_for_each_revision_across_restarts() {
    let mut world = World::new();
    world.claim("data", json!({}));
    world.run(5);
    assert!(world.writes.is_empty());
    // The first change is seen. The second happens during downtime.
    for touches in [1, 2] {
        world.put::<StorageClass>("local", json!({"parameters": {"round": touches.to_string()}}));
        if touches == 1 {
            world.run(5);
        }
        world.restart();
        world.run(5);
        assert_eq!(world.reasons(), vec!["ProvisioningRetried"; touches]);
    }
}

#[test]
fn a_snapshots_place_is_recorded_only_if_it_is_certain() {
    let mut world = World::new();
    world.volume("everywhere", "n1", json!({"spec": {"nodeAffinity": null}}));
    world.volume("twin", "n1", json!({}));
    world.volume("other-twin", "n2", json!({"spec": {"csi": {"volumeHandle": "twin"}}}));
    world.volume("foreign", "n1", json!({"spec": {"csi": {"driver": "example.com"}}}));
    for handle in ["everywhere", "twin", "foreign", "late"] {
        content(&mut world, handle, handle);
    }
    content(&mut world, "by-a-person", "pv-source");
    world.put::<SnapshotContent>("by-a-person", json!({"metadata": {"annotations": {SOURCE_AFFINITY: "{}"}}}));
    world.run(0);
    assert!(world.writes.is_empty());

    world.volume("late", "n1", json!({}));
    world.run(0);
    let recorded = world.cluster.get::<SnapshotContent>("", "late").unwrap().metadata.annotations.get(SOURCE_AFFINITY);
    assert_eq!(serde_json::from_str::<serde_json::Value>(recorded.unwrap()).unwrap(), affinity("n1")["required"]);
    assert_eq!(world.writes.len(), 1);
}
