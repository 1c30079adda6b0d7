//! What a cycle found, and how the scheduler words it.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::Attempt;

#[derive(Debug, Default)]
pub struct Cycle {
    /// Every node, by name.
    pub nodes: Vec<NodeResult>,
    /// The feasible node with the highest score. Of equals, the first by name.
    pub selected: Option<String>,
    /// What the scheduler would write on the pod, less what preemption adds. Empty if it is placed.
    pub message: String,
    /// Set if a plugin refused the pod without looking at any node.
    pub held: Option<Hold>,
    /// What the pod is subject to that is not modelled, in plain words.
    pub unmodelled: Vec<String>,
    /// None if no guest was asked: there is none, the pod does not concern it, or a stock plugin held the pod first.
    pub attempt: Option<Attempt>,
    /// The plugins that the queue asks for hints if the pod is not placed.
    pub rejectors: BTreeSet<&'static str>,
    /// What becomes of the pod's unbound claims on the selected node.
    pub bindings: Vec<Binding>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeResult {
    pub name: String,
    /// The first plugin to rule the node out. None if it is feasible.
    pub rejected_by: Option<&'static str>,
    pub reasons: Vec<String>,
    /// The weighted total of a feasible node.
    pub score: Option<i64>,
    /// The guest's own score of a feasible node, if it scores this pod.
    pub plugin_score: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub plugin: &'static str,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub claim: String,
    /// The existing volume that it gets. None if one is to be provisioned.
    pub volume: Option<String>,
}

impl Cycle {
    /// The names of the nodes that no plugin ruled out.
    pub fn feasible(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|node| node.rejected_by.is_none()).map(|node| node.name.as_str())
    }
}

pub(crate) fn unavailable(nodes: usize, why: &str) -> String {
    format!("0/{nodes} nodes are available: {why}.")
}

/// Counts equal reasons. The scheduler sorts the results as strings, so 10 comes before 9.
pub(crate) fn histogram<'a>(reasons: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for reason in reasons {
        *counts.entry(reason).or_default() += 1;
    }
    let mut counted: Vec<String> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    counted.sort();
    counted.join(", ")
}
