//! The guest's place in the cycle, with the real guest.

use std::sync::{Arc, LazyLock};

use berth_builtin::EMBEDDED;
use berth_cluster::Cluster;
use berth_core::Guest;
use berth_runtime::{Options, WasmGuest};
use berth_scheduling::{Cycle, Evaluator, GUEST};
use serde_json::{Value, json};

use crate::support::*;

static BUILT_IN: LazyLock<WasmGuest> = LazyLock::new(|| WasmGuest::load(EMBEDDED, Options::default()).unwrap());

/// Judges a pod that mounts a clone of the claim `data`, whose volume is on `host`.
fn judge_clone(host: &str, patch: Value, objects: &[Value]) -> Cycle {
    let clone =
        claim("clone", "1Gi", json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}}));
    let csi = json!({"spec": {"csi": {"driver": "csi.example.com"}}, "status": {"phase": "Bound"}});
    let storage = [class(json!({})), bound(), volume("pv", "1Gi", host, csi), clone];
    let mut cluster = Cluster::new(&BUILT_IN.declarations().resources);
    for value in [node("n1", json!({})), node("n2", json!({}))].iter().chain(&storage).chain(objects) {
        cluster.insert(object(value));
    }
    Evaluator::new(&Arc::new(cluster), Some(&*BUILT_IN))
        .evaluate(&object(&merged(pod(mounting(&["clone"])), patch)))
        .unwrap()
}

fn summary(cycle: &Cycle) -> &str {
    &cycle.attempt.as_ref().unwrap().plan().unwrap().summary
}

#[test]
fn a_node_that_is_left_out_is_counted_as_such_but_keeps_the_guests_reason() {
    let cycle = judge_clone("n2", json!({}), &[node("n2", json!({"spec": {"unschedulable": true}}))]);
    let counted = "0/2 nodes are available: 1 node(s) didn't satisfy plugin(s) [Berth], 1 node(s) were unschedulable.";
    assert_eq!(cycle.message, format!("{counted} Berth: {}", summary(&cycle)));
    assert_eq!(cycle.nodes[0].rejected_by, Some(GUEST));
    assert!(cycle.nodes[0].reasons[0].contains("source"), "{:?}", cycle.nodes[0]);
    assert!(cycle.rejectors.iter().eq(&[GUEST, "NodeUnschedulable"]));
}

#[test]
fn no_candidates_is_a_hold_with_the_summary_as_its_reason() {
    let cycle = judge_clone("gone", json!({}), &[]);
    assert_eq!(cycle.message, format!("0/2 nodes are available: {}.", summary(&cycle)));
    assert_eq!(cycle.held.unwrap().plugin, GUEST);
}

#[test]
fn two_plugins_that_narrow_to_different_nodes_are_named_together() {
    let on_n1 = requiring(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]));
    let cycle = judge_clone("n2", json!({"spec": on_n1}), &[]);
    let both = "0/2 nodes are available: node(s) didn't satisfy plugin(s) [Berth NodeAffinity] simultaneously.";
    assert_eq!(cycle.message, format!("{both} Berth: {}", summary(&cycle)));
}

#[test]
fn a_stock_hold_comes_before_the_guest_is_asked() {
    let cycle = judge_clone("n2", json!({"spec": mounting(&["clone", "missing"])}), &[]);
    assert_eq!(cycle.held.unwrap().plugin, "VolumeBinding");
    assert!(cycle.attempt.is_none());
}

#[test]
fn the_guests_score_counts_five_times() {
    let preferred = class(json!({"metadata": {"annotations": {"berth.sched/source-topology": "preferred"}}}));
    let cycle = judge_clone("n2", json!({}), &[preferred]);
    let [far, near] = &cycle.nodes[..] else { panic!("two nodes") };
    assert_eq!((far.plugin_score, near.plugin_score), (Some(0), Some(100)));
    assert_eq!(near.score.unwrap() - far.score.unwrap(), 500);
    assert_eq!(cycle.selected.as_deref(), Some("n2"));
}

#[test]
fn a_copy_is_provisioned_though_an_available_volume_fits_it() {
    let available = |host| volume("spare", "1Gi", host, json!({"status": {"phase": "Available"}}));
    for host in ["n1", "n2"] {
        let cycle = judge_clone("n2", json!({}), &[available(host)]);
        assert_eq!((cycle.selected.as_deref(), &cycle.bindings[0].volume), (Some("n2"), &None));
    }
    let allowing = class(json!({"metadata": {"annotations": {"berth.sched/allow-existing-volume": "true"}}}));
    assert_eq!(judge_clone("n2", json!({}), &[available("n1"), allowing]).bindings[0].volume.as_deref(), Some("spare"));
}
