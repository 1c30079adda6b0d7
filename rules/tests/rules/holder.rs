//! Beside the pod that holds a ReadWriteOnce volume.

use serde_json::{Value, json};

use crate::world::*;

const CO_LOCATE: &str = "berth.sched/co-locate";
const HOLDER: Id = ("Pod", "db");
const ATTACHMENT: Id = ("VolumeAttachment", "csi-1");

/// The pod db has the claim origin on n3. The pod app writes to that claim too.
fn held() -> World {
    let attachment = json!({"spec": {"nodeName": "n3", "source": {"persistentVolumeName": "pv-origin"}}, "status": {"attached": true}});
    World::cloning("network.example.com")
        .set(VOLUME, json!({"spec": {"nodeAffinity": null, "accessModes": ["ReadWriteOnce"]}}))
        .set(HOLDER, mounting(&["origin"]))
        .set(HOLDER, json!({"spec": {"nodeName": "n3"}}))
        .set(ATTACHMENT, attachment)
        .set(POD, mounting(&["origin"]))
}

fn with_mounts(read_only: &[bool]) -> Value {
    let container = |read_only| json!({"volumeMounts": [{"name": "origin", "readOnly": read_only}]});
    json!({"spec": {"containers": Vec::from_iter(read_only.iter().map(container))}})
}

#[test]
fn only_a_pod_that_cannot_write_is_drawn_by_default() {
    let volume = |name, read_only| json!({"name": name, "persistentVolumeClaim": {"claimName": "origin", "readOnly": read_only}});
    let device = json!({"spec": {"containers": [{"volumeDevices": [{"name": "origin"}]}]}});
    for (patch, outcome) in [
        (json!({}), "skip"),
        (with_mounts(&[true, true]), "n1 n2 n3=100"),
        (with_mounts(&[true, false]), "skip"),
        (device, "skip"),
        (json!({"spec": {"volumes": [volume("a", true)]}}), "n1 n2 n3=100"),
        (json!({"spec": {"volumes": [volume("a", true), volume("b", false)]}}), "skip"),
    ] {
        assert_eq!(held().set(POD, patch.clone()).outcome(), outcome, "{patch}");
    }
    let init = json!({"spec": {"initContainers": [{"volumeMounts": [{"name": "origin"}]}]}});
    held().set(POD, with_mounts(&[true])).set(POD, init).gives("skip");
}

#[test]
fn a_claims_mode_is_for_readers_and_a_pods_own_overrules_it() {
    let world = held().set(SOURCE, annotated(CO_LOCATE, "required")).gives("skip");
    world.clone().set(POD, annotated(CO_LOCATE, "preferred")).gives("n1 n2 n3=100");
    let reader = world.set(POD, with_mounts(&[true])).gives("n3").by_rule("on the claim");
    reader.clone().set(POD, annotated(CO_LOCATE, "ignored")).gives("skip");
    reader.clone().set(SOURCE, annotated(CO_LOCATE, "always")).gives("n1 n2 n3=100").warns(CO_LOCATE);
    reader.set(POD, annotated(CO_LOCATE, "always")).holds("is not required, preferred or ignored");
}

#[test]
fn a_stale_attachment_or_a_volume_that_other_nodes_can_mount_draws_no_pod() {
    let world = held().set(POD, annotated(CO_LOCATE, "required")).gives("n3");
    for (id, patch) in [
        (ATTACHMENT, deleting()),
        (ATTACHMENT, json!({"status": {"attached": false}})),
        (ATTACHMENT, json!({"spec": {"nodeName": "n1"}})),
        (HOLDER, deleting()),
        (HOLDER, json!({"status": {"phase": "Succeeded"}})),
        (("Node", "n3"), json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable"}]}})),
        (VOLUME, json!({"spec": {"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}})),
        (VOLUME, json!({"spec": {"accessModes": ["ReadWriteOncePod"]}})),
    ] {
        assert_eq!(world.clone().set(id, patch.clone()).outcome(), "skip", "{id:?}: {patch}");
    }
    for id in [ATTACHMENT, HOLDER, ("Node", "n3")] {
        assert_eq!(world.clone().without(id).outcome(), "skip", "{id:?}");
    }
}

#[test]
fn unreadable_attachments_fail_only_a_pod_that_requires_the_holders_node() {
    let world = held().forbidding("volumeattachments.storage.k8s.io").gives("skip");
    let reader = world.set(POD, with_mounts(&[true])).gives("skip").warns("forbidden");
    assert!(reader.set(POD, annotated(CO_LOCATE, "required")).try_attempt().is_err());
}
