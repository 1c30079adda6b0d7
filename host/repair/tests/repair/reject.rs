use berth_model::annotations::{REJECTED_NODES, parse_rejected_nodes};
use berth_model::{Node, StorageCapacity};
use serde_json::json;

use crate::world::{HISTORY, KEY, STARTED, World};

fn selected() -> World {
    let mut world = World::new();
    world.claim("data", json!({}));
    world.select(Some("n1"));
    world
}

fn rejected(world: &World) -> Vec<String> {
    let entries = parse_rejected_nodes(world.annotation("data", REJECTED_NODES).unwrap_or("[]")).unwrap();
    entries.into_iter().map(|entry| entry.node).collect()
}

#[test]
fn a_hand_back_counts_once_whichever_of_its_two_signs_comes_first() {
    for event_first in [true, false] {
        let mut world = selected();
        if event_first {
            world.report("data", "ResourceExhausted");
            world.run(0);
        }
        world.select(None);
        world.run(0);
        world.report("data", "ResourceExhausted");
        world.run(29);
        assert_eq!(rejected(&world), ["n1"]);
        world.restart();
        world.run(1000);
        assert_eq!(world.reasons(), ["NodeRejected", "RejectionLifted"]);
    }
}

#[test]
fn a_hand_back_is_recorded_though_the_scheduler_has_already_chosen_again() {
    let mut world = selected();
    world.select(None);
    world.select(Some("n2"));
    world.run(0);
    assert_eq!((rejected(&world), world.selected()), (vec!["n1".into()], Some("n2")));
}

#[test]
fn after_downtime_the_event_stands_in_if_the_node_can_be_told() {
    let naming = "rpc error: code = ResourceExhausted desc = no room on node \"n2\".";
    let table: [(&[&str], Option<&str>, &[&str]); 4] = [
        (&["ResourceExhausted"], Some("n1"), &["n1"]),
        (&[naming], None, &["n2"]),
        (&["ResourceExhausted"], None, &[]),
        (&["ResourceExhausted", STARTED], Some("n1"), &[]),
    ];
    for (reports, node, expected) in table {
        let mut world = selected();
        reports.iter().for_each(|outcome| world.report("data", outcome));
        world.select(node);
        world.restart();
        world.run(0);
        assert_eq!(rejected(&world), expected, "{reports:?}, {node:?}");
    }
}

#[test]
fn a_node_that_is_gone_is_not_listed() {
    let mut world = selected();
    world.delete::<Node>("n1");
    world.select(None);
    world.run(60);
    assert!(world.writes.is_empty());
}

#[test]
fn only_the_rejected_nodes_own_capacity_clears_it_even_during_downtime() {
    let mut world = selected();
    world.select(None);
    world.run(0);
    for (node, expected) in [("n2", 1), ("n1", 0)] {
        let capacity =
            json!({"storageClassName": "local", "capacity": "5Gi", "nodeTopology": {"matchLabels": {KEY: node}}});
        world.put::<StorageCapacity>(node, capacity);
        world.restart();
        world.run(0);
        assert_eq!(rejected(&world).len(), expected, "{node}");
    }
}

#[test]
fn a_persons_entries_stay() {
    let mut world = selected();
    world.annotate("data", REJECTED_NODES, Some(r#"["n2"]"#));
    world.select(None);
    world.run(0);
    assert_eq!(rejected(&world), ["n2", "n1"]);
    world.run(30);
    assert_eq!(rejected(&world), ["n2"]);
}

#[test]
fn malformed_annotations_do_not_stop_a_repair() {
    let mut world = selected();
    world.annotate("data", REJECTED_NODES, Some("n1, n2"));
    world.annotate("data", HISTORY, Some("{"));
    world.run(0);
    assert_eq!(world.warnings, ["InvalidAnnotation"]);
    world.select(None);
    world.run(0);
    assert_eq!(rejected(&world), ["n1"]);
}

#[test]
fn entries_still_expire_once_the_repair_is_switched_off() {
    let mut world = selected();
    world.select(None);
    world.run(0);
    world.settings.disabled = vec![berth_core::Repair::Reject];
    world.run(30);
    assert_eq!(world.reasons(), ["NodeRejected", "RejectionLifted"]);
}
