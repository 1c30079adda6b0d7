//! What cannot be said in labels becomes a list of the nodes that match now.

use std::collections::HashSet;

use berth_model::{HOSTNAME_LABEL, Node, Operator};
use berth_scheduling::Fit;

use crate::context::Context;
use crate::terms::{self, NAME_FIELD, Term};

/// Keeps a pod small, and still leaves the scheduler a choice.
pub(crate) const MAX_NODES: usize = 100;

impl<'a> Context<'a> {
    /// At most [`MAX_NODES`] of the nodes: those that fit best, and of equals those of the lowest rank. Among those,
    /// the choice differs by pod.
    pub(crate) fn shortlist<R: Ord + Copy>(&self, mut nodes: Vec<(R, &'a Node)>) -> Vec<(R, &'a Node)> {
        if nodes.len() > MAX_NODES {
            nodes.sort_by_cached_key(|(rank, node)| {
                (*rank, berth_core::shuffled(&self.pod.metadata.name, &node.metadata.name))
            });
            let (mut judged, mut with_room) = (Vec::new(), 0);
            for (rank, node) in nodes {
                let fit = self.fit(node);
                judged.push((fit, rank, node));
                with_room += usize::from(fit == Fit::Now);
                if with_room == MAX_NODES {
                    break;
                }
            }
            judged.sort_by_key(|(fit, ..)| *fit);
            nodes = judged.into_iter().take(MAX_NODES).map(|(_, rank, node)| (rank, node)).collect();
        }
        nodes.sort_by_key(|(rank, node)| (*rank, &node.metadata.name));
        nodes
    }

    /// ORed terms for exactly these nodes.
    pub(crate) fn list(&self, nodes: Vec<&Node>) -> Vec<Term> {
        if nodes.is_empty() {
            return Vec::new();
        }
        // One requirement on this label can be added to a pod's own terms, but several names cannot.
        let hostnames: HashSet<&str> = nodes.iter().filter_map(|node| hostname(node)).collect();
        let bearers: usize = hostnames.iter().map(|name| self.cluster.labelled(HOSTNAME_LABEL, name).len()).sum();
        if nodes.iter().all(|node| hostname(node).is_some()) && bearers == nodes.len() {
            let values = nodes.iter().filter_map(|node| hostname(node));
            return vec![terms::of_labels([terms::requirement(HOSTNAME_LABEL, Operator::In, values)])];
        }
        let by_name = |node: &Node| [terms::requirement(NAME_FIELD, Operator::In, [&node.metadata.name])].into();
        nodes.into_iter().map(|node| Term { match_fields: by_name(node), ..Term::default() }).collect()
    }
}

pub(crate) fn hostname(node: &Node) -> Option<&str> {
    node.metadata.labels.get(HOSTNAME_LABEL)
}

pub(crate) fn matches(term: &Term, node: &Node) -> bool {
    term.matches(Some(&node.metadata.name), &node.metadata.labels)
}
