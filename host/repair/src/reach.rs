//! Asks the guest whether a node can reach a claim's source.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed, project};
use berth_model::annotations::{REJECTED_NODES, SELECTED_NODE};
use berth_model::{Claim, Metadata, Node, is_node_label};
use berth_runtime::{Attempt, CallError, Lookup, Unreadable, Verdict};
use serde_json::{Map, Value, json};

use crate::Decision;
use crate::case::Case;

pub(crate) enum Reach {
    Yes,
    /// With the guest's words on where the source is.
    No(String),
    /// The guest holds the pod or has failed, for this reason.
    Unknown(String),
}

/// Where a copy must be made, if that is a place that can hold several nodes.
pub(crate) struct SharedPlace {
    pub(crate) summary: String,
    pub(crate) has_node: bool,
}

pub(crate) fn ask(case: &Case, node: &Node, decision: &mut Decision) -> Reach {
    let reach = probe(case, node).and_then(|attempt| {
        let reach = judge(case, &attempt, node);
        decision.probes.push(attempt);
        reach
    });
    reach.unwrap_or_else(|error| Reach::Unknown(error.to_string()))
}

pub(crate) fn shared_place(case: &Case, decision: &mut Decision) -> Option<SharedPlace> {
    let nodes = || case.cluster.all::<Node>();
    let attempt = probe(case, nodes().next()?).ok()?;
    let names_nodes = |key: &String| {
        is_node_label(key) || nodes().any(|node| node.metadata.labels.get(key) == Some(&node.metadata.name))
    };
    let plan =
        attempt.plan().filter(|plan| plan.filters && !plan.reads.name && !plan.reads.labels.iter().any(names_nodes));
    let place = plan.map(|plan| SharedPlace {
        summary: plan.summary.trim_end_matches('.').into(),
        has_node: nodes().any(|node| !matches!(judge(case, &attempt, node), Ok(Reach::No(_)))),
    });
    decision.probes.push(attempt);
    place
}

/// Asks about a pod that has nothing but the claim.
fn probe(case: &Case, node: &Node) -> Result<Attempt, CallError> {
    let claim = &case.claim.metadata;
    let pod = json!({
        "metadata": {"namespace": claim.namespace, "name": "berth-probe"},
        "spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim.name}}]},
    });
    let view = AsIfSelected { cluster: case.cluster.clone(), claim: claim.clone(), node: node.metadata.name.clone() };
    case.plugin.pre_filter(pod.to_string().as_bytes(), Arc::new(view))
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

/// The cluster with one claim shown as about to be provisioned on the node, and with no node rejected,
/// so that only its source can rule the node out.
struct AsIfSelected {
    cluster: Arc<Cluster>,
    claim: Metadata,
    node: String,
}

impl Lookup for AsIfSelected {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        let json = Lookup::get(&*self.cluster, resource, namespace, name)?;
        if (resource, namespace, name) != (&Claim::KIND.resource, &self.claim.namespace, &self.claim.name) {
            return Ok(json);
        }
        let edit = |json: Vec<u8>| {
            let mut claim: Map<String, Value> = serde_json::from_slice(&json)?;
            let kept = self.claim.annotations.iter().filter(|(key, _)| *key != REJECTED_NODES);
            let annotations = kept.chain([(SELECTED_NODE, self.node.as_str())]).collect();
            claim.insert("metadata".into(), json!(Metadata { annotations, ..self.claim.clone() }));
            serde_json::to_vec(&claim)
        };
        json.map(edit).transpose().map_err(|error| format!("cannot decode the claim: {error}"))
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.cluster.find(resource, index, key)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster.nodes_with_label(key, value, limit)
    }
}
