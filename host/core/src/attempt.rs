//! A guest's answer about one pod or question, and the one way to ask it which nodes will do.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use berth_model::Node;

use crate::{
    Budget, CallError, Constraint, Finding, Guest, Hook, NodeBatch, NodeKeys, ObjectChange, PODS, Read, digest,
};

const BATCH_NODES: usize = 64;
/// Long values take long to judge, and the budget is checked only between calls.
const BATCH_BYTES: usize = 16 << 10;
static NO_KEYS: NodeKeys = NodeKeys { name: false, labels: Vec::new(), annotations: Vec::new() };

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Skip,
    Hold(String),
    Proceed(Plan),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub reads: NodeKeys,
    pub filters: bool,
    pub scores: bool,
    pub candidates: Option<Vec<String>>,
    pub summary: String,
}

/// Keep it while the pod waits: hints compare against it. It means something only to the guest that made it.
#[derive(Debug)]
pub struct Attempt {
    pub verdict: Verdict,
    pub state: Vec<u8>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    /// For the call that made the attempt, and for all that it asks of `filter` and `score`.
    pub budget: Budget,
    /// It grows with each hint, since the next change may be to an object that only a hint has read.
    pub reads: Mutex<HashSet<Read>>,
}

impl Attempt {
    pub fn plan(&self) -> Option<&Plan> {
        if let Verdict::Proceed(plan) = &self.verdict { Some(plan) } else { None }
    }

    /// What to send of a node.
    pub fn node_keys(&self) -> &NodeKeys {
        self.plan().map_or(&NO_KEYS, |plan| &plan.reads)
    }

    /// Attempts that agree in this give any node the same verdict and score.
    pub fn plan_id(&self) -> String {
        digest(&[format!("{:?}", self.node_keys()).as_bytes(), &self.state].concat())
    }

    /// The names of the claims that must be filled from their source.
    pub fn copies(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(|finding| finding.is_copy).filter_map(|finding| finding.claim.as_deref())
    }

    /// The keys of the node annotations that the answer depends on, perhaps more than once.
    pub fn node_annotations(&self) -> impl Iterator<Item = &String> {
        let of_findings = self.findings.iter().filter_map(|finding| match finding.constraint()? {
            Constraint::Opaque { reads, .. } => Some(reads),
            Constraint::Nodes(_) => None,
        });
        of_findings.chain([self.node_keys()]).flat_map(|keys| &keys.annotations)
    }

    /// The nodes that meet one finding's constraint, or without one every required constraint.
    pub fn accepted<'a>(
        &self,
        guest: &dyn Guest,
        constraint: Option<&Constraint>,
        nodes: impl IntoIterator<Item = &'a Node>,
    ) -> Result<Vec<&'a Node>, CallError> {
        let nodes = Vec::from_iter(nodes);
        match constraint {
            Some(constraint) => constraint.accepted(guest, &self.budget, nodes),
            None => Ok(without_rejected(self.reasons(guest, &nodes)?, nodes)),
        }
    }

    /// For each node, the reason that rules it out, if any.
    pub fn reasons(&self, guest: &dyn Guest, nodes: &[&Node]) -> Result<Vec<Option<Arc<str>>>, CallError> {
        match &self.verdict {
            Verdict::Proceed(plan) if plan.filters => reasons_by(guest, &self.budget, &self.state, &plan.reads, nodes),
            Verdict::Hold(reason) => Ok(vec![Some(reason.as_str().into()); nodes.len()]),
            _ => Ok(vec![None; nodes.len()]),
        }
    }

    /// For each node, a score from 0 to 100. `None` if the guest does not score this pod.
    pub fn scores(&self, guest: &dyn Guest, nodes: &[&Node]) -> Result<Option<Vec<u8>>, CallError> {
        let score = |batch: &NodeBatch| self.budget.spend(Hook::Score, || guest.score(&self.state, batch));
        self.plan().filter(|plan| plan.scores).map(|plan| in_batches(&plan.reads, nodes, score)).transpose()
    }

    /// Whether the change is to something that was read for the pod. If not, it cannot help.
    pub fn depends_on(&self, change: &ObjectChange) -> bool {
        let reads = self.reads();
        change.resource == PODS || change.touches.iter().any(|read| reads.contains(read))
    }

    pub fn reads(&self) -> MutexGuard<'_, HashSet<Read>> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Constraint {
    pub(crate) fn accepted<'a>(
        &self,
        guest: &dyn Guest,
        budget: &Budget,
        mut nodes: Vec<&'a Node>,
    ) -> Result<Vec<&'a Node>, CallError> {
        match self {
            Self::Nodes(set) => {
                nodes.retain(|Node { metadata, .. }| set.contains(&metadata.name, |key| metadata.labels.get(key)));
                Ok(nodes)
            }
            Self::Opaque { state, reads } => {
                Ok(without_rejected(reasons_by(guest, budget, state, reads, &nodes)?, nodes))
            }
        }
    }
}

fn without_rejected(reasons: Vec<Option<Arc<str>>>, nodes: Vec<&Node>) -> Vec<&Node> {
    nodes.into_iter().zip(reasons).filter_map(|(node, reason)| reason.is_none().then_some(node)).collect()
}

fn reasons_by(
    guest: &dyn Guest,
    budget: &Budget,
    state: &[u8],
    keys: &NodeKeys,
    nodes: &[&Node],
) -> Result<Vec<Option<Arc<str>>>, CallError> {
    in_batches(keys, nodes, |batch| {
        let found = budget.spend(Hook::Filter, || guest.filter(state, batch))?;
        let reasons: Vec<_> =
            [None].into_iter().chain(found.reasons.into_iter().map(|text| Some(text.into()))).collect();
        Ok(found.nodes.into_iter().map(|number| reasons[usize::from(number)].clone()).collect())
    })
}

/// The answer for each node. Nodes that look alike to the guest are asked about once.
fn in_batches<T: Clone>(
    keys: &NodeKeys,
    nodes: &[&Node],
    call: impl Fn(&NodeBatch) -> Result<Vec<T>, CallError>,
) -> Result<Vec<T>, CallError> {
    let (mut seen, mut answers, mut positions) = (HashMap::new(), Vec::new(), Vec::with_capacity(nodes.len()));
    let (mut unasked, mut bytes) = (Vec::new(), 0);
    for node in nodes {
        let next = seen.len();
        positions.push(*seen.entry(Vec::from_iter(keys.values(node))).or_insert_with_key(|values| {
            bytes += values.iter().flatten().map(|value| value.len()).sum::<usize>();
            unasked.extend_from_slice(values);
            next
        }));
        let is_due =
            seen.len() - answers.len() == BATCH_NODES || bytes >= BATCH_BYTES || positions.len() == nodes.len();
        if is_due && !unasked.is_empty() {
            answers.extend(call(&NodeBatch::new(keys, unasked.drain(..)))?);
            bytes = 0;
        }
    }
    Ok(positions.into_iter().map(|position| answers[position].clone()).collect())
}
