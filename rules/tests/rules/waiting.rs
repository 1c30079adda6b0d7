//! When a pod waits for its source.

use std::sync::Arc;

use berth_core::Fault;
use serde_json::json;

use crate::world::*;

const GRANT: Id = ("ReferenceGrant", "vault/grant");

#[test]
fn a_clone_waits_for_a_source_that_cannot_be_copied() {
    let world = || World::cloning(LOCAL);
    world().without(SOURCE).holds("PersistentVolumeClaim default/origin is missing");
    world().set(SOURCE, deleting()).holds("default/origin is being deleted");
    world().set(SOURCE, unbound()).holds("default/origin is not bound");
    world().set(SOURCE, json!({"status": {"phase": "Pending"}})).holds("default/origin is not bound");
    world().set(SOURCE, json!({"status": {"phase": "Lost"}})).holds("default/origin is not bound");
    world().without(VOLUME).holds("PersistentVolume pv-origin is missing");
    world().set(VOLUME, json!({"spec": {"csi": null}})).holds("belongs to no CSI driver");
    world()
        .set(CLASS, json!({"provisioner": "other"}))
        .holds("origin belongs to topolvm.io, but class fast provisions with other");
}

#[test]
fn a_source_whose_volume_or_content_is_marked_for_deletion_can_still_be_copied() {
    World::cloning(LOCAL).set(VOLUME, deleting()).gives("n2");
    World::restoring(LOCAL).set(CONTENT, deleting()).gives("n2");
}

#[test]
fn a_failed_snapshots_error_is_passed_on() {
    let failed = json!({"status": {"readyToUse": false, "error": {"message": "thin pool full"}}});
    World::restoring(LOCAL).set(SNAPSHOT, failed).holds("is not ready: thin pool full");
}

#[test]
fn a_restore_waits_for_a_snapshot_that_cannot_be_copied_even_if_its_place_is_ignored() {
    let world = || World::restoring("ebs.csi.aws.com");
    world().gives("skip");
    world().without(SNAPSHOT).holds("VolumeSnapshot default/nightly is missing");
    world().set(SNAPSHOT, deleting()).holds("default/nightly is being deleted");
    world().set(SNAPSHOT, json!({"status": null})).holds("default/nightly is not ready");
    world().set(SNAPSHOT, json!({"status": {"readyToUse": false}})).holds("default/nightly is not ready");
    world().without(CONTENT).holds("VolumeSnapshotContent content is missing");
    world().set(CONTENT, json!({"spec": {"driver": "other"}})).holds("default/nightly belongs to other");
    let owner = json!({"spec": {"volumeSnapshotRef": {"namespace": "vault", "name": "nightly"}}});
    world().set(CONTENT, owner).holds("content is not bound to VolumeSnapshot default/nightly");
}

pub fn across_namespaces() -> World {
    let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "namespace": "vault", "name": "nightly"});
    World::restoring(LOCAL).set(CLAIM, json!({"spec": {"dataSource": null, "dataSourceRef": source}}))
}

#[test]
fn a_source_in_another_namespace_needs_a_grant_that_covers_it() {
    let world = across_namespaces().copy(SNAPSHOT, ("VolumeSnapshot", "vault/nightly"));
    for (id, patch) in [
        (("ReferenceGrant", "default/grant"), grant("default", "VolumeSnapshot", None)),
        (GRANT, grant("elsewhere", "VolumeSnapshot", None)),
        (GRANT, grant("default", "PersistentVolumeClaim", None)),
        (GRANT, grant("default", "VolumeSnapshot", Some("weekly"))),
    ] {
        world.clone().set(id, patch).holds("no ReferenceGrant in namespace vault");
    }
    world.clone().set(GRANT, grant("default", "VolumeSnapshot", None)).gives("n2");
    world.set(GRANT, grant("default", "VolumeSnapshot", Some("nightly"))).gives("n2");
}

#[test]
fn nothing_is_revealed_about_a_source_that_is_not_granted() {
    let (absent, present) =
        (across_namespaces(), across_namespaces().copy(SNAPSHOT, ("VolumeSnapshot", "vault/nightly")));
    assert_eq!((absent.outcome(), absent.evidence()), (present.outcome(), present.evidence()));
}

#[test]
fn an_unbound_source_of_the_same_pod_or_its_snapshot_causes_no_wait() {
    let both = || mounting(&["data", "origin"]);
    World::cloning(LOCAL).set(SOURCE, unbound()).set(POD, both()).gives("skip").by_rule("deadlock");
    World::cloning(LOCAL).set(CLAIM, json!({"spec": {"dataSource": {"name": "data"}}})).holds("data is not bound");
    let untaken = World::restoring(LOCAL).set(SOURCE, unbound()).set(SNAPSHOT, json!({"status": null}));
    untaken.holds("not ready").set(POD, both()).gives("skip");
}

#[test]
fn a_claim_that_reuses_the_name_of_its_snapshots_source_still_waits() {
    let in_place = json!({"spec": {"source": {"persistentVolumeClaimName": "data"}}, "status": {"readyToUse": false}});
    World::restoring(LOCAL)
        .set(SNAPSHOT, in_place)
        .holds("not ready")
        .set(SNAPSHOT, json!({"status": null}))
        .holds("not ready");
}

#[test]
fn an_unreadable_resource_is_an_error_for_the_pods_that_need_it_only() {
    let forbid = |mut world: World| {
        Arc::make_mut(&mut world.cluster)
            .set_unreadable("volumesnapshots.snapshot.storage.k8s.io", Some("may not list".into()));
        world
    };
    assert_eq!(
        forbid(World::restoring(LOCAL)).try_attempt().unwrap_err().fault,
        Fault::Reported("may not list".into())
    );
    forbid(World::cloning(LOCAL)).gives("n2");
}

#[test]
fn a_deleted_snapshot_is_restored_while_the_provisioner_protects_it() {
    let world = World::restoring(LOCAL).set(SNAPSHOT, deleting()).holds("is being deleted");
    assert!(world.evidence()[0].advice.contains("first set deletionPolicy: Retain on VolumeSnapshotContent content"));
    let finalizers = |name: &str| json!({"metadata": {"finalizers": [name]}});
    let world = world.set(SNAPSHOT, finalizers("example.com/other")).holds("is being deleted");
    world.set(SNAPSHOT, finalizers(berth_model::RESTORE_FINALIZER)).gives("n2");
}

#[test]
fn a_copy_into_another_pool_than_its_sources_waits() {
    let own_class = ("StorageClass", "first");
    for (driver, parameter) in [("zfs.csi.openebs.io", "poolName"), (LOCAL, "topolvm.io/device-class")] {
        let pool = |name: &str| json!({"parameters": {parameter: name}});
        for world in [World::cloning(driver), World::restoring(driver)] {
            // Without the source's class, its pool is unknown.
            let world = world
                .set(CLASS, pool("scratch"))
                .set(VOLUME, json!({"spec": {"storageClassName": "first"}}))
                .gives("n2");
            let world = world.set(own_class, pool("live")).holds("\"live\" and class fast has the");
            world.clone().set(CLASS, pool("live")).gives("n2");
            world.set(own_class, json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}})).gives("n2");
        }
    }
    let attributes = json!({"spec": {"csi": {"volumeAttributes": {"openebs.io/poolname": "live"}}}});
    World::cloning("zfs.csi.openebs.io").set(VOLUME, attributes).holds("poolname \"live\"");
}
