//! The pods and claims that are not on a node yet, but have been given one.

use berth_cluster::{Cluster, leading_node};
use berth_model::{Claim, Pod, Quantity};

/// What others are about to take, as seen by one choice.
#[derive(Clone, Copy)]
pub(crate) struct InFlight<'a> {
    pub(crate) cluster: &'a Cluster,
    /// The pod that the choice is for. Neither it nor its claims count.
    pub(crate) pod: Option<&'a Pod>,
    /// Whether a claim will lose its node. Two such claims would otherwise keep each other from swapping nodes.
    pub(crate) is_leaving: &'a dyn Fn(&Claim) -> bool,
}

impl<'a> InFlight<'a> {
    pub(crate) fn node_of(self, other: &'a Pod) -> Option<&'a str> {
        if !other.is_pending() || self.pod.is_some_and(|pod| std::ptr::eq(pod, other)) {
            return None;
        }
        let by_claim = || self.cluster.claims_of(other).find_map(|claim| self.node_of_claim(claim));
        self.cluster.assumed_node::<Pod>(&other.metadata).or_else(by_claim)
    }

    pub(crate) fn pods(self, node: &'a str) -> Vec<&'a Pod> {
        let users = self.claims(node).flat_map(|claim| self.cluster.pods_using(claim));
        let mut pods =
            Vec::from_iter(users.chain(self.cluster.assumed_on(node)).filter(|pod| self.node_of(pod) == Some(node)));
        pods.sort_by_key(|pod| std::ptr::from_ref(*pod));
        pods.dedup_by_key(|pod| std::ptr::from_ref(*pod));
        pods
    }

    /// What the volumes that are yet to be made on the node ask of a class.
    pub(crate) fn storage(self, node: &'a str, class: &str) -> Quantity {
        let selecting = self.claims(node).filter(|claim| self.node_of_claim(claim) == Some(node));
        let of_pods = self.pods(node).into_iter().flat_map(|pod| self.cluster.claims_of(pod));
        let is_to_be_made =
            |claim: &&Claim| claim.spec.volume_name.is_empty() && claim.class_name() == class && !self.is_own(claim);
        let mut claims = Vec::from_iter(selecting.chain(of_pods).filter(is_to_be_made));
        claims.sort_by_key(|claim| std::ptr::from_ref(*claim));
        claims.dedup_by_key(|claim| std::ptr::from_ref(*claim));
        claims.into_iter().map(Claim::requested_size).fold(Quantity::default(), Quantity::saturating_add)
    }

    fn claims(self, node: &'a str) -> impl Iterator<Item = &'a Claim> {
        self.cluster.claims_leading_to(node).chain(self.cluster.assumed_on(node))
    }

    fn node_of_claim(self, claim: &'a Claim) -> Option<&'a str> {
        let shown = || leading_node(claim).filter(|_| !(self.is_leaving)(claim));
        self.cluster.assumed_node::<Claim>(&claim.metadata).or_else(shown).filter(|_| !self.is_own(claim))
    }

    fn is_own(self, claim: &Claim) -> bool {
        self.pod.is_some_and(|pod| pod.metadata.namespace == claim.metadata.namespace && pod.uses(&claim.metadata))
    }
}
