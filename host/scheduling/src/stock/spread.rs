//! PodTopologySpread's filter.

use std::collections::HashMap;

use berth_model::{LabelSelector, Labels, Node, Pod, SpreadConstraint};

use super::placed::Placed;
use super::{affinity, taints};
use crate::Obstacle;

pub(crate) const NAME: &str = "PodTopologySpread";

pub(super) struct Spread<'a>(Vec<Counts<'a>>);

struct Counts<'a> {
    constraint: &'a SpreadConstraint,
    /// The matching pods in each domain that counts.
    by_domain: HashMap<&'a str, usize>,
    fewest: usize,
    matches_itself: bool,
}

impl<'a> Spread<'a> {
    pub(super) fn of(placed: Placed<'a>, pod: &'a Pod) -> Self {
        Self(required(pod).map(|constraint| Counts::new(placed, pod, constraint)).collect())
    }

    pub(super) fn violations(&self, node: &Node) -> Vec<Obstacle<'a>> {
        let violation = |&Counts { constraint, ref by_domain, fewest, matches_itself }: &Counts<'a>| {
            let Some(domain) = node.metadata.labels.get(&constraint.topology_key) else {
                return Some(Obstacle::SpreadLabelMissing(constraint));
            };
            let skew = (by_domain.get(domain).unwrap_or(&0) + usize::from(matches_itself)).saturating_sub(fewest);
            (skew > usize::try_from(constraint.max_skew).unwrap_or(0)).then_some(Obstacle::Skew { constraint, skew })
        };
        self.0.iter().filter_map(violation).collect()
    }
}

impl<'a> Counts<'a> {
    fn new(placed: Placed<'a>, pod: &'a Pod, constraint: &'a SpreadConstraint) -> Self {
        let domain_of = |node: &'a Node| {
            let labels = &node.metadata.labels;
            let counts = required(pod).all(|each| labels.get(&each.topology_key).is_some())
                && (&*constraint.node_affinity_policy == "Ignore" || affinity::allows(pod, node))
                && (&*constraint.node_taints_policy != "Honor" || taints::tolerates(pod, node));
            labels.get(&constraint.topology_key).filter(|_| counts)
        };
        let mut by_domain: HashMap<_, _> =
            placed.cluster.all().filter_map(domain_of).map(|domain| (domain, 0)).collect();
        // A selector that says nothing counts no pod.
        let is_empty = constraint.label_selector == Some(LabelSelector::default())
            && constraint.match_label_keys.iter().all(|key| pod.metadata.labels.get(key).is_none());
        let is_counted = |other: &Pod| {
            !is_empty && !other.metadata.is_being_deleted() && selects(pod, constraint, &other.metadata.labels)
        };
        let counted = placed.matching(Some(&pod.metadata.namespace), is_counted);
        for domain in counted.into_iter().filter_map(|(_, node)| domain_of(node)) {
            *by_domain.entry(domain).or_default() += 1;
        }
        let has_enough = by_domain.len() >= usize::try_from(constraint.min_domains).unwrap_or(0);
        let fewest = by_domain.values().copied().min().filter(|_| has_enough).unwrap_or(0);
        Self { constraint, by_domain, fewest, matches_itself: selects(pod, constraint, &pod.metadata.labels) }
    }
}

pub(crate) fn required(pod: &Pod) -> impl Iterator<Item = &SpreadConstraint> {
    pod.spec.topology_spread_constraints.iter().filter(|constraint| &*constraint.when_unsatisfiable == "DoNotSchedule")
}

pub(crate) fn selects(pod: &Pod, constraint: &SpreadConstraint, labels: &Labels) -> bool {
    let agrees = |key: &String| pod.metadata.labels.get(key).is_none_or(|own| labels.get(key) == Some(own));
    constraint.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
        && constraint.match_label_keys.iter().all(agrees)
}
