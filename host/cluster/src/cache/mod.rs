//! What the controller keeps of a cluster. Scenarios use it too, so a repair that reads a dropped field fails there.

mod requests;
mod trim;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use berth_core::ResourceType;
use berth_model::{Node, Pod};

use self::requests::{PodRequests, Requested};
use self::trim::encode;
pub use self::trim::{Trimmed, trim};
use crate::{Cluster, Kind, Object, Typed};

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
    requested: Requested,
}

impl Cache {
    /// `declared` are the guest's resources.
    pub fn new(declared: &[ResourceType]) -> Self {
        Self { cluster: Arc::new(Cluster::new(declared).without_optional_kinds()), requested: Requested::default() }
    }

    /// The default of [`Trimmed`] removes the object.
    pub fn set(&mut self, kind: &Kind, namespace: &str, name: &str, Trimmed { object, requests }: Trimmed) -> Change {
        let (after, cluster) = (object.map(Arc::new), Arc::make_mut(&mut self.cluster));
        let before = match &after {
            Some(after) => cluster.insert(after.clone()),
            None => cluster.remove(&kind.resource, namespace, name),
        };
        if kind == Pod::KIND {
            self.set_requests(Id::new(namespace, name), requests);
        } else if kind == Node::KIND {
            let allocatable = self.cluster.get("", name).map(|node: &Node| node.allocatable().clone());
            self.requested.set_allocatable(name, allocatable);
            self.deduct_requests(name);
        }
        Change { before, after }
    }

    /// The pods whose requests are counted, most of which are not kept as objects.
    pub fn running_pods(&self) -> impl Iterator<Item = Id> {
        self.requested.pods()
    }

    pub fn forget_requests(&mut self, pod: Id) {
        self.set_requests(pod, None);
    }

    fn set_requests(&mut self, pod: Id, requests: Option<PodRequests>) {
        self.requested.set_pod(pod, requests).for_each(|node| self.deduct_requests(&node));
    }

    /// Only the decoded node changes. The guest, should it look nodes up, still gets the JSON as it came.
    fn deduct_requests(&mut self, name: &str) {
        let Some(object) = self.cluster.object(&Node::KIND.resource, "", name) else { return };
        let Some(node) = object.as_typed::<Node>() else { return };
        let deducted = self.requested.deduct(node.clone());
        if deducted != *node
            && let Ok(changed) = encode(Node::KIND, &deducted)
        {
            let changed = changed.with_json(object.json());
            Arc::make_mut(&mut self.cluster).insert(changed);
        }
    }
}
