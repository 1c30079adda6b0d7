//! Asks the guest whether a node can reach a claim's source.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Mismatch, Typed, project};
use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Metadata, Node, Pod, Source, SourceKind, is_node_label};
use berth_runtime::{Attempt, CallError, Chain, Effect, Lookup, Verdict};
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

/// What the guest has against making the claim's volume, on its selected node or on any.
pub(crate) enum GuestRefusal {
    Held {
        reason: String,
        advice: String,
    },
    /// Each with the guest's words on where the source is.
    NoNode(String),
    WrongNode(String),
}

pub(crate) fn objection(case: &Case) -> Result<Option<GuestRefusal>, CallError> {
    let nodes = || case.cluster.all::<Node>();
    let selected = case.claim.selected_node().and_then(|name| case.node(name));
    let Some(node) = selected.or(nodes().next()) else { return Ok(None) };
    let attempt = probe(case, node)?;
    let place = match judge(case, &attempt, node)? {
        Reach::Yes => return Ok(None),
        Reach::Unknown(_) => {
            let beside = case.pods().take(1).flat_map(Pod::claims).map(|mounted| mounted.name);
            let held = hold_beside(case, beside.chain([case.claim.metadata.name.clone()]), Arc::new(view(case, node)))?;
            return Ok(held.map(|chain| GuestRefusal::Held { reason: chain.rule, advice: chain.advice }));
        }
        Reach::No(place) => place,
    };
    let reaches = |node: &Node| matches!(judge(case, &attempt, node), Ok(Reach::Yes));
    let has_node = match attempt.plan().and_then(|plan| plan.candidates.as_ref()) {
        Some(names) => names.iter().filter_map(|name| case.node(name)).any(reaches),
        None => nodes().any(reaches),
    };
    Ok(if has_node { selected.map(|_| GuestRefusal::WrongNode(place)) } else { Some(GuestRefusal::NoNode(place)) })
}

/// How the claim differs from the source that the guest finds, which may be behind a populator or a grant.
pub(crate) fn mismatch(case: &Case) -> Option<Mismatch> {
    let (claim, view) = (&case.claim.metadata, view(case, case.cluster.all().next()?));
    let chains =
        case.plugin.explain(pod_with(&claim.namespace, [claim.name.clone()]).as_bytes(), Arc::new(view)).ok()?;
    // The first two links are the pod and the claim.
    let source = chains.iter().flat_map(|chain| chain.links.iter().skip(2)).find_map(|link| {
        Some(Source { kind: SourceKind::named(&link.kind)?, namespace: &link.namespace, name: &link.name })
    })?;
    case.cluster.mismatch_with_source(case.claim, source)
}

fn probe(case: &Case, node: &Node) -> Result<Attempt, CallError> {
    let claim = &case.claim.metadata;
    case.plugin.pre_filter(pod_with(&claim.namespace, [claim.name.clone()]).as_bytes(), Arc::new(view(case, node)))
}

/// With a node selected and none rejected, only the claim's source can rule a node out.
fn view(case: &Case, node: &Node) -> Overlay {
    let claim = &case.claim.metadata;
    let kept = claim.annotations.iter().filter(|(key, _)| *key != REJECTED_NODES);
    let annotations = kept.chain([(SELECTED_NODE, node.metadata.name.as_str())]).collect();
    let stored = case.cluster.object(&Claim::KIND.resource, &claim.namespace, &claim.name);
    let mut shown =
        stored.map(|object| object.to_value()).filter(Value::is_object).unwrap_or_else(|| json!(case.claim));
    shown["metadata"] = json!(Metadata { annotations, ..claim.clone() });
    let view = Overlay::of_claims(case.cluster, vec![shown]);
    if case.settings.allows(Repair::Redirect) { view.with_delayed(case.claim.class_name()) } else { view }
}

/// Whether the guest holds the claim even in a pod that has these others, of which one may be its source.
pub(crate) fn is_held_beside(case: &Case, claims: impl IntoIterator<Item = String>) -> bool {
    !matches!(hold_beside(case, claims, case.cluster.clone()), Ok(None))
}

fn hold_beside(
    case: &Case,
    claims: impl IntoIterator<Item = String>,
    view: Arc<dyn Lookup>,
) -> Result<Option<Chain>, CallError> {
    let claim = &case.claim.metadata;
    let chains = case.plugin.explain(pod_with(&claim.namespace, BTreeSet::from_iter(claims)).as_bytes(), view)?;
    let holds =
        |chain: &Chain| chain.effect == Effect::Held && chain.links.get(1).is_none_or(|link| link.name == claim.name);
    Ok(chains.into_iter().find(holds))
}

/// A pod that has nothing but these claims.
pub fn pod_with(namespace: &str, claims: impl IntoIterator<Item = String>) -> String {
    let volume = |claim: String| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    let volumes: Vec<_> = claims.into_iter().map(volume).collect();
    json!({"metadata": {"namespace": namespace, "name": berth_model::PROBE_POD}, "spec": {"volumes": volumes}})
        .to_string()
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
