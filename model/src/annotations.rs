//! The annotations that Berth reads and writes, and the formats of their values.

use serde::{Deserialize, Serialize};

use crate::NodeSelector;

pub const PREFIX: &str = "berth.sched/";
/// On a pod: a label selector over node annotations.
pub const NODE_ANNOTATION_SELECTOR: &str = "berth.sched/node-annotation-selector";
/// On a pod: a node affinity over node annotations.
pub const NODE_ANNOTATION_AFFINITY: &str = "berth.sched/node-annotation-affinity";
/// On a pod or a claim: `required`, `preferred` or `ignored`, for the node on which another pod has the volume.
pub const CO_LOCATE: &str = "berth.sched/co-locate";
/// On a claim or its class: `required`, `preferred` or `ignored`.
pub const SOURCE_TOPOLOGY: &str = "berth.sched/source-topology";
/// On a VolumeSnapshotContent: the source volume's [`NodeSelector`], as JSON.
pub const SOURCE_AFFINITY: &str = "berth.sched/source-affinity";
/// On a claim: a JSON list of [`RejectedNode`].
pub const REJECTED_NODES: &str = "berth.sched/rejected-nodes";
/// On a claim or its class: `true` lets the claim be bound to an Available volume, whatever its source.
pub const ALLOW_EXISTING_VOLUME: &str = "berth.sched/allow-existing-volume";
/// Set by a host on its own copy of an object, from `managedFields`: when the API server stored a claim's
/// `selected-node`, or last stored an Event. It tells errors on an earlier node apart even after downtime.
pub const WRITTEN_AT: &str = "berth.sched/written-at";

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// On a volume, Kubernetes and not the user chose its claim. On a claim, Kubernetes chose its volume.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On a VolumeSnapshotContent.
pub const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";
/// Deprecated, yet Kubernetes still lets it override `storageClassName`.
pub const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
/// On a StorageClass: `true` makes it the class of claims that name none.
pub const DEFAULT_CLASS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

/// Whether a host reads annotations of this key. A saved dump keeps them.
pub fn is_read_by_hosts(key: &str) -> bool {
    let of_kubernetes = [SELECTED_NODE, BIND_COMPLETED, BOUND_BY_CONTROLLER, ALLOW_MODE_CHANGE, BETA_STORAGE_CLASS];
    key.trim_start_matches("gate.").starts_with(PREFIX) || of_kubernetes.contains(&key) || DEFAULT_CLASS.contains(&key)
}

/// On the claims of `berth test-class`, which no repair may touch.
pub const TEST_CLASS: &str = "berth.sched/test-class";
/// The label of the pod that is sent through the webhook as a dry run.
pub const WEBHOOK_CHECK: &str = "berth.sched/webhook-check";

/// A node on which provisioning was given up.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct RejectedNode {
    pub node: String,
    /// When the controller takes the entry out, in RFC 3339. Without it the entry stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

/// Reads [`REJECTED_NODES`]. A bare name stands for an entry that never expires.
pub fn parse_rejected_nodes(text: &str) -> Result<Vec<RejectedNode>, serde_json::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a node's name or {\"node\": NAME}")]
    enum Entry {
        Name(String),
        Full(RejectedNode),
    }

    let entries: Vec<Entry> = serde_json::from_str(text)?;
    let expand = |entry| match entry {
        Entry::Name(node) => RejectedNode { node, until: None },
        Entry::Full(rejected) => rejected,
    };
    Ok(entries.into_iter().map(expand).collect())
}

/// Reads [`SOURCE_AFFINITY`], with or without the `required` wrapper that a volume has round it.
pub fn parse_source_affinity(text: &str) -> Result<NodeSelector, serde_json::Error> {
    #[derive(Deserialize)]
    struct Wrapper {
        required: Option<NodeSelector>,
    }

    let selector = match serde_json::from_str::<Wrapper>(text)?.required {
        Some(selector) => selector,
        None => serde_json::from_str(text)?,
    };
    // Such a selector matches no node, which is never what a typo meant.
    let terms = &selector.node_selector_terms;
    if terms.iter().all(|term| term.match_expressions.is_empty()) {
        return Err(serde::de::Error::custom("expected nodeSelectorTerms with matchExpressions"));
    }
    if let Some(bad) = terms.iter().flat_map(|term| &term.match_expressions).find(|wanted| !wanted.is_valid()) {
        return Err(serde::de::Error::custom(format!("the expression `{bad}` lacks a key or has the wrong values")));
    }
    Ok(selector)
}
