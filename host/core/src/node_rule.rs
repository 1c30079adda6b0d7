//! What a pod requires of a node that no label of the node's own can express, such as an annotation rule.

use std::time::Duration;

use berth_model::{Node, NodeSet};

use crate::{Attempt, Budget, CallError, Constraint, Finding, Guest, digest};

/// It outlives the attempt that it came from, so that it can judge nodes as they change.
#[derive(Clone, Debug)]
pub struct NodeRule {
    /// Equal for pods with equal rules.
    pub id: String,
    constraints: Vec<Constraint>,
    time_limit: Duration,
}

impl NodeRule {
    /// All such constraints of the pod together. `None` if it has none.
    pub fn of(attempt: &Attempt) -> Option<Self> {
        let constraints = Vec::from_iter(attempt.findings.iter().filter_map(Self::part_of));
        let id = (!constraints.is_empty()).then(|| digest(format!("{constraints:?}").as_bytes()))?;
        Some(Self { id, constraints, time_limit: attempt.budget.limit() })
    }

    /// What a finding adds to its pod's rule. Nodes that are ruled out by name belong to it, since Karpenter ignores
    /// a pod whose required affinity names nodes.
    pub fn part_of(finding: &Finding) -> Option<Constraint> {
        match finding.required().filter(|_| !finding.is_copy)? {
            opaque @ Constraint::Opaque { .. } => Some(opaque.clone()),
            Constraint::Nodes(NodeSet::Except { permanent, .. }) if !permanent.is_empty() => {
                Some(Constraint::Nodes(NodeSet::Except { permanent: permanent.clone(), temporary: Vec::new() }))
            }
            Constraint::Nodes(_) => None,
        }
    }

    pub fn accepted<'a>(&self, guest: &dyn Guest, nodes: Vec<&'a Node>) -> Result<Vec<&'a Node>, CallError> {
        let budget = Budget::new(self.time_limit);
        self.constraints.iter().try_fold(nodes, |nodes, constraint| constraint.accepted(guest, &budget, nodes))
    }

    /// Whether a node with no annotations passes, as one that an autoscaler has just added.
    pub fn accepts_new_nodes(&self, guest: &dyn Guest) -> Result<bool, CallError> {
        Ok(!self.accepted(guest, vec![&Node::default()])?.is_empty())
    }
}
