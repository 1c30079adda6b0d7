//! Decides, with no side effect, which pods to gate and what to write into their node affinity.
//!
//! [`admission`] is for the webhook, and [`decide`] judges one gated pod. A host that follows a changing cluster calls
//! that through a [`WorkQueue`].

pub mod admission;
mod affinity;
mod copies;
mod fit;
mod hold;
mod listing;
mod record;
mod terms;
mod work_queue;

use std::sync::Arc;

use berth_cluster::{Cluster, NewEvent, Object, Patch};
use berth_core::{Attempt, CallError, Detail, Guest, Verdict};
use berth_model::{GATE, Pod};
use serde_json::{Value, json};

pub use copies::{Selection, exposed};
pub use record::ADDED;
pub use work_queue::{FailurePolicy, Step, Update, UpdateFailure, WorkQueue};

const RESTORED: &str = ". Its node affinity still has what an earlier gate added, which only the webhook can take out: \
                        recreate the pod while that runs";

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
    },
    /// The gate stays, and the pod's claims get their node.
    Select(Selection),
}

/// Why the gate stays.
#[derive(Debug, PartialEq, Eq)]
pub enum Kept {
    /// An object is missing or not ready.
    Object(String),
    /// No node will do, and none could be added that would.
    Node(String),
    /// The claim of this name is being filled, which is no cause for concern.
    Copy(String),
    Failure(String),
}

impl From<CallError> for Kept {
    fn from(error: CallError) -> Self {
        Self::Failure(error.to_string())
    }
}

/// The node that another pod's claims were given, for when the cluster does not show that yet.
pub type Chosen<'a> = &'a dyn Fn(&Pod) -> Option<String>;

/// What to do about a pod that has the gate.
pub fn decide(cluster: &Arc<Cluster>, guest: &dyn Guest, object: &Object, pod: &Pod, chosen: Chosen) -> Review {
    let mut attempt = None;
    let outcome = hold::check_claims(cluster, pod).and_then(|()| {
        let stored = object.to_value();
        let mut patch = lift(pod, &stored);
        if !guest.declarations().concern(pod) {
            return Ok(GateAction::Lift { patch, summary: String::new(), risks: Vec::new() });
        }
        let attempt = attempt.insert(guest.pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone())?);
        if let Verdict::Hold(reason) = &attempt.verdict {
            return Err(Kept::Object(reason.clone()));
        }
        let restored = pod.metadata.annotations.get(ADDED).map_or("", |_| RESTORED);
        let explained = |kept| if let Kept::Node(why) = kept { Kept::Node(why + restored) } else { kept };
        let context = listing::Context { cluster, guest, attempt, object, pod, fits: fit::Fits::new(cluster, object) };
        hold::check_bound_volumes(&context)?;
        if let Some(selection) = copies::select(&context, chosen).map_err(explained)? {
            return Ok(GateAction::Select(selection));
        }
        let (added, summary) = affinity::translate(&context).map_err(explained)?;
        added.write(&stored, &mut patch.body);
        Ok(GateAction::Lift { patch, summary: summary + restored, risks: copies::risks(&context) })
    });
    Review { outcome, attempt }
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
