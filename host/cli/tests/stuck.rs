//! What `berth explain -f` makes of pods that fit a node and yet will not run, and its advice.

use serde_json::{Value, json};

use crate::example::{bound, dump_header, explain, node, object, patched, plain_claim, pod, restored_claim, running};

fn content(patch: Value) -> Value {
    let spec = json!({"driver": "hostpath.csi.k8s.io", "source": {"volumeHandle": "vol-41"}});
    let content = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "spec": spec});
    patched(patched(object("VolumeSnapshotContent", "nightly-7f3", json!({})), content), patch)
}

#[test]
fn a_restore_in_another_volume_mode_is_stuck_unless_the_content_allows_it() {
    let block = content(json!({"spec": {"sourceVolumeMode": "Block"}}));
    let report = explain(&["-o", "json"], std::slice::from_ref(&block)).exits(1).json();
    assert_eq!((&report["pods"][0]["verdict"], &report["pods"][0]["feasible"]), (&json!("stuck"), &json!(["n2"])));
    assert_eq!(
        report["claims"][0]["advice"],
        json!(["Recreate claim db-restored, which holds no data yet, with the same source and volumeMode: Block."])
    );
    let allowed =
        json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    explain(&[], &[patched(block, allowed)]).exits(0);
}

#[test]
fn advice_on_a_stuck_copy_says_that_its_stateful_set_would_make_it_again() {
    let owned = |kind: &str, name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "o", "controller": true});
        let metadata = json!({"uid": "u", "resourceVersion": "1", "ownerReferences": [owner]});
        patched(pod("pg-0", "data-pg-0", json!({})), json!({"metadata": metadata}))
    };
    let lost = json!({"metadata": {"name": "data-pg-0"}, "spec": {"dataSource": {"name": "gone"}}});
    let claim = patched(restored_claim(json!({}), "20Gi"), lost);
    for subject in ["pg-0", "pvc/data-pg-0"] {
        for (kind, name, times) in [("StatefulSet", "pg", 1), ("ReplicaSet", "pg", 0), ("StatefulSet", "--all", 0)] {
            let said = explain(&[subject], &[claim.clone(), owned(kind, name)]).exits(1).stdout;
            let command = format!("`kubectl delete statefulset -n default {name} --cascade=orphan`");
            assert_eq!(said.matches(&command).count(), times, "{said}");
        }
    }
}

#[test]
fn a_node_local_snapshot_of_unknown_place_gets_a_warning() {
    explain(&[], &[content(json!({"spec": {"source": {"volumeHandle": "gone"}}}))])
        .exits(0)
        .says("Warning: claim db-restored may be made where its data cannot be reached")
        .says("restores only on the snapshot's node");
}

#[test]
fn the_schedulers_own_refusal_leads_unless_the_question_is_what_if() {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available: 3 too hot."});
    let refused = patched(pod("db", "db-restored", json!({})), json!({"status": {"conditions": [condition]}}));
    let answer = explain(&[], std::slice::from_ref(&refused)).exits(1);
    assert!(answer.stdout.lines().nth(1).unwrap().ends_with("says: \"0/3 nodes are available: 3 too hot.\""));
    explain(&["--stock"], std::slice::from_ref(&refused)).exits(0).says("too hot");
    let dumped = patched(refused, json!({"metadata": {"uid": "u", "resourceVersion": "1"}}));
    explain(&[], &[dumped]).exits(0).says("too hot");
}

#[test]
fn silence_counts_only_where_the_time_of_reading_is_known() {
    let metadata =
        json!({"metadata": {"uid": "u", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}});
    let claim = patched(restored_claim(json!({"volume.kubernetes.io/selected-node": "n2"}), "20Gi"), metadata);
    explain(&[], std::slice::from_ref(&claim)).exits(0).says("Unless the input is old");
    for (time, status) in [("2026-01-01T00:00:20Z", 0), ("2026-01-01T00:00:40Z", 1)] {
        let header = dump_header(time, Value::Null);
        let answer = explain(&[], &[claim.clone(), header]).exits(status);
        assert_eq!(answer.stdout.contains("has waited 40s for its volume on n2, and no provisioner"), status == 1);
    }
}

