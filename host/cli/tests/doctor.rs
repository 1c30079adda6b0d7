//! `berth doctor -f`.

use serde_json::{Value, json};

use crate::example::{node, object, patched};
use crate::support::{Run, berth, run_with_input};

const ZONE: &str = "topology.kubernetes.io/zone";

fn class(name: &str, driver: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
           "provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"})
}

/// Three nodes, of which the last lacks the first driver.
fn nodes(version: &str, labels: &Value, drivers: &[(&str, &[&str])]) -> Vec<Value> {
    let facts = json!({"metadata": {"labels": labels}, "status": {"nodeInfo": {"kubeletVersion": version}}});
    let both = |(name, lacking): (&str, usize)| {
        let drivers = drivers[lacking..].iter().map(|(name, keys)| json!({"name": name, "topologyKeys": keys}));
        let registered = object("CSINode", name, json!({"drivers": Vec::from_iter(drivers)}));
        [patched(node(name, json!({})), facts.clone()), patched(registered, json!({"apiVersion": "storage.k8s.io/v1"}))]
    };
    [("n1", 0), ("n2", 0), ("n3", 1)].into_iter().flat_map(both).collect()
}

fn doctor(args: &[&str], objects: &[Value]) -> Run {
    run_with_input(berth(["doctor", "-f", "-"]).args(args), objects.iter().map(Value::to_string).collect::<String>())
}

#[test]
fn two_classes_on_eks_with_karpenter() {
    let labels = json!({"eks.amazonaws.com/nodegroup": "main", "karpenter.sh/nodepool": "main"});
    let spare = json!({"storageClassName": "gp3", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
    let mut objects = nodes("v1.35.2-eks-1", &labels, &[("ebs.csi.aws.com", &[ZONE]), ("efs.csi.aws.com", &[])]);
    objects.extend([class("gp3", "ebs.csi.aws.com"), class("shared", "efs.csi.aws.com")]);
    objects.push(patched(object("PersistentVolume", "spare", spare), json!({"status": {"phase": "Available"}})));
    insta::assert_snapshot!(doctor(&[], &objects).exits(0).stdout);
}

#[test]
fn fifty_classes_fit_on_a_screen_and_are_all_in_the_json() {
    let drivers: [(&str, &[&str]); 4] = [
        ("topolvm.io", &["topology.topolvm.io/node"]),
        ("pd.csi.storage.gke.io", &["topology.gke.io/zone"]),
        ("disk.example.com", &[ZONE]),
        ("nfs.csi.k8s.io", &[]),
    ];
    let names = drivers.map(|(name, _)| name);
    let provisioners = names.iter().chain(&["kubernetes.io/no-provisioner"]).cycle();
    let mut objects = nodes("v1.36.0", &json!({}), &drivers);
    objects.extend((0..50).zip(provisioners).map(|(number, driver)| class(&format!("class-{number:02}"), driver)));
    insta::assert_snapshot!(doctor(&[], &objects).exits(0).stdout);
    doctor(&["-o", "wide"], &objects).exits(0).says("class-49");

    let report = doctor(&["-o", "json"], &objects).exits(0).json();
    assert_eq!(report["classes"].as_array().unwrap().len(), 50);
    assert_eq!(report["classes"][0]["nodesWithoutDriver"], json!(["n3"]));
    assert_eq!(report["classes"][0]["clone"]["basis"], "table");
    assert_eq!(report["classes"][2]["restore"]["basis"], "guess");
}

#[test]
fn a_mode_that_was_set_is_no_guess() {
    let set = json!({"metadata": {"annotations": {"berth.sched/source-topology": "required"}}});
    let mut objects = nodes("v1.36.0", &json!({}), &[("disk.example.com", &[ZONE])]);
    objects.push(patched(class("disk", "disk.example.com"), set));
    assert!(!doctor(&[], &objects).exits(0).says("required (set)").stdout.contains("test-class"));
}

#[test]
fn a_cluster_that_is_too_old_gets_no_command() {
    let report = doctor(&["-o", "json"], &nodes("v1.29.9", &json!({}), &[("nfs.csi.k8s.io", &[])])).exits(0).json();
    assert_eq!((&report["install"]["way"], &report["install"]["command"]), (&json!("none"), &Value::Null));
}

#[test]
fn an_export_that_failed_is_an_error() {
    doctor(&[], &[]).exits(2).complains("no node and no StorageClass");
}
