//! Finds, with no side effect, which snapshots can be restored and which volumes can be reached.

mod group;
mod report;
mod risk;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_core::{Attempt, Basis, CallError, Constraint, Effect, Finding, Guest, Question};
use berth_model::{Claim, Node, Requirement, Snapshot, SnapshotContent, StorageClass, Volume, excerpt};
use berth_scheduling::{reaches_volume, topology_of_volume};

pub use crate::group::BrokenGroup;
pub use crate::report::{LostClaim, Report};
pub use crate::risk::{Cost, Domain, Risk};

/// Names of nodes, in order.
pub type Nodes = Arc<[Arc<str>]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restorability {
    Restorable,
    Unrestorable,
    NotReady,
    /// There is no evidence of where it is, or only a guess of whether it can be restored elsewhere.
    Unknown,
}

impl Restorability {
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
    pub verdict: Restorability,
    /// The remaining nodes that reach it. Snapshots of one place share the list.
    pub nodes: Nodes,
    /// Such as `node n2` or `topology.kubernetes.io/zone=a`. Empty if it is tied to none.
    pub place: String,
    pub message: String,
    /// The nodes and zones without which it could not, or might not, be restored.
    pub depends_on: Vec<Domain>,
    /// Whether it is on a node that is only assumed to be lost, so that it can still be copied.
    pub can_be_saved: bool,
}

impl SnapshotState {
    fn nowhere(verdict: Restorability, message: impl Into<String>) -> Self {
        Self {
            verdict,
            nodes: Nodes::default(),
            place: String::new(),
            message: message.into(),
            depends_on: Vec::new(),
            can_be_saved: false,
        }
    }

    pub fn is_or_may_be_lost(&self) -> bool {
        self.verdict == Restorability::Unrestorable || self.may_be_lost()
    }

    /// Whether the nodes that had it are gone, and it is unknown whether any other can restore it.
    fn may_be_lost(&self) -> bool {
        self.verdict == Restorability::Unknown && !self.place.is_empty()
    }
}

/// The remaining nodes that reach some data.
#[derive(Clone, Default)]
struct NodesInReach {
    nodes: Nodes,
    place: String,
    /// Why the data is out of reach, if it is. A zone that has no node now keeps its storage, and is no loss.
    loss: Option<&'static str>,
    /// The node and the zone that have all of those nodes.
    depends_on: Vec<Domain>,
    can_be_saved: bool,
}

/// Remembers what it has found out about the nodes, so start another when they may have changed.
/// It keeps no hold on the cluster between calls.
pub struct Audit {
    without: BTreeSet<String>,
    unreachable: BTreeSet<String>,
    remaining: Nodes,
    /// By the constraint or the zone label that was judged.
    known: HashMap<String, NodesInReach>,
    warnings: BTreeSet<String>,
}

impl Audit {
    /// Judges as if the nodes of these names were gone, and the unreachable ones too.
    pub fn new(cluster: &Cluster, without: BTreeSet<String>) -> Self {
        let others = cluster.all::<Node>().filter(|node| !without.contains(&node.metadata.name));
        let (unreachable, remaining): (Vec<_>, Vec<_>) = others.partition(|node| node.is_unreachable());
        let unreachable = unreachable.iter().map(|node| node.metadata.name.clone()).collect();
        let remaining = remaining.iter().map(|node| node.metadata.name.as_str().into()).collect();
        Self { without, unreachable, remaining, known: HashMap::new(), warnings: BTreeSet::new() }
    }

