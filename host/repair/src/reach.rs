//! Asks the guest where a claim's volume can be made.

use std::collections::btree_map::Entry;

use berth_cluster::{Cluster, Mismatch, Typed};
use berth_core::{Attempt, CallError, Effect, Evidence, Finding, Guest, Question, Verdict};
use berth_model::{Claim, Node, Pod, Source, SourceKind};
use serde_json::json;

use crate::case::Case;
use crate::{Decision, Repair};

pub(crate) enum Reach {
    Yes,
    /// With the guest's words on where the source is.
    No(String),
    /// The guest holds the claim or has failed, for this reason.
    Unknown(String),
}

/// The nodes that reach a source.
pub(crate) struct InReach<'a> {
    pub(crate) nodes: Vec<&'a Node>,
    /// The guest's words on where the source is.
    pub(crate) summary: String,
    /// Whether that is a zone or other domain, to which a node could be added.
    pub(crate) is_domain: bool,
}

/// What the guest has against making the claim's volume, on its selected node or on any.
pub(crate) enum GuestRefusal {
    Held(Evidence),
    /// With the guest's words on where the source is.
    NoNode(String),
    /// With the guest's words on where the source is.
    WrongNode(String),
}

pub(crate) fn ask(case: &Case, node: &Node, decision: &mut Decision) -> Reach {
    // Without redirect, nothing would give a released Immediate claim a better node.
    if !case.waits_for_consumer() && !case.settings.allows(Repair::Redirect) {
        return Reach::Yes;
    }
    let reach = answer(case, decision).and_then(|attempt| {
        Ok(match (&attempt.verdict, attempt.reasons(case.guest, &[node])?.pop().flatten()) {
            (_, None) => Reach::Yes,
            (Verdict::Hold(_), Some(reason)) => Reach::Unknown(reason.to_string()),
            (_, Some(reason)) => Reach::No(summary(attempt).unwrap_or(&reason).into()),
        })
    });
    reach.unwrap_or_else(|error| Reach::Unknown(error.to_string()))
}

/// Whether the claim must be kept from the Available volumes. If the guest fails, that is the safe answer.
pub(crate) fn is_copy(case: &Case, decision: &mut Decision) -> bool {
    case.cluster.needs_source(case.claim)
        && answer(case, decision).ok().is_none_or(|attempt| attempt.copies().next().is_some())
}

/// `None` if the guest rules out no node, holds the claim or fails.
pub(crate) fn nodes_in_reach<'a>(case: &Case<'a>, decision: &mut Decision) -> Option<InReach<'a>> {
    in_reach(case, answer(case, decision).ok()?).ok()?
}

/// The nodes at the source of a copy that only prefers them.
pub(crate) fn preferred_nodes<'a>(case: &Case<'a>, decision: &mut Decision) -> Option<InReach<'a>> {
    let attempt = answer(case, decision).ok()?;
    let source = attempt.findings.iter().filter(|finding| finding.is_copy).find_map(Finding::preferred)?;
    let nodes = attempt
        .accepted(case.guest, Some(source), case.cluster.all())
        .and_then(|nodes| attempt.accepted(case.guest, None, nodes));
    let summary = source.nodes().map_or("the guest does not say where".into(), ToString::to_string);
    Some(InReach { nodes: nodes.ok()?, summary, is_domain: !case.cluster.lists_nodes(source) })
}

/// The nodes that an answer of `locate` allows, or `None` if it rules out none.
pub(crate) fn allowed_nodes<'a>(
    cluster: &'a Cluster,
    guest: &dyn Guest,
    attempt: &Attempt,
) -> Result<Option<Vec<&'a Node>>, CallError> {
    let plan = attempt.plan().filter(|plan| plan.filters);
    plan.map(|plan| attempt.accepted(guest, None, cluster.nodes_among(plan.candidates.as_deref()))).transpose()
}

fn in_reach<'a>(case: &Case<'a>, attempt: &Attempt) -> Result<Option<InReach<'a>>, CallError> {
    let Some(nodes) = allowed_nodes(case.cluster, case.guest, attempt)? else { return Ok(None) };
    let is_domain = !attempt.findings.iter().filter_map(Finding::required).any(|it| case.cluster.lists_nodes(it));
    Ok(Some(InReach { nodes, summary: summary(attempt).unwrap_or("the guest does not say where").into(), is_domain }))
}

pub(crate) fn objection(case: &Case) -> Result<Option<GuestRefusal>, CallError> {
    let attempt = locate(case, case.pods().take(1))?;
    if let Some(held) = attempt.findings.iter().find(|finding| finding.effect == Effect::Held) {
        return Ok(Some(GuestRefusal::Held(held.evidence.clone())));
    }
    let selected = case.claim.selected_node().and_then(|name| case.node(name));
    Ok(in_reach(case, &attempt)?.and_then(|InReach { nodes, summary, .. }| match selected {
        _ if nodes.is_empty() => case.cluster.all::<Node>().next().map(|_| GuestRefusal::NoNode(summary)),
        Some(selected) if nodes.iter().all(|node| node.metadata.name != selected.metadata.name) => {
            Some(GuestRefusal::WrongNode(summary))
        }
        _ => None,
    }))
}

/// How the claim differs from the source that the guest finds, which may be behind a populator or a grant.
pub(crate) fn mismatch(case: &Case) -> Option<Mismatch> {
    let link = locate(case, []).ok()?.findings.into_iter().find_map(|finding| finding.evidence.source)?;
    let source = Source { kind: SourceKind::named(&link.kind)?, namespace: &link.namespace, name: &link.name };
    case.cluster.mismatch_with_source(case.claim, source)
}

/// Whether the guest holds the claim even beside the other claims of these pods, of which one may be its source.
pub(crate) fn is_held_in<'a>(case: &Case, pods: impl IntoIterator<Item = &'a Pod>) -> bool {
    locate(case, pods).ok().is_none_or(|attempt| matches!(attempt.verdict, Verdict::Hold(_)))
}

/// The guest is asked once for each claim in a decision, which keeps the answer for what that has read.
fn answer<'d>(case: &Case, decision: &'d mut Decision) -> Result<&'d Attempt, CallError> {
    Ok(match decision.answers.entry(case.claim.metadata.name.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(locate(case, [])?),
    })
}

fn locate<'a>(case: &Case, pods: impl IntoIterator<Item = &'a Pod>) -> Result<Attempt, CallError> {
    let mut beside = Vec::from_iter(pods.into_iter().flat_map(Pod::claims).map(|mounted| mounted.name));
    beside.sort();
    beside.dedup();
    // A claim that is being admitted is not stored yet, though an earlier one of its name may be.
    let stored = case.cluster.object(&Claim::KIND.resource, &case.claim.metadata.namespace, &case.claim.metadata.name);
    let stored = stored.filter(|object| object.as_typed() == Some(case.claim));
    let json = &stored.map_or_else(|| json!(case.claim).to_string(), |object| object.json().into());
    case.guest.locate(Question::Claim { json, beside: &beside }, case.cluster.clone())
}

fn summary(attempt: &Attempt) -> Option<&str> {
    attempt.plan().map(|plan| plan.summary.trim_end_matches('.')).filter(|text| !text.is_empty())
}
