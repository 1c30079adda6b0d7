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
