//! What the controller keeps of a cluster. Scenarios use it too, so a repair that reads a dropped field fails there.

mod trim;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use berth_core::ResourceType;

pub use self::trim::trim;
use crate::{Cluster, Kind, Object};

/// A hash of an object's namespace and name, which takes a tenth of their memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id(u64);

impl Id {
    pub fn new(namespace: &str, name: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one((namespace, name)))
    }
}

/// What was kept of an object before a change, and after it.
#[derive(Clone, Default)]
pub struct Change {
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

pub struct Cache {
    pub cluster: Arc<Cluster>,
}

impl Cache {
    /// `declared` are the guest's resources.
    pub fn new(declared: &[ResourceType]) -> Self {
        Self { cluster: Arc::new(Cluster::new(declared).for_controller()) }
    }

    /// `None` removes the object.
    pub fn set(&mut self, kind: &Kind, namespace: &str, name: &str, object: Option<Object>) -> Change {
        let (after, cluster) = (object.map(Arc::new), Arc::make_mut(&mut self.cluster));
        let before = match &after {
            Some(after) => cluster.insert(after.clone()),
            None => cluster.remove(&kind.resource, namespace, name),
        };
        Change { before, after }
    }
}
