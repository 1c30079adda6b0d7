//! The pods that are on nodes, are being bound to them, or are headed there.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Pod};

use crate::Usage;
use crate::in_flight::InFlight;

#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) usage: Option<&'a Usage>,
    /// With it, waiting pods count on the nodes that were chosen for them.
    pub(crate) in_flight: Option<InFlight<'a>>,
    /// Pods of a lower priority count as preempted.
    pub(crate) least_priority: i32,
}

impl<'a> Placed<'a> {
    pub(crate) fn new(cluster: &'a Cluster, usage: Option<&'a Usage>) -> Self {
        Self { cluster, usage, in_flight: None, least_priority: i32::MIN }
    }

    pub(super) fn on(self, node: &'a str) -> impl Iterator<Item = &'a Pod> {
        let assumed = self.usage.into_iter().flat_map(move |usage| usage.assumed_on(node));
        let headed = self.in_flight.into_iter().flat_map(move |in_flight| in_flight.pods(node));
        let all = self.cluster.pods_on(node).filter(|pod| pod.is_on_a_node()).chain(assumed).chain(headed);
        all.filter(move |pod| pod.spec.priority >= self.least_priority)
    }

    /// The pods that `is_wanted` takes, in one namespace or in all.
    pub(super) fn matching(
        self,
        namespace: Option<&str>,
        is_wanted: impl Fn(&Pod) -> bool,
    ) -> Vec<(&'a Pod, &'a Node)> {
        let is_wanted = |pod: &Pod| namespace.is_none_or(|name| name == pod.metadata.namespace) && is_wanted(pod);
        match namespace {
            Some(namespace) => self.among(self.cluster.all_in(namespace), is_wanted),
            None => self.among(self.cluster.all(), is_wanted),
        }
    }

    /// The pods that `is_wanted` takes and that have required anti-affinity.
    pub(super) fn with_anti_affinity(self, is_wanted: impl Fn(&Pod) -> bool) -> Vec<(&'a Pod, &'a Node)> {
        self.among(self.cluster.pods_with_anti_affinity(), |pod| {
            !pod.required_anti_affinity().is_empty() && is_wanted(pod)
        })
    }

    pub(super) fn user_of(self, claim: &'a Claim) -> Option<&'a Pod> {
        let uses = |pod: &Pod| pod.metadata.namespace == claim.metadata.namespace && pod.uses(&claim.metadata);
        self.among(self.cluster.placed_pods_using(claim), uses).first().map(|(pod, _)| *pod)
    }

    /// Adds the assumed pods. The scheduler does not see a pod whose node is gone.
    fn among(self, pods: impl Iterator<Item = &'a Pod>, is_wanted: impl Fn(&Pod) -> bool) -> Vec<(&'a Pod, &'a Node)> {
        let node_of = |pod: &'a Pod| match pod.is_on_a_node() {
            true => Some(pod.spec.node_name.as_str()),
            false => self.in_flight?.node_of(pod),
        };
        let is_wanted = |pod: &Pod| pod.spec.priority >= self.least_priority && is_wanted(pod);
        let found = pods.filter(|pod| is_wanted(pod)).filter_map(|pod| Some((pod, node_of(pod)?)));
        let assumed = self.usage.into_iter().flat_map(Usage::assumed).filter(|(pod, _)| is_wanted(pod));
        found.chain(assumed).filter_map(|(pod, node)| Some((pod, self.cluster.get("", node)?))).collect()
    }
}
