use berth_model::annotations::{NODE_ANNOTATION_AFFINITY, NODE_ANNOTATION_SELECTOR, REJECTED_NODES, SOURCE_TOPOLOGY};
use berth_model::{Claim, Node, StorageClass};
use berth_runtime::{Options, WasmGuest};
use serde_json::{Value, json};

use crate::world::*;

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const LEGACY: &str = "failure-domain.beta.kubernetes.io/zone";

fn zones(names: &[&str]) -> Value {
    term(&[is_in(ZONE, names)])
}

fn selecting_gold() -> World {
    World::new().pod(json!({"spec": {"volumes": null}})).pod(annotated(NODE_ANNOTATION_SELECTOR, "tier=gold"))
}

#[test]
fn a_places_terms_are_merged_and_need_no_node() {
    World::new()
        .unsuited()
        .requires(&[zones(&["a"])])
        .source_at(&[zones(&["a"]), zones(&["z"])])
        .requires(&[zones(&["a", "z"])]);
}

#[test]
fn the_zone_key_is_the_one_that_nodes_carry() {
    let world = World::new().unsuited().source_at(&[term(&[is_in(LEGACY, &["a"])])]).requires(&[zones(&["a"])]);
    let world = world.set::<Node>("n2", json!({"metadata": {"labels": {ZONE: null, LEGACY: "a"}}}));
    world.requires(&[zones(&["a"]), term(&[is_in(LEGACY, &["a"])])]);
}

#[test]
fn a_source_on_a_node_that_is_gone_holds_the_pod() {
    World::new().source_at(&[term(&[is_in(HOST, &["gone"])])]).says("Err(Node(");
}

#[test]
fn each_of_the_pods_terms_gains_the_alternative_that_it_leaves_open() {
    let (rack, on_n3) = (is_in("rack", &["1"]), is_in(HOST, &["n3"]));
    let world = || World::new().unsuited().source_at(&[zones(&["a"]), term(std::slice::from_ref(&on_n3))]);
    let own = [zones(&["b"]), json!({}), zones(&["c"])];
    let dead = term(&[is_in(ZONE, &["c"]), is_in(ZONE, &["a"])]);
    world().pod(requiring(&own)).requires(&[term(&[is_in(ZONE, &["b"]), on_n3.clone()]), json!({}), dead]);
    world().pod(requiring(&[zones(&["c"])])).says("Err(Node(");

    let mut world = world().pod(requiring(&[term(std::slice::from_ref(&rack))]));
    for node in ["n1", "n2", "n3"] {
        world = world.set::<Node>(node, json!({"metadata": {"labels": {"rack": "1"}}}));
    }
    world.requires(&[term(&[rack, is_in(ZONE, &["a"])])]).says("subset");
}

