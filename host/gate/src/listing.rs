//! What cannot be said in labels becomes a list of the nodes that match now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Cluster, Object, Typed, project};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, HOSTNAME_LABEL, Node, Operator, Pod};
use berth_repair::Overlay;
use berth_runtime::{Attempt, Budget, CallError, Hook, NodeKeys, Plugin};

use crate::fit::{Fit, Fits};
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
    budget: Budget,
    pub(crate) fits: Fits<'a>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        cluster: &'a Arc<Cluster>,
        plugin: &'a Plugin,
        attempt: &'a Attempt,
        budget: Budget,
        object: &'a Object,
        pod: &'a Pod,
    ) -> Self {
        Self { cluster, plugin, attempt, pod, object, budget, fits: Fits::new(cluster, object) }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster.all()
    }

    /// The guest's answer for each node. Nodes that look alike to it cost one call.
    pub(crate) fn ask<T: Copy>(
        &self,
        hook: Hook,
        keys: &NodeKeys,
        nodes: Vec<&'a Node>,
        call: impl Fn(&berth_runtime::Node) -> Result<T, CallError>,
    ) -> Result<Vec<(&'a Node, T)>, CallError> {
        let mut answers = HashMap::new();
        let answer = |node| {
            let seen = project(keys, node);
            let answer = answers.get(&seen).copied().map_or_else(|| self.budget.spend(hook, || call(&seen)), Ok)?;
            answers.insert(seen, answer);
            Ok((node, answer))
        };
        nodes.into_iter().map(answer).collect()
    }

    /// Those that the guest accepts if no claim binds a free volume, which a claim that has a node never does.
    pub(crate) fn nodes_without_free_volumes(&self) -> Result<HashSet<&'a String>, CallError> {
        let Some(attempt) = self.attempt_without_free_volumes() else { return Ok(HashSet::new()) };
        let accepts = |node: &_| Ok(self.plugin.filter(&attempt, node)?.is_none());
        let answers = self.ask(Hook::Filter, attempt.node_keys(), self.nodes().collect(), accepts)?;
        Ok(answers.into_iter().filter_map(|(node, is_accepted)| is_accepted.then_some(&node.metadata.name)).collect())
    }

    fn attempt_without_free_volumes(&self) -> Option<Attempt> {
        let any = &self.nodes().next()?.metadata.name;
        let with_node = |mounted: berth_model::MountedClaim| {
            let stored = self.cluster.object(&Claim::KIND.resource, &self.pod.metadata.namespace, &mounted.name);
            let mut claim = stored?.to_value();
            claim["metadata"]["annotations"][SELECTED_NODE] = any.as_str().into();
            Some(claim)
        };
        let view = Overlay::of_claims(self.cluster, self.pod.claims().filter_map(with_node).collect());
        let attempt = self.plugin.pre_filter(self.object.json().as_bytes(), Arc::new(view)).ok()?;
        attempt.plan().is_some().then_some(attempt)
    }

    /// ORed terms for at most [`MAX_NODES`] of the nodes: those that fit best, in an order that differs by pod.
    pub(crate) fn list(&self, mut nodes: Vec<&Node>) -> Vec<Term> {
        if nodes.len() > MAX_NODES {
            nodes.sort_by_cached_key(|node| berth_repair::shuffled(&self.pod.metadata.name, &node.metadata.name));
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
