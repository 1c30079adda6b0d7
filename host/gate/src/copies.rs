//! Gives a pod's copies their node, and keeps the gate until they are bound.
//!
//! The volumes then lead the scheduler, autoscalers and backup tools to the right place, with no change to the pod. A
//! claim that has its node is also safe from being bound to an Available volume.

use std::collections::BTreeMap;

use berth_cluster::{Cluster, NewEvent, Patch};
use berth_core::{Attempt, Constraint, Finding};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Node, NodeSet, Pod, SourceKind, Volume, excerpt};
use berth_scheduling::{Binding, Chooser, Fit, Premises};
use serde_json::json;

use crate::Kept;
use crate::context::Context;

/// The writes that give a pod's claims one node.
#[derive(Clone, Debug)]
pub struct Selection {
    pub node: String,
    /// To be made in this order. The copies come last, so that what is left of an interrupted selection is done later.
    pub patches: Vec<Patch>,
    pub events: Vec<NewEvent>,
}

/// The copies among the claims that an Available volume fits.
pub fn exposed<'a>(cluster: &'a Cluster, attempt: &Attempt, claims: impl Iterator<Item = &'a Claim>) -> Vec<&'a Claim> {
    let is_copy = |claim: &Claim| attempt.copies().any(|name| name == claim.metadata.name);
    claims.filter(|claim| is_copy(claim) && cluster.any_available_volume(claim).is_some()).collect()
}

/// A pod's copies that have no node yet.
struct Open<'a> {
    all: Vec<&'a Claim>,
    /// The copies that can be made only in some places, of which none is better than another.
    tied: Vec<&'a Claim>,
    /// What ties them.
    constraints: Vec<&'a Constraint>,
}

/// `None` if the scheduler is to choose, since the choice matters or only a node that is yet to be added can suit.
pub(crate) fn select(context: &Context, is_starving: bool) -> Result<Option<Selection>, Kept> {
    let Context { cluster, guest, attempt, pod, .. } = *context;
    let copies = BTreeMap::from_iter(
        attempt.copies().filter_map(|name| Some((name, cluster.get::<Claim>(&pod.metadata.namespace, name)?))),
    );
    let under_way = copies.iter().find_map(|(name, claim)| Some((name, excerpt(claim.selected_node()?, 253))));
    // A hand-back would leave a pod that is let go now with nothing to guide it.
    let leave = || {
        under_way
            .as_ref()
            .map_or(Ok(None), |(name, node)| Err(Kept::Copy(format!("claim {name} is being made on {node}"))))
    };
    let open = Open::of(context, copies.values().copied().filter(|claim| claim.selected_node().is_none()).collect());
    let is_exposed = || !context.is_served && !exposed(cluster, attempt, open.all.iter().copied()).is_empty();
    let Some(Claim { metadata: first, .. }) = open.tied.first().or_else(|| open.all.first().filter(|_| is_exposed()))
    else {
        return leave();
    };
    let needs_node = format!("claim {} needs a node", first.name);
    if let Some(other) = pod.other_gate() {
        return Err(Kept::Gate(format!("{needs_node}, but the gate {other} may still change the pod")));
    }

    let sharers = open.all.iter().flat_map(|claim| cluster.pods_using(claim)).filter(|other| other.is_active());
    let chooser = Chooser::new(cluster, Some(guest), [pod].into_iter().chain(sharers), Premises::default())?;
    if let Some(why) = &chooser.held {
        return Err(Kept::Object(format!("{needs_node}, but {why}")));
    }
    let nodes = chooser.accepted(None)?;
    let is_in_one_place = !open.tied.is_empty() && !has_several_places(&chooser, &nodes, &open.constraints);
    if !is_in_one_place && !is_exposed() {
        return leave();
    }
    let is_on_nodes = open.constraints.iter().any(|constraint| cluster.lists_nodes(constraint));
    let is_in_domain = !open.tied.is_empty() && !is_on_nodes;
    let select =
        |node, copies: &[&Claim]| Ok(Some(writes(context, node, &chooser.bindings(node), copies, !is_in_one_place)));
    match chooser.choose(&nodes, &pod.metadata.name, if is_in_domain { Fit::WithRoom } else { Fit::ByPreemption })? {
        Some((node, Fit::Now | Fit::ByPreemption)) => select(node, &open.all),
        // The volume then tells an autoscaler where to make room. No other claim may tie the pod to this full node.
        Some((node, Fit::WithRoom)) if is_in_domain => {
            Ok(Some(writes(context, node, &chooser.bindings(node), &open.tied, false)))
        }
        _ if under_way.is_some() => leave(),
        Some((node, Fit::WithRoom)) if is_on_nodes && !is_starving => Err(Kept::Room(
            format!("{needs_node}, but {}", chooser.why_not(node)),
            is_in_one_place.then(|| node.metadata.name.clone()),
        )),
        Some((node, Fit::WithRoom)) if is_on_nodes && is_exposed() => select(node, &open.all),
        Some((_, Fit::WithRoom)) => Ok(None),
        _ if !is_on_nodes && !attempt.findings.iter().any(is_temporary) => Ok(None),
        Some((node, _)) => Err(Kept::Unfit(format!("{needs_node}, but {}", chooser.why_not(node)))),
        None => Err(context.no_node()),
    }
}

