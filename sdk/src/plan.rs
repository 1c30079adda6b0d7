//! What a guest carries from pre-filter to its later hooks, and how it judges nodes by it.

use serde::{Deserialize, Serialize};

use crate::{Cluster, Node, NodeKeys, Result, Rule};

#[derive(Deserialize, Serialize)]
#[serde(bound = "")]
pub(crate) struct Plan<R: Rule> {
    /// No node will do for now.
    pub(crate) held: bool,
    /// It is held for a fault in the pod itself.
    pub(crate) faulty: bool,
    pub(crate) required: Vec<R::Limit>,
    /// With their weights.
    pub(crate) preferred: Vec<(u32, R::Limit)>,
}

impl<R: Rule> Default for Plan<R> {
    fn default() -> Self {
        Self { held: false, faulty: false, required: Vec::new(), preferred: Vec::new() }
    }
}

impl<R: Rule> Plan<R> {
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|error| format!("cannot write a limit as JSON: {error}"))
    }

    pub(crate) fn decode(state: &[u8]) -> Result<Self> {
        serde_json::from_slice(state).map_err(|error| format!("cannot read a limit back from JSON: {error}"))
    }

    pub(crate) fn require(&mut self, limit: &R::Limit) {
        if !self.required.iter_mut().any(|other| R::merge(other, limit)) {
            self.required.push(limit.clone());
        }
    }

    pub(crate) fn reads(&self) -> NodeKeys {
        let limits = self.required.iter().chain(self.preferred.iter().map(|(_, limit)| limit));
        limits.map(R::node_keys).fold(NodeKeys::default(), NodeKeys::and)
    }

    /// A short list that holds every node that passes, if there is one.
    pub(crate) fn candidates(&self, cluster: &Cluster) -> Option<Vec<String>> {
        let lists = self.required.iter().filter_map(|limit| R::candidates(limit, cluster));
        let common = lists.reduce(|mut common, list| {
            common.retain(|name| list.contains(name));
            common
        });
        common.map(Vec::from_iter)
    }

    /// The reason that rules the node out, if any.
    pub(crate) fn filter(&self, node: &Node) -> Option<&'static str> {
        self.required.iter().find_map(|limit| R::filter(limit, node))
    }

    /// The share of all weight that the node earns, in percent. Any at all earns at least 1.
    pub(crate) fn score(&self, node: &Node) -> u8 {
        let total: u64 = self.preferred.iter().map(|(weight, _)| u64::from(*weight)).sum();
        let met = self.preferred.iter().filter(|(_, limit)| R::filter(limit, node).is_none());
        let earned: u64 = met.map(|(weight, _)| u64::from(*weight)).sum();
        if earned == 0 { 0 } else { (earned * 100 / total).clamp(1, 100) as u8 }
    }
}

/// The hints.
#[cfg(target_arch = "wasm32")]
impl<R: Rule> Plan<R> {
    /// Whether a change gives the pod a node that it did not have.
    ///
    /// A taint never does: the stock plugin that rejected the node for it wakes the pod.
    pub(crate) fn gains_node(&self, before: Option<&Node>, after: Option<&Node>) -> bool {
        let allows = |node: &Node| !self.held && self.filter(node).is_none();
        after.is_some_and(allows) && !before.is_some_and(allows)
    }

    /// Whether this may allow a node that `earlier` did not. A corrected pod counts even if it still
    /// waits, so that its status stops blaming what its user has put right.
    pub(crate) fn is_looser_than(&self, earlier: &Self) -> bool {
        if earlier.faulty && !self.faulty {
            return true;
        }
        let still_holds = |old| self.required.iter().any(|limit| R::implies(limit, old));
        !self.held && (earlier.held || !earlier.required.iter().all(still_holds))
    }
}
