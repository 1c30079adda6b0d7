//! Finds, with no side effect, which snapshots can be restored and which volumes can be reached.

mod probe;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Cluster, project};
use berth_harness::{place_of_volume, reaches_volume};
use berth_model::{Claim, Node, Snapshot, Volume, excerpt, is_node_label};
use berth_runtime::{Attempt, CallError, Chain, Effect, Lookup, Plugin};

use crate::probe::Probe;

/// Names, in order.
pub type Nodes = Arc<[Arc<str>]>;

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
pub struct SnapshotState {
    pub verdict: Verdict,
    /// The remaining nodes that reach it. Snapshots of one place share the list.
    pub nodes: Nodes,
    /// Such as `node n2` or `topology.kubernetes.io/zone=a`. Empty if it is tied to none.
    pub place: String,
    pub message: String,
}

impl SnapshotState {
    pub fn nowhere(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, nodes: Nodes::default(), place: String::new(), message: message.into() }
    }
}

/// Remembers what it has found out about the nodes, so start another when they may have changed.
/// It keeps no hold on the cluster between calls.
pub struct Audit {
    without: HashSet<String>,
    remaining: Nodes,
    /// For the places of many nodes, by the guest's plan.
    shared: HashMap<String, SnapshotState>,
    /// Whether a node is left, for the volumes that only a zone label limits.
    zones: HashMap<String, bool>,
}

impl Audit {
    /// Judges as if the nodes of these names were gone.
    pub fn new(cluster: &Cluster, without: HashSet<String>) -> Self {
        let names = cluster.all::<Node>().map(|node| node.metadata.name.as_str());
        let remaining = names.filter(|name| !without.contains(*name)).map(Arc::from).collect();
        Self { without, remaining, shared: HashMap::new(), zones: HashMap::new() }
    }

    pub fn snapshot(
        &mut self,
        cluster: &Arc<Cluster>,
        plugin: &Plugin,
        snapshot: &Snapshot,
    ) -> Result<SnapshotState, CallError> {
        if !snapshot.status.ready_to_use {
            return Ok(SnapshotState::nowhere(Verdict::NotReady, excerpt(&snapshot.status.error.message, 300)));
        }
        let probe = |is_strict| probe::restore(cluster, snapshot, is_strict);
        let (state, attempt) = self.judge(cluster, plugin, probe(false))?;
        let prefers_node = attempt.plan().is_some_and(|plan| {
            plan.scores && (plan.reads.name || plan.reads.labels.iter().any(|key| is_node_label(key)))
        });
        if state.verdict != Verdict::Restorable || !prefers_node {
            return Ok(state);
        }
        // That a copy can be made away from its source's node does not say that it can be made without it.
        Ok(match self.judge(cluster, plugin, probe(true))?.0 {
            SnapshotState { verdict: Verdict::Unrestorable, message, .. } => {
                SnapshotState::nowhere(Verdict::Unknown, format!("{message}, though that place is only preferred"))
            }
            _ => state,
        })
    }

    /// Where the claim's volume is, if it is bound to one that no remaining node reaches.
    pub fn lost_place(
        &mut self,
        cluster: &Arc<Cluster>,
        plugin: &Plugin,
        claim: &Claim,
    ) -> Result<Option<String>, CallError> {
        if claim.status.phase == "Lost" {
            return Ok(Some("no volume".into()));
        }
        let volume = cluster.get::<Volume>("", &claim.spec.volume_name);
        let Some(volume) = volume.filter(|_| claim.is_reported_bound()) else { return Ok(None) };
        if let Some(selector) = &volume.spec.node_affinity.required {
            let mut removed = HashSet::new();
            let terms = selector.node_selector_terms.iter();
            let mut reaching = terms
                .flat_map(|term| cluster.candidates(term).filter(|node| term.matches(None, &node.metadata.labels)));
            let is_kept = reaching.any(|Node { metadata, .. }| {
                removed.extend(self.without.get(&metadata.name));
                !self.without.contains(&metadata.name)
            });
            return Ok((!is_kept).then(|| match Vec::from_iter(removed)[..] {
                [only] => format!("node {only}"),
                _ => selector.to_string(),
            }));
        }
        if let Some(zone) = place_of_volume(volume) {
            let mut left = cluster.all::<Node>().filter(|node| !self.without.contains(&node.metadata.name));
            let has_node =
                self.zones.entry(zone.clone()).or_insert_with(|| left.any(|node| reaches_volume(node, volume)));
            return Ok((!*has_node).then_some(zone));
        }
        let Some(probe) = probe::clone(cluster, claim) else { return Ok(None) };
        let (state, _) = self.judge(cluster, plugin, probe)?;
        Ok((state.verdict == Verdict::Unrestorable && !state.place.is_empty()).then_some(state.place))
    }

