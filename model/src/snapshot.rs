//! Snapshots, and the grants that let another namespace use a source.

use crate::{Labels, Metadata, ObjectReference, Present, Quantity, Source, SourceKind, TopologyTerm};

pub const SNAPSHOT_GROUP: &str = "snapshot.storage.k8s.io";
/// From 6.2, external-provisioner puts this on a snapshot that it restores, and goes on even if that is deleted.
pub const RESTORE_FINALIZER: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

fields! {
    pub struct Snapshot {
        pub metadata: Metadata,
        pub spec: SnapshotSpec,
        pub status: SnapshotStatus,
    }

    pub struct SnapshotSpec {
        pub volume_snapshot_class_name: String,
        pub source: SnapshotSource,
    }

    pub struct SnapshotSource {
        pub persistent_volume_claim_name: String,
    }

    pub struct SnapshotStatus {
        pub ready_to_use: bool,
        pub bound_volume_snapshot_content_name: String,
        pub volume_group_snapshot_name: String,
 pub restore_size: Option<Quantity>,
        pub error: SnapshotError,
    }

    pub struct SnapshotError {
        pub message: String,
    }

    pub struct SnapshotContent {
        pub metadata: Metadata,
        pub spec: ContentSpec,
        pub status: ContentStatus,
    }

    pub struct ContentSpec {
        pub driver: String,
        pub volume_snapshot_class_name: String,
        pub source: ContentSource,
        pub source_volume_mode: String,
        pub volume_snapshot_ref: ObjectReference,
        pub node_affinity: Box<[TopologyTerm]>,
    }

    pub struct ContentSource {
        pub volume_handle: String,
        pub snapshot_handle: String,
    }

    pub struct ContentStatus {
        pub snapshot_handle: String,
    }

    pub struct GroupContent {
        pub metadata: Metadata,
        pub spec: GroupContentSpec,
        pub status: GroupContentStatus,
    }

    pub struct GroupContentSpec {
        pub volume_group_snapshot_ref: ObjectReference,
    }

    /// Each API version has one of these lists, with an item for each member.
    pub struct GroupContentStatus {
        pub volume_snapshot_info_list: Box<[Present]>,
        pub volume_snapshot_handle_pair_list: Box<[Present]>,
    }

    pub struct SnapshotClass {
        pub metadata: Metadata,
        pub parameters: Labels,
    }

    pub struct ReferenceGrant {
        pub metadata: Metadata,
        pub spec: GrantSpec,
    }

    pub struct GrantSpec {
        pub from: Box<[GrantParty]>,
        pub to: Box<[GrantParty]>,
    }

    pub struct GrantParty {
        pub group: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
    }
}

impl SnapshotContent {
    /// The storage system's name for the snapshot. Empty until it has been taken.
    pub fn snapshot_handle(&self) -> &str {
        let reported = &self.status.snapshot_handle;
        if reported.is_empty() { &self.spec.source.snapshot_handle } else { reported }
    }
}

impl ReferenceGrant {
    /// Whether claims in `namespace` may use `source`.
    pub fn allows(&self, namespace: &str, source: Source) -> bool {
        let is = |party: &GrantParty, kind: SourceKind| party.group == kind.group() && party.kind == kind.kind();
        self.metadata.namespace == source.namespace
            && self.spec.from.iter().any(|from| is(from, SourceKind::Claim) && from.namespace == namespace)
            && self.spec.to.iter().any(|to| is(to, source.kind) && (to.name.is_empty() || to.name == source.name))
    }
}
