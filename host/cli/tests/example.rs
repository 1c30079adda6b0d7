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

/// The claim `old`, bound to a volume that states no place.
pub fn bound(mode: &str, driver: &str) -> [Value; 2] {
    let claim = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                       "spec": {"volumeName": "disk", "accessModes": [mode]}});
    let volume = json!({"accessModes": [mode], "csi": {"driver": driver, "volumeHandle": "disk"}});
    [patched(plain_claim("old"), claim), object("PersistentVolume", "disk", volume)]
}

pub fn running(pod: Value) -> Value {
    patched(pod, json!({"status": {"phase": "Running"}}))
}

/// The first item of a dump that was saved at this time, with the settings of a controller that runs unless they are null.
pub fn dump_header(time: &str, controller: Value) -> Value {
    let about = json!({"version": 1, "readAt": time, "namespace": "", "unreadable": {}, "controller": controller});
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "berth-dump", "annotations": {"berth.sched/dump": about.to_string()}}})
}

/// An object of the group storage.k8s.io.
pub fn storage(kind: &str, name: &str, fields: Value) -> Value {
    patched(json!({"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}}), fields)
}
