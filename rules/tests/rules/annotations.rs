//! What a pod asks of node annotations.

use serde_json::{Value, json};

use crate::world::*;

pub const SELECTOR: &str = "berth.sched/node-annotation-selector";
pub const AFFINITY: &str = "berth.sched/node-annotation-affinity";

fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn requiring(terms: &[(&str, &str, &[&str])]) -> Value {
    let terms: Vec<_> = terms.iter().map(|(key, operator, values)| term(key, operator, values)).collect();
    annotated(
        AFFINITY,
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}).to_string(),
    )
}

fn annotated_nodes() -> World {
    let node = |tier, free| json!({"metadata": {"annotations": {"tier": tier, "free": free}}});
    let world = World::cloning(LOCAL).set(POD, mounting(&[])).set(("Node", "n3"), labelled("tier", "gold"));
    world.set(("Node", "n1"), node("gold", "2Ti")).set(("Node", "n2"), node("silver, fast", "500Gi"))
}

#[test]
fn a_selector_reads_annotations_and_not_labels() {
    for (selector, expected) in
        [("tier=gold", "n1"), ("tier!=gold", "n2 n3"), ("tier,free<1Ti", "n2"), ("!tier", "n3"), ("", "skip")]
    {
        assert_eq!(annotated_nodes().set(POD, annotated(SELECTOR, selector)).outcome(), expected, "{selector}");
    }
}

#[test]
fn affinity_terms_are_ored_and_a_selector_must_hold_as_well() {
    annotated_nodes()
        .set(POD, requiring(&[("free", "Gt", &["1Ti"]), ("tier", "Contains", &["fast"])]))
        .gives("n1 n2")
        .set(POD, annotated(SELECTOR, "tier!=gold"))
        .gives("n2");
}

#[test]
fn the_score_is_the_share_of_weight_that_a_node_earns() {
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 75, "preference": term("tier", "In", &["gold"])},
        {"weight": 25, "preference": term("free", "Exists", &[])},
    ]});
    annotated_nodes()
        .set(POD, annotated(AFFINITY, preferred.to_string()))
        .gives("n1=100 n2=25 n3")
        .set(POD, mounting(&["data"]))
        .set(CLAIM, annotated(MODE, "preferred"))
        .gives("n1=50 n2=62 n3");
}

#[test]
fn a_faulty_annotation_holds_the_pod_and_is_named() {
    let world = annotated_nodes;
    world()
        .set(POD, annotated(SELECTOR, "tier in (gold"))
        .holds("node-annotation-selector is malformed: expected a comma");
    world()
        .set(POD, requiring(&[("free", "Gt", &["lots"])]))
        .holds("node-annotation-affinity is malformed: free: \"lots\"");
    world().set(POD, annotated("berth.sched/node-selector", "a=b")).holds("berth.sched/node-selector is unknown");
    world().set(POD, annotated(MODE, "ignored")).holds("berth.sched/source-topology is unknown");
    world().set(POD, annotated("other.berth.sched/key", "[")).gives("skip");
}

#[test]
fn a_hostile_annotation_gets_a_short_plain_refusal() {
    let hostile = ["[", "{a: ", "- ", "? ", "&a [*a,", "a,", "(", "\x1b[2J", "\"\\", "a=b,\u{202e}"];
    for (key, piece) in [SELECTOR, AFFINITY].into_iter().flat_map(|key| hostile.map(|piece| (key, piece))) {
        for bytes in [16 << 10, 256 << 10] {
            let outcome = annotated_nodes().set(POD, annotated(key, piece.repeat(bytes / piece.len()))).outcome();
            assert!(outcome.starts_with("hold: ") && outcome.contains(key), "{piece:?}: {outcome}");
            assert!(outcome.len() < 1024 && !outcome.chars().any(berth_model::is_unprintable), "{outcome:?}");
        }
    }
}
