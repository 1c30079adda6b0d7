//! A batch of nodes gets the answers that each would get alone, whatever the guest exports.

use std::sync::Arc;

use berth_runtime::{Attempt, Batch, EMBEDDED, Fault, Options, Plugin};
use serde_json::json;

use crate::faults::Empty;

fn begin(component: &[u8]) -> (Plugin, Attempt) {
    let plugin = Plugin::load(component, Options::default()).unwrap();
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
    let attempt = plugin.pre_filter(pod.to_string().as_bytes(), Arc::new(Empty)).unwrap();
    (plugin, attempt)
}

/// Nodes with every pair of these values for the annotations a and b.
fn batch(attempt: &Attempt) -> Batch {
    let values = [Some("2"), None, Some(""), Some("é"), Some("1")];
    let nodes = values.into_iter().flat_map(|a| values.into_iter().flat_map(move |b| [None, a, b]));
    Batch::new(attempt.node_keys(), nodes).unwrap()
}

#[test]
fn each_node_gets_its_own_answer() {
    for component in [EMBEDDED, &berth_testkit::guest("no-limits").unwrap()] {
        let (plugin, attempt) = begin(component);
        let batch = batch(&attempt);
        let (verdicts, scores) =
            (plugin.filter_batch(&attempt, &batch).unwrap(), plugin.score_batch(&attempt, &batch).unwrap());
        assert_eq!(verdicts.nodes.iter().filter(|&&number| number == 0).count(), 4);
        assert_eq!(scores[..5], [100, 0, 100, 100, 100]);
        for ((node, number), score) in batch.nodes().zip(verdicts.nodes).zip(scores) {
            let reason = number.checked_sub(1).map(|position| verdicts.reasons[usize::from(position)].clone());
            let alone = (plugin.filter(&attempt, &node).unwrap(), plugin.score(&attempt, &node).unwrap());
            assert_eq!((reason, score), alone, "{node:?}");
        }
    }
}

#[test]
fn too_few_answers_are_a_fault() {
    let (plugin, attempt) = begin(&berth_testkit::guest("short-batches").unwrap());
    let (batch, fault) = (batch(&attempt), Fault::Nonsense("24 answers for 25 nodes".into()));
    assert_eq!(plugin.filter_batch(&attempt, &batch).unwrap_err().fault, fault);
    assert_eq!(plugin.score_batch(&attempt, &batch).unwrap_err().fault, fault);
}
