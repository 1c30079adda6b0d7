//! Chooses a node where no scheduler will. Every node that the controller gives a claim comes from here.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_core::{Attempt, CallError, Detail, Guest, shuffled};
use berth_model::{Claim, Node, Pod, topology_allows};

use crate::evaluator::GUEST_WEIGHT;
use crate::in_flight::InFlight;
use crate::{Binding, Fit, Fits, Needs, Premises};

/// Like the scheduler, it scores only a sample of a large cluster's nodes.
const SAMPLE: usize = 16;
/// How many nodes that are good enough it passes over in search of one with room.
const PATIENCE: usize = 100;

pub struct Chooser<'a> {
    guest: Option<&'a dyn Guest>,
    pods: Vec<Waiting<'a>>,
    /// The pods that have their node already.
    pinned: Vec<&'a Pod>,
    /// The claim that is judged whether or not a pod mounts it.
    claim: Option<(&'a Claim, Needs<'a>)>,
    in_flight: InFlight<'a>,
    /// Why a pod can go to no node at all as things stand, such as for a missing claim.
    pub held: Option<String>,
}

struct Waiting<'a> {
    name: &'a str,
    fits: Fits<'a>,
    attempt: Option<Attempt>,
}

impl<'a> Chooser<'a> {
    /// The node must suit each of the pods. The first one's preferences count.
    pub fn new(
        cluster: &'a Arc<Cluster>,
        guest: Option<&'a dyn Guest>,
        pods: impl IntoIterator<Item = &'a Pod>,
        premises: Premises<'a>,
    ) -> Result<Self, CallError> {
        let in_flight = InFlight { cluster, pod: None, is_leaving: premises.is_leaving };
        let mut chooser = Self { guest, pods: Vec::new(), pinned: Vec::new(), claim: None, in_flight, held: None };
        let mut judged = HashSet::new();
        for pod @ Pod { metadata, .. } in pods {
            // Replicas that mount the same claims are alike.
            let owner = metadata
                .owner_references
                .iter()
                .find(|owner| owner.controller)
                .map_or(&metadata.name, |owner| &owner.name);
            if pod.is_on_a_node() {
                chooser.pinned.push(pod);
            } else if let Some(object) = cluster.object(&Pod::KIND.resource, &metadata.namespace, &metadata.name)
                && judged.insert((owner, Vec::from_iter(pod.claims().map(|mounted| mounted.name))))
            {
                let ask =
                    |guest: &dyn Guest| guest.pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone());
                let attempt = guest.filter(|guest| guest.declarations().concern(pod)).map(ask).transpose()?;
                let copies = Vec::from_iter(attempt.iter().flat_map(Attempt::copies));
                match Fits::new(cluster, object, pod, &copies, premises) {
                    Ok(fits) => chooser.pods.push(Waiting { name: &metadata.name, fits, attempt }),
                    Err(hold) => chooser.held = Some(format!("the pod {} waits: {}", metadata.name, hold.reason)),
                }
            }
        }
        Ok(chooser)
    }

    /// The node must also be able to make this claim's volume. The claim need not be stored yet.
    #[must_use]
    pub fn with_claim(self, claim: &'a Claim) -> Self {
        let needs = Needs::of_claims(self.in_flight.cluster, &[claim], &[&claim.metadata.name], |_| true);
        Self { claim: Some((claim, needs)), ..self }
    }

    /// The nodes that the guest accepts for each pod: of `among`, or else of the cluster.
    pub fn accepted(&self, among: Option<Vec<&'a Node>>) -> Result<Vec<&'a Node>, CallError> {
        let candidates = self.attempts().find_map(|(_, attempt)| attempt.plan()?.candidates.as_deref());
        let nodes = among.unwrap_or_else(|| self.in_flight.cluster.nodes_among(candidates));
        self.attempts().try_fold(nodes, |nodes, (guest, attempt)| attempt.accepted(guest, None, nodes))
    }

    /// The worst fit of any of the pods, for a node that the guest has accepted.
    pub fn fit(&self, node: &'a Node) -> Fit {
        if self.held.is_some() || self.pinned_elsewhere(node).is_some() {
            return Fit::Never;
        }
        let own = self.fault_for_claim(node).map_or(Fit::Now, |_| Fit::Later);
        self.pods.iter().map(|waiting| waiting.fits.of(node)).fold(own, Fit::max)
    }

    /// The best of the nodes that the guest has accepted. It searches less far once it has one that is `enough`.
    /// `seed` spreads equal choices over the nodes.
    pub fn choose(&self, nodes: &[&'a Node], seed: &str, enough: Fit) -> Result<Option<(&'a Node, Fit)>, CallError> {
        let preferences =
            self.attempts().next().map(|(guest, attempt)| attempt.scores(guest, nodes)).transpose()?.flatten();
        let preferences = preferences.into_iter().flatten().chain(std::iter::repeat(0));
        let mut ranked = Vec::from_iter(nodes.iter().copied().zip(preferences));
        if nodes.len() > SAMPLE || self.pods.is_empty() {
            ranked.sort_by_cached_key(|(node, preference)| (Reverse(*preference), shuffled(seed, &node.metadata.name)));
        }
        let (mut best, mut found, mut passed) = (Fit::Never, Vec::new(), 0);
        for (node, preference) in ranked {
            let fit = self.fit(node).max(if self.pods.is_empty() { fit_for_any_pod(node) } else { Fit::Now });
            if fit < best {
                best = fit;
                found.clear();
            }
            found.extend((fit == best && found.len() < SAMPLE).then_some((node, preference)));
            passed += usize::from(fit <= enough);
            if best == Fit::Now && found.len() == SAMPLE || passed == PATIENCE {
                break;
            }
        }
        let nodes = Vec::from_iter(found.iter().map(|(node, _)| *node));
        let scores = self.pods.first().filter(|_| nodes.len() > 1).map(|waiting| waiting.fits.scores(&nodes));
        let scores = scores.into_iter().flatten().chain(std::iter::repeat(0));
        let top = found
            .into_iter()
            .zip(scores)
            .min_by_key(|((_, preference), score)| Reverse(score + GUEST_WEIGHT * i64::from(*preference)));
        Ok(top.map(|((node, _), _)| (node, best)))
    }

    /// Why a node that the guest has accepted does not suit, as a clause that names it.
    pub fn why_not(&self, node: &'a Node) -> String {
        let name = &node.metadata.name;
        let of_pod = |waiting: &Waiting<'a>| {
            Some(format!("{name} cannot take the pod {}: {}", waiting.name, waiting.fits.why_not(node)?))
        };
        let worst = self.pods.iter().min_by_key(|waiting| Reverse(waiting.fits.of(node)));
        let pinned =
            |pod: &Pod| format!("the pod {} is on {}, and not on {name}", pod.metadata.name, pod.spec.node_name);
        (self.held.clone())
            .or_else(|| self.pinned_elsewhere(node).map(pinned))
            .or_else(|| self.fault_for_claim(node).map(|fault| format!("{name} cannot make the volume: {fault}")))
            .or_else(|| worst.and_then(of_pod))
            .unwrap_or_else(|| format!("{name} takes no pods"))
    }

    /// What the first pod's unbound claims would get on the node.
    pub fn bindings(&self, node: &Node) -> Vec<Binding> {
        self.pods.first().map(|waiting| waiting.fits.bindings(node)).unwrap_or_default()
    }

    fn attempts(&self) -> impl Iterator<Item = (&dyn Guest, &Attempt)> {
        self.pods.iter().filter_map(|waiting| self.guest.zip(waiting.attempt.as_ref()))
    }

    fn pinned_elsewhere(&self, node: &Node) -> Option<&'a Pod> {
        self.pinned.iter().copied().find(|pod| pod.spec.node_name != node.metadata.name)
    }

    fn fault_for_claim(&self, node: &'a Node) -> Option<String> {
        let (claim, needs) = self.claim.as_ref()?;
        let class = self.in_flight.cluster.class_of(claim)?;
        if !topology_allows(&class.allowed_topologies, &node.metadata.labels) {
            return Some(format!("it is outside the allowedTopologies of class {}", class.metadata.name));
        }
        // A pod's own check has counted what is in flight, and has left out the pod's claims.
        let taken = |class: &str| {
            if self.pods.is_empty() { self.in_flight.storage(&node.metadata.name, class) } else { Default::default() }
        };
        needs.flaws_of(node, taken).next().map(|flaw| flaw.to_string())
    }
}

/// For a claim whose pod is not known yet: that pod may tolerate a taint, but more likely does not.
fn fit_for_any_pod(Node { spec, .. }: &Node) -> Fit {
    match (spec.unschedulable, spec.taints.is_empty()) {
        (true, _) => Fit::Uncordoned,
        (false, false) => Fit::WithRoom,
        (false, true) => Fit::Now,
    }
}
