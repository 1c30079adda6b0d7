//! Passes the guest's look-ups to the host, and notes which were made.

use std::collections::HashSet;
use std::sync::Arc;

use berth_core::{Declarations, Lookup, Read, ResourceType, Unreadable};

use crate::bindings::cluster;

/// What the guest can reach during one call.
#[derive(Default)]
pub(crate) struct Session {
    cluster: Option<Arc<dyn Lookup>>,
    declared: Option<Arc<Declarations>>,
    pub(crate) reads: HashSet<Read>,
}

impl Session {
    pub(crate) fn new(cluster: Arc<dyn Lookup>, declared: Arc<Declarations>) -> Self {
        Self { cluster: Some(cluster), declared: Some(declared), reads: HashSet::new() }
    }

    fn cluster(&self) -> Result<&dyn Lookup, Unreadable> {
        Ok(self.cluster.as_deref().ok_or("this hook cannot make look-ups")?)
    }

    fn source_of(&self, resource: &str) -> Result<(&dyn Lookup, &ResourceType), Unreadable> {
        let cluster = self.cluster()?;
        let found = self.declared.iter().flat_map(|all| &all.resources).find(|declared| declared.name == resource);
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

    fn is_served(&mut self, resource: String) -> Result<bool, Unreadable> {
        self.source_of(&resource)?.0.is_served(&resource)
    }

    fn users_of_claim(&mut self, namespace: String, claim: String) -> Result<Vec<cluster::ClaimUser>, Unreadable> {
        let users = self.cluster()?.users_of_claim(&namespace, &claim)?.into_iter();
        Ok(users.map(|berth_model::ClaimUser { pod, node }| cluster::ClaimUser { pod, node }).collect())
    }

    fn nodes_with_label(&mut self, key: String, value: String, limit: u32) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster()?.nodes_with_label(&key, &value, limit as usize)
    }
}
