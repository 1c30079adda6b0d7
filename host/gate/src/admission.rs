//! What the webhook does to a pod or a claim that is being created.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_core::{Detail, Effect, Guest, Lookup, Settings, Unreadable, Verdict};
use berth_model::annotations::{SELECTED_NODE, WEBHOOK_CHECK};
use berth_model::{Claim, ClaimUser, GATE, Metadata, Mounts, Pod, is_read_write_once};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::record::{ADDED, Added};
use crate::{exposed, hold, items, other_gates};

/// A new pod, and the JSON Patch that it needs so far.
pub struct NewPod {
    value: Value,
    pod: Pod,
    patch: Vec<Value>,
    /// False once it is plain that the pod gets no gate, or has one.
    is_open: bool,
    /// Its scheduler runs Berth, so only a copy is a reason to gate it.
    is_served: bool,
}

impl NewPod {
    /// Decides what needs no look at the cluster. `None` if it is no pod.
    pub fn review(value: Value, guest: &dyn Guest, settings: &Settings) -> Option<Self> {
        let pod = Pod::deserialize(&value).ok()?;
        let metadata = &pod.metadata;
        let is_placed = !pod.spec.node_name.is_empty();
        // A DaemonSet's pods find their node in their affinity.
        let is_exempt =
            is_placed || is_system(metadata) || metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet");
        let mut patch = Vec::new();
        // Another webhook has set nodeName since, and the API server refuses that with a gate.
        if is_placed && pod.has_gate() {
            patch.push(json!({"op": "replace", "path": "/spec/schedulingGates", "value": other_gates(&value)}));
        }
        if let Some(affinity) = Added::take_out_of(&value).filter(|_| !is_exempt) {
            patch.push(json!({"op": "remove", "path": annotation_path(ADDED)}));
            let path = "/spec/affinity/nodeAffinity";
            let change = if affinity == json!({}) {
                json!({"op": "remove", "path": path})
            } else {
                json!({"op": "replace", "path": path, "value": affinity})
            };
            patch.extend(value.pointer(path).map(|_| change));
        }
        let is_served = settings.serves(&pod);
        let is_plain =
            pod.claims().next().is_none() && (is_served || !guest.declarations().concern_apart_from_claims(&pod));
        let is_open = !(is_exempt || is_plain || pod.has_gate());
        Some(Self { value, pod, patch, is_open, is_served })
    }

    pub fn namespace(&self) -> &str {
        &self.pod.metadata.namespace
    }

    /// The claims that must be read afresh: a cached one may be an earlier claim of the same name.
    pub fn claims_to_read(&self) -> Vec<String> {
        let named = self.pod.claims().filter(|mounted| self.is_open && !mounted.ephemeral);
        named.map(|mounted| mounted.name).collect()
    }

    /// Whether it needs the gate, if that can be told without the guest. `claims` are those that were found.
    pub fn needs_gate_plainly(&self, guest: &dyn Guest, claims: &[Value]) -> Option<bool> {
        let typed = claims.iter().filter_map(|claim| Claim::deserialize(claim).ok());
        let usable: Vec<_> = typed.filter(|claim| !claim.metadata.is_being_deleted()).collect();
        let is_bound =
            usable.len() == self.pod.claims().count() && usable.iter().all(|claim| !claim.spec.volume_name.is_empty());
        let has_rule = || guest.declarations().concern_apart_from_claims(&self.pod) || self.may_share(&usable);
        if !self.is_open || is_bound && (self.is_served || !has_rule()) {
            return Some(false);
        }
        (usable.len() < self.claims_to_read().len()).then_some(true)
    }

    /// Whether it only reads a ReadWriteOnce claim, which another pod may hold on some node.
    fn may_share(&self, claims: &[Claim]) -> bool {
        let mounts = Mounts::deserialize(&self.value).unwrap_or_default();
        let read_only = mounts.read_only_claims();
        claims
            .iter()
            .any(|claim| read_only.contains(&&*claim.metadata.name) && is_read_write_once(&claim.spec.access_modes))
    }

