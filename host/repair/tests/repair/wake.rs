use berth_core::Repair;
use berth_model::{Node, Pod};
use serde_json::json;

use crate::release::Place::Gone;
use crate::release::stuck;
use crate::world::World;

const PARKED: &str = "0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind.";

fn released(message: &str) -> World {
    let mut world = stuck(Gone);
    world.put::<Pod>("app", json!({"status": {"conditions": [{"type": "PodScheduled", "message": message}]}}));
    assert_eq!(world.seconds_to_release(), Some(30));
    world
}

fn touches_within(world: &mut World, seconds: u64) -> usize {
    world.run(seconds);
    world.reasons().iter().filter(|reason| **reason == "SchedulingRetried").count()
}

#[test]
fn a_parked_pods_claim_is_touched_four_times_even_across_restarts() {
    let mut world = released(PARKED);
    for (seconds, touches) in [(1, 1), (4, 2), (16, 3), (64, 4), (3600, 4)] {
        world.restart();
        assert_eq!(touches_within(&mut world, seconds), touches);
    }
}

#[test]
fn the_touches_end_once_the_claim_has_a_node() {
    let mut world = released(PARKED);
    world.run(1);
    world.select(Some("n2"));
    assert_eq!(touches_within(&mut world, 600), 1);
}

#[test]
fn a_pod_that_waits_for_another_reason_is_left_alone() {
    assert_eq!(touches_within(&mut released("1 Insufficient cpu"), 600), 0);

    let mut world = released(PARKED);
    world.put::<Node>("n2", json!({"spec": {"unschedulable": true}}));
    assert_eq!(touches_within(&mut world, 600), 0);
    world.put::<Node>("n2", json!({"spec": null}));
    assert!(touches_within(&mut world, 30) > 0);
}

#[test]
fn a_hand_back_is_seen_through_with_rejections_switched_off() {
    let mut world = stuck(Gone);
    world.settings.disabled = vec![Repair::Reject];
    world.put::<Pod>("app", json!({"status": {"conditions": [{"type": "PodScheduled", "message": PARKED}]}}));
    world.select(None);
    assert_eq!(touches_within(&mut world, 1), 1);
}
