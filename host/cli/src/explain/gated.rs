//! What the gate makes of a pod.

use anyhow::{Result, bail};
use berth_cluster::Object;
use berth_gate::{ADDED, Obstacle};
use berth_model::{GATE, Pod};
use berth_repair::Timestamp;
use berth_runtime::Plugin;

use super::report::{PodReport, Verdict};
use crate::input::Input;

/// A running controller lifts a gate at once, and a new leader takes over within seconds.
const OVERDUE_SECONDS: i64 = 60;

/// `schedule` judges a pod as it would be once its gate is lifted.
pub fn judge(
    input: &Input,
    plugin: &Plugin,
    object: &Object,
    pod: &Pod,
    schedule: impl Fn(&Object) -> Result<PodReport>,
) -> Result<PodReport> {
    let lifting = match berth_gate::decide(&input.cluster, plugin, object, pod).outcome {
        Ok(lifting) => lifting,
        Err(Obstacle::Failure(why)) => bail!("its gate {GATE} cannot be lifted: {why}"),
        Err(Obstacle::Object(why) | Obstacle::Node(why)) => {
            let ungated = berth_gate::Lifting::plain(&object.to_value()).patch;
            let mut report = schedule(&object.edited(|value| json_patch::merge(value, &ungated))?)?;
            hold(&mut report, format!("the gate {GATE} holds it: {why}"));
            return Ok(report);
        }
    };
    let mut report = schedule(&object.edited(|value| json_patch::merge(value, &lifting.patch))?)?;
    report
        .notes
        .push(format!("It is judged as if `berth controller --gate` had lifted the gate {GATE}{}.", lifting.summary));
    let created = pod.metadata.creation_timestamp.as_deref().and_then(|time| time.parse::<Timestamp>().ok());
    let is_off = input.controller().is_some_and(|installed| !installed.gate || installed.has_stopped);
    if is_off || created.is_some_and(|created| input.time.duration_since(created).as_secs() > OVERDUE_SECONDS) {
        hold(&mut report, format!("it still has the gate {GATE}, though that could be lifted"));
        let namespace = &pod.metadata.namespace;
        report.advice.push(format!(
            "Check that `berth controller --gate` runs, and see the pod's Events. Without a controller, \
             `berth ungate -n {namespace}` lifts the gate and adds no limits."
        ));
    }
    Ok(report)
}

fn hold(report: &mut PodReport, reason: String) {
    for node in report.nodes.iter_mut().filter(|node| node.feasible) {
        (node.feasible, node.score, node.plugin_score) = (false, None, None);
        (node.reasons, node.rejected_by) = (vec![format!("waiting for the gate {GATE}")], Some(berth_harness::GUEST));
    }
    (report.verdict, report.feasible, report.selected, report.message) =
        (Verdict::Unplaceable, Vec::new(), None, reason);
}

/// For a pod whose gate is gone.
pub fn note(pod: &Pod) -> Option<String> {
    pod.metadata.annotations.get(ADDED).filter(|_| pod.is_pending())?;
    Some(
        "The gate added to its node affinity, which can no longer change. To have it judged afresh, recreate it."
            .into(),
    )
}
