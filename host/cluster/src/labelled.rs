//! Finds nodes by label. Trying each node for each pod or snapshot would be quadratic.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use berth_core::Constraint;
use berth_model::{Node, NodeSelectorTerm, NodeSet, Operator, Requirement, is_node_label};

use crate::Cluster;

/// Few keys are ever asked for, but users choose them.
const MAX_KEYS: usize = 32;

/// Names of nodes, in order.
type Names = Arc<[Box<str>]>;

/// A key is indexed when it is first asked for. It is cleared when a node is added, removed or relabelled.
#[derive(Clone, Debug, Default)]
pub(crate) struct ByLabel(Arc<Mutex<HashMap<String, ByValue>>>);

type ByValue = HashMap<Box<str>, Names>;

impl Cluster {
    /// The names of the nodes with this label, in order.
    pub fn labelled(&self, key: &str, value: &str) -> Names {
        self.with_values(key, |by_value| by_value.get(value).cloned().unwrap_or_default())
    }

    /// The nodes of these names, or without a list every node.
    pub fn nodes_among(&self, names: Option<&[String]>) -> Vec<&Node> {
        names.map_or_else(|| self.all().collect(), |names| names.iter().filter_map(|name| self.get("", name)).collect())
    }

    /// How many nodes have a label with this key.
    pub fn count_labelled(&self, key: &str) -> usize {
        self.with_values(key, |by_value| by_value.values().map(|names| names.len()).sum())
    }

    /// Every node that matches the term, and perhaps others.
    pub fn candidates<'a>(&'a self, term: &NodeSelectorTerm) -> Box<dyn Iterator<Item = &'a Node> + 'a> {
        let listing = term.match_expressions.iter().filter(|wanted| wanted.operator() == Operator::In);
        let lists = listing.map(|wanted| wanted.values.iter().map(|value| self.labelled(&wanted.key, value)).collect());
        let nodes = move |names: Names| (0..names.len()).filter_map(move |index| self.get("", &names[index]));
        match lists.min_by_key(|lists: &Vec<Names>| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(lists) => Box::new(lists.into_iter().flat_map(nodes)),
            None => Box::new(self.all()),
        }
    }

    /// Whether the constraint lists particular nodes, so that no autoscaler could add one that meets it.
    pub fn lists_nodes(&self, constraint: &Constraint) -> bool {
        let lists = |wanted: &Requirement| wanted.operator() == Operator::In && self.is_per_node_key(&wanted.key);
        match constraint {
            Constraint::Nodes(NodeSet::Labels(terms)) => terms.iter().all(|term| term.iter().any(lists)),
            Constraint::Nodes(set) => set.names_nodes(),
            Constraint::Opaque { reads, .. } => reads.name || reads.labels.iter().any(|key| self.is_per_node_key(key)),
        }
    }

    /// Whether each value of the label stands for one node, to judge by the key or by the first node that has it.
    pub fn is_per_node_key(&self, key: &str) -> bool {
        let is_its_name = |Node { metadata, .. }: &Node| Some(metadata.labels.get(key)? == metadata.name);
        is_node_label(key) || self.all().find_map(is_its_name).unwrap_or(false)
    }

    fn with_values<T>(&self, key: &str, ask: impl FnOnce(&ByValue) -> T) -> T {
        let mut keys = self.by_label.0.lock().unwrap_or_else(PoisonError::into_inner);
        if keys.len() >= MAX_KEYS && !keys.contains_key(key) {
            keys.clear();
        }
        ask(keys.entry(key.into()).or_insert_with(|| {
            let mut by_value = HashMap::<&str, Vec<Box<str>>>::new();
            for Node { metadata, .. } in self.all() {
                if let Some(value) = metadata.labels.get(key) {
                    by_value.entry(value).or_default().push(metadata.name.as_str().into());
                }
            }
            by_value.into_iter().map(|(value, names)| (value.into(), names.into())).collect()
        }))
    }
}
