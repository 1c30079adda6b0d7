//! NodeAffinity.

use std::collections::BTreeSet;

use berth_model::{Node, NodeSelector, NodeSelectorTerm, Operator, Pod};

use crate::Obstacle;

pub(crate) const NAME: &str = "NodeAffinity";
pub(crate) const REASON: &str = "node(s) didn't match Pod's node affinity/selector";

/// Whether the node meets the pod's `nodeSelector` and required node affinity.
pub fn allows(pod: &Pod, node: &Node) -> bool {
    let (name, labels) = (&node.metadata.name, &node.metadata.labels);
    pod.spec.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        && required(pod).is_none_or(|selector| selector.matches(Some(name), labels))
}

pub(crate) fn obstacles<'a>(pod: &'a Pod, node: &Node) -> Vec<Obstacle<'a>> {
    if allows(pod, node) {
        return Vec::new();
    }
    let (name, labels) = (&node.metadata.name, &node.metadata.labels);
    let lacking = pod.spec.node_selector.iter().filter(|&(key, value)| labels.get(key) != Some(value));
    let mut found: Vec<_> = lacking.map(|(key, value)| Obstacle::Label { key, value }).collect();
    if let Some(selector) = required(pod).filter(|selector| !selector.matches(Some(name), labels)) {
        let unmet = |term: &'a NodeSelectorTerm| {
            let fields = term.match_fields.iter().filter(|field| !field.accepts(Some(name)));
            let unmet = term.match_expressions.iter().filter(|wanted| !wanted.matches(labels)).chain(fields);
            unmet.map(Some).collect::<Vec<_>>()
        };
        let closest =
            selector.node_selector_terms.iter().map(unmet).filter(|unmet| !unmet.is_empty()).min_by_key(Vec::len);
        found.extend(closest.unwrap_or_else(|| vec![None]).into_iter().map(Obstacle::NodeAffinity));
    }
    found
}

/// The sum of the weights of the preferred terms that the node matches.
pub(crate) fn preference(pod: &Pod, node: &Node) -> i64 {
    let terms = pod.spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity.preferred);
    let matched = terms.filter(|term| term.preference.matches(Some(&node.metadata.name), &node.metadata.labels));
    matched.map(|term| i64::from(term.weight)).sum()
}

/// The nodes that `matchFields` names, if every term names some.
pub(crate) fn named_nodes(pod: &Pod) -> Result<Option<BTreeSet<&str>>, String> {
    let Some(selector) = required(pod).filter(|selector| !selector.node_selector_terms.is_empty()) else {
        return Ok(None);
    };
    let by_term: Option<Vec<_>> = selector.node_selector_terms.iter().map(named_by).collect();
    match by_term.map(|sets| sets.into_iter().flatten().collect::<BTreeSet<_>>()) {
        Some(names) if names.is_empty() => Err("pod affinity terms conflict".into()),
        names => Ok(names),
    }
}

fn named_by(term: &NodeSelectorTerm) -> Option<BTreeSet<&str>> {
    let by_name = term.match_fields.iter().filter(|field| field.key == "metadata.name");
    by_name
        .filter(|field| field.operator() == Operator::In)
        .map(|field| field.values.iter().map(String::as_str).collect::<BTreeSet<_>>())
        .reduce(|so_far, names| &so_far & &names)
}

fn required(pod: &Pod) -> Option<&NodeSelector> {
    pod.spec.affinity.as_ref()?.node_affinity.required.as_ref()
}
