//! Which claims count, and the nodes on which they failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use berth_cluster::Cluster;
use berth_runtime::{Lookup, Unreadable};
use serde_json::json;

use crate::world::*;

const REJECTED: &str = "berth.sched/rejected-nodes";
const FREE: Id = ("PersistentVolume", "free");

#[test]
fn claims_that_the_scheduler_does_not_provision_from_a_source_are_left_alone() {
    let source = |group: &str, kind: &str| json!({"spec": {"dataSource": {"apiGroup": group, "kind": kind}}});
    for (id, patch) in [
        (POD, json!({"spec": {"volumes": null}})),
        (POD, mounting(&["absent"])),
        (CLAIM, json!({"spec": {"volumeName": "pv-data"}})),
        (CLAIM, json!({"spec": {"dataSource": null}})),
        (CLAIM, json!({"spec": {"storageClassName": "absent"}})),
        (CLAIM, source("cdi.kubevirt.io", "VolumeCloneSource")),
        (CLAIM, source("other.example.com", "VolumeSnapshot")),
        (CLAIM, annotated(MODE, "ignored")),
        (CLASS, annotated(MODE, "ignored")),
        (CLASS, json!({"volumeBindingMode": "Immediate"})),
        (CLASS, json!({"provisioner": "kubernetes.io/no-provisioner"})),
        (FREE, free_volume()),
    ] {
        // Without its source, a claim that counted would hold the pod.
        assert_eq!(World::cloning(LOCAL).without(SOURCE).set(id, patch.clone()).outcome(), "skip", "{id:?}: {patch}");
    }
    World::cloning(LOCAL).without(SOURCE).configured("drivers: {topolvm.io: {clone: ignored}}").gives("skip");
}

#[test]
fn a_volume_that_cannot_be_bound_does_not_excuse_the_claim() {
    for (id, patch) in [
        (FREE, json!({"status": {"phase": "Released"}})),
        (FREE, json!({"spec": {"capacity": {"storage": "1G"}}})),
        (FREE, json!({"spec": {"volumeMode": "Block"}})),
        (FREE, json!({"spec": {"accessModes": ["ReadOnlyMany"]}})),
        (FREE, json!({"spec": {"storageClassName": "slow"}})),
        (FREE, json!({"spec": {"volumeAttributesClassName": "gold"}})),
        (FREE, json!({"spec": {"claimRef": {"namespace": "default", "name": "data", "uid": "earlier"}}})),
        (FREE, deleting()),
        (CLAIM, json!({"spec": {"selector": {"matchLabels": {"tier": "gold"}}}})),
        (CLAIM, annotated("volume.kubernetes.io/selected-node", "n1")),
    ] {
        let world = World::cloning(LOCAL).set(CLAIM, json!({"metadata": {"uid": "current"}})).set(FREE, free_volume());
        assert_eq!(world.set(id, patch.clone()).outcome(), "n2", "{id:?}: {patch}");
    }
}

#[test]
fn a_free_volume_that_another_claim_of_the_pod_takes_first_is_no_excuse() {
    let scratch = ("PersistentVolumeClaim", "scratch");
    let small = json!({"spec": {"dataSource": null, "resources": {"requests": {"storage": "1Mi"}}}});
    let world = World::cloning(LOCAL).set(FREE, free_volume()).copy(CLAIM, scratch).set(scratch, small);
    let world = world.set(POD, mounting(&["data", "scratch"])).gives("n2");
    world.clone().set(("PersistentVolume", "second"), free_volume()).gives("skip");
    world.set(scratch, json!({"spec": {"volumeMode": "Block"}})).gives("skip");
}

#[test]
fn the_free_volumes_are_read_once_for_all_of_a_pods_claims() {
    /// Counts the objects that are found by an index.
    struct Counting(Arc<Cluster>, AtomicUsize);

    impl Lookup for Counting {
        fn get(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, Unreadable> {
            Lookup::get(&*self.0, resource, namespace, name)
        }

        fn find(&self, resource: &str, index: &str, key: &[String]) -> Result<Vec<Vec<u8>>, Unreadable> {
            self.0.find(resource, index, key).inspect(|found| _ = self.1.fetch_add(found.len(), Ordering::Relaxed))
        }

        fn nodes_with_label(&self, key: &str, value: &str, limit: usize) -> Result<Option<Vec<String>>, Unreadable> {
            self.0.nodes_with_label(key, value, limit)
        }
    }

    let world = World::cloning(LOCAL).set(FREE, free_volume()).set(POD, mounting(&["data", "more", "most"]));
    let world = world.copy(CLAIM, (CLAIM.0, "more")).copy(CLAIM, (CLAIM.0, "most")).gives("n2");
    let counting = Arc::new(Counting(world.cluster.clone(), AtomicUsize::new(0)));
    world.plugin.pre_filter(world.object(POD).unwrap().json().as_bytes(), counting.clone()).unwrap();
    assert_eq!(counting.1.load(Ordering::Relaxed), 1);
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
fn the_limits_of_several_claims_are_intersected() {
    let second = ("PersistentVolumeClaim", "second");
    let world = World::restoring(LOCAL).copy(CLAIM, second).set(POD, mounting(&["data", "second"]));
    let clone = json!({"spec": {"dataSource": {"apiGroup": null, "kind": "PersistentVolumeClaim", "name": "origin"}}});
    let world = world.set(second, clone).set(CONTENT, declared_zone("a")).gives("n2");
    let summary = world.set(CONTENT, declared_zone("b")).gives("").attempt().plan().unwrap().summary.clone();
    assert!(summary.contains("VolumeSnapshot default/nightly") && summary.contains("default/origin"), "{summary}");
}

#[test]
fn rejected_nodes_are_ruled_out_for_any_unbound_delayed_claim() {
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
    assert_eq!(world.attempt().warnings(), [] as [String; 0]);
}