    pub fn snapshot(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        snapshot: &Snapshot,
    ) -> Result<SnapshotState, CallError> {
        use Restorability::{NotReady, Restorable, Unknown, Unrestorable};
        if !snapshot.status.ready_to_use {
            return Ok(SnapshotState::nowhere(NotReady, excerpt(&snapshot.status.error.message, 300)));
        }
        let (namespace, name, class) =
            (&snapshot.metadata.namespace, &snapshot.metadata.name, class_for(cluster, snapshot));
        let attempt = guest.locate(Question::Snapshot { namespace, name, class }, cluster.clone())?;
        self.warnings.extend(attempt.warnings.iter().cloned());
        let mut state = SnapshotState { nodes: self.remaining.clone(), ..SnapshotState::nowhere(Restorable, "") };
        if self.remaining.is_empty() {
            state = SnapshotState::nowhere(Unrestorable, "no node is left");
        }
        let mut homes = Vec::new();
        let mut doubt =
            attempt.findings.is_empty().then(|| SnapshotState::nowhere(Unknown, "the guest does not locate snapshots"));
        for finding @ Finding { effect, evidence, basis, .. } in &attempt.findings {
            let constraint = match (effect, finding.constraint()) {
                (Effect::Held, _) => return Ok(SnapshotState::nowhere(Unrestorable, &evidence.rule)),
                (Effect::Unknown, _) => {
                    return Ok(SnapshotState::nowhere(Unknown, format!("{}. {}", evidence.rule, evidence.advice)));
                }
                (_, None) => continue,
                (_, Some(constraint)) => constraint,
            };
            let NodesInReach { nodes, place, loss, depends_on, can_be_saved } =
                self.reach(cluster, guest, &attempt, finding, constraint)?;
            let is_required = finding.required().is_some();
            // That a copy can be made away from its source's node does not say that it can be made without it.
            let needs_place =
                *basis == Basis::Guess || is_required || constraint.nodes().is_none_or(|set| set.names_nodes());
            homes
                .extend(depends_on.into_iter().filter(|home| needs_place && !homes.contains(home)).collect::<Vec<_>>());
            let with = |verdict, message| SnapshotState {
                nodes: nodes.clone(),
                place: place.clone(),
                can_be_saved,
                ..SnapshotState::nowhere(verdict, message)
            };
            match loss.map(|loss| format!("it is at {place}, {loss}")) {
                Some(lost) if *basis == Basis::Guess => {
                    doubt = Some(with(
                        Unknown,
                        format!(
                            "{lost}, and whether its driver can restore it elsewhere is unknown. {}",
                            evidence.advice
                        ),
                    ));
                }
                Some(lost) if is_required => return Ok(with(Unrestorable, lost)),
                Some(lost) if needs_place => {
                    doubt = Some(with(Unknown, format!("{lost}, though that place is only preferred")));
                }
                None if is_required && nodes.is_empty() => {
                    state = with(Restorable, format!("a restore needs a node at {place}, where there is none now"))
                }
                None if is_required => state = with(Restorable, String::new()),
                _ => {}
            }
        }
        Ok(doubt.unwrap_or(SnapshotState { depends_on: homes, ..state }))
    }

    /// Where the claim's volume is, if it is bound to one that no remaining node reaches.
    pub fn lost_place(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        claim: &Claim,
    ) -> Result<Option<String>, CallError> {
        Ok(self.reach_of(cluster, guest, claim)?.and_then(|reach| reach.loss.map(|_| reach.place)))
    }

    /// `None` for a claim that has no volume, or one that is tied to no place.
    fn reach_of(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        claim: &Claim,
    ) -> Result<Option<NodesInReach>, CallError> {
        if claim.status.phase == "Lost" {
            return Ok(Some(NodesInReach {
                place: "no volume".into(),
                loss: Some("it is gone"),
                ..NodesInReach::default()
            }));
        }
        let volume = cluster.get::<Volume>("", &claim.spec.volume_name);
        let Some(volume) = volume.filter(|_| claim.is_reported_bound()) else { return Ok(None) };
        self.reach_of_volume(cluster, guest, volume)
    }

    fn reach_of_volume(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        volume: &Volume,
    ) -> Result<Option<NodesInReach>, CallError> {
        let reach = match topology_of_volume(volume) {
            Some(place) => {
                let terms = volume.spec.node_affinity.required.as_ref().map(|selector| &selector.node_selector_terms);
                self.remembered(format!("{place} {terms:?} {:?}", volume.metadata.labels), |audit| {
                    let mut nodes: Vec<&Node> = terms.map_or_else(
                        || cluster.all().collect(),
                        |terms| terms.iter().flat_map(|term| cluster.candidates(term)).collect(),
                    );
                    // The scheduler ignores matchFields, but they still say where the data is.
                    let has_data = |Node { metadata, .. }: &Node| {
                        terms.is_none_or(|terms| {
                            terms.iter().any(|term| term.matches(Some(&metadata.name), &metadata.labels))
                        })
                    };
                    nodes.retain(|node| reaches_volume(node, volume) && has_data(node));
                    let is_zone = terms.is_none_or(|terms| terms.iter().any(|term| is_zone(&term.match_expressions)));
                    Ok(audit.among(nodes, &place, is_zone))
                })?
            }
            None => {
                let attempt = guest.locate(Question::Volume(&volume.metadata.name), cluster.clone())?;
                let located = attempt.findings.iter().find_map(|finding| Some((finding, finding.constraint()?)));
                let Some((finding, constraint)) = located else { return Ok(None) };
                self.reach(cluster, guest, &attempt, finding, constraint)?
            }
        };
        Ok(Some(reach))
    }

