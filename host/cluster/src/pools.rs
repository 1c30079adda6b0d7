//! Finds the CSIStorageCapacities that a node reaches. With local disks there is one for each node.

use berth_model::{Claim, CsiDriver, Node, StorageCapacity, is_node_label};

use crate::Cluster;
use crate::index::Query;

/// The label under which a pool is indexed: one that a node needs to reach it, and if possible one of a single node.
pub(crate) fn index_label(pool: &StorageCapacity) -> Option<(&str, &str)> {
    pool.node_topology.as_ref()?.match_labels.iter().max_by_key(|(key, _)| is_node_label(key))
}

impl Cluster {
    /// Whether the scheduler checks the claim against CSIStorageCapacities.
    pub fn tracks_capacity(&self, claim: &Claim) -> bool {
        let driver = self.class_of(claim).and_then(|class| self.get::<CsiDriver>("", &class.provisioner));
        driver.is_some_and(|driver| driver.spec.storage_capacity)
    }

    /// The pools of a class that the node reaches.
    pub fn pools_at<'a>(&'a self, class: &'a str, node: &'a Node) -> impl Iterator<Item = &'a StorageCapacity> {
        let labels = &node.metadata.labels;
        let filed = self.pool_keys.iter().filter_map(|key| Some((key.as_str(), labels.get(key)?)));
        let pools = filed.map(Some).chain([None]).flat_map(move |label| self.query(&Query::Pools { class, label }));
        pools.filter(|pool: &&StorageCapacity| pool.is_reachable_from(labels))
    }
}
