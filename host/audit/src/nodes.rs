//! Finds nodes by label. Trying each node for each snapshot would be quadratic.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use berth_cluster::Cluster;
use berth_model::{Node, NodeSelectorTerm, Operator};
use berth_repair::Overlay;
use berth_runtime::{Lookup, Unreadable};

/// Names, in order.
pub type Nodes = Arc<[Arc<str>]>;

/// A key is indexed when it is first asked for. Few ever are.
#[derive(Default)]
pub(crate) struct ByLabel(Mutex<HashMap<String, HashMap<Box<str>, Nodes>>>);

impl ByLabel {
    pub(crate) fn nodes(&self, cluster: &Cluster, key: &str, value: &str) -> Nodes {
        let mut keys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let by_value = keys.entry(key.into()).or_insert_with(|| {
            let mut by_value = HashMap::<&str, Vec<Arc<str>>>::new();
            for Node { metadata, .. } in cluster.all() {
                if let Some(value) = metadata.labels.get(key) {
                    by_value.entry(value).or_default().push(metadata.name.as_str().into());
                }
            }
            by_value.into_iter().map(|(value, names)| (value.into(), names.into())).collect()
        });
        by_value.get(value).cloned().unwrap_or_default()
    }

    /// The shortest lists that hold every node that matches, if the term lists values.
    pub(crate) fn candidates(&self, cluster: &Cluster, term: &NodeSelectorTerm) -> Option<Vec<Nodes>> {
        let listing = term.match_expressions.iter().filter(|wanted| wanted.operator() == Operator::In);
        let lists =
            listing.map(|wanted| wanted.values.iter().map(|value| self.nodes(cluster, &wanted.key, value)).collect());
        lists.min_by_key(|lists: &Vec<Nodes>| lists.iter().map(|list| list.len()).sum::<usize>())
    }
}

pub(crate) struct Indexed {
    pub(crate) view: Overlay,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) by_label: Arc<ByLabel>,
}

impl Lookup for Indexed {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        self.view.get(resource, namespace, name)
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.view.find(resource, index, key)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        let names = self.by_label.nodes(&self.cluster, key, value);
        Ok((names.len() <= limit).then(|| names.iter().map(ToString::to_string).collect()))
    }
}