#[test]
fn advice_is_about_the_node_that_the_data_allows_and_never_harmful() {
    let unreachable =
        node("n2", json!({"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}));
    let report = explain(&["-o", "json"], &[node("n1", json!({"unschedulable": true})), unreachable]).exits(1).json();
    let advice = report["pods"][0]["advice"].to_string();
    assert!(advice.contains("Node n2 has the taint node.kubernetes.io/unreachable"), "{advice}");
    assert!(["n1", "tolerate", "preferred"].iter().all(|harmful| !advice.contains(harmful)), "{advice}");
}

#[test]
fn a_bound_volume_is_named_with_its_place() {
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "pv-db"}});
    let objects = [patched(plain_claim("old"), bound), pod("db", "old", json!({}))];
    let relabelled = patched(node("n2", json!({})), json!({"metadata": {"labels": null}}));
    explain(&[], &[&objects[..], &[relabelled]].concat())
        .exits(1)
        .says("No node is left at topology.hostpath.csi/node=n2, where the volume pv-db of claim old is");
}

#[test]
fn a_named_volume_that_cannot_be_had_is_said() {
    for (volume, fault) in [("absent", "does not exist"), ("pv-db", "was retained from an earlier claim")] {
        let claim = patched(plain_claim("wants"), json!({"spec": {"volumeName": volume}}));
        explain(&["pvc/wants"], &[claim]).exits(1).says(&format!("names the volume {volume}, which {fault}"));
    }
}

#[test]
fn an_immediate_restore_of_node_local_data_is_not_taken_for_bound() {
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
                       "provisioner": "hostpath.csi.k8s.io"});
    explain(&[], &[class]).exits(1).says("unbound immediate").says("`berth controller --redirect`");
}

fn populated(annotations: Value, size: &str) -> [Value; 3] {
    let mut claim = restored_claim(annotations, size);
    let image = std::mem::take(&mut claim["spec"]["dataSource"]);
    claim["spec"]["dataSourceRef"] =
        json!({"apiGroup": "volsync.backube", "kind": "ReplicationDestination", "name": "d"});
    let destination = json!({"apiVersion": "volsync.backube/v1alpha1", "kind": "ReplicationDestination",
                             "metadata": {"name": "d"}, "status": {"latestImage": image}});
    let snapshot = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot", "metadata": {"name": "nightly"},
                          "status": {"readyToUse": true, "boundVolumeSnapshotContentName": "nightly-7f3", "restoreSize": "20Gi"}});
    [claim, destination, snapshot]
}

#[test]
fn a_populators_claim_is_held_to_its_source_and_must_be_recreated_to_move() {
    explain(&[], &populated(json!({}), "20Gi")).exits(0);
    explain(&[], &populated(json!({}), "1Gi")).exits(1).says("asks for 1Gi, but its source needs 20Gi");
    let misplaced = populated(json!({"volume.kubernetes.io/selected-node": "n1"}), "20Gi");
    let advice = explain(&["-o", "json"], &misplaced).exits(1).json()["pods"][0]["advice"].to_string();
    assert!(advice.contains("Delete the claim db-restored") && !advice.contains("berth controller"), "{advice}");
}

#[test]
fn a_retry_that_is_under_way_does_not_hide_the_failure_before_it() {
    let event = |name, reason, second, message| {
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "reason": reason, "message": message,
               "involvedObject": {"kind": "PersistentVolumeClaim", "namespace": "default", "name": "db-restored"},
               "lastTimestamp": format!("2026-01-01T00:00:0{second}Z")})
    };
    for code in ["DeadlineExceeded", "Internal"] {
        let failure = event("failure", "ProvisioningFailed", 1, format!("rpc error: code = {code} desc = no"));
        let claim = restored_claim(json!({"volume.kubernetes.io/selected-node": "n2"}), "20Gi");
        explain(&[], &[claim, failure.clone(), event("retry", "Provisioning", 5, String::new())]).exits(1).says(code);
        explain(&[], &[failure]).exits(0).says("has failed before").says(code);
    }
}

