//! The calls that a host can make of a guest.

use std::sync::Arc;

use berth_model::Node;

use crate::{Action, Attempt, CallError, Declarations, Lookup, NodeBatch, ObjectChange, Rejections};

/// How much pre-filter tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Findings,
    Evidence,
}

/// What [`Guest::locate`] is asked: the WIT's `subject`.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// `json` is the claim, which need not exist. `beside` names the claims that are mounted together with it.
    Claim {
        json: &'a str,
        beside: &'a [String],
    },
    Snapshot {
        namespace: &'a str,
        name: &'a str,
        class: &'a str,
    },
    SnapshotContent(&'a str),
    Volume(&'a str),
    Class {
        name: &'a str,
        is_clone: bool,
        topology_keys: &'a [String],
    },
}

/// A configured guest. Any number of threads may call it. Each call lets go of `cluster` before it returns.
pub trait Guest: Send + Sync {
    fn declarations(&self) -> &Declarations;

    /// The [`digest`](crate::digest) of the component's bytes.
    fn digest(&self) -> &str;

    fn config(&self) -> &str;

    /// Starts an attempt for a pod, given as JSON.
    fn pre_filter(&self, pod: &[u8], detail: Detail, cluster: Arc<dyn Lookup>) -> Result<Attempt, CallError>;

    /// Says where data is, or can be copied to. Only this answer may lead to a release.
    fn locate(&self, question: Question, cluster: Arc<dyn Lookup>) -> Result<Attempt, CallError>;

    /// Hosts call this through an [`Attempt`], which keeps the budget.
    fn filter(&self, state: &[u8], nodes: &NodeBatch) -> Result<Rejections, CallError>;

    /// Hosts call this through an [`Attempt`] too.
    fn score(&self, state: &[u8], nodes: &NodeBatch) -> Result<Vec<u8>, CallError>;

    /// Whether a change to a node can help the pod.
    fn node_hint(
        &self,
        attempt: &Attempt,
        action: Action,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<bool, CallError>;

    /// Whether a change that `cluster` already shows can help. `pod` is as it is now.
    fn object_hint(
        &self,
        attempt: &Attempt,
        pod: &[u8],
        change: &ObjectChange,
        cluster: Arc<dyn Lookup>,
    ) -> Result<bool, CallError>;
}
