//! Nodes.

use crate::{Metadata, Quantities};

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
    }

    pub struct NodeCondition {
        pub r#type: String,
        pub status: String,
    }
}

impl Node {
    /// The API server defaults `allocatable` to `capacity`.
    pub fn allocatable(&self) -> &Quantities {
        let NodeStatus { capacity, allocatable, .. } = &self.status;
        if allocatable.is_empty() { capacity } else { allocatable }
    }
}
