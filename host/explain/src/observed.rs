//! What the cluster's own scheduler has made of a pending pod. It outranks the models.

use berth_cluster::Object;
use berth_model::{DEFAULT_SCHEDULER, Pod, excerpt};

use crate::Input;
use crate::claims::waiting_for_consumer;
use crate::report::{PodReport, PodVerdict};

/// A scheduler that has a name of its own may simply not be there, while the default one is at worst busy.
const PATIENCE_SECONDS: [i64; 2] = [5, 60];

/// With `is_what_if`, the pod is judged in other circumstances than the scheduler met.
pub fn apply(input: &Input, object: &Object, pod: &Pod, is_what_if: bool, report: &mut PodReport) {
    if !pod.spec.scheduling_gates.is_empty() {
        return;
    }
    match refusal(object) {
        Some(message) => {
            let quoted = format!("says: \"{}\"", excerpt(&message, 1024));
            report.scheduler_message = Some(message);
            match report.verdict {
                _ if is_what_if => {}
                PodVerdict::Placeable => {
                    (report.verdict, report.message) =
                        (PodVerdict::Stuck, format!("its scheduler disagrees with this model, and {quoted}"));
                    report.advice.push(
                        "Go by the scheduler's message: it may run other plugins or settings, or not have tried again yet.".into(),
                    );
                    return;
                }
                PodVerdict::Unknown => {
                    report.unmodelled.push(format!("every node ({})", report.message));
                    (report.verdict, report.message) = (PodVerdict::Unplaceable, format!("its scheduler {quoted}"));
                    return;
                }
                _ => {}
            }
            report.notes.push(format!("Its scheduler {quoted}"));
        }
        // A scheduler that is waiting for a volume has written nothing on the pod.
        None if waiting_for_consumer(&input.cluster, pod).any(|claim| claim.selected_node().is_some()) => {}
        None if pod.metadata.is_from_server() => untried(input, pod, report),
        None => {}
    }
}

fn untried(input: &Input, pod: &Pod, report: &mut PodReport) {
    let scheduler = pod.scheduler_name();
    let patience = PATIENCE_SECONDS[usize::from(scheduler == DEFAULT_SCHEDULER)];
    let Some(age) = input.age(&pod.metadata).filter(|age| *age > patience) else {
        return report.notes.push(format!("No scheduler has tried it yet; it names {scheduler}."));
    };
    let message = format!("no scheduler has tried it in {age} s; it names {scheduler}");
    report.advice.push(match pod.spec.resource_claims.is_empty() {
        true => {
            format!("Start the scheduler {scheduler}, or recreate the pod with the schedulerName of one that runs.")
        }
        false => {
            "A scheduler tries a pod only once its ResourceClaims exist. Create them, or recreate the pod without."
                .into()
        }
    });
    match report.verdict {
        PodVerdict::Placeable | PodVerdict::Unknown => (report.verdict, report.message) = (PodVerdict::Stuck, message),
        _ => report.notes.push(format!("Also, {message}.")),
    }
}

/// The message of a `PodScheduled` condition that is false for another reason than a gate.
fn refusal(pod: &Object) -> Option<String> {
    let value = pod.json().contains("PodScheduled").then(|| pod.to_value())?;
    let condition =
        value["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == "PodScheduled")?;
    let is_refusal = condition["status"] == "False" && condition["reason"] != "SchedulingGated";
    is_refusal.then(|| condition["message"].as_str().unwrap_or_default().into())
}
