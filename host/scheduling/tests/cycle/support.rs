//! Short ways to write objects.

use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_scheduling::{Cycle, Evaluator};
use serde_json::{Value, json};

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn object(value: &Value) -> Object {
    let empty = Cluster::new(&[]);
    let kind = empty.kinds().iter().find(|kind| value["kind"] == *kind.name).unwrap();
    let namespace = if kind.namespaced { "default" } else { "" };
    Object::parse(kind, merged(json!({"metadata": {"namespace": namespace}}), value.clone()).to_string()).unwrap()
}

pub fn cluster(objects: &[Value]) -> Arc<Cluster> {
    let mut cluster = Cluster::new(&[]);
    for value in objects {
        cluster.insert(object(value));
    }
    Arc::new(cluster)
}

pub fn node(name: &str, patch: Value) -> Value {
    let status = json!({"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "3"}});
    merged(json!({"kind": "Node", "metadata": {"name": name, "labels": {"host": name}}, "status": status}), patch)
}

pub fn pod(spec: Value) -> Value {
    json!({"kind": "Pod", "metadata": {"name": "app"}, "spec": spec})
}

pub fn running(name: &str, patch: Value) -> Value {
    merged(json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"nodeName": "n1"}}), patch)
}

pub fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

pub fn class(patch: Value) -> Value {
    let mode = "WaitForFirstConsumer";
    let class = json!({"kind": "StorageClass", "metadata": {"name": "sc"}, "volumeBindingMode": mode});
    merged(merged(class, json!({"provisioner": "csi.example.com"})), patch)
}

pub fn claim(name: &str, size: &str, patch: Value) -> Value {
    let spec = json!({"storageClassName": "sc", "resources": {"requests": {"storage": size}}});
    merged(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}), patch)
}

pub fn bound() -> Value {
    let metadata = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    claim("data", "1Gi", json!({"metadata": metadata, "spec": {"volumeName": "pv"}}))
}

pub fn selected(node: &str) -> Value {
    claim("data", "1Gi", json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}}))
}

pub fn volume(name: &str, size: &str, host: &str, patch: Value) -> Value {
    let terms = json!([{"matchExpressions": [{"key": "host", "operator": "In", "values": [host]}]}]);
    let affinity = json!({"required": {"nodeSelectorTerms": terms}});
    let spec = json!({"storageClassName": "sc", "capacity": {"storage": size}, "nodeAffinity": affinity});
    let volume = json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
    merged(merged(volume, json!({"status": {"phase": "Available"}})), patch)
}

pub fn mounting(claims: &[&str]) -> Value {
    let volume = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    json!({"volumes": claims.iter().map(volume).collect::<Vec<_>>()})
}

pub fn requiring(terms: Value) -> Value {
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    json!({"affinity": {"nodeAffinity": required}})
}

/// Judges a pod on the plain nodes n1 and n2, which `objects` may replace.
pub fn judge(spec: Value, objects: &[Value]) -> Cycle {
    let all = [&[node("n1", json!({})), node("n2", json!({}))], objects].concat();
    Evaluator::new(&cluster(&all), None).evaluate(&object(&pod(spec))).unwrap()
}

pub fn feasible(cycle: &Cycle) -> String {
    cycle.feasible().collect::<Vec<_>>().join(" ")
}
