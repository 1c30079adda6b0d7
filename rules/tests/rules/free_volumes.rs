//! A free volume excuses a claim from its source only on the nodes where the claim would get it.

use serde_json::{Value, json};

use crate::world::*;

const FREE: Id = ("PersistentVolume", "free");
const SECOND: Id = ("PersistentVolumeClaim", "second");

fn with_free_volume_on(id: &str) -> World {
    World::cloning(LOCAL).set(FREE, free_volume()).set(FREE, located(NODE_KEY, &[id]))
}

fn reserved() -> Value {
    json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}})
}

#[test]
fn a_copy_goes_to_its_source_or_to_a_free_volume() {
    with_free_volume_on("id-3").gives("n2 n3").without(SOURCE).gives("n3");
    with_free_volume_on("gone").gives("n2").without(SOURCE).gives("");
    with_free_volume_on("id-3").set(SOURCE, unbound()).gives("n3");
}

#[test]
fn two_copies_cannot_count_on_one_volume() {
    let world = with_free_volume_on("id-3").copy(CLAIM, SECOND).set(POD, mounting(&["data", "second"])).gives("n2");
    world.copy(FREE, (FREE.0, "other")).gives("n2 n3");
}

#[test]
fn a_selected_node_ends_the_excuse() {
    with_free_volume_on("id-3").set(CLAIM, annotated("volume.kubernetes.io/selected-node", "n3")).gives("n2");
}

#[test]
fn a_reserved_volume_excuses_the_claim_only_if_it_fits() {
    let world = World::cloning(LOCAL).set(FREE, free_volume()).set(FREE, reserved()).gives("skip");
    world.set(FREE, json!({"spec": {"capacity": {"storage": "1Mi"}}})).gives("n2");
}

/// Adds a volume on each of so many nodes that are not in the cluster.
fn with_volumes_elsewhere(mut world: World, count: usize) -> World {
    for i in 0..count {
        let name = format!("ip-10-0-{i}.eu-west-1.compute.internal").leak();
        world = world.set((FREE.0, name), free_volume()).set((FREE.0, name), located(NODE_KEY, &[name]));
    }
    world
}

#[test]
fn free_volumes_on_thousands_of_nodes_fit_in_the_state() {
    let world = with_volumes_elsewhere(with_free_volume_on("id-3"), 7000).gives("n2 n3");
    let world = world.copy(CLAIM, SECOND).set(POD, mounting(&["data", "second"])).gives("n2");
    world.copy(FREE, (FREE.0, "other")).gives("n2 n3");
}

#[test]
fn among_many_places_a_node_has_the_volumes_of_each_that_it_is_in() {
    const ZONAL: Id = (FREE.0, "zonal");
    let world = with_volumes_elsewhere(with_free_volume_on("id-3"), 200).copy(FREE, ZONAL);
    let world = world.set(ZONAL, located(ZONE_KEY, &["a"])).gives("n1 n2 n3");
    let world = world.copy(CLAIM, SECOND).set(POD, mounting(&["data", "second"])).gives("n2");
    let world = world.set(ZONAL, located(ZONE_KEY, &["b"])).gives("n2 n3");
    world.set(ZONAL, located(NODE_KEY, &["id-1", "id-3"])).gives("n2 n3");
}
