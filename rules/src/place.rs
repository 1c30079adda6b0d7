//! Where a source is: the nodes that can reach it.

use std::collections::BTreeSet;
use std::fmt;

use berth_model::{
    NodeSelector, Operator, Requirement, TopologyTerm, describe_terms, first_few, is_node_label, label_alias,
};
use berth_sdk::{Cluster, Node, NodeKeys};
use serde::{Deserialize, Serialize};

/// Past this many nodes, the scheduler's own sampling finds one as quickly as a list would.
pub const MAX_CANDIDATES: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Place {
    /// Terms are ORed, and the requirements of each ANDed. Neither list is empty.
    Labels(Vec<Box<[Requirement]>>),
    /// Not empty.
    NodeNames(Vec<String>),
}

impl Place {
    /// `None` if every node reaches it. As for volumes, `matchFields` limits nothing.
    pub fn of_selector(selector: &NodeSelector) -> Option<Self> {
        let terms = &selector.node_selector_terms;
        if terms.iter().any(|term| term.match_expressions.is_empty() && !term.match_fields.is_empty()) {
            return None;
        }
        Self::of_terms(terms.iter().map(|term| &*term.match_expressions))
    }

    pub fn of_topology(terms: &[TopologyTerm]) -> Option<Self> {
        Self::of_terms(terms.iter().map(|term| &*term.match_label_expressions))
    }

    fn of_terms<'a>(terms: impl Iterator<Item = &'a [Requirement]>) -> Option<Self> {
        let terms: Vec<_> = terms.filter(|term| !term.is_empty()).map(Box::from).collect();
        (!terms.is_empty()).then_some(Self::Labels(terms))
    }

    /// The wider place that only one label describes, such as the region. `None` if a term lacks that label.
    pub fn widened_to(&self, key: &str) -> Option<Self> {
        let Self::Labels(terms) = self else { return None };
        let is_kept = |requirement: &&Requirement| with_alias(&requirement.key).any(|other| other == key);
        let mut terms: Vec<Box<[_]>> =
            terms.iter().map(|term| term.iter().filter(is_kept).cloned().collect()).collect();
        terms.dedup();
        terms.iter().all(|term| !term.is_empty()).then_some(Self::Labels(terms))
    }

    pub fn includes(&self, node: &Node) -> bool {
        let value = |key: &str| node.label(key).or_else(|| node.label(label_alias(key)?));
        match self {
            Self::Labels(terms) => {
                terms.iter().any(|term| term.iter().all(|wanted| wanted.accepts(value(&wanted.key))))
            }
            Self::NodeNames(names) => names.iter().any(|name| name == node.name()),
        }
    }

    /// What [`Self::includes`] reads.
    pub fn node_keys(&self) -> NodeKeys {
        match self {
            Self::Labels(_) => NodeKeys::labels(self.label_keys()),
            Self::NodeNames(_) => NodeKeys::name(),
        }
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        let terms = match self {
            Self::Labels(terms) => terms.as_slice(),
            Self::NodeNames(_) => &[],
        };
        terms.iter().flatten().flat_map(|requirement| with_alias(&requirement.key))
    }

    pub fn is_single_node(&self) -> bool {
        let terms = match self {
            Self::Labels(terms) => terms,
            Self::NodeNames(names) => return names.len() == 1,
        };
        let mut nodes = terms.iter().map(|term| term.iter().find(|r| lists_nodes(r) && r.values.len() == 1));
        let first = nodes.next().flatten();
        first.is_some() && nodes.all(|node| node == first)
    }

    /// A short list that holds every node of this place, if there is one.
    pub fn candidates(&self, cluster: &Cluster) -> Option<BTreeSet<String>> {
        let terms = match self {
            Self::Labels(terms) => terms,
            Self::NodeNames(names) => return Some(names.iter().cloned().collect()),
        };
        let mut names = BTreeSet::new();
        for term in terms {
            let listed = || term.iter().find(|requirement| requirement.operator() == Operator::In);
            let narrowest = term.iter().find(|requirement| lists_nodes(requirement)).or_else(listed)?;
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
}

fn with_alias(key: &str) -> impl Iterator<Item = &str> {
    [Some(key), label_alias(key)].into_iter().flatten()
}

fn lists_nodes(requirement: &Requirement) -> bool {
    requirement.operator() == Operator::In && is_node_label(&requirement.key)
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Labels(terms) => formatter.write_str(&describe_terms(terms)),
            Self::NodeNames(names) => write!(formatter, "node {}", berth_model::excerpt(&first_few(names, 4), 300)),
        }
    }
}
