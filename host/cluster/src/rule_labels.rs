//! The node labels that stand for pods' rules, and the pods that name them.

use berth_model::{Pod, Requirement};

use crate::Cluster;
use crate::index::Query;

pub const PREFIX: &str = "rule.berth.sched/";
/// The value on the nodes that pass a rule which new nodes fail.
pub const PASSES: &str = "passes";
/// The value on the nodes that fail a rule which new nodes pass.
pub const FAILS: &str = "fails";

/// The requirements on such labels in the pod's required node affinity.
pub fn named_by(pod: &Pod) -> impl Iterator<Item = &Requirement> {
    let required = pod.spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity.required);
    let requirements =
        required.flat_map(|selector| &selector.node_selector_terms).flat_map(|term| &term.match_expressions);
    requirements.filter(|requirement| requirement.key.starts_with(PREFIX))
}

impl Cluster {
    /// The unfinished pods that name a rule's label, in one namespace or in all.
    pub fn pods_naming<'a>(&'a self, key: &str, namespace: Option<&str>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.query(&Query::PodsNamingLabel { key, namespace })
    }

    /// Whether the label may have this value on the node. A kubelet that restarts kills a pod that it does not suit.
    pub fn suits_pods_on(&self, node: &str, key: &str, value: Option<&str>) -> bool {
        let mut wanted = self.pods_on(node).filter(|pod| !pod.is_finished()).flat_map(named_by);
        wanted.all(|requirement| requirement.key != key || requirement.accepts(value))
    }
}
