//! Typed look-ups, over whatever answers them.

use berth_model::{ClaimUser, qualified_name};
use serde::de::DeserializeOwned;

use crate::{Object, Result};

/// The `cluster` interface of the WIT.
pub(crate) trait Host {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>>;
    fn find(&self, resource: &str, index: &str, key: &[&str]) -> Result<Vec<Vec<u8>>>;
    fn is_served(&self, resource: &str) -> Result<bool>;
    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>>;
    fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>>;
}

/// The objects of the resources that the rules declared. A resource that the cluster does not serve has none.
pub struct Cluster<'a> {
    host: &'a dyn Host,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Cluster<'a> {
    pub(crate) fn new(host: &'a dyn Host) -> Self {
        Self { host, warnings: Vec::new() }
    }

    /// One object. `namespace` is empty for a cluster-scoped one.
    pub fn get<T: Object>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        self.read(T::RESOURCE, T::KIND, namespace, name)
    }

    /// The objects with this key in a [declared index](crate::Resource::with_index), by namespace and name.
    pub fn find<T: Object>(&self, index: &str, key: &[&str]) -> Result<Vec<T>> {
        let mut found = self.find_in(T::RESOURCE, index, key)?.collect::<Result<Vec<T>>>()?;
        found.sort_by_cached_key(|object| qualified_name(&object.metadata().namespace, &object.metadata().name));
        Ok(found)
    }

    /// [`Self::get`], for a type that is no [`Object`].
    pub fn get_in<T: DeserializeOwned>(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        self.read(resource, resource, namespace, name)
    }

    /// [`Self::find`], for any type. It decodes each object only when that is reached, in an order that differs
    /// between hosts.
    pub fn find_in<'r, T: DeserializeOwned>(
        &self,
        resource: &'r str,
        index: &str,
        key: &[&str],
    ) -> Result<impl Iterator<Item = Result<T>> + use<'r, T>> {
        let found = self.host.find(resource, index, key)?;
        let unreadable = move |error| format!("cannot read one of the {resource}: {error}");
        Ok(found.into_iter().map(move |json| serde_json::from_slice(&json).map_err(unreadable)))
    }

    /// Whether the cluster serves a declared resource, which it does not until the CRD is installed.
    pub fn is_served(&self, resource: &str) -> Result<bool> {
        self.host.is_served(resource)
    }

    /// The pods that have a claim in use, by name. That leaves out those that have finished or are being deleted, and
    /// those whose node is gone or unreachable. No change to the answer wakes a pod.
    pub fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>> {
        let mut users = self.host.users_of_claim(namespace, claim)?;
        users.sort_by(|a, b| a.pod.cmp(&b.pod));
        Ok(users)
    }

    /// The names of the nodes with this label, or none if there are more than `limit`. Use it only in
    /// [`Rule::candidates`](crate::Rule::candidates): no change to the answer wakes a pod.
    pub fn nodes_with_label(&self, key: &str, value: &str, limit: u32) -> Result<Option<Vec<String>>> {
        self.host.nodes_with_label(key, value, limit)
    }

    /// Tells of a bad value that was ignored, in the host's log and in `berth explain`.
    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn read<T: DeserializeOwned>(&self, resource: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        let unreadable = |error| format!("cannot read {kind} {}: {error}", qualified_name(namespace, name));
        let found = self.host.get(resource, namespace, name)?;
        found.map(|json| serde_json::from_slice(&json).map_err(unreadable)).transpose()
    }
}
