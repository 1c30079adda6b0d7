//! Nodes.

use std::fmt;

use crate::{Metadata, Quantities};

pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

fields! {
    pub struct Node {
        pub metadata: Metadata,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Box<[Taint]>,
    }

    pub struct Taint {
        pub key: String,
        pub value: String,
        pub effect: String,
    }

    pub struct NodeStatus {
        pub capacity: Quantities,
        pub allocatable: Quantities,
        pub conditions: Box<[NodeCondition]>,
        pub declared_features: Box<[Box<str>]>,
        pub node_info: NodeSystemInfo,
    }

    pub struct NodeSystemInfo {
        pub kubelet_version: Box<str>,
    }

    pub struct NodeCondition {
        pub r#type: String,
        pub status: String,
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(formatter, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

impl Node {
    /// Whether the control plane has lost touch with it.
    pub fn is_unreachable(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == UNREACHABLE_TAINT)
            || self
                .status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "Unknown")
    }

    /// The API server defaults `allocatable` to `capacity`.
    pub fn allocatable(&self) -> &Quantities {
        let NodeStatus { capacity, allocatable, .. } = &self.status;
        if allocatable.is_empty() { capacity } else { allocatable }
    }
}
