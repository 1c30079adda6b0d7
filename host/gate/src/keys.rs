//! Puts a source's place into the label keys that the scheduler and the autoscalers understand.

use berth_model::{HOSTNAME_LABEL, Node, Operator, Requirement, label_alias};

use crate::context::Context;
use crate::listing::{hostname, matches};
use crate::terms::{self, Term};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// ORed terms that mean the same as the requirement.
pub(crate) fn as_nodes_carry(context: &Context, requirement: Requirement) -> Vec<Term> {
    match label_alias(&requirement.key) {
        Some(alias) => with_alias(context, requirement, alias),
        None if requirement.operator() == Operator::In && is_zone_key(context, &requirement.key) => {
            vec![terms::of_labels([Requirement { key: ZONE_LABEL.into(), ..requirement }])]
        }
        None => vec![terms::of_labels([requirement])],
    }
}

/// Whether a driver's key always has the standard zone key's value. An autoscaler may not know the driver's key, and
/// GKE Autopilot refuses it.
fn is_zone_key(context: &Context, key: &str) -> bool {
    let agrees =
        |Node { metadata, .. }: &Node| Some(Some(metadata.labels.get(key)?) == metadata.labels.get(ZONE_LABEL));
    let mut verdicts = context.nodes().filter_map(agrees).peekable();
    !context.cluster.is_per_node_key(key) && verdicts.peek().is_some() && verdicts.all(|agrees| agrees)
}

/// NodeAffinity does not treat the legacy zone and region labels as aliases, so use the keys that nodes have.
fn with_alias(context: &Context, requirement: Requirement, alias: &str) -> Vec<Term> {
    let other = Requirement { key: alias.into(), ..requirement.clone() };
    // A label that a node lacks passes a negative requirement, so both must hold.
    if requirement.accepts(None) {
        return vec![terms::of_labels([requirement, other])];
    }
    let (current, legacy) = if alias.starts_with("topology.") { (other, requirement) } else { (requirement, other) };
    let has = |node: &Node, form: &Requirement| node.metadata.labels.get(&form.key).is_some();
    let lacks_current = |node: &Node| !has(node, &current) && legacy.matches(&node.metadata.labels);
    let needs_legacy = context.cluster.candidates(&terms::of_labels([legacy.clone()])).any(lacks_current);
    let has_current =
        context.cluster.count_labelled(&current.key) > 0 || context.cluster.count_labelled(&legacy.key) == 0;
    let forms = has_current.then_some(current).into_iter().chain((needs_legacy || !has_current).then_some(legacy));
    forms.map(|form| terms::of_labels([form])).collect()
}

/// Adds the hostnames to a term that lists nodes by another label. cluster-autoscaler copies every other label to the
/// node that it imagines, and would add node after node.
pub(crate) fn with_hostnames(context: &Context, term: Term) -> Term {
    let listing = term.match_expressions.iter().filter(|wanted| wanted.operator() == Operator::In);
    let keys =
        Vec::from_iter(listing.map(|wanted| wanted.key.as_str()).filter(|key| context.cluster.is_per_node_key(key)));
    if keys.is_empty() || keys.contains(&HOSTNAME_LABEL) {
        return term;
    }
    let hostnames: Option<Vec<&str>> =
        context.cluster.candidates(&term).filter(|node| matches(&term, node)).map(hostname).collect();
    match hostnames.filter(|names| !names.is_empty()) {
        Some(names) => terms::both(&term, &terms::of_labels([terms::requirement(HOSTNAME_LABEL, Operator::In, names)])),
        None => term,
    }
}
