//! The resources that rules look up.

use berth_model::{
    Claim, ReferenceGrant, Snapshot, SnapshotClass, SnapshotContent, StorageClass, Volume, VolumeAttachment,
};
use serde::de::DeserializeOwned;

use crate::Metadata;

pub(crate) type Path = Vec<String>;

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
    pub(crate) fields: Option<Vec<Path>>,
}

#[derive(PartialEq)]
pub(crate) struct Index {
    pub(crate) name: String,
    pub(crate) fields: Vec<Path>,
}

impl Resource {
    /// The resource that serves a type.
    pub fn of<T: Object>() -> Self {
        Self::new(T::RESOURCE, T::VERSION, T::KIND, T::NAMESPACED)
    }

    /// A resource that only the configuration names. The arguments are [`Object`]'s constants.
    pub fn new(name: &str, version: &str, kind: &str, namespaced: bool) -> Self {
        let (indexes, fields) = Default::default();
        Self { name: name.into(), version: version.into(), kind: kind.into(), namespaced, indexes, fields }
    }

    /// Adds an index for [`Cluster::find`](crate::Cluster::find), over fields such as `spec.csi.driver`. One that is
    /// absent, or is no string, counts as the empty string.
    pub fn with_index(mut self, name: &str, fields: &[&str]) -> Self {
        let fields = fields.iter().copied().map(path).collect();
        self.indexes.push(Index { name: name.into(), fields });
        self
    }

    /// Lists the fields that the rule reads, such as `spec.source`. A saved dump then keeps only those, the indexed
    /// ones and what Berth reads itself. Without a list, it keeps the objects whole.
    pub fn with_fields(mut self, fields: &[&str]) -> Self {
        self.fields.get_or_insert_default().extend(fields.iter().copied().map(path));
        self
    }

    /// As [`Self::with_fields`], for keys of a mapping such as `metadata.annotations`. A key may have dots.
    pub fn with_keys(mut self, mapping: &str, keys: &[&str]) -> Self {
        let paths = keys.iter().map(|&key| [path(mapping), vec![key.into()]].concat());
        self.fields.get_or_insert_default().extend(paths);
        self
    }
}

pub(crate) fn path(field: &str) -> Path {
    field.split('.').map(String::from).collect()
}

/// What two rules read together. It is unknown if either does not say.
pub(crate) fn either_fields(these: Option<Vec<Path>>, those: Option<Vec<Path>>) -> Option<Vec<Path>> {
    Some([these?, those?].concat())
}

/// Each resource once, with the indexes and fields of all who named it.
pub(crate) fn merged(resources: Vec<Resource>) -> Vec<Resource> {
    let mut all: Vec<Resource> = Vec::new();
    for mut resource in resources {
        match all.iter_mut().find(|other| other.name == resource.name) {
            Some(other) => {
                resource.indexes.retain(|index| !other.indexes.contains(index));
                other.indexes.extend(resource.indexes);
                other.fields = either_fields(other.fields.take(), resource.fields);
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
    VolumeAttachment: "volumeattachments.storage.k8s.io", "v1", "VolumeAttachment", false;
    Snapshot: "volumesnapshots.snapshot.storage.k8s.io", "v1", "VolumeSnapshot", true;
    SnapshotContent: "volumesnapshotcontents.snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent", false;
    SnapshotClass: "volumesnapshotclasses.snapshot.storage.k8s.io", "v1", "VolumeSnapshotClass", false;
    ReferenceGrant: "referencegrants.gateway.networking.k8s.io", "v1beta1", "ReferenceGrant", true;
}
