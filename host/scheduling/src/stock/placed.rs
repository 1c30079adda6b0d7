//! The pods that are on nodes, or are being bound to them.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Pod};

use crate::Usage;

#[derive(Clone, Copy)]
pub(crate) struct Placed<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) usage: Option<&'a Usage>,
}

impl<'a> Placed<'a> {
    pub(super) fn on(self, node: &'a str) -> impl Iterator<Item = &'a Pod> {
        let assumed = self.usage.into_iter().flat_map(move |usage| usage.assumed_on(node));
        self.cluster.pods_on(node).filter(|pod| pod.is_on_a_node()).chain(assumed)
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
        let bound = pods.filter(|pod| pod.is_on_a_node()).map(|pod| (pod, pod.spec.node_name.as_str()));
        let wanted = bound.chain(self.usage.into_iter().flat_map(Usage::assumed)).filter(|(pod, _)| is_wanted(pod));
        wanted.filter_map(|(pod, node)| Some((pod, self.cluster.get("", node)?))).collect()
    }
}
