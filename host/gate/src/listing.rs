//! What cannot be said in labels becomes a list of the nodes that match now.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Cluster, Object, project};
use berth_model::{HOSTNAME_LABEL, Node, Operator, Pod};
use berth_runtime::{Attempt, CallError, Plugin};

use crate::terms::{self, NAME_FIELD, Term};

/// Keeps a pod small, and still leaves the scheduler a choice.
pub(crate) const MAX_NODES: usize = 100;

/// One gated pod, and the guest's attempt for it.
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) plugin: &'a Plugin,
    pub(crate) attempt: &'a Attempt,
    pub(crate) pod: &'a Pod,
    object: &'a Object,
    with_room: OnceCell<HashSet<String>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        cluster: &'a Arc<Cluster>,
        plugin: &'a Plugin,
        attempt: &'a Attempt,
        object: &'a Object,
        pod: &'a Pod,
    ) -> Self {
        Self { cluster, plugin, attempt, pod, object, with_room: OnceCell::new() }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster.all()
    }

    /// Whether the stock plugins would take the node now. The first call judges every node.
    pub(crate) fn has_room(&self, node: &Node) -> bool {
        let feasible = || {
            let ungated = self.object.edited(|pod| pod["spec"]["schedulingGates"] = serde_json::Value::Null).ok()?;
            Some(berth_harness::evaluate(self.cluster, None, &ungated).ok()?.feasible().map(String::from).collect())
        };
        self.with_room.get_or_init(|| feasible().unwrap_or_default()).contains(&node.metadata.name)
    }

    /// The guest's answer for each node. Nodes that look alike to it cost one call.
    pub(crate) fn ask<T: Copy>(
        &self,
        nodes: Vec<&'a Node>,
        call: impl Fn(&berth_runtime::Node) -> Result<T, CallError>,
    ) -> Result<Vec<(&'a Node, T)>, CallError> {
        let mut answers = HashMap::new();
        let answer = |node| {
            let seen = project(self.attempt.node_keys(), node);
            let answer = answers.get(&seen).copied().map_or_else(|| call(&seen), Ok)?;
            answers.insert(seen, answer);
            Ok((node, answer))
        };
        nodes.into_iter().map(answer).collect()
    }

    /// ORed terms for at most [`MAX_NODES`] of the nodes. Those with room come first, in an order that differs by pod.
    pub(crate) fn list(&self, mut nodes: Vec<&Node>) -> Vec<Term> {
        if nodes.len() > MAX_NODES {
            let pod = &self.pod.metadata.name;
            nodes.sort_by_cached_key(|node| (!self.has_room(node), berth_repair::shuffled(pod, &node.metadata.name)));
            nodes.truncate(MAX_NODES);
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
