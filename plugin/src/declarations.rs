//! The resources that the plugin reads, and the events that it asks for.

use crate::Config;
use crate::rows::Scope;

pub struct Resource {
    pub name: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
    pub indexes: &'static [Index],
}

pub struct Index {
    pub name: &'static str,
    /// Paths with dots between their steps.
    pub fields: &'static [&'static str],
}

pub const BY_VOLUME_HANDLE: Index =
    Index { name: "volume-handle", fields: &["spec.csi.driver", "spec.csi.volumeHandle"] };
pub const BY_CLAIM: Index = Index { name: "claim", fields: &["spec.claimRef.namespace", "spec.claimRef.name"] };
/// With an empty claim name, this finds a class's free volumes and none of its many bound ones.
pub const BY_CLASS: Index =
    Index { name: "class", fields: &["spec.storageClassName", "status.phase", "spec.claimRef.name"] };
pub const BY_TAKEN_HANDLE: Index = Index { name: "taken-handle", fields: &["spec.driver", "status.snapshotHandle"] };
pub const BY_IMPORTED_HANDLE: Index =
    Index { name: "imported-handle", fields: &["spec.driver", "spec.source.snapshotHandle"] };
pub const BY_DRIVER: Index = Index { name: "driver", fields: &["driver"] };
/// With the empty key, this finds every object of a cluster-scoped resource.
pub const BY_NAMESPACE: Index = Index { name: "namespace", fields: &["metadata.namespace"] };

pub const CLAIMS: Resource = Resource {
    name: "persistentvolumeclaims",
    version: "v1",
    kind: "PersistentVolumeClaim",
    namespaced: true,
    indexes: &[],
};
pub const VOLUMES: Resource = Resource {
    name: "persistentvolumes",
    version: "v1",
    kind: "PersistentVolume",
    namespaced: false,
    indexes: &[BY_VOLUME_HANDLE, BY_CLAIM, BY_CLASS],
};
pub const CLASSES: Resource = Resource {
    name: "storageclasses.storage.k8s.io",
    version: "v1",
    kind: "StorageClass",
    namespaced: false,
    indexes: &[],
};
pub const SNAPSHOTS: Resource = Resource {
    name: "volumesnapshots.snapshot.storage.k8s.io",
    version: "v1",
    kind: "VolumeSnapshot",
    namespaced: true,
    indexes: &[],
};
pub const CONTENTS: Resource = Resource {
    name: "volumesnapshotcontents.snapshot.storage.k8s.io",
    version: "v1",
    kind: "VolumeSnapshotContent",
    namespaced: false,
    indexes: &[BY_TAKEN_HANDLE, BY_IMPORTED_HANDLE],
};
pub const SNAPSHOT_CLASSES: Resource = Resource {
    name: "volumesnapshotclasses.snapshot.storage.k8s.io",
    version: "v1",
    kind: "VolumeSnapshotClass",
    namespaced: false,
    indexes: &[BY_DRIVER],
};
pub const GRANTS: Resource = Resource {
    name: "referencegrants.gateway.networking.k8s.io",
    version: "v1beta1",
    kind: "ReferenceGrant",
    namespaced: true,
    indexes: &[BY_NAMESPACE],
};

pub const CDI: Resource = Resource {
    name: "cdis.cdi.kubevirt.io",
    version: "v1beta1",
    kind: "CDI",
    namespaced: false,
    indexes: &[BY_NAMESPACE],
};
pub const STORAGE_PROFILES: Resource = Resource {
    name: "storageprofiles.cdi.kubevirt.io",
    version: "v1beta1",
    kind: "StorageProfile",
    namespaced: false,
    indexes: &[],
};

const FIXED: [Resource; 9] =
    [CLAIMS, VOLUMES, CLASSES, SNAPSHOTS, CONTENTS, SNAPSHOT_CLASSES, GRANTS, CDI, STORAGE_PROFILES];

/// A [`Resource`] that may come from the configuration.
pub struct Declared<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    pub namespaced: bool,
    /// Each index's name and fields.
    pub indexes: Vec<(&'a str, Vec<&'a str>)>,
}

/// Each resource once, however many rows name it. A record's index is named after its field.
pub fn resources(config: &Config) -> Vec<Declared<'_>> {
    let fixed = FIXED.map(|Resource { name, version, kind, namespaced, indexes }| {
        let indexes = indexes.iter().map(|index| (index.name, index.fields.to_vec())).collect();
        Declared { name, version, kind, namespaced, indexes }
    });
    let populators = config.populators.iter().map(|row| Declared {
        name: &row.resource.0,
        version: &row.version.0,
        kind: &row.kind.0,
        namespaced: true,
        indexes: Vec::new(),
    });
    let records = config.records.iter().map(|row| Declared {
        name: &row.resource.0,
        version: &row.version.0,
        kind: &row.kind.0,
        namespaced: row.scope == Scope::Namespaced,
        indexes: vec![(&row.handle.0, vec![&row.handle.0])],
    });
    let mut all: Vec<Declared> = Vec::new();
    for mut resource in fixed.into_iter().chain(populators).chain(records) {
        match all.iter_mut().find(|other| other.name == resource.name) {
            Some(other) => {
                resource.indexes.retain(|index| !other.indexes.contains(index));
                other.indexes.extend(resource.indexes);
            }
            None => all.push(resource),
        }
    }
    all
}

/// Any change to a step on the way to a source may move it, or take the limit away.
pub fn events(config: &Config) -> Vec<(&str, &'static [Action])> {
    let others = resources(config).into_iter().filter(|resource| EVENTS.iter().all(|(name, _)| *name != resource.name));
    EVENTS.into_iter().chain(others.map(|resource| (resource.name, ANY_CHANGE))).collect()
}

#[derive(Clone, Copy)]
pub enum Action {
    Add,
    Update,
    Delete,
    UpdateLabel,
    UpdateTaint,
    UpdateAnnotation,
}

const ANY_CHANGE: &[Action] = &[Action::Add, Action::Update, Action::Delete];

const EVENTS: [(&str, &[Action]); 9] = [
    // A node may come to reach a source or to match the pod's annotations. Taints are listed
    // because kube-scheduler would otherwise add them itself, with no hint.
    ("nodes", &[Action::Add, Action::UpdateLabel, Action::UpdateTaint, Action::UpdateAnnotation]),
    // The pod's annotations may be corrected.
    ("pods", &[Action::Update]),
    // A source may appear or get bound, a mode may be set, or a rejected node may expire.
    (CLAIMS.name, ANY_CHANGE),
    // A volume may fit the claim. Deleting one can remove the evidence for a limit.
    (VOLUMES.name, ANY_CHANGE),
    // A class may get a mode, or be replaced by one with the source's driver.
    (CLASSES.name, ANY_CHANGE),
    // A snapshot may appear or turn ready. Without it the pod only waits, so deletion cannot help.
    (SNAPSHOTS.name, &[Action::Add, Action::Update]),
    // A content may appear, or gain or lose evidence of where it is.
    (CONTENTS.name, ANY_CHANGE),
    // A snapshot class may stop saying that its snapshots stay where they were taken. Without one, CDI copies anywhere.
    (SNAPSHOT_CLASSES.name, ANY_CHANGE),
    // A grant may come to cover the source.
    (GRANTS.name, &[Action::Add, Action::Update]),
];
