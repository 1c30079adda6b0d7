//! Finds, with no side effect, which snapshots can be restored and which volumes can be reached.

mod nodes;
mod restore;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Cluster, project};
use berth_model::{Claim, Node, NodeSelector, Snapshot, Volume, excerpt};
use berth_runtime::{Attempt, CallError, Chain, Effect, Lookup, Plugin};

pub use crate::nodes::Nodes;
use crate::nodes::{ByLabel, Indexed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Restorable,
    Unrestorable,
    NotReady,
    /// The place may matter, and there is no evidence of it.
    Unknown,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Restorable, Self::Unrestorable, Self::NotReady, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Restorable => "restorable",
            Self::Unrestorable => "unrestorable",
            Self::NotReady => "not-ready",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone)]
pub struct Standing {
    pub verdict: Verdict,
    /// The remaining nodes that reach it. Snapshots of one place share the list.
    pub nodes: Nodes,
    /// Such as `node n2` or `topology.kubernetes.io/zone=a`. Empty if it is tied to none.
    pub place: String,
    pub message: String,
}

impl Standing {
    pub fn nowhere(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, nodes: Nodes::default(), place: String::new(), message: message.into() }
    }
}

/// Remembers what it has found out about the nodes, so start another when they may have changed.
/// It keeps no hold on the cluster between calls.
pub struct Audit {
    without: HashSet<String>,
    remaining: Nodes,
    by_label: Arc<ByLabel>,
    /// For the places of many nodes, by the guest's plan.
    shared: HashMap<String, Standing>,
}

impl Audit {
    /// Judges as if the nodes of these names were gone.
    pub fn new(cluster: &Cluster, without: HashSet<String>) -> Self {
        let names = cluster.all::<Node>().map(|node| node.metadata.name.as_str());
        let remaining = names.filter(|name| !without.contains(*name)).map(Arc::from).collect();
        Self { without, remaining, by_label: Arc::default(), shared: HashMap::new() }
    }

    pub fn snapshot(
        &mut self,
        cluster: &Arc<Cluster>,
        plugin: &Plugin,
        snapshot: &Snapshot,
    ) -> Result<Standing, CallError> {
        if !snapshot.status.ready_to_use {
            return Ok(Standing::nowhere(Verdict::NotReady, excerpt(&snapshot.status.error.message, 300)));
        }
        let (pod, view) = restore::of(cluster, snapshot);
        let view: Arc<dyn Lookup> =
            Arc::new(Indexed { view, cluster: cluster.clone(), by_label: self.by_label.clone() });
        let attempt = plugin.pre_filter(pod.as_bytes(), view.clone())?;
        let find =
            |is_it: fn(&Chain) -> bool| Ok(plugin.explain(pod.as_bytes(), view.clone())?.into_iter().find(is_it));
        match attempt.verdict() {
            berth_runtime::Verdict::Hold(reason) => {
                Ok(Standing::nowhere(Verdict::Unrestorable, restore::without_claim(reason)))
            }
            berth_runtime::Verdict::Proceed(plan) if plan.filters => {
                let place =
                    || Ok(find(|chain| chain.effect == Effect::Required)?.map(|chain| chain.place).unwrap_or_default());
                if let Some(names) = &plan.candidates {
                    let nodes = names.iter().filter_map(|name| cluster.get("", name));
                    return self.among(accepted(plugin, &attempt, nodes)?, place);
                }
                let id = attempt.plan_id();
                if let Some(known) = self.shared.get(&id) {
                    return Ok(known.clone());
                }
                let standing = self.among(accepted(plugin, &attempt, cluster.all())?, place)?;
                self.shared.insert(id, standing.clone());
                Ok(standing)
            }
            _ => Ok(match find(|chain| chain.effect == Effect::Ignored && !chain.advice.is_empty())? {
                Some(chain) => Standing::nowhere(Verdict::Unknown, format!("{}. {}", chain.rule, chain.advice)),
                None if self.remaining.is_empty() => Standing::nowhere(Verdict::Unrestorable, "no node is left"),
                None => Standing { nodes: self.remaining.clone(), ..Standing::nowhere(Verdict::Restorable, "") },
            }),
        }
    }

    /// Where the claim's volume is, if it is bound to one that no remaining node reaches.
    pub fn lost_place(&self, cluster: &Cluster, claim: &Claim) -> Option<String> {
        let volume = cluster
            .get::<Volume>("", &claim.spec.volume_name)
            .filter(|_| claim.is_bound() || claim.status.phase == "Bound")?;
        let selector = volume.spec.node_affinity.required.as_ref()?;
        let mut removed = HashSet::new();
        let is_kept = self.visit_nodes(cluster, selector, |name| {
            removed.extend(self.without.get(name));
            !self.without.contains(name)
        });
        (!is_kept).then(|| match Vec::from_iter(removed)[..] {
            [only] => format!("node {only}"),
            _ => selector.to_string(),
        })
    }

    /// Goes through the nodes that match until `stops` says so, and tells whether it did.
    fn visit_nodes(&self, cluster: &Cluster, selector: &NodeSelector, mut stops: impl FnMut(&str) -> bool) -> bool {
        selector.node_selector_terms.iter().any(|term| {
            let mut visit = |node: &Node| term.matches(None, &node.metadata.labels) && stops(&node.metadata.name);
            match self.by_label.candidates(cluster, term) {
                Some(lists) => {
                    lists.iter().flat_map(|list| list.iter()).filter_map(|name| cluster.get("", name)).any(visit)
                }
                None => cluster.all().any(&mut visit),
            }
        })
    }

    fn among(
        &self,
        reaching: Vec<&Node>,
        place: impl FnOnce() -> Result<String, CallError>,
    ) -> Result<Standing, CallError> {
        let place = match reaching[..] {
            [only] => format!("node {}", only.metadata.name),
            _ => place()?,
        };
        let left: Vec<_> = reaching.into_iter().filter(|node| !self.without.contains(&node.metadata.name)).collect();
        let (verdict, message) = match left.iter().all(|node| node.is_unreachable()) {
            _ if left.is_empty() => (Verdict::Unrestorable, format!("it is at {place}, where no node is left")),
            true => (Verdict::Restorable, "every node that reaches it is unreachable now".into()),
            false => (Verdict::Restorable, String::new()),
        };
        Ok(Standing {
            verdict,
            nodes: left.iter().map(|node| node.metadata.name.as_str().into()).collect(),
            place,
            message,
        })
    }
}

fn accepted<'a>(
    plugin: &Plugin,
    attempt: &Attempt,
    nodes: impl Iterator<Item = &'a Node>,
) -> Result<Vec<&'a Node>, CallError> {
    let mut accepted = Vec::new();
    for node in nodes {
        accepted.extend(plugin.filter(attempt, &project(attempt.node_keys(), node))?.is_none().then_some(node));
    }
    accepted.sort_by_key(|node| &node.metadata.name);
    Ok(accepted)
}
