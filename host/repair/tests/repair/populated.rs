//! Sources that only the guest can follow.

use berth_model::annotations::{SELECTED_NODE, SOURCE_AFFINITY};
use berth_model::{Claim, Node, SnapshotContent};
use serde_json::{Value, json};

use crate::world::{STARTED, World};

fn cloned_by_cdi(node: &str) -> World {
    let mut world = World::new();
    world.put_kind(
        "VolumeCloneSource",
        "clone",
        json!({"spec": {"source": {"kind": "PersistentVolumeClaim", "name": "source"}}}),
    );
    world.put_kind("StorageProfile", "local", json!({"status": {"cloneStrategy": "csi-clone"}}));
    let source = json!({"apiGroup": "cdi.kubevirt.io", "kind": "VolumeCloneSource", "name": "clone"});
    world.claim("data", json!({"spec": {"dataSourceRef": source}}));
    world.put::<Claim>("data", json!({"metadata": {"ownerReferences": [{"kind": "DataVolume", "name": "vm-disk"}]}}));
    world.select(Some(node));
    world.pod("app", "", &["data"]);
    world.report("data", STARTED);
    world
}

#[test]
fn a_populators_claim_on_a_wrong_node_is_kept_and_what_to_recreate_is_named() {
    for (node, has_helper) in [("n1", false), ("n1", true), ("n2", false), ("n2", true)] {
        let mut world = cloned_by_cdi(node);
        if has_helper {
            world.claim("tmp-pvc-uid-data", json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
        }
        assert_eq!(world.seconds_to_release(), None);
        let warnings = world.ask("data").events;
        let advises = warnings.iter().any(|warning| warning.message.contains("Delete the DataVolume vm-disk"));
        assert_eq!((warnings.len(), advises), if node == "n1" { (1, true) } else { (0, false) }, "{warnings:?}");
    }
}

#[test]
fn a_place_that_only_the_guest_finds_is_remembered() {
    let listing = |key, node| json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [node]}]}]});
    let by_label = json!({"spec": {"nodeName": "n1"}, "status": {"volumeID": "s1"}});
    let by_name = json!({"spec": {"accessibility": {"nodes": ["n1"]}}});
    for (driver, kind, record, expected) in [
        ("topolvm.io", "LogicalVolume", by_label.clone(), listing("topology.topolvm.io/node", "n1")),
        ("lvm.hwameistor.io", "LocalVolumeSnapshot", by_name, listing("kubernetes.io/hostname", "host-1")),
        ("hostpath.csi.k8s.io", "LogicalVolume", by_label, Value::Null),
    ] {
        let mut world = World::new();
        world.put::<Node>("n1", json!({"metadata": {"labels": {"kubernetes.io/hostname": "host-1"}}}));
        world.put_kind(kind, "s1", record);
        let labels = json!({"snapshot.storage.kubernetes.io/managed-by": "n1"});
        let spec = json!({"driver": driver, "source": {"snapshotHandle": "s1"}});
        world.put::<SnapshotContent>("content", json!({"metadata": {"labels": labels}, "spec": spec}));
        world.run(1);
        let recorded =
            world.cluster.get::<SnapshotContent>("", "content").unwrap().metadata.annotations.get(SOURCE_AFFINITY);
        assert_eq!(recorded.map_or(Value::Null, |text| serde_json::from_str(text).unwrap()), expected, "{driver}");
    }
}
