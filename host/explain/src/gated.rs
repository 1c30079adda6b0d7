//! What the gate makes of a pod.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use berth_cluster::{Object, Patch};
use berth_core::{Effect, Guest, NodeRule};
use berth_gate::{ADDED, Circumstances, GateAction, Kept, Label, Selection};
use berth_model::{GATE, Pod, first_few};

use crate::Input;
use crate::report::{PodReport, PodVerdict};

/// A running controller lifts a gate at once, and a new leader takes over within seconds.
const OVERDUE_SECONDS: i64 = 60;

/// `schedule` judges a pod without the gate: as a scheduler with Berth would, or with `false` as the stock one.
pub fn judge(
    input: &Input,
    guest: &dyn Guest,
    object: &Object,
    pod: &Pod,
    schedule: impl Fn(&Object, bool) -> Result<PodReport>,
) -> Result<PodReport> {
    let lifted =
        |patch: &Patch, has_guest| schedule(&object.edited(|value| json_patch::merge(value, &patch.body))?, has_guest);
    // The volumes that the gate waits for will be where the guest says.
    let by_guest = || lifted(&berth_gate::lift(pod, &object.to_value()), true);
    let (is_served, mut rule) = (is_served(input, pod), None);
    let label = &mut |own: &NodeRule, _| {
        rule = Some(own.clone());
        Label::Assumed
    };
    let outcome =
        berth_gate::decide(&input.cluster, guest, object, pod, Circumstances { is_served, is_starving: false, label })
            .outcome;
    let is_copying = matches!(outcome, Err(Kept::Copy(_)));
    let (mut report, what) = match outcome {
        Ok(GateAction::Lift { patch, summary, risks, .. }) => {
            let mut report = lifted(&patch, is_served)?;
            if let Some(rule) = rule {
                let passing = rule.accepted(guest, input.cluster.all().collect())?;
                let passing = BTreeSet::from_iter(passing.iter().map(|node| node.metadata.name.as_str()));
                rule_out(&mut report, |node| !passing.contains(node), "it does not meet the pod's annotation rule");
            }
            let mut report = with_unguarded_nodes(report, by_guest()?);
            report.cautions.extend(risks.into_iter().map(|risk| risk.message));
            (report, summary)
        }
        Ok(GateAction::Select(Selection { node, .. })) => {
            let mut report = by_guest()?;
            report.selected = report.feasible.iter().find(|name| **name == node).cloned().or(report.selected);
            (report, format!(", which it does once it has selected {node} and the pod's copies are made there"))
        }
        Err(Kept::Copy(why)) => (by_guest()?, format!(", which it does once the copy is bound: {why}")),
        Err(Kept::Failure(why)) => bail!("its gate {GATE} cannot be lifted: {why}"),
        Err(kept) => {
            let mut report = by_guest()?;
            hold(&mut report, format!("the gate {GATE} holds it: {}", kept.why()));
            return Ok(report);
        }
    };
    report.notes.push(format!("It is judged as if `berth controller --gate` had lifted the gate {GATE}{what}."));
    let created = berth_core::created(&pod.metadata);
    let is_off = input.controller().is_some_and(|installed| !installed.gate || installed.has_stopped);
    if is_off
        || !is_copying && created.is_some_and(|created| input.time.duration_since(created).as_secs() > OVERDUE_SECONDS)
    {
        hold(&mut report, format!("it still has the gate {GATE}, though nothing stands in the way of lifting it"));
        let namespace = &pod.metadata.namespace;
        let first = match input.running() {
            None => "Check that `berth controller --gate` runs, and see the pod's Events",
            Some(_) if is_off => "Give the controller the flag --gate",
            Some(_) => "See the pod's Events, and the controller's log",
        };
        report.advice.push(format!(
            "{first}. Without a controller, `berth ungate -n {namespace}` lifts the gate, but a copy may then be bound \
             to an Available volume and start without its data."
        ));
    }
    Ok(report)
}

/// Whether the pod's scheduler runs Berth. Without a controller to say so, its name has to.
pub fn is_served(input: &Input, pod: &Pod) -> bool {
    input.controller().map_or(pod.scheduler_name().contains("berth"), |installed| installed.settings().serves(pod))
}

fn hold(report: &mut PodReport, reason: String) {
    rule_out(report, |_| true, &format!("waiting for the gate {GATE}"));
    (report.verdict, report.message) = (PodVerdict::Unplaceable, reason);
}

fn rule_out(report: &mut PodReport, is_ruled_out: impl Fn(&str) -> bool, reason: &str) {
    for node in report.nodes.iter_mut().filter(|node| node.feasible && is_ruled_out(&node.name)) {
        (node.feasible, node.score, node.plugin_score) = (false, None, None);
        (node.reasons, node.rejected_by) = (vec![reason.into()], Some(berth_scheduling::GUEST));
    }
    report.feasible.retain(|name| !is_ruled_out(name));
    let best = report.nodes.iter().filter(|node| node.feasible).min_by_key(|node| Reverse(node.score));
    if report.selected.take().is_some() && best.is_none() {
        (report.verdict, report.message) = (PodVerdict::Unplaceable, "no node that fits the pod meets its rule".into());
    }
    report.selected = best.map(|node| node.name.clone());
}

/// Warns of the nodes that a scheduler without Berth may choose, although the guest rules them out.
pub fn with_unguarded_nodes(mut report: PodReport, by_guest: PodReport) -> PodReport {
    report.warnings = by_guest.warnings;
    let accepted = BTreeSet::from_iter(&by_guest.feasible);
    let unguarded = Vec::from_iter(report.feasible.iter().filter(|name| !accepted.contains(name)));
    let Some(node) = unguarded.first().and_then(|name| by_guest.nodes.iter().find(|node| node.name == **name)) else {
        return report;
    };
    let cause = format!(
        "its scheduler may choose {}, which Berth would not: {}",
        first_few(&unguarded, 3),
        node.reasons.join(", ")
    );
    report.advice.push("Recreate the pod, and keep its claims, so that the gate judges it afresh.".into());
    match accepted.is_empty() {
        true => (report.verdict, report.message) = (PodVerdict::Stuck, cause),
        false => report.cautions.push(cause),
    }
    report
}

/// The gate leaves a waiting pod either with a record of its affinity or with nothing left to constrain it.
pub fn warn_if_missed(input: &Input, pod: &Pod, report: &mut PodReport) {
    let should_be_gated =
        input.controller().is_some_and(|installed| installed.gate && !installed.settings().serves(pod));
    let is_constrained = report.evidence.iter().any(|found| matches!(found.effect, Effect::Required(_) | Effect::Held));
    let is_bare = pod.is_pending()
        && pod.metadata.is_from_server()
        && !pod.has_gate()
        && pod.metadata.annotations.get(ADDED).is_none();
    if should_be_gated && is_constrained && is_bare {
        report
            .cautions
            .push("the webhook missed this pod, so its scheduler knows nothing of Berth's constraints".into());
        report
            .advice
            .push("Run `berth doctor` to check the webhook. Then recreate the pod, and keep its claims.".into());
    }
}

/// For a pod whose gate is gone.
pub fn note(pod: &Pod) -> Option<String> {
    pod.metadata.annotations.get(ADDED).filter(|_| pod.is_pending())?;
    Some(
        "The gate added to the pod's node affinity, which can no longer change. To have the pod judged afresh, \
         recreate it."
            .into(),
    )
}
