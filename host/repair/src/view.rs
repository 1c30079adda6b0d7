//! The cluster as the guest would see it if some claims were otherwise.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, StorageClass};
use berth_runtime::{Lookup, Unreadable};
use serde_json::{Map, Value};

pub struct WithClaims {
    cluster: Arc<Cluster>,
    claims: Vec<Value>,
    /// The guest says where a copy can be made only for a class that waits for a node.
    pub(crate) delays_binding: bool,
}

impl WithClaims {
    /// The claims need not be in the cluster.
    pub fn new(cluster: &Arc<Cluster>, claims: Vec<Value>) -> Self {
        Self { cluster: cluster.clone(), claims, delays_binding: false }
    }
}

impl Lookup for WithClaims {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        let is_it = |claim: &&Value| claim["metadata"]["namespace"] == namespace && claim["metadata"]["name"] == name;
        if let Some(claim) = self.claims.iter().find(is_it).filter(|_| resource == Claim::KIND.resource) {
            return Ok(Some(claim.to_string().into()));
        }
        let json = Lookup::get(&*self.cluster, resource, namespace, name)?;
        if !self.delays_binding || resource != StorageClass::KIND.resource {
            return Ok(json);
        }
        let delay = |json: Vec<u8>| {
            let mut class: Map<String, Value> = serde_json::from_slice(&json)?;
            class.insert("volumeBindingMode".into(), "WaitForFirstConsumer".into());
            serde_json::to_vec(&class)
        };
        json.map(delay).transpose().map_err(|error| format!("cannot decode the class: {error}"))
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.cluster.find(resource, index, key)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster.nodes_with_label(key, value, limit)
    }
}
