//! The nodes that can reach a volume or a snapshot.

use std::collections::BTreeSet;

use berth_model::{NodeSelector, NodeSet, Operator, Requirement, TopologyTerm, with_alias};
use berth_sdk::Cluster;

/// Past this many nodes, the scheduler's own sampling finds one as quickly as a list would.
const MAX_CANDIDATES: usize = 100;

/// `None` if every node reaches the volume. As in the scheduler, `matchFields` rules nothing out.
pub fn of_selector(selector: &NodeSelector) -> Option<NodeSet> {
    let terms = &selector.node_selector_terms;
    if terms.iter().any(|term| term.match_expressions.is_empty() && !term.match_fields.is_empty()) {
        return None;
    }
    of_requirements(terms.iter().map(|term| &*term.match_expressions))
}

pub fn of_terms(terms: &[TopologyTerm]) -> Option<NodeSet> {
    of_requirements(terms.iter().map(|term| &*term.match_label_expressions))
}

fn of_requirements<'a>(terms: impl Iterator<Item = &'a [Requirement]>) -> Option<NodeSet> {
    let terms: Vec<_> = terms.filter(|term| !term.is_empty()).map(Box::from).collect();
    (!terms.is_empty()).then_some(NodeSet::Labels(terms))
}

/// The wider set that only one label describes, such as the region. `None` if a term lacks that label.
pub fn widened(nodes: &NodeSet, key: &str) -> Option<NodeSet> {
    let is_kept = |requirement: &&Requirement| with_alias(&requirement.key).any(|other| other == key);
    let mut terms: Vec<Box<[_]>> =
        nodes.terms().iter().map(|term| term.iter().filter(is_kept).cloned().collect()).collect();
    terms.dedup();
    (!terms.is_empty() && terms.iter().all(|term| !term.is_empty())).then_some(NodeSet::Labels(terms))
}

/// How many nodes the set lists. `None` if it is a wider domain, such as a zone.
pub fn node_count(nodes: &NodeSet) -> Option<usize> {
    if let NodeSet::Names(names) = nodes {
        return Some(names.len());
    }
    let mut listed = BTreeSet::new();
    for term in nodes.terms() {
        let narrowest = term.iter().filter(|each| each.lists_nodes()).min_by_key(|each| each.values.len())?;
        listed.extend(narrowest.values.iter().map(|value| (&narrowest.key, value)));
    }
    Some(listed.len())
}

/// A short list that holds every node of the set, if there is one.
pub fn candidates(nodes: &NodeSet, cluster: &Cluster) -> Option<BTreeSet<String>> {
    let terms = match nodes {
        NodeSet::Labels(terms) => terms,
        NodeSet::Names(names) => return Some(names.iter().cloned().collect()),
        NodeSet::Except { .. } => return None,
    };
    let mut names = BTreeSet::new();
    for term in terms {
        let listed = || term.iter().find(|requirement| requirement.operator() == Operator::In);
        let narrowest = term.iter().find(|requirement| requirement.lists_nodes()).or_else(listed)?;
        for key in with_alias(&narrowest.key) {
            for value in &narrowest.values {
                // Narrowing only saves time, so an error here is no reason to fail the pod.
                names.extend(cluster.nodes_with_label(key, value, MAX_CANDIDATES as u32).ok()??);
                if names.len() > MAX_CANDIDATES {
                    return None;
                }
            }
        }
    }
    Some(names)
}
