//! InterPodAffinity's filter.

use std::collections::BTreeMap;

use berth_cluster::Cluster;
use berth_model::{Labels, Namespace, Node, Pod, PodAffinityTerm};

use super::placed::Placed;
use crate::Obstacle;

pub(crate) const NAME: &str = "InterPodAffinity";
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// One of the pods in each domain, by the topology key and its value.
#[derive(Default)]
struct PodsByDomain<'a>(BTreeMap<&'a str, BTreeMap<&'a str, &'a Pod>>);

impl<'a> PodsByDomain<'a> {
    fn add(&mut self, term: &'a PodAffinityTerm, (pod, node): (&'a Pod, &'a Node)) {
        if let Some(value) = node.metadata.labels.get(&term.topology_key) {
            self.0.entry(&term.topology_key).or_default().entry(value).or_insert(pod);
        }
    }

    fn near(&self, node: &Node) -> impl Iterator<Item = (&'a str, &'a Pod)> {
        self.0.iter().filter_map(|(&key, by_value)| Some((key, *by_value.get(node.metadata.labels.get(key)?)?)))
    }
}

pub(super) struct Domains<'a> {
    terms: &'a [PodAffinityTerm],
    /// No pod matches the terms but the pod itself, which may then start the group anywhere.
    is_first: bool,
    sought: PodsByDomain<'a>,
    avoided: PodsByDomain<'a>,
    repelling: PodsByDomain<'a>,
}

impl<'a> Domains<'a> {
    pub(super) fn of(placed: Placed<'a>, pod: &'a Pod) -> Self {
        let (cluster, terms) = (placed.cluster, required_affinity(pod));
        let [mut sought, mut avoided, mut repelling] = <[PodsByDomain; 3]>::default();
        let matches_all = |other: &Pod| terms.iter().all(|term| selects(cluster, pod, term, other));
        for other in terms.first().into_iter().flat_map(|term| placed.matching(only_namespace(pod, term), matches_all))
        {
            terms.iter().for_each(|term| sought.add(term, other));
        }
        for term in pod.required_anti_affinity() {
            let others = placed.matching(only_namespace(pod, term), |other| selects(cluster, pod, term, other));
            others.into_iter().for_each(|other| avoided.add(term, other));
        }
        let repels = |owner: &Pod, term: &PodAffinityTerm| selects(cluster, owner, term, pod);
        for (owner, node) in
            placed.with_anti_affinity(|owner| owner.required_anti_affinity().iter().any(|term| repels(owner, term)))
        {
            let terms = owner.required_anti_affinity().iter().filter(|term| repels(owner, term));
            terms.for_each(|term| repelling.add(term, (owner, node)));
        }
        Self { terms, is_first: sought.0.is_empty() && matches_all(pod), sought, avoided, repelling }
    }

    pub(super) fn violations(&self, node: &Node) -> Vec<Obstacle<'a>> {
        let is_met = |term: &PodAffinityTerm| {
            self.is_first && node.metadata.labels.get(&term.topology_key).is_some()
                || self.sought.near(node).any(|(key, _)| key == term.topology_key)
        };
        let unmet = self.terms.iter().filter(|term| !is_met(term)).map(Obstacle::PodAffinity);
        let avoided = self.avoided.near(node).map(|(key, other)| Obstacle::PodAntiAffinity { key, other });
        let repelled = self.repelling.near(node).map(|(key, other)| Obstacle::Repelled { key, other });
        unmet.chain(avoided).chain(repelled).collect()
    }
}

pub(crate) fn required_affinity(pod: &Pod) -> &[PodAffinityTerm] {
    pod.spec.affinity.as_ref().map_or(&[], |affinity| &affinity.pod_affinity.required)
}

/// Whether the term goes by a label of namespaces that only their objects show.
pub(crate) fn needs_namespaces(term: &PodAffinityTerm) -> bool {
    term.namespace_selector.as_ref().is_some_and(|selector| {
        let keys = selector.match_expressions.iter().map(|requirement| requirement.key.as_str());
        keys.chain(selector.match_labels.iter().map(|(key, _)| key)).any(|key| key != NAMESPACE_NAME)
    })
}

fn only_namespace<'a>(owner: &'a Pod, term: &PodAffinityTerm) -> Option<&'a str> {
    (term.namespaces.is_empty() && term.namespace_selector.is_none()).then_some(&owner.metadata.namespace)
}

/// Whether a term of `owner` is about `pod`.
pub fn selects(cluster: &Cluster, owner: &Pod, term: &PodAffinityTerm, pod: &Pod) -> bool {
    let (own, labels, namespace) = (&owner.metadata.labels, &pod.metadata.labels, &pod.metadata.namespace);
    let agree = |keys: &[String], wanted: bool| {
        keys.iter().all(|key| own.get(key).is_none_or(|value| (labels.get(key) == Some(value)) == wanted))
    };
    let is_in_scope = || match (only_namespace(owner, term), &term.namespace_selector) {
        (Some(only), _) => only == namespace,
        _ if term.namespaces.contains(namespace) => true,
        (None, selector) => selector.as_ref().is_some_and(|selector| selector.matches(&labels_of(cluster, namespace))),
    };
    term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
        // The API server adds these keys to the selector when it creates the pod.
        && (owner.metadata.is_from_server() || agree(&term.match_label_keys, true) && agree(&term.mismatch_label_keys, false))
        && is_in_scope()
}

fn labels_of(cluster: &Cluster, namespace: &str) -> Labels {
    let stated = cluster.get::<Namespace>("", namespace).into_iter().flat_map(|found| found.metadata.labels.iter());
    stated.chain([(NAMESPACE_NAME, namespace)]).collect()
}
