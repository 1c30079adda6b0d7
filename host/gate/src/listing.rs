//! What cannot be said in labels becomes a list of the nodes that match now.

use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_core::{Attempt, Guest};
use berth_model::{HOSTNAME_LABEL, Node, Operator, Pod};

use crate::fit::{Fit, Fits};
use crate::terms::{self, NAME_FIELD, Term};

/// Keeps a pod small, and still leaves the scheduler a choice.
pub(crate) const MAX_NODES: usize = 100;

/// One gated pod, and the guest's attempt for it.
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) guest: &'a dyn Guest,
    pub(crate) attempt: &'a Attempt,
    pub(crate) pod: &'a Pod,
    pub(crate) object: &'a Object,
    pub(crate) fits: Fits<'a>,
}

impl<'a> Context<'a> {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster.all()
    }

    /// ORed terms for at most [`MAX_NODES`] of the nodes: those that fit best, in an order that differs by pod.
    pub(crate) fn list(&self, mut nodes: Vec<&Node>) -> Vec<Term> {
        if nodes.is_empty() {
            return Vec::new();
        } else if nodes.len() > MAX_NODES {
            nodes.sort_by_cached_key(|node| berth_core::shuffled(&self.pod.metadata.name, &node.metadata.name));
            let mut best = Vec::new();
            for fit in Fit::ALL {
                if best.len() < MAX_NODES {
                    best.extend(nodes.extract_if(.., |node| self.fits.holds(fit, node)));
                }
            }
            nodes = best.into_iter().chain(nodes).take(MAX_NODES).collect();
            nodes.sort_by_key(|node| &node.metadata.name);
        }
        // One requirement on this label can be added to a pod's own terms, but several names cannot.
        let hostnames: HashSet<&str> = nodes.iter().filter_map(|node| hostname(node)).collect();
        let bearers = self.nodes().filter(|node| hostname(node).is_some_and(|name| hostnames.contains(name)));
        if nodes.iter().all(|node| hostname(node).is_some()) && bearers.count() == nodes.len() {
            let values = nodes.iter().filter_map(|node| hostname(node));
            return vec![terms::of_labels([terms::requirement(HOSTNAME_LABEL, Operator::In, values)])];
        }
        let by_name = |node: &Node| [terms::requirement(NAME_FIELD, Operator::In, [&node.metadata.name])].into();
        nodes.into_iter().map(|node| Term { match_fields: by_name(node), ..Term::default() }).collect()
    }
}

fn hostname(node: &Node) -> Option<&str> {
    node.metadata.labels.get(HOSTNAME_LABEL)
}

pub(crate) fn matches(term: &Term, node: &Node) -> bool {
    term.matches(Some(&node.metadata.name), &node.metadata.labels)
}
