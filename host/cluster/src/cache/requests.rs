//! Pods on nodes are most of a cluster, and all that matters of most of them is what they request.
//! So they are kept as a few numbers, and the cache shows each node with that much less allocatable.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_model::{Node, Pod, Quantities, Quantity};

use super::Id;

/// By resource. CPU is in thousandths.
type Amounts = [(Box<str>, i64)];

/// What one pod takes of its node.
pub(crate) struct PodRequests {
    node: String,
    amounts: Arc<Amounts>,
}

impl PodRequests {
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        if !pod.is_on_a_node() {
            return None;
        }
        // A pod with claims is in the cache as well, and is counted there.
        let slot = pod.claims().next().is_none().then_some(("pods", 1));
        let amounts = pod.requests().into_iter().chain(slot);
        Some(Self {
            node: pod.spec.node_name.clone(),
            amounts: amounts.map(|(name, amount)| (name.into(), amount)).collect(),
        })
    }
}

#[derive(Default)]
struct NodeRequests {
    /// What the node reports, or `None` while there is no such node.
    allocatable: Option<Quantities>,
    pods: Vec<(Id, Arc<Amounts>)>,
}

#[derive(Default)]
pub(crate) struct Requested {
    by_node: HashMap<Arc<str>, NodeRequests>,
    node_of_pod: HashMap<Id, Arc<str>>,
    /// Replicas ask for the same, so each list of amounts is kept once.
    distinct: HashSet<Arc<Amounts>>,
}

impl Requested {
    pub(crate) fn set_allocatable(&mut self, node: &str, allocatable: Option<Quantities>) {
        self.by_node.entry(node.into()).or_default().allocatable = allocatable;
        self.drop_if_unused(node);
    }

    /// Gives the nodes whose allocatable may have changed.
    pub(crate) fn set_pod(&mut self, pod: Id, requests: Option<PodRequests>) -> impl Iterator<Item = Arc<str>> + use<> {
        let left = self.remove(pod);
        let entered = requests.map(|requests| self.add(pod, requests));
        left.filter(|left| Some(left) != entered.as_ref()).into_iter().chain(entered)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = Id> {
        self.node_of_pod.keys().copied()
    }

    /// The node with only what its pods leave as allocatable.
    pub(crate) fn deduct(&self, mut node: Node) -> Node {
        if let Some(NodeRequests { allocatable: Some(allocatable), pods }) =
            self.by_node.get(node.metadata.name.as_str())
        {
            let left = |(name, total): (&str, &Quantity)| {
                let amounts = pods.iter().flat_map(|(_, amounts)| amounts.iter()).filter(|(other, _)| **other == *name);
                let taken = amounts.fold(0_i64, |sum, (_, amount)| sum.saturating_add(*amount));
                let less = format!("-{taken}{}", if name == "cpu" { "m" } else { "" }).parse().unwrap_or_default();
                (name.to_owned(), total.saturating_add(less).max(Quantity::default()))
            };
            node.status.allocatable = allocatable.entries().map(left).collect();
        }
        node
    }

    fn add(&mut self, pod: Id, PodRequests { node, amounts }: PodRequests) -> Arc<str> {
        let amounts = self.distinct.get(&amounts).cloned().unwrap_or(amounts);
        self.distinct.insert(amounts.clone());
        let entry = self.by_node.entry(node.into());
        let node = entry.key().clone();
        entry.or_default().pods.push((pod, amounts));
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
        if self.by_node.get(node).is_some_and(|entry| entry.allocatable.is_none() && entry.pods.is_empty()) {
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

        let mut requested = Requested::default();
        for id in [first, second, first] {
            assert_eq!(requested.set_pod(id, PodRequests::of(&pod)).count(), 1);
        }
        requested.set_allocatable("n1", Some(sizes("2", "3Gi", "10")));
        assert_eq!(requested.deduct(node.clone()).status.allocatable, sizes("800m", "0", "8"));
        assert_eq!(requested.set_pod(first, None).count(), 1);
        assert_eq!(requested.deduct(node).status.allocatable, sizes("1400m", "1Gi", "9"));

        requested.set_allocatable("n1", None);
        assert_eq!(requested.set_pod(second, None).count(), 1);
        assert!(requested.by_node.is_empty() && requested.node_of_pod.is_empty() && requested.distinct.is_empty());
    }
}