impl<'a> Open<'a> {
    fn of(context: &Context<'a>, all: Vec<&'a Claim>) -> Self {
        let (mut tied, mut constraints) = (Vec::new(), Vec::new());
        for &claim in &all {
            let own = || {
                context
                    .attempt
                    .findings
                    .iter()
                    .filter(|found| found.is_copy && found.claim.as_ref() == Some(&claim.metadata.name))
            };
            if own().any(|found| found.required().is_some()) && own().all(|found| found.preferred().is_none()) {
                tied.push(claim);
                constraints.extend(own().filter_map(Finding::required));
            }
        }
        Self { all, tied, constraints }
    }
}

/// Whether nodes in two different places suit the pods, apart from room.
fn has_several_places<'a>(chooser: &Chooser<'a>, nodes: &[&'a Node], constraints: &[&Constraint]) -> bool {
    let keys: Option<Vec<_>> =
        constraints.iter().map(|constraint| constraint.nodes().filter(|set| !set.terms().is_empty())).collect();
    let keys = keys.map(|sets| {
        Vec::from_iter(sets.into_iter().flat_map(|set| set.terms().iter().flatten()).map(|wanted| &wanted.key))
    });
    let place_of = |Node { metadata, .. }: &'a Node| match &keys {
        Some(keys) => {
            keys.iter().map(|key| berth_model::with_alias(key).find_map(|key| metadata.labels.get(key))).collect()
        }
        None => vec![Some(metadata.name.as_str())],
    };
    let suits = |node: &&&'a Node| chooser.fit(node) <= Fit::WithRoom;
    let elsewhere = |here: &'a Node| {
        let place = place_of(here);
        nodes.iter().filter(move |node| place_of(node) != place)
    };
    // Most constraints name one place, which takes no judging to see.
    nodes.first().is_some_and(|first| elsewhere(first).next().is_some())
        && nodes.iter().find(suits).is_some_and(|suitable| elsewhere(suitable).any(|node| suits(&node)))
}

/// Whether the finding rules out a node only for a while.
fn is_temporary(finding: &Finding) -> bool {
    matches!(finding.required(), Some(Constraint::Nodes(NodeSet::Except { temporary, .. })) if !temporary.is_empty())
}

/// The pod's other claims are left to its scheduler, unless they are the source of one of the copies. With
/// `takes_all` the node is Berth's own choice, which they may be the reason for.
fn writes(
    &Context { cluster, pod, .. }: &Context,
    node: &Node,
    bindings: &[Binding],
    copies: &[&Claim],
    takes_all: bool,
) -> Selection {
    let node = node.metadata.name.clone();
    let is_source = |name: &str| {
        copies
            .iter()
            .filter_map(|copy| copy.source())
            .any(|source| source.kind == SourceKind::Claim && source.name == name)
    };
    let mut claims = Vec::from_iter(bindings.iter().filter_map(|Binding { claim: name, volume }| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, name)?;
        let is_copy = copies.iter().any(|copy| copy.metadata.name == *name);
        let is_open = claim.selected_node().is_none() && cluster.fitting_reserved_volumes(claim).next().is_none();
        let volume = volume.as_ref().and_then(|name| cluster.get::<Volume>("", name));
        (is_open && (is_copy || takes_all || is_source(name))).then_some((is_copy, claim, volume))
    }));
    claims.sort_by_key(|(is_copy, ..)| *is_copy);
    let (mut patches, mut events) = (Vec::new(), Vec::new());
    for (is_copy, claim, volume) in claims {
        let (patch, reason, what) = match volume {
            Some(volume) => (
                Patch::reserve(volume, claim),
                "VolumeReserved",
                format!("Reserved the volume {}", volume.metadata.name),
            ),
            None => {
                let patch = Patch::annotate::<Claim>(&claim.metadata, json!({SELECTED_NODE: node}));
                (patch, "NodeSelected", format!("Selected the node {node}"))
            }
        };
        let message = format!("{what} for the pod {}, whose gate stays until its copies are made", pod.metadata.name);
        patches.push(patch);
        events.push(NewEvent::normal::<Claim>(&claim.metadata, reason, &message));
        events.extend(cluster.passed_over(claim).filter(|_| is_copy));
    }
    Selection { node, patches, events }
}

/// The Warnings for a pod whose gate is lifted although [`select`] found no node.
pub(crate) fn risks(&Context { cluster, attempt, pod, is_served, .. }: &Context) -> Vec<NewEvent> {
    let warning = |claim: &Claim| {
        let (name, volume) = (&claim.metadata.name, &cluster.any_available_volume(claim)?.metadata.name);
        let message = format!(
            "No node suits the pod yet, so the scheduler will choose one. It may then bind claim {name} to an \
             Available volume such as {volume}, which lacks the source's data. To be safe, recreate the pod once a \
             node suits it"
        );
        Some(NewEvent::warning::<Pod>(&pod.metadata, "MayBindWithoutSource", &message))
    };
    exposed(cluster, attempt, cluster.claims_of(pod).filter(|_| !is_served)).into_iter().filter_map(warning).collect()
}