    fn reach(
        &mut self,
        cluster: &Cluster,
        guest: &dyn Guest,
        attempt: &Attempt,
        finding: &Finding,
        constraint: &Constraint,
    ) -> Result<NodesInReach, CallError> {
        self.remembered(format!("{constraint:?}"), |audit| {
            let is_alone = finding.required().is_some() && attempt.findings.len() == 1;
            let candidates = attempt.plan().and_then(|plan| plan.candidates.as_deref()).filter(|_| is_alone);
            let nodes = attempt.accepted(guest, Some(constraint), cluster.nodes_among(candidates))?;
            let is_zone = constraint.nodes().is_some_and(|set| set.terms().iter().any(|term| is_zone(term)));
            Ok(audit.among(nodes, &finding.evidence.place, is_zone))
        })
    }

    fn remembered(
        &mut self,
        key: String,
        find: impl FnOnce(&Self) -> Result<NodesInReach, CallError>,
    ) -> Result<NodesInReach, CallError> {
        let reach = self.known.get(&key).cloned().map_or_else(|| find(self), Ok)?;
        Ok(self.known.entry(key).or_insert(reach).clone())
    }

    fn among(&self, reaching: Vec<&Node>, place: &str, is_zone: bool) -> NodesInReach {
        let names = BTreeSet::from_iter(reaching.iter().map(|node| node.metadata.name.as_str()));
        let is_left = |name: &&str| !self.without.contains(*name) && !self.unreachable.contains(*name);
        let nodes: Nodes = names.iter().copied().filter(is_left).map(Arc::from).collect();
        let loss = match names.iter().any(|name| self.unreachable.contains(*name)) {
            _ if !nodes.is_empty() || names.is_empty() && is_zone => None,
            true => Some("where no node is reachable"),
            false => Some("where no node is left"),
        };
        let only = names.first().filter(|_| names.len() == 1);
        let left = Vec::from_iter(reaching.iter().copied().filter(|node| is_left(&&*node.metadata.name)));
        NodesInReach {
            nodes,
            place: only.map_or_else(|| place.into(), |name| format!("node {name}")),
            loss,
            depends_on: Domain::holding_all(&left, is_zone),
            can_be_saved: loss.is_some()
                && reaching.iter().any(|node| !node.is_unreachable() && self.without.contains(&node.metadata.name)),
        }
    }
}

/// Whether a term asks for nothing but a zone or a region, to judge by its keys.
fn is_zone(term: &[Requirement]) -> bool {
    !term.is_empty()
        && term.iter().all(|requirement| ["zone", "region"].iter().any(|word| requirement.key.ends_with(word)))
}

/// A class may set how strongly a snapshot's place binds, so its source's own is the best guess.
fn class_for<'a>(cluster: &'a Cluster, snapshot: &Snapshot) -> &'a str {
    let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name);
    let source = cluster.get::<Claim>(&snapshot.metadata.namespace, &snapshot.spec.source.persistent_volume_claim_name);
    // The controller trims a bound volume's decoded fields, so read its JSON.
    let volume = source.and_then(|claim| cluster.object(&Volume::KIND.resource, "", &claim.spec.volume_name));
    let volume = volume.and_then(|volume| serde_json::from_str::<Volume>(volume.json()).ok());
    let own = volume.and_then(|volume| cluster.get::<StorageClass>("", volume.class_name()));
    let is_of_driver = |class: &&StorageClass| content.is_some_and(|content| content.spec.driver == class.provisioner);
    own.into_iter().chain(cluster.all()).find(is_of_driver).map_or("", |class| &class.metadata.name)
}
