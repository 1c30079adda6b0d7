//! Choices in flight: the nodes that waiting pods and claims are headed for.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Metadata, Pod};

use crate::index::Query;
use crate::{Cluster, Object, Patch, Typed};

/// A resource, a namespace and a name.
type Key = (&'static str, String, String);

/// The controller's own choices that no object shows yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assumed {
    nodes: BTreeMap<Key, String>,
    by_node: BTreeSet<(String, Key)>,
}

fn key<T: Typed>(namespace: &str, name: &str) -> Key {
    (&T::KIND.resource, namespace.into(), name.into())
}

impl Assumed {
    fn set(&mut self, key: Key, node: Option<&str>) {
        if let Some(old) = self.nodes.remove(&key) {
            self.by_node.remove(&(old, key.clone()));
        }
        if let Some(node) = node {
            self.by_node.insert((node.into(), key.clone()));
            self.nodes.insert(key, node.into());
        }
    }

    fn node<T: Typed>(&self, Metadata { namespace, name, .. }: &Metadata) -> Option<&str> {
        (!self.nodes.is_empty()).then(|| self.nodes.get(&key::<T>(namespace, name)))?.map(String::as_str)
    }

    /// Drops what the object now shows itself. A pod is assumed until its scheduler has bound it or given up.
    pub(crate) fn observe(&mut self, old: &Object, new: Option<&Object>) {
        let Metadata { namespace, name, resource_version, .. } = old.metadata();
        let still_waits = |new: &Object| {
            new.as_typed().is_some_and(Pod::is_pending) && !new.json().contains(r#""reason":"Unschedulable""#)
        };
        if self.nodes.is_empty() || new.is_some_and(|new| new.metadata().resource_version == *resource_version) {
        } else if old.kind() == Claim::KIND {
            self.set(key::<Claim>(namespace, name), None);
        } else if old.kind() == Pod::KIND && !new.is_some_and(still_waits) {
            self.set(key::<Pod>(namespace, name), None);
        }
    }
}

impl Cluster {
    /// Counts the node that a patch selects for a claim from now on, and not only once the watch has brought it.
    pub fn assume(&mut self, patch: &Patch) {
        if let Some(node) =
            patch.body["metadata"]["annotations"][SELECTED_NODE].as_str().filter(|_| patch.is_unseen(self))
        {
            self.assumed.set(key::<Claim>(&patch.namespace, &patch.name), Some(node));
        }
    }

    /// Counts a pod on the node where it will probably go.
    pub fn assume_pod(&mut self, pod: &Metadata, node: &str) {
        self.assumed.set(key::<Pod>(&pod.namespace, &pod.name), Some(node));
    }

    /// Takes back what was assumed of the object of a patch that failed.
    pub fn forget_assumed(&mut self, Patch { kind, namespace, name, .. }: &Patch) {
        self.assumed.set((&kind.resource, namespace.clone(), name.clone()), None);
    }

    pub fn assumed_node<T: Typed>(&self, object: &Metadata) -> Option<&str> {
        self.assumed.node::<T>(object)
    }

    pub fn assumed_on<'a, T: Typed>(&'a self, node: &'a str) -> impl Iterator<Item = &'a T> {
        let first = (node.to_owned(), key::<T>("", ""));
        let on_node = self.assumed.by_node.range(first..);
        on_node
            .take_while(move |(other, (resource, ..))| other == node && *resource == T::KIND.resource)
            .filter_map(|(_, (_, namespace, name))| self.get(namespace, name))
    }

    /// The claims that [lead](leading_node) their pods to this node.
    pub fn claims_leading_to<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.query(&Query::ClaimsLeadingTo(node))
    }
}

/// The node to which a claim leads its waiting pods. A copy goes on doing so once it is bound, since the gate lets its
/// pod go only then.
pub fn leading_node(claim: &Claim) -> Option<&str> {
    claim.selected_node().filter(|_| claim.spec.volume_name.is_empty() || claim.data_source().is_some())
}
