//! The cluster as the guest sees it: look-ups, nodes and changes.

use berth_core::{Action, Lookup, NODES, ObjectChange, Unreadable};
use berth_model::{Claim, ClaimUser, Node, Pod};

use crate::index::{Query, declared_keys};
use crate::{Cluster, Object, Typed};

impl Lookup for Cluster {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        self.check_readable_in(resource, namespace)?;
        Ok(self.object(resource, namespace, name).map(|object| object.json().into()))
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.check_readable(resource)?;
        let indexes = self.declared.iter().filter(|declared| declared.name == resource).flat_map(|it| &it.indexes);
        if indexes.into_iter().all(|declared| declared.name != index) {
            return Err(format!("{resource} were read without the index {index}"));
        }
        Ok(self.indexes.find(&Query::Declared { resource, index, key }).map(|object| object.json().into()).collect())
    }

    fn is_served(&self, resource: &str) -> Result<bool, Unreadable> {
        Ok(!self.unserved.contains(resource))
    }

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>, Unreadable> {
        self.check_readable_in(&Pod::KIND.resource, namespace).and(self.check_readable(NODES))?;
        let users = self.get::<Claim>(namespace, claim).into_iter().flat_map(|claim| self.users_of(claim));
        Ok(users.map(|pod| ClaimUser { pod: pod.metadata.name.clone(), node: pod.spec.node_name.clone() }).collect())
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.check_readable(NODES)?;
        let names = self.labelled(key, value);
        Ok((names.len() <= limit).then(|| names.iter().map(ToString::to_string).collect()))
    }
}

impl Cluster {
    /// Describes a change for [`Guest::object_hint`](berth_core::Guest::object_hint).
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