    fn judge(
        &mut self,
        cluster: &Arc<Cluster>,
        plugin: &Plugin,
        probe: Probe,
    ) -> Result<(SnapshotState, Attempt), CallError> {
        let Probe { pod, view } = probe;
        let view: Arc<dyn Lookup> = Arc::new(view);
        let attempt = plugin.pre_filter(pod.as_bytes(), view.clone())?;
        let find =
            |is_it: fn(&Chain) -> bool| Ok(plugin.explain(pod.as_bytes(), view.clone())?.into_iter().find(is_it));
        let place = || Ok(find(|chain| chain.effect == Effect::Required)?.map(|chain| chain.place).unwrap_or_default());
        let state = match attempt.verdict() {
            berth_runtime::Verdict::Hold(reason) => {
                SnapshotState::nowhere(Verdict::Unrestorable, probe::without_claim(reason))
            }
            berth_runtime::Verdict::Proceed(plan) if plan.filters => match &plan.candidates {
                Some(names) => {
                    let nodes = names.iter().filter_map(|name| cluster.get("", name));
                    self.among(accepted(plugin, &attempt, nodes)?, place)?
                }
                None if let Some(known) = self.shared.get(&attempt.plan_id()) => known.clone(),
                None => {
                    let state = self.among(accepted(plugin, &attempt, cluster.all())?, place)?;
                    self.shared.insert(attempt.plan_id(), state.clone());
                    state
                }
            },
            _ => match find(|chain| chain.effect == Effect::Ignored && !chain.advice.is_empty())? {
                Some(chain) => SnapshotState::nowhere(Verdict::Unknown, format!("{}. {}", chain.rule, chain.advice)),
                None if self.remaining.is_empty() => SnapshotState::nowhere(Verdict::Unrestorable, "no node is left"),
                None => {
                    SnapshotState { nodes: self.remaining.clone(), ..SnapshotState::nowhere(Verdict::Restorable, "") }
                }
            },
        };
        Ok((state, attempt))
    }

    fn among(
        &self,
        reaching: Vec<&Node>,
        place: impl FnOnce() -> Result<String, CallError>,
    ) -> Result<SnapshotState, CallError> {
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
        Ok(SnapshotState {
            verdict,
            nodes: left.iter().map(|node| node.metadata.name.as_str().into()).collect(),
            place,
            message,
        })
    }
}

/// Where the driver's record has the claim's volume, if that is out of the node's reach.
pub fn recorded_place(cluster: &Arc<Cluster>, plugin: &Plugin, claim: &Claim, node: &Node) -> Option<String> {
    let Probe { pod, view } = probe::clone(cluster, claim)?;
    let rules_out = |chain: &Chain| {
        let mut probe = chain.probe.iter().filter(|_| chain.effect == Effect::Required);
        probe.any(|probe| matches!(plugin.satisfies(probe, &project(&probe.reads, node)), Ok(false)))
    };
    plugin.explain(pod.as_bytes(), Arc::new(view)).ok()?.into_iter().find(rules_out).map(|chain| chain.place)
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
