//! The guest's look-ups: who answers them, and which were made.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::ResourceType;
use crate::bindings::cluster;

/// Why a look-up has no answer. It names the resource and, if one is missing, the permission.
pub type Unreadable = String;

/// A host's view of the cluster: the `cluster` interface of the WIT. Objects are JSON.
///
/// The runtime has already checked that the guest declared the resource and the index.
pub trait Lookup: Send + Sync {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable>;

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable>;

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable>;
}

/// A look-up, hashed. A collision only costs a needless hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Read(pub(crate) u64);

impl Read {
    pub(crate) fn of_object(resource: &str, namespace: &str, name: &str) -> Self {
        Self::of((resource, namespace, name))
    }

    pub(crate) fn of_index(resource: &str, index: &str, key: &[String]) -> Self {
        Self::of((resource, index, key))
    }

    fn of(query: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        query.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// What the guest can reach during one call.
#[derive(Default)]
pub(crate) struct Session {
    cluster: Option<Arc<dyn Lookup>>,
    declared: Option<Arc<[ResourceType]>>,
    pub(crate) reads: HashSet<Read>,
}

impl Session {
    pub(crate) fn new(cluster: Arc<dyn Lookup>, declared: Arc<[ResourceType]>) -> Self {
        Self { cluster: Some(cluster), declared: Some(declared), reads: HashSet::new() }
    }

    fn cluster(&self) -> Result<&dyn Lookup, Unreadable> {
        Ok(self.cluster.as_deref().ok_or("this hook cannot make look-ups")?)
    }

    fn source_of(&self, resource: &str) -> Result<(&dyn Lookup, &ResourceType), Unreadable> {
        let cluster = self.cluster()?;
        let found = self.declared.as_deref().unwrap_or_default().iter().find(|declared| declared.name == resource);
        Ok((cluster, found.ok_or_else(|| format!("the guest did not declare the resource {resource}"))?))
    }
}

impl cluster::Host for Session {
    fn get(&mut self, resource: String, namespace: String, name: String) -> Result<Option<Vec<u8>>, Unreadable> {
        self.reads.insert(Read::of_object(&resource, &namespace, &name));
        self.source_of(&resource)?.0.get(&resource, &namespace, &name)
    }

    fn find(&mut self, resource: String, index: String, key: Vec<String>) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.reads.insert(Read::of_index(&resource, &index, &key));
        let (cluster, declared) = self.source_of(&resource)?;
        if !declared.indexes.iter().any(|known| known.name == index && known.fields.len() == key.len()) {
            return Err(format!("the guest declared no index {index} of {resource} with {} fields", key.len()));
        }
        cluster.find(&resource, &index, &key)
    }

    fn nodes_with_label(&mut self, key: String, value: String, limit: u32) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster()?.nodes_with_label(&key, &value, limit as usize)
    }
}