#[test]
fn preferences_and_rejections_that_expire_rule_nothing_out() {
    let avoiding = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [name]}]});
    let world = World::new().set::<Claim>("data", annotated(SOURCE_TOPOLOGY, "preferred"));
    let world =
        world.set::<Claim>("data", annotated(REJECTED_NODES, r#"[{"node": "n1", "until": "2030-01-01T00:00:00Z"}]"#));
    let preferred = [zones(&["a"]), avoiding("n1")].map(|term| json!({"weight": 100, "preference": term}));
    assert_eq!(world.affinity(), json!({PREFERRED: preferred}));
    world.set::<Claim>("data", annotated(REJECTED_NODES, r#"["n2"]"#)).requires(&[avoiding("n2")]);
}

#[test]
fn an_annotation_rule_lists_a_bounded_number_of_nodes_and_those_with_room_first() {
    let mut world = selecting_gold().says("Err(Node(");
    for i in 0..300 {
        let name = format!("gold{i}");
        let room = json!({"status": {"allocatable": {"pods": if i % 10 == 0 { "1" } else { "0" }}}});
        world = world.node(&name, "a").set::<Node>(&name, annotated("tier", "gold")).set::<Node>(&name, room);
    }
    let listed = world.affinity()[REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"].take();
    let listed = listed.as_array().unwrap();
    assert_eq!((listed.len(), listed.iter().filter(|name| name.as_str().unwrap().ends_with('0')).count()), (100, 30));
    world.says("subset: 100 of the 300");
}

#[test]
fn a_hostname_that_another_node_shares_is_not_used() {
    let world =
        selecting_gold().set::<Node>("n1", annotated("tier", "gold")).requires(&[term(&[is_in(HOST, &["n1"])])]);
    let world = world.set::<Node>("n2", json!({"metadata": {"labels": {HOST: "n1"}}}));
    world.requires(&[json!({"matchFields": [is_in("metadata.name", &["n1"])]})]);
}

#[test]
fn a_vast_place_is_listed_instead() {
    let names: Vec<String> = (0..2000).map(|i| format!("z{i}")).chain(["b".into()]).collect();
    let terms: Vec<Value> = names.iter().map(|name| zones(&[name])).collect();
    World::new().unsuited().source_at(&terms).requires(&[term(&[is_in(HOST, &["n3"])])]);
}

#[test]
fn a_vast_constraint_leaves_the_other_findings_as_they_are() {
    let terms: Vec<Value> = (0..2000).map(|i| zones(&[&format!("z{i}")])).chain([zones(&["a", "b"])]).collect();
    let rejected = annotated(REJECTED_NODES, r#"[{"node": "n1", "until": "2030-01-01T00:00:00Z"}]"#);
    let world = World::new().source_at(&terms).set::<Claim>("data", rejected);
    world.requires(&[term(&[is_in(HOST, &["n1", "n2", "n3"])])]).says("avoids n1");
}

#[test]
fn listing_the_nodes_for_one_pod_has_a_budget() {
    let guest = WasmGuest::load(&berth_testkit::guest("slow-in-filter").unwrap(), Options::default()).unwrap();
    let world = World { guest: Box::leak(Box::new(guest)), ..World::new() };
    (5..500).fold(world, |world, n| world.node(&format!("n{n}"), "a")).says("Err(Failure(\"the guest failed in filter");
}

#[test]
fn a_claim_that_is_going_or_lacks_its_class_holds_the_pod() {
    World::new().set::<Claim>("data", json!({"spec": {"storageClassName": "typo"}})).says("StorageClass typo");
    World::new()
        .set::<Claim>("data", json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}))
        .says("being deleted");
}

/// 300 nodes that match a rule, for a pod with a claim that is not a copy.
fn with_many_gold_nodes(claim: &str) -> World {
    let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
    (0..300)
        .map(|i| format!("gold{i}"))
        .fold(selecting_gold().pod(json!({"spec": {"volumes": volumes}})), |world, name| {
            world.node(&name, "a").set::<Node>(&name, annotated("tier", "gold"))
        })
}

#[test]
fn a_list_that_is_cut_keeps_the_only_node_that_the_pods_volume_allows() {
    for name in (0..12).map(|i| format!("gold{i}")) {
        let world = with_many_gold_nodes("source").set::<Claim>("source", annotated(BIND_COMPLETED, "yes"));
        let world = world.source_at(&[term(&[is_in(HOST, &[&name])])]);
        assert!(world.affinity().to_string().contains(&format!("{name:?}")));
        world.set::<Node>(&name, json!({"status": {"allocatable": {"pods": "0"}}})).says("Err(Room(");
    }
}

#[test]
fn a_drivers_zone_key_becomes_the_standard_one_only_if_every_node_agrees() {
    const KEY: &str = "topology.gke.io/zone";
    let labelled = |zone: &str| json!({"metadata": {"labels": {KEY: zone}}});
    let own = [term(&[is_in(KEY, &["empty"])])];
    let world = World::new().source_at(&own).requires(&own);
    world
        .set::<Node>("n1", labelled("a"))
        .requires(&[zones(&["empty"])])
        .set::<Node>("n3", labelled("nova"))
        .requires(&own);
}

#[test]
fn the_most_preferences_that_are_allowed_list_a_bounded_number_of_nodes() {
    let preference = |i| json!({"weight": 1 + i, "preference": {"matchExpressions": [{"key": "rank", "operator": "Gt", "values": [format!("{i}")]}]}});
    let rule = json!({PREFERRED: Vec::from_iter((0..64).map(preference))});
    let mut world = World::new()
        .pod(json!({"spec": {"volumes": null}}))
        .pod(annotated(NODE_ANNOTATION_AFFINITY, &rule.to_string()));
    for i in 0..300 {
        let name = format!("node-{i}.{}", "x".repeat(50));
        world = world.node(&name, "a").set::<Node>(&name, annotated("rank", &(i / 4).to_string()));
    }
    let preferred = world.affinity()[PREFERRED].take();
    let names = preferred
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|term| term["preference"]["matchExpressions"][0]["values"].as_array().unwrap());
    assert_eq!((names.count(), &preferred[0]["weight"]), (100, &json!(100)));
    assert!(preferred[0].to_string().contains("node-299.") && !preferred.to_string().contains("node-9."));
}

#[test]
fn a_list_is_not_cut_before_an_immediate_claim_is_bound() {
    let world = with_many_gold_nodes("logs").set::<StorageClass>("now", json!({"provisioner": "d"}));
    world
        .set::<Claim>("logs", json!({"spec": {"storageClassName": "now"}}))
        .says("Err(Object(")
        .says("unbound immediate");
}
