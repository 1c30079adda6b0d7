//! What `berth explain -f` makes of pods that fit a node and yet will not run, and its advice.

use serde_json::{Value, json};

use crate::example::{explain, node, object, patched, plain_claim, pod, restored_claim};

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
        json!(["Recreate claim db-restored, which holds no data yet, with volumeMode: Block."])
    );
    let allowed =
        json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    explain(&[], &[patched(block, allowed)]).exits(0);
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
        let about = json!({"version": 1, "readAt": time, "namespace": "", "unreadable": {}}).to_string();
        let header = json!({"apiVersion": "v1", "kind": "Event",
                            "metadata": {"name": "berth-dump", "annotations": {"berth.sched/dump": about}}});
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
        .says("No node is left where the volume pv-db of claim old is at topology.hostpath.csi/node=n2");
}

#[test]
fn a_named_volume_that_cannot_be_had_is_said() {
    for (volume, fault) in [("absent", "does not exist"), ("pv-db", "belongs to another claim")] {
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
