//! A free volume excuses a claim from its source only on the nodes where the claim would get it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_model::{Claim, Node, Volume, match_volumes};
use berth_runtime::{Lookup, Unreadable};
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

#[test]
fn a_claim_with_a_selector_sees_the_labels() {
    let picky = json!({"spec": {"selector": {"matchLabels": {"disk": "ssd"}}}});
    with_free_volume_on("id-3").set(CLAIM, picky).gives("n2").set(FREE, labelled("disk", "ssd")).gives("n2 n3");
}

#[test]
fn a_volume_that_is_being_deleted_or_is_annotated_with_another_class_is_no_excuse() {
    with_free_volume_on("id-3").set(FREE, deleting()).gives("n2");
    with_free_volume_on("id-3").set(FREE, annotated("volume.beta.kubernetes.io/storage-class", "slow")).gives("n2");
}

#[test]
fn a_copy_does_not_count_on_a_volume_that_a_smaller_claim_may_take() {
    let modes = |modes: &[&str]| json!({"spec": {"accessModes": modes}});
    let plain = json!({"spec": {"dataSource": null, "resources": {"requests": {"storage": "1Mi"}}}});
    let world = with_free_volume_on("id-3").copy(CLAIM, SECOND).set(SECOND, plain).copy(FREE, (FREE.0, "a-plain-one"));
    let world = world.set(CLAIM, modes(&["ReadWriteMany"])).set(FREE, modes(&["ReadWriteOnce", "ReadWriteMany"]));
    world.gives("n2 n3").set(POD, mounting(&["data", "second"])).gives("n2");
}

/// A host that groups what it may.
struct Grouping(World);

impl Lookup for Grouping {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        Lookup::get(&*self.0.cluster, resource, namespace, name)
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        let World { plugin, cluster } = &self.0;
        let objects = cluster.find(resource, index, key)?;
        if !plugin.grouped_indexes().unwrap().contains(&(resource.into(), index.into())) {
            return Ok(objects);
        }
        let mut groups = BTreeMap::new();
        for (common, own) in objects.iter().map(|object| plugin.split(resource, index, object).unwrap()) {
            groups.entry(common.clone()).or_insert(common).extend(format!("\0{own}").bytes());
        }
        assert!(groups.len() <= 10, "alike volumes were kept apart");
        Ok(groups.into_values().collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.0.cluster.nodes_with_label(key, value, limit)
    }
}

/// The nodes that reach the source, or on which the scheduler gives each claim a volume.
fn as_the_scheduler_binds(world: &World) -> Vec<String> {
    let mut claims: Vec<_> = world.cluster.all::<Claim>().filter(|claim| claim.data_source().is_some()).collect();
    let mut volumes: Vec<_> = world.cluster.all::<Volume>().collect();
    claims.sort_by_key(|claim| claim.requested_size());
    volumes.sort_by_key(|volume| volume.size());
    let has_volumes = |node: &Node| {
        let fits = |claim, volume: &Volume| {
            volume.mismatch(claim).is_none() && volume.is_reachable_from(&node.metadata.labels)
        };
        let fitting = |claim| volumes.iter().filter(move |volume| fits(claim, volume));
        match_volumes(claims.iter().copied(), fitting).all(|(_, volume)| volume.is_some())
    };
    let nodes = world.cluster.all::<Node>().filter(|node| node.metadata.name == "n2" || has_volumes(node));
    nodes.map(|node| node.metadata.name.clone()).collect()
}

#[test]
fn any_pool_gives_the_schedulers_own_answer_however_it_is_grouped() {
    let requirement = |key, value| json!({"key": key, "operator": "In", "values": [value]});
    let term = json!({"matchExpressions": [requirement(ZONE_KEY, "b"), requirement(NODE_KEY, "id-3")]});
    let affinities = [
        located(NODE_KEY, &["id-1"]),
        located(NODE_KEY, &["id-3"]),
        located(NODE_KEY, &["id-1", "id-3"]),
        located(NODE_KEY, &[""]),
        located(NODE_KEY, &["id-1 id-3"]),
        located(ZONE_KEY, &["a"]),
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
        json!({}),
    ];
    let starts = [0, 101].map(|elsewhere| with_volumes_elsewhere(World::cloning(LOCAL), elsewhere));
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = random.choice(&starts).unwrap().clone();
        let claims = &["data", "second", "third"][..random.usize(1..=3)];
        for name in claims {
            let size = json!({"spec": {"resources": {"requests": {"storage": format!("{}Gi", random.u8(1..=3))}}}});
            world = world.copy(CLAIM, (CLAIM.0, name)).set((CLAIM.0, name), size);
        }
        for name in &["a", "b", "c", "d", "e", "f", "g", "h"][..random.usize(1..=8)] {
            let (id, size) = ((FREE.0, *name), format!("{}Gi", random.u8(1..=3)));
            world = world.set(id, free_volume()).set(id, json!({"spec": {"capacity": {"storage": size}}}));
            world = world.set(id, random.choice(&affinities).unwrap().clone());
        }
        let world = world.set(POD, mounting(claims));
        let allowed: Vec<_> = world.allowed().into_iter().map(|(name, _)| name).collect();
        assert_eq!(allowed, as_the_scheduler_binds(&world), "seed {seed}");

        let pod = world.object(POD).unwrap();
        let grouped = world.plugin.pre_filter(pod.json().as_bytes(), Arc::new(Grouping(world.clone()))).unwrap();
        assert_eq!(grouped.plan_id(), world.attempt().plan_id(), "seed {seed}");
    }
}
