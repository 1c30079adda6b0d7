//! `berth explain` on what comes after scheduling: attaching, mounting and the kubelet.

use serde_json::{Value, json};

use crate::example::{bound, explain, patched, plain_claim, pod, running, storage};
use crate::support::Run;

/// The pod db, in place of the example's, with the ReadWriteOnce claim old.
fn with_disk(spec: Value, others: &[Value]) -> Run {
    explain(&[], &[&bound("ReadWriteOnce", "x")[..], &[pod("db", "old", spec)], others].concat())
}

fn on_n1(others: &[Value]) -> Run {
    with_disk(json!({"nodeName": "n1"}), others)
}

fn attachment(node: &str, status: Value) -> Value {
    let spec = json!({"nodeName": node, "source": {"persistentVolumeName": "disk"}});
    storage("VolumeAttachment", &format!("to-{node}"), json!({"spec": spec, "status": status}))
}

fn event(reason: &str, second: u8, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("e{second}")}, "reason": reason, "message": message,
           "involvedObject": {"kind": "Pod", "namespace": "default", "name": "db"}, "lastTimestamp": format!("2026-01-01T00:00:0{second}Z")})
}

fn registered(node: &str, drivers: &[&str]) -> Value {
    let drivers = Vec::from_iter(drivers.iter().map(|name| json!({"name": name, "nodeID": node})));
    storage("CSINode", node, json!({"spec": {"drivers": drivers}}))
}

fn only_on(node: &str) -> Value {
    json!({"nodeSelector": {"topology.hostpath.csi/node": node}})
}

#[test]
fn a_failed_mount_is_quoted_until_the_pod_has_got_past_it() {
    let errors = [
        event("FailedMount", 1, "wrong fs type\u{1b}[2J"),
        event("FailedMount", 2, "Unable to attach or mount volumes: timed out"),
    ];
    on_n1(&errors).exits(1).says("cannot be mounted on its node n1").says(r"wrong fs type\u{1b}[2J");
    let mut plain = pod("db", "old", json!({"nodeName": "n1"}));
    plain["spec"]["volumes"] = json!([]);
    on_n1(&[plain.clone(), errors[0].clone()]).exits(1);
    let mounted = json!({"status": {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}});
    on_n1(&[patched(plain.clone(), mounted), errors[0].clone()]).exits(0);
    let pulling =
        json!({"status": {"containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ErrImagePull"}}}]}});
    on_n1(&[patched(plain.clone(), pulling), errors[0].clone()]).exits(0);
    on_n1(&[running(plain), errors[0].clone()]).exits(0);
}

#[test]
fn a_failed_attach_is_quoted_until_the_volume_is_attached() {
    let error = event("FailedAttachVolume", 1, "out of slots");
    on_n1(std::slice::from_ref(&error)).exits(1).says("out of slots");
    on_n1(&[attachment("n1", json!({"attached": false, "attachError": {"message": "busy"}}))])
        .exits(1)
        .says("\"busy\"");
    on_n1(&[error, attachment("n1", json!({"attached": true}))]).exits(0);
}

#[test]
fn a_volume_that_is_attached_elsewhere_with_no_pod_is_named_with_the_reason() {
    let attached = json!({"attached": true});
    on_n1(&[attachment("n9", attached.clone())]).exits(1).says("n9, which is gone").says("machine n9 is off");
    on_n1(&[attachment("n2", attached.clone())]).exits(1).says("n2, where no pod is going to use it");
    on_n1(&[attachment("n2", json!({"attached": true, "detachError": {"message": "locked"}}))])
        .exits(1)
        .says("\"locked\"");
    with_disk(json!({}), &[attachment("n9", attached)])
        .exits(0)
        .says("Warning: the volume of claim old is still attached");
}

#[test]
fn a_refused_pod_is_listed_until_its_workload_has_made_another() {
    let replica = |name, second: u8, status: Value| {
        let owners =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true}]);
        let metadata = json!({"ownerReferences": owners, "creationTimestamp": format!("2026-01-01T00:00:0{second}Z")});
        patched(pod(name, "old", json!({"nodeName": "n1"})), json!({"metadata": metadata, "status": status}))
    };
    let refused =
        replica("a", 5, json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: no cpu"}));
    let up = |second| replica("b", second, json!({"phase": "Running"}));
    on_n1(&[refused.clone(), up(1)]).exits(1).says("refused it with OutOfcpu: \"Pod was rejected: no cpu\"");
    on_n1(&[refused.clone(), up(9)]).exits(0);
    on_n1(&[refused, patched(up(9), json!({"spec": {"volumes": []}}))]).exits(1);
    on_n1(&[replica("a", 5, json!({"phase": "Failed", "reason": "Evicted"}))]).exits(0);
}

