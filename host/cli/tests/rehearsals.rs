//! `berth explain` on manifests that are yet to be applied.

use serde_json::{Value, json};

use crate::example::{EXAMPLE, bound, object, patched, plain_claim, pod, restored_claim, running, storage};
use crate::support::{Run, berth, run_with_input};

const NODE: &str = "topology.hostpath.csi/node";

/// Judges `added` on top of the example and `existing`.
fn rehearse(flags: &[&str], existing: &[Value], added: &[Value]) -> Run {
    let (dir, text) =
        (tempfile::tempdir().unwrap(), |objects: &[Value]| String::from_iter(objects.iter().map(Value::to_string)));
    std::fs::write(dir.path().join("existing.json"), text(existing)).unwrap();
    run_with_input(berth(["explain", "--with", "-", "-f", EXAMPLE, "-f"]).arg(dir.path()).args(flags), text(added))
}

fn workload(kind: &str, spec: Value, claim: Option<Value>) -> Value {
    let spec = patched(json!({"containers": [{"name": "a"}]}), spec);
    let template = json!({"metadata": {"labels": {"app": "pg"}}, "spec": spec});
    let mut workload = object(kind, "pg", json!({"replicas": 3, "template": template}));
    workload["apiVersion"] = "apps/v1".into();
    if let Some(claim) = claim {
        workload["spec"]["volumeClaimTemplates"] = json!([claim]);
    }
    workload
}

fn spread(skew: u8) -> Value {
    let selector = json!({"matchLabels": {"app": "pg"}});
    json!({"topologySpreadConstraints": [{"maxSkew": skew, "topologyKey": NODE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]})
}

fn restore() -> Option<Value> {
    Some(restored_claim(json!({}), "20Gi"))
}

#[test]
fn replicas_that_must_spread_from_one_place_are_judged_together() {
    let answer = rehearse(&[], &[], &[workload("StatefulSet", spread(1), restore())]).exits(1);
    answer.says("1 of 3 pods").says("not beside pg-0").says("maxSkew: 3");
    rehearse(&["pg-2"], &[], &[workload("StatefulSet", spread(1), restore())]).exits(1);
    rehearse(&[], &[], &[workload("StatefulSet", spread(3), restore())]).exits(0).says("3 of 3 pods");
    let empty = workload("StatefulSet", spread(1), Some(plain_claim("data")));
    rehearse(&[], &[], &[empty])
        .exits(0)
        .says("pg-0 (of StatefulSet default/pg) goes to n1")
        .says("pg-2 (of StatefulSet default/pg) goes to n3");
    let bare = |name| patched(pod(name, "db-restored", spread(1)), json!({"metadata": {"labels": {"app": "pg"}}}));
    rehearse(&[], &[], &[bare("a"), bare("b")]).exits(1).says("1 of 2 pods");
}

#[test]
fn a_replica_with_a_choice_leaves_another_its_only_node() {
    let on_n1 = json!({"nodeSelector": {NODE: "n1"}});
    let labelled = |pod| patched(pod, json!({"metadata": {"labels": {"app": "pg"}}}));
    let pods = [labelled(pod("a", "empty", spread(1))), labelled(pod("b", "empty", patched(spread(1), on_n1)))];
    rehearse(&[], &[plain_claim("empty")], &pods).exits(0).says("default/a goes to n2");
}

#[test]
fn replicas_use_up_room_capacity_and_available_volumes() {
    let large =
        json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": "9"}}}], "nodeSelector": {NODE: "n1"}});
    rehearse(&[], &[], &[workload("Deployment", large, None)]).exits(1).says("only 1 of its 3 replicas");

    let driver = storage("CSIDriver", "hostpath.csi.k8s.io", json!({"spec": {"storageCapacity": true}}));
    let pool = storage(
        "CSIStorageCapacity",
        "all",
        json!({"storageClassName": "local", "capacity": "50Gi", "nodeTopology": {}}),
    );
    rehearse(&[], &[driver, pool], &[workload("StatefulSet", json!({}), restore())])
        .exits(1)
        .says("2 of 3 pods")
        .says("10Gi free");

    let class = storage(
        "StorageClass",
        "local",
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let spare =
        object("PersistentVolume", "spare", json!({"storageClassName": "local", "capacity": {"storage": "1Gi"}}));
    rehearse(&[], &[class, spare], &[workload("StatefulSet", json!({}), Some(plain_claim("data")))])
        .exits(1)
        .says("1 of 3 pods");
}

#[test]
fn replicas_that_share_a_volume_for_one_node_get_a_warning() {
    let driver = [storage("CSIDriver", "x", json!({"spec": {"attachRequired": true}}))];
    let sharing = [workload(
        "Deployment",
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "old"}}]}),
        None,
    )];
    for (mode, warns) in [("ReadWriteOnce", true), ("ReadWriteMany", false)] {
        let answer = rehearse(&[], &[&bound(mode, "x")[..], &driver].concat(), &sharing).exits(0);
        assert_eq!(answer.stdout.contains("share the ReadWriteOnce claim old"), warns);
    }
}

