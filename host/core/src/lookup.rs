//! The guest's look-ups: who answers them, and which changes alter their answers.

use std::hash::{DefaultHasher, Hash, Hasher};

use berth_model::ClaimUser;

use crate::Action;

/// Why a look-up has no answer. It names the resource and, if one is missing, the permission.
pub type Unreadable = String;

/// A host's view of the cluster: the `cluster` interface of the WIT. Objects are JSON.
///
/// The runtime has already checked that the guest declared the resource and the index.
pub trait Lookup: Send + Sync {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable>;

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable>;

    fn is_served(&self, resource: &str) -> Result<bool, Unreadable>;

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>, Unreadable>;

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable>;
}

/// A look-up, hashed. A collision only costs a needless hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Read(pub u64);

impl Read {
    pub fn of_object(resource: &str, namespace: &str, name: &str) -> Self {
        Self::of((resource, namespace, name))
    }

    pub fn of_index(resource: &str, index: &str, key: &[String]) -> Self {
        Self::of((resource, index, key))
    }

    fn of(query: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        query.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A change to the waiting pod or to an object of a declared resource.
#[derive(Clone, Debug)]
pub struct ObjectChange {
    pub resource: String,
    pub action: Action,
    pub namespace: String,
    pub name: String,
    /// The look-ups whose answer it may alter.
    pub touches: Vec<Read>,
}

impl ObjectChange {
    pub fn new(resource: &str, action: Action, namespace: &str, name: &str) -> Self {
        let touches = vec![Read::of_object(resource, namespace, name)];
        Self { resource: resource.into(), action, namespace: namespace.into(), name: name.into(), touches }
    }

    /// Notes a key under which the object is found. Give every key from before and after the change.
    pub fn add_index_key(&mut self, index: &str, key: &[String]) {
        self.touches.push(Read::of_index(&self.resource, index, key));
    }
}
