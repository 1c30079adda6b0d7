//! Manifests and bundles as people have them.

use std::fs;

use serde_json::{Value, json};

use crate::example::{EXAMPLE, explain, node, object, patched, plain_claim, pod};
use crate::support::{berth, run, run_with_input};

fn storage(kind: &str, name: &str, fields: Value) -> Value {
    patched(json!({"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}}), fields)
}

#[test]
fn claims_that_need_no_pod_are_judged_as_bound() {
    let app = || pod("app", "data", json!({}));
    let claim = |spec| patched(plain_claim("data"), json!({"spec": spec}));
    let class = storage("StorageClass", "nfs", json!({"provisioner": "nfs.example.com"}));
    let immediate = claim(json!({"storageClassName": "nfs"}));
    explain(&["app"], &[app(), immediate.clone(), class.clone()])
        .exits(0)
        .says("would bind claim data to a new volume");
    let pending = patched(immediate.clone(), json!({"status": {"phase": "Pending"}}));
    explain(&["app"], &[app(), pending, class]).exits(1).says("unbound immediate");
    explain(&["app"], &[app(), immediate]).exits(1).says("Add the StorageClass nfs");

    let on_n3 =
        json!([{"matchExpressions": [{"key": "topology.hostpath.csi/node", "operator": "In", "values": ["n3"]}]}]);
    let spec = json!({"storageClassName": "local", "capacity": {"storage": "1Gi"},
                      "nodeAffinity": {"required": {"nodeSelectorTerms": on_n3}}});
    let objects = [app(), claim(json!({"volumeName": "disk"})), object("PersistentVolume", "disk", spec)];
    explain(&["app"], &objects).exits(0).says("goes to n3").says("would bind claim data to the volume disk");
}

#[test]
fn a_kind_that_is_absent_altogether_is_pointed_out() {
    let driver = storage("CSIDriver", "hostpath.csi.k8s.io", json!({"spec": {"storageCapacity": true}}));
    let answer = explain(&[], &[driver]).exits(1).says("The input has no CSIStorageCapacity at all");
    assert!(!answer.stdout.contains("Free storage"));
}

#[test]
fn numeric_tolerations_are_compared() {
    let tainted = node("n2", json!({"taints": [{"key": "tier", "value": "95", "effect": "NoSchedule"}]}));
    for (operator, value, status) in [("Gt", "90", 0), ("Gt", "95", 1), ("Lt", "100", 0), ("Lt", "high", 1)] {
        let tolerations = json!({"tolerations": [{"key": "tier", "operator": operator, "value": value}]});
        explain(&[], &[tainted.clone(), pod("db", "db-restored", tolerations)]).exits(status);
    }
}

#[test]
fn a_workload_is_judged_or_said_not_to_be() {
    let spec = json!({"template": {"spec": pod("", "absent", json!({}))["spec"]}});
    explain(&[], &[object("ReplicationController", "old", spec.clone())]).exits(1).says("of ReplicationController");
    let daemons = patched(object("DaemonSet", "agent", spec), json!({"apiVersion": "apps/v1"}));
    explain(&[], &[daemons]).exits(0).complains("the pods of a DaemonSet are not judged");
}

#[test]
fn what_is_no_manifest_yet_is_refused_with_a_hint() {
    for (text, hint) in [
        ("{{- range .Values.disks }}\nkind: Pod\n{{- end }}\n", "render it first"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "render it first"),
        ("{\"kind\": \"PodList\", \"items\": []}\n==== START logs ====\n", "--output-directory"),
    ] {
        run_with_input(&mut berth(["explain", "-f", "-"]), text).exits(2).complains(hint);
    }
}

#[test]
fn a_bundle_loads_in_spite_of_files_with_no_kind_that_is_read() {
    let dir = tempfile::tempdir().unwrap();
    let load = |path: &std::path::Path| run(berth(["explain", "-f", EXAMPLE, "-f"]).arg(path));
    fs::write(dir.path().join("crds.json"), r#"{"metadata": {}, "items": [{"metadata": {"name": "a"}, "spec": {}}]}"#)
        .unwrap();
    fs::write(dir.path().join("routes.yaml"), "kind: Route\nhost: ***HIDDEN***\n").unwrap();
    load(dir.path()).exits(0).complains("crds.json:1: skipped").complains("the file has no kind that is read");
    load(&dir.path().join("routes.yaml")).exits(2);
    fs::write(dir.path().join("routes.yaml"), "kind: Route\nhost: ***HIDDEN***\n---\nkind: Pod\n").unwrap();
    load(dir.path()).exits(2).complains("routes.yaml:2");
    let list = |own, owner| {
        format!(
            "kind: List\nitems:\n- kind: {own}\n  metadata:\n    ownerReferences:\n    - kind: {owner}\n  ip: ***HIDDEN***\n"
        )
    };
    for (own, owner, status) in [("Route", "Node", 0), ("Pod", "Route", 2)] {
        fs::write(dir.path().join("routes.yaml"), list(own, owner)).unwrap();
        load(dir.path()).exits(status);
    }
}

#[test]
fn the_manuals_dump_command_lists_every_kind() {
    let manual = include_str!("../../../docs/input.md");
    let command = manual.split("```sh").nth(1).unwrap().split("```").next().unwrap();
    let listed: Vec<_> = command.split(|c: char| c == '\'' || c.is_whitespace()).collect();
    use berth_core::Guest;
    let guest = berth_runtime::WasmGuest::load(berth_builtin::EMBEDDED, Default::default()).unwrap();
    for kind in berth_cluster::Cluster::new(&guest.declarations().resources).kinds() {
        assert!(listed.contains(&&*kind.resource), "{}", kind.resource);
    }
}
