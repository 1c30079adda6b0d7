//! StorageClasses, and what CSI drivers publish about themselves.

use serde::{Deserialize, Serialize};

use crate::{LabelSelector, Labels, Metadata, Quantity, TopologyTerm};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum BindingMode {
    #[default]
    Immediate,
    WaitForFirstConsumer,
}

fields! {
    pub struct StorageClass {
        pub metadata: Metadata,
        pub provisioner: String,
        pub parameters: Labels,
        pub volume_binding_mode: BindingMode,
        pub allowed_topologies: Box<[TopologyTerm]>,
    }

    pub struct CsiDriver {
        pub metadata: Metadata,
        pub spec: CsiDriverSpec,
    }

    pub struct CsiDriverSpec {
        /// The default is true.
 pub attach_required: Option<bool>,
 pub storage_capacity: bool,
        pub prevent_pod_scheduling_if_missing: bool,
    }

    pub struct CsiNode {
        pub metadata: Metadata,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Box<[CsiNodeDriver]>,
    }

    pub struct CsiNodeDriver {
        pub name: String,
        pub allocatable: VolumeLimit,
        pub topology_keys: Option<Box<[String]>>,
    }

    pub struct VolumeLimit {
        pub count: Option<i32>,
    }

    pub struct VolumeAttachment {
        pub metadata: Metadata,
        pub spec: AttachmentSpec,
        pub status: AttachmentStatus,
    }

    pub struct AttachmentStatus {
        pub attached: bool,
        pub attach_error: Option<AttachmentError>,
        pub detach_error: Option<AttachmentError>,
    }

    pub struct AttachmentError {
        pub message: String,
    }

    pub struct AttachmentSpec {
        pub attacher: String,
        pub node_name: String,
        pub source: AttachmentSource,
    }

    pub struct AttachmentSource {
        pub persistent_volume_name: String,
    }

    pub struct StorageCapacity {
        pub metadata: Metadata,
        pub storage_class_name: String,
        pub node_topology: Option<LabelSelector>,
        pub capacity: Option<Quantity>,
        pub maximum_volume_size: Option<Quantity>,
    }
}

impl CsiNode {
    pub fn has_driver(&self, driver: &str) -> bool {
        self.spec.drivers.iter().any(|registered| registered.name == driver)
    }
}

impl StorageClass {
    pub fn waits_for_first_consumer(&self) -> bool {
        self.volume_binding_mode == BindingMode::WaitForFirstConsumer
    }

    pub fn can_provision(&self) -> bool {
        !matches!(self.provisioner.as_str(), "" | "kubernetes.io/no-provisioner")
    }
}

impl StorageCapacity {
    /// Without a topology, the storage is reachable from nowhere.
    pub fn is_reachable_from(&self, node_labels: &Labels) -> bool {
        self.node_topology.as_ref().is_some_and(|selector| selector.matches(node_labels))
    }
}
