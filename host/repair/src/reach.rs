//! Asks the guest whether a node can reach a claim's source.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed, project};
use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Node};
use berth_runtime::{Attempt, CallError, Lookup, Unreadable, Verdict};
use serde_json::{Value, json};

use crate::Decision;
use crate::case::Case;

pub(crate) enum Reach {
    Yes,
    /// With the guest's words on where the source is.
    No(String),
    /// The guest holds the pod or has failed, for this reason.
    Unknown(String),
}

pub(crate) fn ask(case: &Case, node: &Node, decision: &mut Decision) -> Reach {
    let claim = &case.claim.metadata;
    let pod = json!({
        "metadata": {"namespace": claim.namespace, "name": "berth-probe"},
        "spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim.name}}]},
    });
    let view =
        FreshClaim { cluster: case.cluster.clone(), namespace: claim.namespace.clone(), name: claim.name.clone() };
    let reach = case.plugin.pre_filter(pod.to_string().as_bytes(), Arc::new(view)).and_then(|attempt| {
        let reach = judge(case, &attempt, node);
        decision.probes.push(attempt);
        reach
    });
    reach.unwrap_or_else(|error| Reach::Unknown(error.to_string()))
}

fn judge(case: &Case, attempt: &Attempt, node: &Node) -> Result<Reach, CallError> {
    Ok(match attempt.verdict() {
        Verdict::Skip => Reach::Yes,
        Verdict::Hold(reason) => Reach::Unknown(reason.clone()),
        Verdict::Proceed(plan) => match case.plugin.filter(attempt, &project(&plan.reads, node))? {
            None => Reach::Yes,
            Some(reason) if plan.summary.is_empty() => Reach::No(reason),
            Some(_) => Reach::No(plan.summary.trim_end_matches('.').into()),
        },
    })
}

/// The cluster with one claim shown as new and certain to be provisioned, so that only its source can rule a node out.
struct FreshClaim {
    cluster: Arc<Cluster>,
    namespace: String,
    name: String,
}

impl Lookup for FreshClaim {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        let json = Lookup::get(&*self.cluster, resource, namespace, name)?;
        let is_the_claim = resource == Claim::KIND.resource && namespace == self.namespace && name == self.name;
        json.map(|json| if is_the_claim { refresh(&json) } else { Ok(json) }).transpose()
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.cluster.find(resource, index, key)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster.nodes_with_label(key, value, limit)
    }
}

fn refresh(json: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let mut claim: Value = serde_json::from_slice(json).map_err(|error| format!("cannot decode the claim: {error}"))?;
    if let Some(Value::Object(annotations)) = claim.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| key != REJECTED_NODES && key != SELECTED_NODE);
    }
    // A free volume that fits, even on another node, would otherwise make the source look irrelevant.
    if let Some(Value::Object(spec)) = claim.get_mut("spec") {
        spec.insert("selector".into(), json!({"matchLabels": {"berth.sched/probe": "no-volume"}}));
    }
    Ok(claim.to_string().into_bytes())
}
