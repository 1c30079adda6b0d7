//! Typed look-ups, over whatever answers them.

use berth_model::{
    Claim, Metadata, ReferenceGrant, Snapshot, SnapshotClass, SnapshotContent, StorageClass, Volume, qualified_name,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::declarations::{CLAIMS, CLASSES, CONTENTS, GRANTS, Index, Resource, SNAPSHOT_CLASSES, SNAPSHOTS, VOLUMES};

/// An error says why the plugin cannot tell. It never means that an object is missing.
pub type Result<T> = std::result::Result<T, String>;

/// The `cluster` interface of the WIT.
pub trait Cluster {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>>;
    fn find(&self, resource: &str, index: &str, key: &[&str]) -> Result<Vec<Vec<u8>>>;
    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>>;
}

pub trait Object: DeserializeOwned {
    const RESOURCE: Resource;

    fn metadata(&self) -> &Metadata;
}

macro_rules! objects {
    ($($type:ty: $resource:expr,)*) => {$(
        impl Object for $type {
            const RESOURCE: Resource = $resource;

            fn metadata(&self) -> &Metadata {
                &self.metadata
            }
        }
    )*};
}

objects! {
    Claim: CLAIMS,
    Volume: VOLUMES,
    StorageClass: CLASSES,
    Snapshot: SNAPSHOTS,
    SnapshotContent: CONTENTS,
    SnapshotClass: SNAPSHOT_CLASSES,
    ReferenceGrant: GRANTS,
}

pub struct Reader<'a> {
    cluster: &'a dyn Cluster,
    /// Bad values that were passed over.
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self { cluster, warnings: Vec::new() }
    }

    pub fn get<T: Object>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        self.get_as::<T, T>(namespace, name)
    }

    /// Reads other fields of a `T` than its own type has.
    pub fn get_as<T: Object, Fields: DeserializeOwned>(&self, namespace: &str, name: &str) -> Result<Option<Fields>> {
        let found = self.cluster.get(T::RESOURCE.name, namespace, name)?;
        let unreadable = |error| format!("cannot read {}: {error}", describe::<T>(namespace, name));
        found.map(|json| serde_json::from_slice(&json).map_err(unreadable)).transpose()
    }

    /// Sorted by name, so that every host gives the same decision.
    pub fn find<T: Object>(&self, index: &Index, key: &[&str]) -> Result<Vec<T>> {
        let mut found = self.find_unsorted(index, key)?.collect::<Result<Vec<T>>>()?;
        // With a cached key, the component has one copy of the sort for all kinds.
        found.sort_by_cached_key(|object| object.metadata().name.clone());
        Ok(found)
    }

    /// Decodes each object only when it is reached.
    pub fn find_unsorted<T: Object>(
        &self,
        index: &Index,
        key: &[&str],
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let found = self.cluster.find(T::RESOURCE.name, index.name, key)?;
        let unreadable = |error| format!("cannot read a {}: {error}", T::RESOURCE.kind);
        Ok(found.into_iter().map(move |json| serde_json::from_slice(&json).map_err(unreadable)))
    }

    /// An object whose shape only a row knows.
    pub fn get_any(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Value>> {
        self.cluster.get(resource, namespace, name)?.map(|json| decode_any(resource, &json)).transpose()
    }

    /// Sorted by namespace and name.
    pub fn find_any(&self, resource: &str, index: &str, key: &str) -> Result<Vec<Value>> {
        let mut found = self
            .cluster
            .find(resource, index, &[key])?
            .iter()
            .map(|json| decode_any(resource, json))
            .collect::<Result<Vec<_>>>()?;
        found.sort_by_cached_key(|object| qualified_name(identity(object).0, identity(object).1));
        Ok(found)
    }

    /// An annotation's value. A bad one counts as absent and leaves a warning.
    pub fn annotation<O: Object, T, E: ToString>(
        &mut self,
        object: &O,
        key: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Option<T> {
        let parsed = parse(object.metadata().annotations.get(key)?);
        parsed.map_err(|fault| self.warn(&name_of(object), key, &fault.to_string())).ok()
    }

    pub fn warn(&mut self, object: &str, key: &str, fault: &str) {
        let warning = format!("{object}: passing over {key}: {}", berth_model::excerpt(fault, 200));
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

fn decode_any(resource: &str, json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).map_err(|error| format!("cannot read one of the {resource}: {error}"))
}

/// Empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object's namespace and name.
pub fn identity(object: &Value) -> (&str, &str) {
    (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// Such as `VolumeSnapshot default/nightly`.
pub fn describe<T: Object>(namespace: &str, name: &str) -> String {
    format!("{} {}", T::RESOURCE.kind, qualified_name(namespace, name))
}

pub fn name_of<T: Object>(object: &T) -> String {
    describe::<T>(&object.metadata().namespace, &object.metadata().name)
}