#[test]
fn a_writer_is_told_of_the_holder_and_a_reader_joins_it() {
    let held = [running(pod("primary", "old", json!({"nodeName": "n3"}))), attachment("n3", json!({"attached": true}))];
    let said = with_disk(json!({}), &held)
        .exits(0)
        .says("accepts n1, n2, but claim old is ReadWriteOnce, and pod primary")
        .stdout;
    assert!(!said.contains("kubectl delete"), "{said}");
    with_disk(only_on("n1"), &held).exits(1).says("none of the nodes");
    for mode in ["required", "preferred"] {
        let asking =
            patched(pod("db", "old", json!({})), json!({"metadata": {"annotations": {"berth.sched/co-locate": mode}}}));
        assert!(
            !with_disk(json!({}), &[&held[..], &[asking]].concat())
                .exits(0)
                .says("goes to n3")
                .stdout
                .contains("Warning")
        );
    }
}

#[test]
fn a_node_without_the_driver_gets_a_warning_and_a_pod_with_no_other_is_stuck() {
    let drivers = [registered("n1", &[]), registered("n2", &["x"])];
    with_disk(json!({}), &drivers)
        .exits(0)
        .says("accepts n1, n3, but the CSINode there")
        .says("where it can start: n2.");
    assert!(!with_disk(only_on("n2"), &drivers).exits(0).stdout.contains("Warning"));
    with_disk(only_on("n1"), &drivers).exits(1);
    on_n1(&drivers).exits(1).says("does not have the driver x");
    let restore = [registered("n1", &["hostpath.csi.k8s.io"]), registered("n2", &[])];
    explain(&[], &restore).exits(1).says("Start the node plugin of hostpath.csi.k8s.io on node n2");
}

#[test]
fn claims_that_fit_a_node_only_one_by_one_get_a_warning() {
    let pool = |node: &str, size| {
        let topology = json!({"matchLabels": {"topology.hostpath.csi/node": node}});
        storage(
            "CSIStorageCapacity",
            node,
            json!({"storageClassName": "local", "capacity": size, "nodeTopology": topology}),
        )
    };
    let answer = |spec, room| {
        let mut db = pod("db", "a", spec);
        db["spec"]["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "b", "persistentVolumeClaim": {"claimName": "b"}}));
        let driver = storage("CSIDriver", "hostpath.csi.k8s.io", json!({"spec": {"storageCapacity": true}}));
        explain(&[], &[db, plain_claim("a"), plain_claim("b"), driver, pool("n1", room), pool("n3", "2Gi")])
    };
    answer(json!({}), "1500Mi").exits(0).says("claims together, which ask for 2Gi").says("where it can start: n3.");
    answer(only_on("n1"), "1500Mi").exits(1);
    for (spec, room) in [(only_on("n3"), "1500Mi"), (json!({}), "2Gi")] {
        assert!(!answer(spec, room).exits(0).stdout.contains("Warning"));
    }
}

#[test]
fn a_volumes_match_fields_are_heeded_though_kubernetes_ignores_them() {
    let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n3"]}]}]);
    let [_, volume] = bound("ReadWriteOnce", "x");
    let volume = [patched(volume, json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}))];
    with_disk(json!({}), &volume).exits(0).says("matchFields metadata.name=n3").says("where it can start: n3.");
    assert!(!with_disk(only_on("n3"), &volume).exits(0).stdout.contains("Warning"));
    on_n1(&volume).exits(1).says("without its data");
}

#[test]
fn a_backup_that_holds_the_volume_is_the_one_to_give_way() {
    let owners = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "backup", "uid": "u", "controller": true}]);
    let backup = patched(
        running(pod("backup", "old", json!({"nodeName": "n3"}))),
        json!({"metadata": {"ownerReferences": owners}}),
    );
    // Its CSIDriver says that the volume is attached, though the input has no attachment.
    let held = [backup, storage("CSIDriver", "x", json!({}))];
    on_n1(&held).exits(1).says("This pod starts once pod backup has ended");
    let cordoned = crate::example::node("n3", json!({"unschedulable": true}));
    with_disk(json!({}), &[&held[..], &[cordoned]].concat()).exits(1).says("kubectl uncordon n3");
}

#[test]
fn only_a_small_claim_that_is_named_as_a_cache_is_offered_for_deletion() {
    for (name, size, is_offered) in
        [("mover-cache", "1Gi", true), ("mover-cache", "99Gi", false), ("data-redis-cache-0", "1Gi", false)]
    {
        let [claim, volume] = bound("ReadWriteOnce", "x");
        let claim =
            patched(claim, json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}}));
        let terms =
            json!([{"matchExpressions": [{"key": "topology.hostpath.csi/node", "operator": "In", "values": ["n1"]}]}]);
        let volume = patched(volume, json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}));
        let mut db = pod("db", "db-restored", json!({}));
        db["spec"]["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "b", "persistentVolumeClaim": {"claimName": name}}));
        let said = explain(&[], &[claim, volume, db]).exits(1).says("Bring the data together").stdout;
        assert_eq!(said.contains("kubectl delete pvc"), is_offered, "{said}");
    }
}
