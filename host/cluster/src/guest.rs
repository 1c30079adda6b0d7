//! The cluster as the guest sees it: look-ups, nodes and changes.

use berth_model::{Node, Pod};
use berth_runtime::{Action, Concerns, Lookup, NODES, NodeKeys, ObjectChange, Unreadable};

use crate::index::{Query, declared_keys};
use crate::{Cluster, Object};

impl Lookup for Cluster {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        self.check_readable_in(resource, namespace)?;
        Ok(self.object(resource, namespace, name).map(|object| object.json().into()))
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.check_readable(resource)?;
        Ok(self.indexes.find(&Query::Declared { resource, index, key }).map(|object| object.json().into()).collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.check_readable(NODES)?;
        let names = self.labelled(key, value);
        Ok((names.len() <= limit).then(|| names.iter().map(ToString::to_string).collect()))
    }
}

impl Cluster {
    /// Describes a change for [`Plugin::object_hint`](berth_runtime::Plugin::object_hint).
    /// `None` if there is no object on either side.
    pub fn describe_change(&self, before: Option<&Object>, after: Option<&Object>) -> Option<ObjectChange> {
        let (action, object) = match (before, after) {
            (None, Some(after)) => (Action::Add, after),
            (Some(_), Some(after)) => (Action::Update, after),
            (before, None) => (Action::Delete, before?),
        };
        let metadata = object.metadata();
        let mut change = ObjectChange::new(&object.kind().resource, action, &metadata.namespace, &metadata.name);
        for (index, key) in before.into_iter().chain(after).flat_map(|side| declared_keys(side, &self.declared)) {
            change.add_index_key(index, &key);
        }
        Some(change)
    }
}

/// Whether the guest wants to be asked about the pod.
pub fn is_concerned(concerns: Option<&Concerns>, pod: &Pod) -> bool {
    concerns
        .is_none_or(|concerns| concerns.claims && pod.claims().next().is_some() || has_annotation_for(concerns, pod))
}

pub fn has_annotation_for(concerns: &Concerns, pod: &Pod) -> bool {
    let is_wanted = |key: &str| concerns.annotation_prefixes.iter().any(|prefix| key.starts_with(prefix));
    pod.metadata.annotations.iter().any(|(key, _)| is_wanted(key))
}

/// Cuts a node down to what the guest reads.
pub fn project(keys: &NodeKeys, node: &Node) -> berth_runtime::Node {
    let metadata = &node.metadata;
    keys.project(&metadata.name, |key| metadata.labels.get(key), |key| metadata.annotations.get(key))
}

/// The events that kube-scheduler makes of a node's update: one for each aspect that changed.
pub fn node_actions(before: &Node, after: &Node) -> Vec<Action> {
    let uncordoned = before.spec.unschedulable && !after.spec.unschedulable;
    [
        (before.allocatable() != after.allocatable(), Action::UpdateAllocatable),
        (before.metadata.labels != after.metadata.labels, Action::UpdateLabel),
        (before.spec.taints != after.spec.taints || uncordoned, Action::UpdateTaint),
        (before.status.conditions != after.status.conditions, Action::UpdateCondition),
        (before.metadata.annotations != after.metadata.annotations, Action::UpdateAnnotation),
    ]
    .into_iter()
    .filter_map(|(changed, action)| changed.then_some(action))
    .collect()
}
