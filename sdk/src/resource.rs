//! The resources that rules look up.

use berth_model::{Claim, ReferenceGrant, Snapshot, SnapshotClass, SnapshotContent, StorageClass, Volume};
use serde::de::DeserializeOwned;

use crate::Metadata;
use crate::group::Splitter;

/// The fields that a rule reads of one kind of object. An absent field may be `null`.
pub trait Object: DeserializeOwned {
    /// As kubectl writes it: `namespaces`, `volumesnapshots.snapshot.storage.k8s.io`.
    const RESOURCE: &str;
    /// Without the group.
    const VERSION: &str = "v1";
    /// Such as `Namespace`.
    const KIND: &str;
    /// Whether its objects are in a namespace.
    const NAMESPACED: bool;

    /// The object's own.
    fn metadata(&self) -> &Metadata;
}

/// A resource for hosts to watch, with the indexes for them to keep.
#[cfg_attr(not(target_arch = "wasm32"), expect(dead_code, reason = "only a host asks for the version and scope"))]
pub struct Resource {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) namespaced: bool,
    pub(crate) indexes: Vec<Index>,
    /// By the name of each index whose objects may be grouped.
    pub(crate) splitters: Vec<(String, Splitter)>,
}

#[derive(PartialEq)]
pub(crate) struct Index {
    pub(crate) name: String,
    pub(crate) fields: Vec<Vec<String>>,
}

impl Resource {
    /// That of a type.
    pub fn of<T: Object>() -> Self {
        Self::new(T::RESOURCE, T::VERSION, T::KIND, T::NAMESPACED)
    }

    /// One that only the configuration names. The arguments are [`Object`]'s constants.
    pub fn new(name: &str, version: &str, kind: &str, namespaced: bool) -> Self {
        let (indexes, splitters) = Default::default();
        Self { name: name.into(), version: version.into(), kind: kind.into(), namespaced, indexes, splitters }
    }

    /// Adds an index for [`Cluster::find`](crate::Cluster::find), over fields such as `spec.csi.driver`. One that is
    /// absent, or is no string, counts as the empty string.
    pub fn with_index(mut self, name: &str, fields: &[&str]) -> Self {
        let fields = fields.iter().map(|field| field.split('.').map(String::from).collect()).collect();
        self.indexes.push(Index { name: name.into(), fields });
        self
    }
}

/// Each resource once, with the indexes of all who named it.
pub(crate) fn merged(resources: Vec<Resource>) -> Vec<Resource> {
    let mut all: Vec<Resource> = Vec::new();
    for mut resource in resources {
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

// Berth's rules share these types with its hosts, so only this crate can implement the trait for them.
macro_rules! objects {
    ($($type:ty: $resource:literal, $version:literal, $kind:literal, $namespaced:literal;)*) => {$(
        #[doc(hidden)]
        impl Object for $type {
            const RESOURCE: &str = $resource;
            const VERSION: &str = $version;
            const KIND: &str = $kind;
            const NAMESPACED: bool = $namespaced;

            fn metadata(&self) -> &Metadata {
                &self.metadata
            }
        }
    )*};
}

objects! {
    Claim: "persistentvolumeclaims", "v1", "PersistentVolumeClaim", true;
    Volume: "persistentvolumes", "v1", "PersistentVolume", false;
    StorageClass: "storageclasses.storage.k8s.io", "v1", "StorageClass", false;
    Snapshot: "volumesnapshots.snapshot.storage.k8s.io", "v1", "VolumeSnapshot", true;
    SnapshotContent: "volumesnapshotcontents.snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent", false;
    SnapshotClass: "volumesnapshotclasses.snapshot.storage.k8s.io", "v1", "VolumeSnapshotClass", false;
    ReferenceGrant: "referencegrants.gateway.networking.k8s.io", "v1beta1", "ReferenceGrant", true;
}