    /// Asks the guest about the pod as it will be, with the claims that its ephemeral volumes will get.
    pub fn needs_gate(&self, cluster: &Arc<Cluster>, guest: &dyn Guest, mut claims: Vec<Value>) -> bool {
        if let Some(answer) = self.needs_gate_plainly(guest, &claims) {
            return answer;
        }
        let Metadata { namespace, name, .. } = &self.pod.metadata;
        for (volume, written) in self.pod.spec.volumes.iter().zip(items(&self.value["spec"]["volumes"])) {
            let Some(mounted) = volume.claim(name).filter(|mounted| mounted.ephemeral) else { continue };
            let (template, owner) = (
                &written["ephemeral"]["volumeClaimTemplate"],
                json!({"kind": "Pod", "name": name, "controller": true}),
            );
            let annotations = &template["metadata"]["annotations"];
            let metadata = json!({"namespace": namespace, "name": mounted.name, "annotations": annotations, "ownerReferences": [owner]});
            claims.push(json!({"metadata": metadata, "spec": template["spec"]}));
        }
        let typed = Vec::from_iter(claims.iter().filter_map(|claim| Claim::deserialize(claim).ok()));
        if typed.iter().any(|claim| claim.data_source().is_some() && hold::lacks_class(cluster, claim)) {
            return true;
        }
        let view = Arc::new(WithClaims { cluster: cluster.clone(), claims });
        let ask = || guest.pre_filter(self.value.to_string().as_bytes(), Detail::Findings, view);
        // The failure policy is for the gate to apply.
        guest.declarations().concern(&self.pod)
            && !ask().is_ok_and(|attempt| match self.is_served {
                true => !attempt
                    .findings
                    .iter()
                    .any(|found| found.is_copy && matches!(found.effect, Effect::Required(_) | Effect::Held)),
                false => attempt.verdict == Verdict::Skip && exposed(cluster, &attempt, typed.iter()).is_empty(),
            })
    }

    pub fn patch(&self, adds_gate: bool) -> Vec<Value> {
        let gates = [items(&self.value["spec"]["schedulingGates"]), &[json!({"name": GATE})]].concat();
        let gate = adds_gate.then(|| json!({"op": "add", "path": "/spec/schedulingGates", "value": gates}));
        self.patch.iter().cloned().chain(gate).collect()
    }
}

/// Whether the object is the cluster's or Berth's own. Those must be created without Berth.
pub fn is_system(object: &Metadata) -> bool {
    (object.namespace == "kube-system" || object.labels.get("app.kubernetes.io/name") == Some("berth"))
        && object.labels.get(WEBHOOK_CHECK).is_none()
}

/// The cluster with a new pod's claims, which the cache may not have yet.
struct WithClaims {
    cluster: Arc<Cluster>,
    claims: Vec<Value>,
}

impl Lookup for WithClaims {
    fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
        let is_it = |claim: &&Value| claim["metadata"]["namespace"] == namespace && claim["metadata"]["name"] == name;
        match self.claims.iter().find(is_it).filter(|_| resource == Claim::KIND.resource) {
            Some(claim) => Ok(Some(claim.to_string().into())),
            None => Lookup::get(&*self.cluster, resource, namespace, name),
        }
    }

    fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
        self.cluster.find(resource, index, key)
    }

    fn is_served(&self, resource: &str) -> Result<bool, Unreadable> {
        self.cluster.is_served(resource)
    }

    fn users_of_claim(&self, namespace: &str, claim: &str) -> Result<Vec<ClaimUser>, Unreadable> {
        self.cluster.users_of_claim(namespace, claim)
    }

    fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
        self.cluster.nodes_with_label(key, value, limit)
    }
}

/// The JSON Patch that gives a new claim a node.
pub fn select_node(claim: &Value, node: &str) -> Value {
    match claim["metadata"]["annotations"].is_object() {
        true => json!({"op": "add", "path": annotation_path(SELECTED_NODE), "value": node}),
        false => json!({"op": "add", "path": "/metadata/annotations", "value": {SELECTED_NODE: node}}),
    }
}

fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}
