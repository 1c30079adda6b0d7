//! `berth explain` on claims that could start without their data, and its advice for them.

use serde_json::{Value, json};

use crate::example::{explain, object, patched, plain_claim, pod, restored_claim};

fn spare(patch: Value) -> Value {
    patched(
        object(
            "PersistentVolume",
            "spare",
            json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "20Gi"}}),
        ),
        patch,
    )
}

fn class(fields: Value) -> Value {
    patched(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}}), fields)
}

#[test]
fn an_available_volume_neither_moves_a_restore_nor_hides_a_missing_source() {
    assert_eq!(explain(&["-o", "json"], &[spare(json!({}))]).exits(0).json()["pods"][0]["feasible"], json!(["n2"]));
    let mistyped = patched(restored_claim(json!({}), "20Gi"), json!({"spec": {"dataSource": {"name": "nihgtly"}}}));
    explain(&["pvc/db-restored"], &[spare(json!({})), mistyped]).exits(1).says("nihgtly is missing");
    explain(&["--stock"], &[spare(json!({}))]).exits(1).says("may be bound to an Available volume");
}

#[test]
fn a_claim_that_was_bound_without_its_source_gives_status_1_but_is_not_stuck() {
    let matched = json!({"pv.kubernetes.io/bound-by-controller": "yes", "pv.kubernetes.io/bind-completed": "yes"});
    let claim = patched(restored_claim(matched.clone(), "20Gi"), json!({"spec": {"volumeName": "spare"}}));
    let volume = spare(
        json!({"metadata": {"annotations": matched}, "spec": {"claimRef": {"namespace": "default", "name": "db-restored"}}}),
    );
    let running = patched(pod("db", "db-restored", json!({"nodeName": "n1"})), json!({"status": {"phase": "Running"}}));
    let mut objects = [claim, volume, running];
    for args in [&[][..], &["db"], &["pvc/db-restored"]] {
        explain(args, &objects)
            .exits(1)
            .says("was bound to the existing volume spare, and not filled from VolumeSnapshot nightly");
    }
    assert_eq!(explain(&["-o", "json"], &objects).json()["claims"][0]["verdict"], "bound");
    objects[0]["metadata"]["annotations"]["berth.sched/allow-existing-volume"] = "true".into();
    explain(&[], &objects).exits(0);

    let immediate = class(json!({"provisioner": "hostpath.csi.k8s.io"}));
    explain(&[], &[immediate, spare(json!({}))]).exits(1).says("bound to the existing volume spare");
}

#[test]
fn advice_keeps_the_data_or_says_first_what_is_lost() {
    let wants = |spec: Value| patched(plain_claim("wants"), json!({"metadata": {"uid": "new"}, "spec": spec}));
    let retained = spare(json!({"spec": {"claimRef": {"namespace": "default", "name": "wants", "uid": "old"}}}));
    let selecting = |key: &str| wants(json!({"selector": {"matchLabels": {key: "x"}}}));
    let static_class =
        class(json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}));
    let source = restored_claim(json!({}), "20Gi")["spec"].take();
    let going = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot",
                       "metadata": {"name": "nightly", "deletionTimestamp": "2026-01-01T00:00:00Z"},
                       "status": {"readyToUse": true, "boundVolumeSnapshotContentName": "nightly-7f3", "restoreSize": "90Gi"}});
    for (objects, status, advice) in [
        (vec![wants(json!({"volumeName": "spare"})), retained.clone()], 1, "kubectl patch pv spare"),
        (vec![wants(json!({"volumeName": "absent"}))], 1, "Keep volumeName"),
        (vec![wants(json!({})), retained, static_class.clone()], 1, "has the data of an earlier claim"),
        (vec![selecting("tier")], 1, "Keep the selector"),
        (vec![selecting("velero.io/dynamic-pv-restore")], 0, "Velero is filling"),
        (vec![wants(source.clone()), static_class], 1, "would have none of the source's data"),
        (vec![wants(source), going], 1, "first set deletionPolicy: Retain on VolumeSnapshotContent nightly-7f3"),
        (
            vec![patched(wants(json!({"volumeName": "gone"})), json!({"status": {"phase": "Lost"}}))],
            1,
            "lacks whatever was written since",
        ),
    ] {
        let said = explain(&["pvc/wants"], &objects).exits(status).says(advice).stdout;
        assert!(!said.contains("without volumeName") && !said.contains("without the selector"), "{said}");
    }
    explain(&["new"], &[pod("new", "absent", json!({}))]).exits(1).says("A new claim starts empty");
}

#[test]
fn a_provisioner_that_ignores_sources_is_reported_before_and_after_it_makes_the_volume() {
    let provisioner = "rancher.io/local-path";
    let [origin, _] = crate::example::bound("ReadWriteOnce", provisioner);
    let annotations = json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": provisioner}}});
    let volume = patched(object("PersistentVolume", "disk", json!({})), annotations);
    let clone = patched(
        plain_claim("db-restored"),
        json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "old"}}}),
    );
    for mode in ["WaitForFirstConsumer", "Immediate"] {
        let class = class(json!({"provisioner": provisioner, "volumeBindingMode": mode}));
        let mut objects = [clone.clone(), origin.clone(), volume.clone(), class];
        explain(&[], &objects).exits(1).says("is likely to start empty").says("copy the source's files");
        objects[0]["metadata"]["annotations"] = json!({"berth.sched/allow-existing-volume": "true"});
        explain(&[], &objects).exits(0);
    }
}
