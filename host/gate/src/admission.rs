//! What the webhook does to a pod or a claim that is being created.

use std::sync::Arc;

use berth_cluster::{Cluster, is_concerned};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, GATE, Pod};
use berth_repair::{Overlay, Settings, Timestamp};
use berth_runtime::{Plugin, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::record::{ADDED, Added};
use crate::{hold, items, other_gates};

/// A new pod, and the JSON Patch that it needs so far.
pub struct NewPod {
    value: Value,
    pod: Pod,
    patch: Vec<Value>,
    /// False once it is plain that the pod gets no gate, or has one.
    is_open: bool,
}

impl NewPod {
    /// Decides what needs no look at the cluster. Absent if it is no pod.
    pub fn review(value: Value, plugin: &Plugin, settings: &Settings) -> Option<Self> {
        let pod = Pod::deserialize(&value).ok()?;
        let metadata = &pod.metadata;
        let is_placed = !pod.spec.node_name.is_empty();
        // Berth's own pods must start without it, and a DaemonSet's pods find their node in their affinity.
        let is_exempt = is_placed
            || metadata.namespace == "kube-system"
            || metadata.labels.get("app.kubernetes.io/name") == Some("berth")
            || metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet");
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
        let is_plain = pod.claims().next().is_none() && !has_rules(plugin, &pod);
        let is_open = !(is_exempt || is_plain || pod.has_gate() || settings.serves(&pod));
        Some(Self { value, pod, patch, is_open })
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
    pub fn needs_gate_plainly(&self, plugin: &Plugin, claims: &[Value]) -> Option<bool> {
        let typed = claims.iter().filter_map(|claim| Claim::deserialize(claim).ok());
        let usable: Vec<_> = typed.filter(|claim| !claim.metadata.is_being_deleted()).collect();
        let is_bound =
            usable.len() == self.pod.claims().count() && usable.iter().all(|claim| !claim.spec.volume_name.is_empty());
        if !self.is_open || is_bound && !has_rules(plugin, &self.pod) {
            return Some(false);
        }
        (usable.len() < self.claims_to_read().len()).then_some(true)
    }

    /// Asks the guest, with each ephemeral volume shown as the claim that it will be.
    pub fn needs_gate(&self, cluster: &Arc<Cluster>, plugin: &Plugin, mut claims: Vec<Value>) -> bool {
        if let Some(answer) = self.needs_gate_plainly(plugin, &claims) {
            return answer;
        }
        let mut shown = self.value.clone();
        let volumes = shown.pointer_mut("/spec/volumes").and_then(Value::as_array_mut);
        for (position, volume) in
            volumes.into_iter().flatten().enumerate().filter(|(_, volume)| volume["ephemeral"].is_object())
        {
            let (name, template) = (format!("berth-probe-{position}"), &volume["ephemeral"]["volumeClaimTemplate"]);
            let metadata = json!({"namespace": self.namespace(), "name": name, "annotations": template["metadata"]["annotations"]});
            claims.push(json!({"metadata": metadata, "spec": template["spec"]}));
            *volume = json!({"name": volume["name"], "persistentVolumeClaim": {"claimName": name}});
        }
        let is_undecided = |claim: Claim| claim.data_source().is_some() && hold::lacks_class(cluster, &claim);
        if claims.iter().filter_map(|claim| Claim::deserialize(claim).ok()).any(is_undecided) {
            return true;
        }
        let ask = || plugin.pre_filter(shown.to_string().as_bytes(), Arc::new(Overlay::of_claims(cluster, claims)));
        // The failure policy is for the gate to apply.
        is_concerned(plugin.concerns(), &self.pod) && !ask().is_ok_and(|attempt| *attempt.verdict() == Verdict::Skip)
    }

    pub fn patch(&self, adds_gate: bool) -> Vec<Value> {
        let gates = [items(&self.value["spec"]["schedulingGates"]), &[json!({"name": GATE})]].concat();
        let gate = adds_gate.then(|| json!({"op": "add", "path": "/spec/schedulingGates", "value": gates}));
        self.patch.iter().cloned().chain(gate).collect()
    }
}

/// Whether the guest may limit the pod for more than its claims. One that declares no concerns may limit any pod.
fn has_rules(plugin: &Plugin, pod: &Pod) -> bool {
    plugin.concerns().is_none_or(|concerns| berth_cluster::has_annotation_for(concerns, pod))
}

/// Whether [`claim_patch`] could have anything for it.
pub fn is_copy(claim: &Value) -> bool {
    Claim::deserialize(claim).is_ok_and(|claim| claim.source().is_some())
}

/// The JSON Patch that gives a new `Immediate` copy its node.
pub fn claim_patch(cluster: &Arc<Cluster>, plugin: &Plugin, value: &Value, now: Timestamp) -> Vec<Value> {
    let node =
        Claim::deserialize(value).ok().and_then(|claim| berth_repair::node_for_new_claim(cluster, plugin, &claim, now));
    Vec::from_iter(node.map(|node| match value["metadata"]["annotations"].is_object() {
        true => json!({"op": "add", "path": annotation_path(SELECTED_NODE), "value": node}),
        false => json!({"op": "add", "path": "/metadata/annotations", "value": {SELECTED_NODE: node}}),
    }))
}

fn annotation_path(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}
