//! What the gate makes of a pod.

use anyhow::{Result, bail};
use berth_cluster::{Object, Patch};
use berth_core::Guest;
use berth_core::Timestamp;
use berth_gate::{ADDED, GateAction, Kept, Selection};
use berth_model::{GATE, Pod};

use crate::Input;
use crate::report::{PodReport, PodVerdict};

/// A running controller lifts a gate at once, and a new leader takes over within seconds.
const OVERDUE_SECONDS: i64 = 60;

/// `schedule` judges a pod as it would be once its gate is lifted.
pub fn judge(
    input: &Input,
    guest: &dyn Guest,
    object: &Object,
    pod: &Pod,
    schedule: impl Fn(&Object) -> Result<PodReport>,
) -> Result<PodReport> {
    let lifted = |patch: &Patch| schedule(&object.edited(|value| json_patch::merge(value, &patch.body))?);
    let plain = berth_gate::lift(pod, &object.to_value());
    let outcome = berth_gate::decide(&input.cluster, guest, object, pod, &|_| None).outcome;
    let is_copying = matches!(outcome, Err(Kept::Copy(_)));
    let (mut report, what) = match outcome {
        Ok(GateAction::Lift { patch, summary, risks }) => {
            let mut report = lifted(&patch)?;
            report.cautions.extend(risks.into_iter().map(|risk| risk.message));
            (report, summary)
        }
        Ok(GateAction::Select(Selection { node, .. })) => (
            lifted(&plain)?,
            format!(", which it does once it has selected {node} and the pod's copies are made there"),
        ),
        Err(Kept::Copy(claim)) => (lifted(&plain)?, format!(", which it does once claim {claim} is bound")),
        Err(Kept::Failure(why)) => bail!("its gate {GATE} cannot be lifted: {why}"),
        Err(Kept::Object(why) | Kept::Node(why)) => {
            let mut report = lifted(&plain)?;
            hold(&mut report, format!("the gate {GATE} holds it: {why}"));
            return Ok(report);
        }
    };
    report.notes.push(format!("It is judged as if `berth controller --gate` had lifted the gate {GATE}{what}."));
    let created = pod.metadata.creation_timestamp.as_deref().and_then(|time| time.parse::<Timestamp>().ok());
    let is_off = input.controller().is_some_and(|installed| !installed.gate || installed.has_stopped);
    if is_off
        || !is_copying && created.is_some_and(|created| input.time.duration_since(created).as_secs() > OVERDUE_SECONDS)
    {
        hold(&mut report, format!("it still has the gate {GATE}, though that could be lifted"));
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

fn hold(report: &mut PodReport, reason: String) {
    for node in report.nodes.iter_mut().filter(|node| node.feasible) {
        (node.feasible, node.score, node.plugin_score) = (false, None, None);
        (node.reasons, node.rejected_by) =
            (vec![format!("waiting for the gate {GATE}")], Some(berth_scheduling::GUEST));
    }
    (report.verdict, report.feasible, report.selected, report.message) =
        (PodVerdict::Unplaceable, Vec::new(), None, reason);
}

/// For a pod whose gate is gone.
pub fn note(pod: &Pod) -> Option<String> {
    pod.metadata.annotations.get(ADDED).filter(|_| pod.is_pending())?;
    Some(
        "The gate added to its node affinity, which can no longer change. To have it judged afresh, recreate it."
            .into(),
    )
}
