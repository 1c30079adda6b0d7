//! A batch of nodes gets the answers that each would get alone.

use std::sync::Arc;

use berth_builtin::EMBEDDED;
use berth_core::{Attempt, Detail, Fault, Guest};
use berth_model::Node;
use berth_runtime::{Options, WasmGuest};
use serde_json::json;

use crate::faults::Empty;

fn begin(component: &[u8]) -> (WasmGuest, Attempt) {
    let guest = WasmGuest::load(component, Options::default()).unwrap();
    let preference = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "b", "operator": "Exists"}]}});
    let required = json!({"matchExpressions": [{"key": "b", "operator": "NotIn", "values": ["é"]}]});
    let affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [required]},
        "preferredDuringSchedulingIgnoredDuringExecution": [preference],
    });
    let pod = json!({"metadata": {"annotations": {
        "berth.sched/node-annotation-selector": "a>1",
        "berth.sched/node-annotation-affinity": affinity.to_string(),
    }}});
    let attempt = guest.pre_filter(pod.to_string().as_bytes(), Detail::Findings, Arc::new(Empty)).unwrap();
    (guest, attempt)
}

/// Nodes with every pair of these values for the annotations a and b.
fn nodes() -> Vec<Node> {
    let values = [Some("2"), None, Some(""), Some("é"), Some("1")];
    let node = |a, b| {
        let mut node = Node::default();
        node.metadata.annotations =
            [("a", a), ("b", b)].into_iter().filter_map(|(key, value)| Some(key).zip(value)).collect();
        node
    };
    values.into_iter().flat_map(|a| values.map(|b| node(a, b))).collect()
}

#[test]
fn each_node_gets_its_own_answer() {
    let ((guest, attempt), nodes) = (begin(EMBEDDED), nodes());
    // Each node comes three times, and is asked about once.
    let nodes = Vec::from_iter(nodes.iter().cycle().take(75));
    let (reasons, scores) =
        (attempt.reasons(&guest, &nodes).unwrap(), attempt.scores(&guest, &nodes).unwrap().unwrap());
    assert_eq!(reasons.iter().filter(|reason| reason.is_none()).count(), 12);
    assert_eq!(scores[..5], [100, 0, 100, 100, 100]);
    for ((node, reason), score) in nodes.into_iter().zip(reasons).zip(scores) {
        let alone = (attempt.reasons(&guest, &[node]).unwrap(), attempt.scores(&guest, &[node]).unwrap());
        assert_eq!((vec![reason], Some(vec![score])), alone, "{node:?}");
    }
}

#[test]
fn too_few_answers_are_a_fault() {
    let ((guest, attempt), nodes) = (begin(&berth_testkit::guest("short-batches").unwrap()), nodes());
    let (nodes, fault) = (Vec::from_iter(&nodes), Fault::Nonsense("24 answers for 25 nodes".into()));
    assert_eq!(attempt.reasons(&guest, &nodes).unwrap_err().fault, fault);
    assert_eq!(attempt.scores(&guest, &nodes).unwrap_err().fault, fault);
}