#[test]
fn a_pod_on_a_node_is_stuck_if_its_volume_cannot_be_mounted_there() {
    let on_n1 = |bound: [Value; 2], others: &[Value]| {
        explain(&["db"], &[&bound, others, &[pod("db", "old", json!({"nodeName": "n1"}))]].concat())
    };
    let user = running(pod("user", "old", json!({"nodeName": "n2"})));
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "a"},
                            "spec": {"nodeName": "n2", "source": {"persistentVolumeName": "disk"}}});
    let attached = [user, attachment];
    on_n1(bound("ReadWriteMany", "x"), &attached).exits(0);
    on_n1(bound("ReadWriteOnce", "x"), &attached[..1]).exits(0);
    on_n1(bound("ReadWriteOnce", "x"), &attached).exits(1).says("pod user uses it on node n2");
    on_n1(bound("ReadWriteOncePod", "x"), &attached[..1]).exits(1).says("kubectl delete pod -n default user");

    let record = json!({"apiVersion": "hwameistor.io/v1alpha1", "kind": "LocalVolume", "metadata": {"name": "disk"},
                        "spec": {"accessibility": {"nodes": ["n2"]}}});
    on_n1(bound("ReadWriteOnce", "lvm.hwameistor.io"), &[record]).exits(1).says("n1 cannot reach the volume disk");

    let mut deleted = bound("ReadWriteOnce", "x");
    deleted[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    on_n1(deleted, &[]).exits(1).says("claim old is being deleted");
}

#[test]
fn nobody_is_told_to_move_a_pod_away_from_its_own_volume() {
    let on_port = |pod| {
        patched(pod, json!({"spec": {"containers": [{"name": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]}}))
    };
    let pods = [
        on_port(running(pod("primary", "old", json!({"nodeName": "n2"})))),
        on_port(pod("db", "db-restored", json!({}))),
    ];
    let mut volume = bound("ReadWriteOnce", "x");
    explain(&[], &[&volume[..], &pods].concat()).exits(1).says("Or move that pod");
    let on_n2 =
        json!({"matchExpressions": [{"key": "topology.hostpath.csi/node", "operator": "In", "values": ["n2"]}]});
    volume[1]["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [on_n2]}});
    explain(&[], &[&volume[..], &pods].concat()).exits(1).says("That pod cannot leave");
}

#[test]
fn of_two_replicas_that_avoid_each_other_and_have_one_node_the_second_is_stuck() {
    let replicas = |claim| {
        let term = json!({"topologyKey": "topology.hostpath.csi/node", "labelSelector": {}});
        let spec = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        [pod("db", claim, spec.clone()), pod("db-1", claim, spec), plain_claim("empty")]
    };
    explain(&[], &replicas("db-restored")).exits(1).says("it fits by itself, but not beside db").says("1 of 2 pods");
    explain(&[], &replicas("empty")).exits(0);
    for plain in 0..2 {
        let mut pods = replicas("db-restored");
        pods[plain]["spec"]["affinity"] = json!({});
        explain(&[], &pods).exits(1).says("n2 is the only node for pod default/db too");
    }
}

#[test]
fn advice_neither_starts_a_controller_that_runs_nor_promises_what_it_will_not_do() {
    let claim = restored_claim(json!({"volume.kubernetes.io/selected-node": "n1"}), "20Gi");
    let failure = |code: &str| {
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "reason": "ProvisioningFailed",
               "message": format!("rpc error: code = {code} desc = no"), "lastTimestamp": "2026-01-01T00:00:00Z",
               "involvedObject": {"kind": "PersistentVolumeClaim", "namespace": "default", "name": "db-restored"}})
    };
    let (wrong, pinned) = (
        |code| [claim.clone(), failure(code)],
        [pod("db", "db-restored", json!({"nodeName": "n2"})), plain_claim("idle")],
    );
    for (objects, controller, advice) in [
        (wrong("NotFound"), Value::Null, "Run `berth controller --redirect`"),
        (wrong("NotFound"), json!({}), "The controller is going to take the claim off"),
        (wrong("NotFound"), json!({"disabled": ["release"]}), "its --disable rules out a release"),
        (wrong("NotFound"), json!({"schedulerNames": ["other"]}), "Give it the flag --redirect"),
        (wrong("DeadlineExceeded"), json!({}), "the controller would keep that node"),
        (wrong("DeadlineExceeded"), Value::Null, "the controller would keep that node"),
        (pinned.clone(), json!({}), "The controller selects that node"),
        (pinned, json!({"disabled": ["pin"]}), "Remove --disable=pin"),
    ] {
        let objects = [&objects[..], &[dump_header("2026-01-01T00:00:10Z", controller)]].concat();
        let said = explain(&["-o", "json"], &objects).exits(1).json()["pods"][0]["advice"].to_string();
        assert!(said.contains(advice) && said.contains("Run `berth") == advice.starts_with("Run"), "{advice}: {said}");
    }
}
