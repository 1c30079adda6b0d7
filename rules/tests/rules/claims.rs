//! Which claims count, and the nodes on which they failed.

use serde_json::json;

use crate::world::*;

const REJECTED: &str = "berth.sched/rejected-nodes";
const SPARE: Id = ("PersistentVolume", "spare");
const ALLOW: &str = "berth.sched/allow-existing-volume";

#[test]
fn claims_that_the_scheduler_does_not_provision_from_a_source_are_left_alone() {
    let source = |group: &str, kind: &str| json!({"spec": {"dataSource": {"apiGroup": group, "kind": kind}}});
    for (id, patch) in [
        (POD, json!({"spec": {"volumes": null}})),
        (POD, mounting(&["absent"])),
        (CLAIM, json!({"spec": {"volumeName": "pv-data"}})),
        (CLAIM, json!({"spec": {"dataSource": null}})),
        (CLAIM, json!({"spec": {"storageClassName": "absent"}})),
        (CLAIM, source("other.example.com", "VolumeSnapshot")),
        (CLAIM, annotated(MODE, "ignored")),
        (CLASS, annotated(MODE, "ignored")),
        (CLASS, json!({"volumeBindingMode": "Immediate"})),
        (CLASS, json!({"provisioner": "kubernetes.io/no-provisioner"})),
        (CLAIM, annotated(ALLOW, "true")),
    ] {
        // Without its source, a claim that counted would hold the pod.
        assert_eq!(World::cloning(LOCAL).without(SOURCE).set(id, patch.clone()).outcome(), "skip", "{id:?}: {patch}");
    }
    World::cloning(LOCAL).without(SOURCE).configured("drivers: {topolvm.io: {clone: ignored}}").gives("skip");
}

#[test]
fn only_a_claim_that_asks_for_an_existing_volume_is_no_copy() {
    let reserved = |uid| json!({"spec": {"claimRef": {"namespace": "default", "name": "data", "uid": uid}}});
    for (id, patch, is_copy) in [
        (SPARE, json!({}), true),
        (SPARE, reserved("earlier"), true),
        (SPARE, reserved("current"), false),
        (CLAIM, annotated(MODE, "ignored"), true),
        (CLAIM, annotated(MODE, "preferred"), true),
        (CLAIM, annotated(ALLOW, "false"), true),
        (CLAIM, annotated(ALLOW, "true"), false),
        (CLASS, annotated(ALLOW, "true"), false),
        (CLAIM, json!({"spec": {"selector": {"matchLabels": {"tier": "gold"}}}}), false),
        (CLAIM, json!({"spec": {"volumeName": "spare"}}), false),
    ] {
        let world =
            World::cloning(LOCAL).set(CLAIM, json!({"metadata": {"uid": "current"}})).set(SPARE, available_volume());
        assert_eq!(world.set(id, patch.clone()).attempt().copies().eq(["data"]), is_copy, "{id:?}: {patch}");
    }
}

#[test]
fn an_available_volume_changes_neither_where_a_copy_goes_nor_whether_it_waits() {
    let world = World::cloning(LOCAL).set(SPARE, available_volume()).gives("n2");
    world.set(CLAIM, annotated(ALLOW, "yes")).gives("n2").warns(ALLOW).without(SOURCE).holds("is missing");
}

#[test]
fn a_configured_driver_that_no_class_uses_gets_a_warning() {
    World::cloning(LOCAL).configured("drivers: {topolvm.oi: {clone: ignored}}").gives("n2").warns("topolvm.oi");
}

#[test]
fn a_namespace_in_data_source_is_dropped_as_the_api_server_drops_it() {
    World::cloning(LOCAL).set(CLAIM, json!({"spec": {"dataSource": {"namespace": "vault"}}})).gives("n2");
}

#[test]
fn data_source_ref_alone_is_enough() {
    let source = json!({"kind": "PersistentVolumeClaim", "name": "origin", "apiGroup": null});
    World::cloning(LOCAL).set(CLAIM, json!({"spec": {"dataSource": null, "dataSourceRef": source}})).gives("n2");
}

#[test]
fn an_ephemeral_claim_counts_only_if_the_pod_controls_it() {
    let claim = ("PersistentVolumeClaim", "app-scratch");
    let owner = |uid, controller| json!({"metadata": {"ownerReferences": [{"kind": "Pod", "name": "app", "uid": uid, "controller": controller}]}});
    World::cloning(LOCAL)
        .set(POD, json!({"metadata": {"uid": "u1"}, "spec": {"volumes": [{"name": "scratch", "ephemeral": {}}]}}))
        .copy(CLAIM, claim)
        .gives("skip")
        .set(claim, owner("u0", true))
        .gives("skip")
        .set(claim, owner("u1", false))
        .gives("skip")
        .set(claim, owner("u1", true))
        .gives("n2");
}

#[test]
fn the_constraints_of_several_claims_are_intersected() {
    let second = ("PersistentVolumeClaim", "second");
    let world = World::restoring(LOCAL).copy(CLAIM, second).set(POD, mounting(&["data", "second"]));
    let clone = json!({"spec": {"dataSource": {"apiGroup": null, "kind": "PersistentVolumeClaim", "name": "origin"}}});
    let world = world.set(second, clone).set(CONTENT, declared_zone("a")).gives("n2");
    let summary = world.set(CONTENT, declared_zone("b")).gives("").attempt().plan().unwrap().summary.clone();
    assert!(summary.contains("VolumeSnapshot default/nightly") && summary.contains("default/origin"), "{summary}");
}

#[test]
fn rejected_nodes_are_ruled_out_for_any_claim_that_waits_for_a_consumer() {
    World::cloning(LOCAL)
        .zonal()
        .set(CLAIM, annotated(REJECTED, r#"[{"node": "n1", "until": "2001-01-01T00:00:00Z", "later": 1}]"#))
        .gives("n2")
        .set(CLAIM, annotated(MODE, "ignored"))
        .gives("n2 n3")
        .set(CLAIM, json!({"spec": {"dataSource": null}}))
        .set(CLAIM, annotated(REJECTED, r#"["n1", "n3"]"#))
        .gives("n2")
        .set(CLAIM, json!({"spec": {"volumeName": "pv-data"}}))
        .gives("skip");
}

#[test]
fn a_bad_list_of_rejected_nodes_is_passed_over_with_a_warning() {
    World::cloning(LOCAL).set(CLAIM, annotated(REJECTED, "n2")).gives("n2").warns(REJECTED);
}

#[test]
fn an_unknown_annotation_on_a_claim_is_ignored() {
    let world = World::cloning(LOCAL).set(CLAIM, annotated("berth.sched/later", "x")).gives("n2");
    assert_eq!(world.attempt().warnings, [] as [String; 0]);
}
