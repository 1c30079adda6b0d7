//! Finds nodes by label. Trying each node for each pod or snapshot would be quadratic.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use berth_model::{Node, NodeSelectorTerm, Operator};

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
