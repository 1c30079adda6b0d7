//! Decides, with no side effect, which pods to gate, and what has to happen before each one's gate is lifted.
//!
//! [`admission`] is for the webhook, and [`decide`] judges one gated pod. A host that follows a changing cluster calls
//! that through a [`WorkQueue`], which also keeps the nodes' labels for rules current.

pub mod admission;
mod affinity;
mod context;
mod copies;
mod gated;
mod hold;
mod keys;
mod labels;
mod listing;
mod record;
mod rule;
mod terms;
mod waiting;
mod work_queue;

use std::sync::Arc;

use berth_cluster::{Cluster, NewEvent, Object, Patch};
use berth_core::{Attempt, CallError, Detail, Effect, Guest, NodeRule, Verdict};
use berth_model::{GATE, Pod};
use serde_json::{Value, json};

pub use copies::{Selection, exposed};
pub use labels::{LABELS, Label, leftover_labels};
pub use record::ADDED;
pub use waiting::{RestoreWait, restore_wait};
pub use work_queue::{FailurePolicy, Step, Update, UpdateFailure, WorkQueue};

use crate::context::Context;

const RESTORED: &str = ". The pod's node affinity still has what an earlier gate added. Recreate the pod while \
    Berth's webhook is running, which takes that out";

/// What the gate makes of one pod.
pub struct Review {
    pub outcome: Result<GateAction, Kept>,
    /// The guest's answer, which tells the changes that can alter the outcome.
    attempt: Option<Attempt>,
}

#[derive(Debug)]
pub enum GateAction {
    Lift {
        patch: Patch,
        /// What the patch does besides lifting the gate, such as ", and required zone=a".
        summary: String,
        /// A Warning for each copy that the scheduler may now bind to an Available volume.
        risks: Vec<NewEvent>,
        /// The node whose room the pod has waited for.
        room_on: Option<String>,
    },
    /// The gate stays, and the pod's claims get their node.
    Select(Selection),
}

/// Why the gate stays. Each has the reason in words.
#[derive(Debug, PartialEq, Eq)]
pub enum Kept {
    /// An object is missing or not ready.
    Object(String),
    /// No node meets the constraints, and no autoscaler could add one that does.
    Node(String),
    /// Some nodes meet the constraints, but cannot take the pod.
    Unfit(String),
    /// A node lacks only room. It is named if no other node would do.
    Room(String, Option<String>),
    /// A copy is being made, which is no cause for concern.
    Copy(String),
    /// Someone else's gate has to go first.
    Gate(String),
    /// The nodes are being labelled for the pod's rule.
    Label(String),
    Failure(String),
}

impl Kept {
    pub fn why(&self) -> &str {
        let (Self::Object(why)
        | Self::Node(why)
        | Self::Unfit(why)
        | Self::Room(why, _)
        | Self::Copy(why)
        | Self::Gate(why)
        | Self::Label(why)
        | Self::Failure(why)) = self;
        why
    }
}

impl From<CallError> for Kept {
    fn from(error: CallError) -> Self {
        Self::Failure(error.to_string())
    }
}

/// What the host knows of a pod, besides what the cluster shows.
pub struct Circumstances<'a> {
    /// Its scheduler runs Berth, and so needs only what autoscalers must see.
    pub is_served: bool,
    /// It has waited so long for room that it should now join the scheduler's queue.
    pub is_starving: bool,
    /// Gives the label for its rule. The flag says whether new nodes pass the rule.
    pub label: &'a mut dyn FnMut(&NodeRule, bool) -> Label,
}

/// What to do about a pod that has the gate.
pub fn decide(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    object: &Object,
    pod: &Pod,
    circumstances: Circumstances,
) -> Review {
    let mut attempt = None;
    let outcome = hold::check_claims(cluster, pod).and_then(|()| {
        if !guest.declarations().concern(pod) {
            let (summary, risks, room_on) = Default::default();
            return Ok(GateAction::Lift { patch: lift(pod, &object.to_value()), summary, risks, room_on });
        }
        let attempt = attempt.insert(guest.pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone())?);
        if let Verdict::Hold(reason) = &attempt.verdict {
            // What holds a pod apart from its claims is a mistake in the pod, which waiting does not mend.
            let is_for_claim =
                attempt.findings.iter().any(|found| found.effect == Effect::Held && found.claim.is_some());
            return Err(if is_for_claim { Kept::Object } else { Kept::Node }(reason.clone()));
        }
        let context = Context::new(cluster, guest, attempt, object, pod, circumstances.is_served);
        act(&context, circumstances).map_err(|kept| match (kept, pod.other_gate()) {
            (Kept::Node(why) | Kept::Unfit(why) | Kept::Room(why, _), Some(other)) => {
                Kept::Gate(format!("{why}, but the gate {other} may still change the pod"))
            }
            (Kept::Node(why), _) => Kept::Node(why + restored(pod)),
            (Kept::Unfit(why), _) => Kept::Unfit(why + restored(pod)),
            (kept, _) => kept,
        })
    });
    Review { outcome, attempt }
}

/// Changes the pod only for what its claims cannot settle.
fn act(context @ &Context { pod, object, .. }: &Context, circumstances: Circumstances) -> Result<GateAction, Kept> {
    hold::check_bound_volumes(context)?;
    if let Some(selection) = copies::select(context, circumstances.is_starving)? {
        return Ok(GateAction::Select(selection));
    }
    let rule = rule::express(context, circumstances.label)?;
    let (added, summary) = affinity::translate(context, &rule)?;
    let stored = object.to_value();
    let mut patch = lift(pod, &stored);
    added.write(&stored, &mut patch.body);
    let summary = format!("{summary}{}{}", rule.remark, restored(pod));
    Ok(GateAction::Lift { patch, summary, risks: copies::risks(context), room_on: rule.room_on })
}

fn restored(pod: &Pod) -> &'static str {
    pod.metadata.annotations.get(ADDED).map_or("", |_| RESTORED)
}

/// The patch that takes off this one gate, and adds nothing. `stored` is the whole of the pod.
pub fn lift(pod: &Pod, stored: &Value) -> Patch {
    Patch::new::<Pod>(&pod.metadata, json!({"spec": {"schedulingGates": other_gates(stored)}}))
}

/// Makes a pod as the webhook would admit it again: without what the gate has added.
pub fn take_out_additions(pod: &mut Value) {
    if let Some(affinity) = record::Added::take_out_of(pod) {
        pod["metadata"]["annotations"].as_object_mut().map(|annotations| annotations.remove(ADDED));
        pod["spec"]["affinity"]["nodeAffinity"] = affinity;
    }
}

/// The pod's other gates, or null if it has none.
fn other_gates(pod: &Value) -> Value {
    let others: Vec<_> = items(&pod["spec"]["schedulingGates"]).iter().filter(|gate| gate["name"] != GATE).collect();
    if others.is_empty() { Value::Null } else { json!(others) }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
