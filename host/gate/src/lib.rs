//! Decides, with no side effect, which pods to gate and what to write into their node affinity.
//!
//! [`admission`] is for the webhook, and [`decide`] judges one gated pod. A host that follows a changing cluster calls
//! that through a [`WorkQueue`].

pub mod admission;
mod fit;
mod hold;
mod limits;
mod listing;
mod record;
mod terms;
mod work_queue;

use std::sync::Arc;

use berth_cluster::{Cluster, Object, is_concerned};
use berth_model::{GATE, Pod};
use berth_runtime::{Attempt, CallError, Hook, Plugin, Verdict};
use serde_json::{Value, json};

pub use record::ADDED;
pub use work_queue::{FailurePolicy, Lift, LiftFailure, Step, WorkQueue};

const RESTORED: &str = ". Its node affinity still has what an earlier gate added, which only the webhook can take out: \
                        recreate the pod while that runs";

pub struct Decision {
    pub outcome: Result<Lifting, Obstacle>,
    /// It tells which changes can alter the outcome.
    attempt: Option<Attempt>,
}

#[derive(Debug)]
pub struct Lifting {
    /// A JSON merge patch of the pod, with a precondition.
    pub patch: Value,
    /// What the patch does besides lifting the gate, such as "and required zone=a".
    pub summary: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// An object is missing or not ready.
    Object(String),
    /// No node will do, and none could be added that would.
    Node(String),
    Failure(String),
}

impl From<CallError> for Obstacle {
    fn from(error: CallError) -> Self {
        Self::Failure(error.to_string())
    }
}

/// What to do about a pod that has the gate.
pub fn decide(cluster: &Arc<Cluster>, plugin: &Plugin, object: &Object, pod: &Pod) -> Decision {
    let mut attempt = None;
    let outcome = hold::check_claims(cluster, pod).and_then(|()| {
        if !is_concerned(plugin.concerns(), pod) {
            return Ok(Lifting::plain(&object.to_value()));
        }
        let budget = plugin.budget();
        let pre_filter = || plugin.pre_filter(object.json().as_bytes(), cluster.clone());
        let attempt = attempt.insert(budget.spend(Hook::PreFilter, pre_filter)?);
        if let Verdict::Hold(reason) = attempt.verdict() {
            return Err(Obstacle::Object(reason.clone()));
        }
        let restored = pod.metadata.annotations.get(ADDED).map_or("", |_| RESTORED);
        let context = listing::Context::new(cluster, plugin, attempt, budget, object, pod);
        let (added, summary) = match limits::translate(&context) {
            Err(Obstacle::Node(why)) => Err(Obstacle::Node(why + restored)),
            translated => translated,
        }?;
        let stored = object.to_value();
        let mut patch = Lifting::plain(&stored).patch;
        added.write(&stored, &mut patch);
        Ok(Lifting { patch, summary: summary + restored })
    });
    Decision { outcome, attempt }
}

impl Lifting {
    /// Takes off this one gate, and adds nothing.
    pub fn plain(pod: &Value) -> Self {
        let mut patch = json!({"spec": {"schedulingGates": other_gates(pod)}});
        if let Some(version) = pod["metadata"]["resourceVersion"].as_str() {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        Self { patch, summary: String::new() }
    }
}

/// Null if there are none.
fn other_gates(pod: &Value) -> Value {
    let others: Vec<_> = items(&pod["spec"]["schedulingGates"]).iter().filter(|gate| gate["name"] != GATE).collect();
    if others.is_empty() { Value::Null } else { json!(others) }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
