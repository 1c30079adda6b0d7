//! What the pods on each node take of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use berth_cluster::Cluster;
use berth_model::{Node, Pod, qualified_name};

use super::placed::Placed;
use super::resources::Requests;
use super::volume_limits::Handles;

/// Running totals for a cluster that changes between cycles, which then need not go through its pods.
#[derive(Default)]
pub struct Usage {
    by_node: HashMap<String, Load>,
    /// Each counted pod's node and share, by its qualified name.
    by_pod: HashMap<String, (String, Load)>,
    /// The counted pods that do not name their node yet, by node and qualified name.
    assumed: BTreeMap<String, BTreeMap<String, Pod>>,
}

impl Usage {
    /// Counts the cluster's pods that are on a node.
    pub fn of(cluster: &Cluster) -> Self {
        let mut usage = Self::default();
        cluster.all::<Pod>().filter(|pod| pod.is_on_a_node()).for_each(|pod| usage.count(pod, &pod.spec.node_name));
        usage
    }

    /// Counts a pod on a node, in place of whatever was counted under its name.
    pub fn count(&mut self, pod: &Pod, node: &str) {
        let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
        self.forget(namespace, name);
        let share = Load::of(pod);
        self.by_node.entry(node.into()).or_default().add(&share, 1);
        self.by_pod.insert(qualified_name(namespace, name), (node.into(), share));
        if pod.spec.node_name.is_empty() {
            self.assumed.entry(node.into()).or_default().insert(qualified_name(namespace, name), pod.clone());
        }
    }

    pub fn forget(&mut self, namespace: &str, name: &str) {
        if let Some((node, share)) = self.by_pod.remove(&qualified_name(namespace, name)) {
            self.assumed.get_mut(&node).map(|pods| pods.remove(&qualified_name(namespace, name)));
            self.by_node.entry(node).or_default().add(&share, -1);
        }
    }

    /// The pods that are still being bound, each with its node.
    pub(super) fn assumed(&self) -> impl Iterator<Item = (&Pod, &str)> {
        self.assumed.iter().flat_map(|(node, pods)| pods.values().map(move |pod| (pod, node.as_str())))
    }

    pub(super) fn assumed_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.assumed.get(node).into_iter().flat_map(BTreeMap::values)
    }
}

/// What some pods ask for together. The sums are too wide to overflow, so a pod can be taken out exactly.
#[derive(Default)]
pub(crate) struct Load {
    pub(super) pods: i128,
    amounts: BTreeMap<String, i128>,
    pub(super) scored: [i128; 2],
    /// How many of the pods have each priority.
    priorities: BTreeMap<i32, i128>,
}

pub(super) static NO_LOAD: Load =
    Load { pods: 0, amounts: BTreeMap::new(), scored: [0; 2], priorities: BTreeMap::new() };

impl Load {
    fn of(pod: &Pod) -> Self {
        let Requests { amounts, scored, .. } = Requests::of(pod);
        Self {
            pods: 1,
            amounts: amounts.into_iter().map(|(name, amount)| (name.into(), amount.into())).collect(),
            scored: scored.map(i128::from),
            priorities: [(pod.spec.priority, 1)].into(),
        }
    }

    fn add(&mut self, other: &Self, times: i128) {
        self.pods += times * other.pods;
        self.scored = [0, 1].map(|position| self.scored[position] + times * other.scored[position]);
        for (name, amount) in &other.amounts {
            match self.amounts.get_mut(name) {
                Some(sum) => *sum += times * amount,
                None => _ = self.amounts.insert(name.clone(), times * amount),
            }
        }
        for (&priority, count) in &other.priorities {
            *self.priorities.entry(priority).or_default() += times * count;
        }
    }

    pub(crate) fn add_pod(&mut self, pod: &Pod) {
        self.add(&Self::of(pod), 1);
    }

    pub(super) fn amount(&self, name: &str) -> i128 {
        self.amounts.get(name).copied().unwrap_or(0)
    }

    pub(crate) fn lowest_priority(&self) -> Option<i32> {
        self.priorities.iter().find(|(_, count)| **count > 0).map(|(priority, _)| *priority)
    }
}

/// A node, and what its pods take of it.
pub(crate) struct NodeInfo<'a> {
    pub(crate) node: &'a Node,
    placed: Placed<'a>,
    summed: OnceLock<Load>,
    pub(super) attached: OnceLock<Handles>,
}

impl<'a> NodeInfo<'a> {
    /// Without a [`Usage`], the pods on the node are added up when first needed.
    pub(crate) fn new(placed: Placed<'a>, node: &'a Node) -> Self {
        Self { node, placed, summed: OnceLock::new(), attached: OnceLock::new() }
    }

    pub(crate) fn load(&self) -> &Load {
        let name = &self.node.metadata.name;
        match self.placed.usage {
            Some(usage) => usage.by_node.get(name).unwrap_or(&NO_LOAD),
            None => self.summed.get_or_init(|| {
                let mut load = Load::default();
                self.placed.on(name).for_each(|pod| load.add_pod(pod));
                load
            }),
        }
    }
}
