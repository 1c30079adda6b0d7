//! The cluster as the guest would see it if some objects were otherwise.

use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Typed};
use berth_model::{Claim, StorageClass};
use berth_runtime::{Lookup, Unreadable};
use serde_json::Value;

/// Its objects need not be in the cluster. No index finds them.
pub struct Overlay {
    cluster: Arc<Cluster>,
    objects: Vec<(&'static Kind, Value)>,
}

impl Overlay {
    pub fn of_claims(cluster: &Arc<Cluster>, claims: Vec<Value>) -> Self {
        Self { cluster: cluster.clone(), objects: claims.into_iter().map(|claim| (Claim::KIND, claim)).collect() }
    }

    pub fn with<T: Typed>(mut self, object: Value) -> Self {
        self.objects.push((T::KIND, object));
        self
    }

    /// The guest says where a copy can be made only for a class that waits for a node.
    pub fn with_delayed(self, class: &str) -> Self {
        let stored = self.cluster.object(&StorageClass::KIND.resource, "", class).map(|class| class.to_value());
        let Some(mut class) = stored.filter(Value::is_object) else { return self };
        class["volumeBindingMode"] = "WaitForFirstConsumer".into();
        self.with::<StorageClass>(class)
    }
}

impl Lookup for Overlay {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        let shown = self.objects.iter().find(|(kind, object)| {
            let metadata = &object["metadata"];
            kind.resource == resource
                && metadata["namespace"].as_str().unwrap_or_default() == namespace
                && metadata["name"] == name
        });
        match shown {
            Some((_, object)) => Ok(Some(object.to_string().into())),
            None => Lookup::get(&*self.cluster, resource, namespace, name),
        }
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.cluster.find(resource, index, key)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster.nodes_with_label(key, value, limit)
    }
}
