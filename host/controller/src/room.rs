//! Pods on nodes are most of a cluster, and all that matters of most of them is the room that they take.
//! So they are kept as a few numbers, and the cache shows each node with that much less allocatable.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_model::{Node, Pod, Quantities, Quantity};

use crate::watch::Id;

/// By resource. CPU is in thousandths.
type Amounts = [(Box<str>, i64)];

/// What one pod takes of its node.
pub(crate) struct Share {
    node: String,
    amounts: Arc<Amounts>,
}

impl Share {
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        if pod.spec.node_name.is_empty() || pod.is_finished() {
            return None;
        }
        // A pod with claims is in the cache as well, and is counted there.
        let slot = pod.claims().next().is_none().then_some(("pods", 1));
        let amounts = berth_harness::pod_requests(pod).into_iter().chain(slot);
        Some(Self {
            node: pod.spec.node_name.clone(),
            amounts: amounts.map(|(name, amount)| (name.into(), amount)).collect(),
        })
    }
}

#[derive(Default)]
struct Room {
    /// As the node reports it. Absent while there is no such node.
    allocatable: Option<Quantities>,
    pods: Vec<(Id, Arc<Amounts>)>,
}

#[derive(Default)]
pub(crate) struct Rooms {
    by_node: HashMap<Arc<str>, Room>,
    node_of_pod: HashMap<Id, Arc<str>>,
    /// Replicas ask for the same, so each list of amounts is kept once.
    distinct: HashSet<Arc<Amounts>>,
}

impl Rooms {
    pub(crate) fn set_allocatable(&mut self, node: &str, allocatable: Option<Quantities>) {
        self.by_node.entry(node.into()).or_default().allocatable = allocatable;
        self.drop_if_unused(node);
    }

    /// Gives the nodes whose room may have changed.
    pub(crate) fn set_share(&mut self, pod: Id, share: Option<Share>) -> impl Iterator<Item = Arc<str>> + use<> {
        let left = self.remove(pod);
        let entered = share.map(|share| self.add(pod, share));
        left.filter(|left| Some(left) != entered.as_ref()).into_iter().chain(entered)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = Id> {
        self.node_of_pod.keys().copied()
    }

    /// The node with only what its pods leave as allocatable.
    pub(crate) fn deduct(&self, mut node: Node) -> Node {
        if let Some(Room { allocatable: Some(allocatable), pods }) = self.by_node.get(node.metadata.name.as_str()) {
            let left = |(name, total): (&str, &Quantity)| {
                let shares = pods.iter().flat_map(|(_, amounts)| amounts.iter()).filter(|(other, _)| **other == *name);
                let taken = shares.fold(0_i64, |sum, (_, amount)| sum.saturating_add(*amount));
                let less = format!("-{taken}{}", if name == "cpu" { "m" } else { "" }).parse().unwrap_or_default();
                (name.to_owned(), total.saturating_add(less).max(Quantity::default()))
            };
            node.status.allocatable = allocatable.entries().map(left).collect();
        }
        node
    }

    fn add(&mut self, pod: Id, Share { node, amounts }: Share) -> Arc<str> {
        let amounts = self.distinct.get(&amounts).cloned().unwrap_or(amounts);
        self.distinct.insert(amounts.clone());
        let room = self.by_node.entry(node.into());
        let node = room.key().clone();
        room.or_default().pods.push((pod, amounts));
        self.node_of_pod.insert(pod, node.clone());
        node
    }

    fn remove(&mut self, pod: Id) -> Option<Arc<str>> {
        let node = self.node_of_pod.remove(&pod)?;
        let pods = &mut self.by_node.get_mut(&node)?.pods;
        let (_, amounts) = pods.swap_remove(pods.iter().position(|(other, _)| *other == pod)?);
        // The two are this one and the set's.
        if Arc::strong_count(&amounts) == 2 {
            self.distinct.remove(&amounts);
        }
        self.drop_if_unused(&node);
        Some(node)
    }

    fn drop_if_unused(&mut self, node: &str) {
        if self.by_node.get(node).is_some_and(|room| room.allocatable.is_none() && room.pods.is_empty()) {
            self.by_node.remove(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_node_shows_what_its_pods_leave_and_nothing_stays_once_they_are_gone() {
        let container = json!({"resources": {"requests": {"cpu": "300m", "memory": "1Gi"}}});
        let pod: Pod = from_value(json!({"spec": {"nodeName": "n1", "containers": [container, container]}})).unwrap();
        let node: Node = from_value(json!({"metadata": {"name": "n1"}})).unwrap();
        let sizes = |cpu, memory, pods| from_value(json!({"cpu": cpu, "memory": memory, "pods": pods})).unwrap();
        let [first, second] = ["first", "second"].map(|name| Id::new("default", name));

        let mut rooms = Rooms::default();
        for id in [first, second, first] {
            assert_eq!(rooms.set_share(id, Share::of(&pod)).count(), 1);
        }
        rooms.set_allocatable("n1", Some(sizes("2", "3Gi", "10")));
        assert_eq!(rooms.deduct(node.clone()).status.allocatable, sizes("800m", "0", "8"));
        assert_eq!(rooms.set_share(first, None).count(), 1);
        assert_eq!(rooms.deduct(node).status.allocatable, sizes("1400m", "1Gi", "9"));

        rooms.set_allocatable("n1", None);
        assert_eq!(rooms.set_share(second, None).count(), 1);
        assert!(rooms.by_node.is_empty() && rooms.node_of_pod.is_empty() && rooms.distinct.is_empty());
    }
}
