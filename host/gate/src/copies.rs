//! A scheduler without Berth binds a copy to any Available volume that fits, unless the claim has its node already.
//! So the gate selects that node, and stays until the copy is bound.

use berth_cluster::{Cluster, NewEvent, Patch};
use berth_core::{Attempt, Constraint, Finding, shuffled};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, GATE, Node, NodeSet, Pod, Volume};
use berth_scheduling::{Binding, Evaluator, GUEST, Usage};
use serde_json::{Value, json};

use crate::listing::Context;
use crate::{Chosen, Kept};

/// The writes that a scheduler would make for a pod's claims on one node.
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
    claims.filter(|claim| is_copy(claim) && cluster.available_volume(claim).is_some()).collect()
}

/// `None` if the scheduler is to choose: no copy is exposed, or only a node that is yet to be added can suit the pod.
pub(crate) fn select(context: &Context, chosen: Chosen) -> Result<Option<Selection>, Kept> {
    let Context { cluster, attempt, pod, .. } = *context;
    let copies = exposed(cluster, attempt, cluster.claims_of(pod));
    let Some(name) = copies.first().map(|claim| &claim.metadata.name) else { return Ok(None) };
    let needs_node =
        format!("claim {name} needs a node, or it could be bound to an Available volume and start without its data");
    if let Some(other) = pod.spec.scheduling_gates.iter().find(|gate| gate.name != GATE) {
        return Err(Kept::Object(format!("{needs_node}, but the gate {} may still change the pod", other.name)));
    }
    // The controller does not keep the pods that an affinity could name.
    let seeks_pods = pod.spec.affinity.as_ref().is_some_and(|affinity| !affinity.pod_affinity.required.is_empty());
    let ungated = context.object.edited(|value| value["spec"]["schedulingGates"] = Value::Null);
    let ungated = ungated.map_err(|error| Kept::Failure(error.to_string()))?;
    let usage = usage(cluster, pod, chosen);
    let cycle = Evaluator::with_usage(cluster, Some(context.guest), Some(&usage)).evaluate(&ungated)?;
    // The guest holds here only for want of a node where the source is, which an autoscaler may add.
    if let Some(hold) = cycle.held.filter(|hold| hold.plugin != GUEST) {
        return Err(Kept::Object(format!("{needs_node}, but {}", hold.reason)));
    }
    let required = |claim: &Claim| {
        let own = attempt.findings.iter().filter(|finding| finding.claim.as_ref() == Some(&claim.metadata.name));
        Vec::from_iter(own.filter_map(Finding::required).map(Constraint::nodes))
    };
    let is_tied = |claim: &&Claim| required(claim).iter().any(|set| !matches!(set, Some(NodeSet::Except { .. })));
    let choice = match cycle.selected {
        Some(node) => Some((node, cycle.bindings)),
        // The copies can be made nowhere else, and their volumes then tell the scheduler and autoscalers where to make
        // room.
        None if copies.iter().all(is_tied) => {
            let cycle = berth_scheduling::evaluate_with_room(cluster, Some(context.guest), &ungated)?;
            let open = cycle
                .feasible()
                .filter(|name| cluster.get("", name).is_some_and(|node: &Node| !node.spec.unschedulable));
            let provision = |claim: &&Claim| Binding { claim: claim.metadata.name.clone(), volume: None };
            open.min_by_key(|node| shuffled(name, node))
                .map(|node| (node.to_owned(), copies.iter().map(provision).collect()))
        }
        None => None,
    };
    let selection = choice.map(|(node, bindings)| writes(context, node, &bindings, &copies));
    if let Some(selection) = selection.filter(|selection| !selection.patches.is_empty()) {
        return Ok(Some(selection));
    } else if copies.iter().all(|claim| claim.selected_node().is_some()) {
        return Err(Kept::Copy(name.clone()));
    } else if seeks_pods {
        let how = format!("annotate the claim with {SELECTED_NODE} and a node where the pod can run");
        return Err(Kept::Node(format!(
            "{needs_node}, but the gate cannot follow the pod's affinity to other pods: {how}"
        )));
    }
    let is_worth_waiting_for = |set: Option<&NodeSet>| match set {
        Some(NodeSet::Except { temporary, .. }) => !temporary.is_empty(),
        set => set.is_none_or(NodeSet::names_nodes),
    };
    match copies.iter().flat_map(|claim| required(claim)).any(is_worth_waiting_for) {
        true => Err(Kept::Node(format!("{needs_node}, but {}", cycle.message))),
        false => Ok(None),
    }
}

/// Counts the pods on nodes, and the waiting ones whose copies have a node.
fn usage(cluster: &Cluster, pod: &Pod, chosen: Chosen) -> Usage {
    let mut usage = Usage::of(cluster);
    for other in cluster.all::<Pod>().filter(|other| other.is_pending() && !std::ptr::eq(*other, pod)) {
        let selected = || cluster.claims_of(other).find_map(|claim| claim.data_source().and(claim.selected_node()));
        if let Some(node) = chosen(other).as_deref().or_else(selected) {
            usage.count(other, node);
        }
    }
    usage
}

/// The pod's other claims get the node too, since one may be a copy's source, or have its only volume there.
fn writes(&Context { cluster, pod, .. }: &Context, node: String, bindings: &[Binding], copies: &[&Claim]) -> Selection {
    let mut claims = Vec::from_iter(bindings.iter().filter_map(|Binding { claim, volume }| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, claim)?;
        let is_open = claim.selected_node().is_none() && cluster.fitting_reserved_volumes(claim).next().is_none();
        is_open
            .then(|| (copies.contains(&claim), claim, volume.as_ref().and_then(|name| cluster.get::<Volume>("", name))))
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
pub(crate) fn risks(&Context { cluster, attempt, pod, .. }: &Context) -> Vec<NewEvent> {
    let warning = |claim: &Claim| {
        let (name, volume) = (&claim.metadata.name, &cluster.available_volume(claim)?.metadata.name);
        let message = format!(
            "No node suits the pod yet, so the scheduler will choose one. It may then bind claim {name} to an \
             Available volume such as {volume}, which lacks the source's data. To be safe, recreate the pod once a \
             node suits it"
        );
        Some(NewEvent::warning::<Pod>(&pod.metadata, "MayBindWithoutSource", &message))
    };
    exposed(cluster, attempt, cluster.claims_of(pod)).into_iter().filter_map(warning).collect()
}
