//! The example restore, and short ways to write more objects.

use serde_json::{Value, json};

use crate::support::{Run, berth, run_with_input};

pub const EXAMPLE: &str = "testdata/examples/restore.yaml";

/// Explains the example, with objects that are added to it or replace its own.
pub fn explain(args: &[&str], objects: &[Value]) -> Run {
    let stream: String = objects.iter().map(Value::to_string).collect();
    run_with_input(berth(["explain", "-f", EXAMPLE, "-f", "-"]).args(args), stream)
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn node(name: &str, spec: Value) -> Value {
    let mut node = object("Node", name, spec);
    node["metadata"]["labels"] = json!({"topology.hostpath.csi/node": name});
    node["status"] = json!({"allocatable": {"cpu": 4, "pods": 110}});
    node
}

pub fn pod(name: &str, claim: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "main"}]);
    spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    object("Pod", name, spec)
}

pub fn plain_claim(name: &str) -> Value {
    object(
        "PersistentVolumeClaim",
        name,
        json!({"storageClassName": "local", "resources": {"requests": {"storage": "1Gi"}}}),
    )
}

pub fn restored_claim(annotations: Value, size: &str) -> Value {
    let mut claim = plain_claim("db-restored");
    claim["metadata"]["annotations"] = annotations;
    claim["spec"]["resources"]["requests"]["storage"] = size.into();
    claim["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
    claim
}

pub fn patched(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}
