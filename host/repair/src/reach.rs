//! Asks the guest whether a node can reach a claim's source.

use std::sync::Arc;

use berth_cluster::{Typed, project};
use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Metadata, Node, is_node_label};
use berth_runtime::{Attempt, CallError, Effect, Verdict};
use serde_json::{Value, json};

use crate::case::Case;
use crate::{Decision, Overlay, Repair};

pub(crate) enum Reach {
    Yes,
    /// With the guest's words on where the source is.
    No(String),
    /// The guest holds the pod or has failed, for this reason.
    Unknown(String),
}

/// Where a copy must be made, if that is a place that can hold several nodes.
pub(crate) struct SharedPlace {
    pub(crate) summary: String,
    pub(crate) has_node: bool,
}

pub(crate) fn ask(case: &Case, node: &Node, decision: &mut Decision) -> Reach {
    let reach = probe(case, node).and_then(|attempt| {
        let reach = judge(case, &attempt, node);
        decision.probes.push(attempt);
        reach
    });
    reach.unwrap_or_else(|error| Reach::Unknown(error.to_string()))
}

pub(crate) fn shared_place(case: &Case, decision: &mut Decision) -> Option<SharedPlace> {
    let nodes = || case.cluster.all::<Node>();
    let attempt = probe(case, nodes().next()?).ok()?;
    let names_nodes = |key: &String| {
        is_node_label(key) || nodes().any(|node| node.metadata.labels.get(key) == Some(&node.metadata.name))
    };
    let plan =
        attempt.plan().filter(|plan| plan.filters && !plan.reads.name && !plan.reads.labels.iter().any(names_nodes));
    let place = plan.map(|plan| SharedPlace {
        summary: plan.summary.trim_end_matches('.').into(),
        has_node: nodes().any(|node| !matches!(judge(case, &attempt, node), Ok(Reach::No(_)))),
    });
    decision.probes.push(attempt);
    place
}

/// The nodes that reach the source, and the guest's words on where that is. Absent if it names no place.
pub(crate) fn nodes_in_reach<'a>(case: &Case<'a>, decision: &mut Decision) -> Option<(Vec<&'a Node>, String)> {
    let attempt = probe(case, case.cluster.all().next()?).ok()?;
    let found = attempt.plan().filter(|plan| plan.filters).map(|plan| {
        let mut nodes: Vec<&Node> = match &plan.candidates {
            Some(names) => names.iter().filter_map(|name| case.node(name)).collect(),
            None => case.cluster.all().collect(),
        };
        nodes.retain(|node| matches!(judge(case, &attempt, node), Ok(Reach::Yes)));
        (nodes, plan.summary.trim_end_matches('.').into())
    });
    decision.probes.push(attempt);
    found
}

fn probe(case: &Case, node: &Node) -> Result<Attempt, CallError> {
    let claim = &case.claim.metadata;
    let pod = pod_with(&claim.namespace, [claim.name.clone()]);
    // With a node selected and none rejected, only its source can rule a node out.
    let kept = claim.annotations.iter().filter(|(key, _)| *key != REJECTED_NODES);
    let annotations = kept.chain([(SELECTED_NODE, node.metadata.name.as_str())]).collect();
    let stored = case.cluster.object(&Claim::KIND.resource, &claim.namespace, &claim.name);
    let mut shown =
        stored.map(|object| object.to_value()).filter(Value::is_object).unwrap_or_else(|| json!(case.claim));
    shown["metadata"] = json!(Metadata { annotations, ..claim.clone() });
    let mut view = Overlay::of_claims(case.cluster, vec![shown]);
    if case.settings.allows(Repair::Redirect) {
        view = view.with_delayed(case.claim.class_name());
    }
    case.plugin.pre_filter(pod.as_bytes(), Arc::new(view))
}

/// Whether the guest holds the claim even in a pod that has these others, of which one may be its source.
pub(crate) fn is_held_beside(case: &Case, claims: impl IntoIterator<Item = String>) -> bool {
    let claim = &case.claim.metadata;
    let chains = case.plugin.explain(pod_with(&claim.namespace, claims).as_bytes(), case.cluster.clone());
    chains.map_or(true, |chains| {
        chains
            .iter()
            .any(|chain| chain.effect == Effect::Held && chain.links.get(1).is_none_or(|link| link.name == claim.name))
    })
}

/// A pod that has nothing but these claims.
pub(crate) fn pod_with(namespace: &str, claims: impl IntoIterator<Item = String>) -> String {
    let volume = |claim: String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    let volumes: Vec<_> = claims.into_iter().map(volume).collect();
    json!({"metadata": {"namespace": namespace, "name": "berth-probe"}, "spec": {"volumes": volumes}}).to_string()
}

fn judge(case: &Case, attempt: &Attempt, node: &Node) -> Result<Reach, CallError> {
    Ok(match attempt.verdict() {
        Verdict::Skip => Reach::Yes,
        Verdict::Hold(reason) => Reach::Unknown(reason.clone()),
        Verdict::Proceed(plan) => match case.plugin.filter(attempt, &project(&plan.reads, node))? {
            None => Reach::Yes,
            Some(reason) if plan.summary.is_empty() => Reach::No(reason),
            Some(_) => Reach::No(plan.summary.trim_end_matches('.').into()),
        },
    })
}