#[test]
fn replace_rehearses_a_restore_in_place() {
    let named = |claim, name: &str| patched(claim, json!({"metadata": {"name": name}}));
    let existing = |name: &str, policy| {
        let [claim, volume] = bound("ReadWriteOnce", "hostpath.csi.k8s.io");
        let spec = json!({"storageClassName": "local", "capacity": {"storage": "20Gi"}, "persistentVolumeReclaimPolicy": policy,
                          "claimRef": {"namespace": "default", "name": name}});
        [
            named(claim, name),
            patched(volume, json!({"spec": spec})),
            running(pod("pg-0", name, json!({"nodeName": "n1"}))),
        ]
    };
    let again = [named(restored_claim(json!({}), "20Gi"), "old")];
    rehearse(&[], &existing("old", "Delete"), &again).exits(0).complains("--replace judges it");
    let answer = rehearse(&["--replace"], &existing("old", "Delete"), &again).exits(0);
    answer
        .says("Pod default/pg-0 goes to n2, the only one")
        .complains("loses the data on its volume disk")
        .complains("Retain");
    assert_eq!(rehearse(&["--replace"], &existing("old", "Retain"), &again).exits(0).stderr, "");

    let set = [workload("StatefulSet", json!({}), restore())];
    rehearse(&["--replace"], &existing("db-restored-pg-0", "Retain"), &set)
        .exits(0)
        .says("pg-0 (of StatefulSet default/pg) goes to n2");
    let itself =
        patched(plain_claim("old"), json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}}}));
    rehearse(&["--replace"], &existing("old", "Retain"), &[itself]).exits(1).says("is not bound");
}

#[test]
fn a_new_claim_has_no_part_in_the_events_of_a_deleted_namesake() {
    let about = json!({"kind": "PersistentVolumeClaim", "namespace": "default", "name": "new", "uid": "deleted"});
    let failure = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": about,
        "reason": "ProvisioningFailed", "message": "error getting handle for DataSource Type VolumeSnapshot by Name old"});
    rehearse(&["app"], &[failure], &[plain_claim("new"), pod("app", "new", json!({}))]).exits(0).says("goes to");
}

#[test]
fn an_object_whose_operator_makes_the_pods_is_named() {
    for (api_version, kind, spec) in [
        ("kubevirt.io/v1", "VirtualMachine", json!({"template": {"spec": {"domain": {"devices": {}}}}})),
        ("cdi.kubevirt.io/v1beta1", "DataVolume", json!({"source": {"pvc": {"name": "disk"}}})),
        ("postgresql.cnpg.io/v1", "Cluster", json!({"storage": {"size": "1Gi"}})),
        ("velero.io/v1", "Restore", json!({"backupName": "nightly"})),
        ("acid.zalan.do/v1", "postgresql", json!({"volume": {"size": "1Gi"}})),
    ] {
        let custom = patched(object(kind, "one", spec), json!({"apiVersion": api_version}));
        let answer = rehearse(&[], &[], &[custom.clone(), plain_claim("idle")]).exits(0);
        answer.says(&format!("Not judged: {kind} default/one.")).complains("Apply it, and run `berth explain`");
        let served = patched(custom, json!({"metadata": {"uid": "u", "resourceVersion": "1"}}));
        assert_eq!(
            rehearse(&["-o", "json"], &[], &[served.clone(), plain_claim("idle")]).json()["unjudged"],
            json!([format!("{kind} default/one")])
        );
        let its_pod =
            patched(running(pod("made", "idle", json!({"nodeName": "n1"}))), json!({"metadata": served["metadata"]}));
        assert_eq!(rehearse(&[], &[], &[served, its_pod, plain_claim("idle")]).stderr, "");
    }
}

fn apart() -> Value {
    let term = json!({"topologyKey": NODE, "labelSelector": {"matchLabels": {"app": "pg"}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn a_replica_counts_only_on_a_node_where_it_can_start() {
    let registered = |node| {
        storage("CSINode", node, json!({"spec": {"drivers": [{"name": "hostpath.csi.k8s.io", "nodeID": node}]}}))
    };
    let set = [workload("StatefulSet", apart(), Some(plain_claim("data")))];
    rehearse(&[], &[registered("n2"), registered("n3")], &set).exits(1).says("2 of 3 pods").says("on node n1");
    let volumes = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "old"}}]});
    let existing = [&bound("ReadWriteOnce", "x")[..], &[storage("CSIDriver", "x", json!({}))]].concat();
    rehearse(&[], &existing, &[workload("Deployment", patched(apart(), volumes), None)])
        .exits(1)
        .says("only 1 of its 3");
}

#[test]
fn a_workloads_earlier_pods_do_not_count_against_their_replacements() {
    let owners =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "pg-5d9", "uid": "u", "controller": true}]);
    let earlier = |node: &str| {
        let pod = running(pod(&format!("pg-{node}"), "old", json!({"nodeName": node})));
        patched(pod, json!({"metadata": {"labels": {"app": "pg"}, "ownerReferences": owners}}))
    };
    let existing = [&bound("ReadWriteOnce", "x")[..], &[earlier("n1"), earlier("n2")]].concat();
    rehearse(&[], &existing, &[workload("Deployment", apart(), None)]).exits(0);

    let attachment =
        json!({"spec": {"nodeName": "n2", "source": {"persistentVolumeName": "disk"}}, "status": {"attached": true}});
    let existing =
        [&bound("ReadWriteOnce", "x")[..], &[earlier("n2"), storage("VolumeAttachment", "a", attachment)]].concat();
    let volumes = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "old"}}]});
    let single = patched(workload("Deployment", volumes, None), json!({"spec": {"replicas": 1}}));
    rehearse(&[], &existing, std::slice::from_ref(&single)).exits(0).says("set strategy.type: Recreate");
    let recreating = patched(single, json!({"spec": {"strategy": {"type": "Recreate"}}}));
    assert!(!rehearse(&[], &existing, &[recreating]).exits(0).stdout.contains("Warning"));
}
