//! A constraint on a pod's node, as data that the guest and its hosts read alike.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Operator, Requirement, describe_terms, excerpt, first_few, is_node_label, label_alias};

/// A set of nodes, in a form that can be written into a pod's node affinity.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum NodeSet {
    /// The nodes whose labels meet every requirement of any one term. Autoscalers understand this.
    Labels(Vec<Box<[Requirement]>>),
    /// The nodes of these names.
    Names(Vec<String>),
    /// Any node but these.
    Except {
        /// They are ruled out.
        permanent: Vec<String>,
        /// The gate only avoids them, since a pod's affinity cannot be taken back.
        temporary: Vec<String>,
    },
}

impl NodeSet {
    /// Judges a node. The current and the legacy zone and region labels stand in for each other.
    pub fn contains<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let meets =
            |wanted: &Requirement| wanted.accepts(label(&wanted.key).or_else(|| label(label_alias(&wanted.key)?)));
        match self {
            Self::Labels(terms) => terms.iter().any(|term| !term.is_empty() && term.iter().all(meets)),
            Self::Names(names) => names.iter().any(|other| other == name),
            Self::Except { permanent, temporary } => permanent.iter().chain(temporary).all(|other| other != name),
        }
    }

    /// Empty unless the set is given by labels.
    pub fn terms(&self) -> &[Box<[Requirement]>] {
        if let Self::Labels(terms) = self { terms } else { &[] }
    }

    /// The labels that [`Self::contains`] reads.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.terms().iter().flatten().flat_map(|requirement| with_alias(&requirement.key))
    }

    /// Whether it lists particular nodes, so that no autoscaler could add one to it.
    pub fn names_nodes(&self) -> bool {
        match self {
            Self::Labels(terms) => terms.iter().all(|term| term.iter().any(Requirement::lists_nodes)),
            Self::Names(_) => true,
            Self::Except { .. } => false,
        }
    }
}

impl Requirement {
    /// Whether each of its values stands for one node, to judge by its key.
    pub fn lists_nodes(&self) -> bool {
        self.operator() == Operator::In && is_node_label(&self.key)
    }
}

/// A label's key, and the key that stands in for it, if any.
pub fn with_alias(key: &str) -> impl Iterator<Item = &str> {
    [Some(key), label_alias(key)].into_iter().flatten()
}

impl fmt::Display for NodeSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Labels(terms) => formatter.write_str(&describe_terms(terms)),
            Self::Names(names) => write!(formatter, "node {}", excerpt(&first_few(names, 4), 300)),
            Self::Except { permanent, temporary } => {
                write!(formatter, "any node but {}", first_few(&[&permanent[..], temporary].concat(), 5))
            }
        }
    }
}
