//! The last resorts for a place, and the rows that a user adds.

use serde_json::json;

use crate::world::*;

/// A content as Velero's data mover makes it.
fn imported(driver: &str, handle: &str) -> World {
    let content = json!({"spec": {"source": {"volumeHandle": null, "snapshotHandle": handle}}, "status": null});
    World::restoring(driver).set(CONTENT, content)
}

#[test]
fn openebs_has_the_volume_in_the_handle_and_a_record_besides() {
    for (driver, kind, key) in [
        ("zfs.csi.openebs.io", "ZFSSnapshot", "openebs.io/nodeid"),
        ("local.csi.openebs.io", "LVMSnapshot", "openebs.io/nodename"),
    ] {
        let world = imported(driver, "h1@daily").gives("n2").without(VOLUME).gives("skip");
        let world = world.set(("Node", "n3"), labelled(key, "x")).set(CONTENT, labelled(MANAGED_BY, "n1"));
        let world = world.set((kind, "openebs/daily"), json!({"spec": {"ownerNodeID": "x"}})).gives("n3");
        world.set((kind, "tenant/daily"), json!({"spec": {"ownerNodeID": "y"}})).gives("n1").warns("different nodes");
    }
    imported(LOCAL, "h1@daily").gives("skip");
}

#[test]
fn topolvms_record_of_the_snapshot_or_of_its_volume_says_where() {
    for handle in ["s1", "h1"] {
        let world = World::restoring(LOCAL).set(("Node", "n3"), labelled("topology.topolvm.io/node", "n3"));
        let record = json!({"spec": {"nodeName": "n3"}, "status": {"volumeID": handle}});
        let world = world.set(("LogicalVolume", "lv"), record).gives("n2").without(VOLUME).gives("n3");
        world.forbidding("logicalvolumes.topolvm.io").gives("skip").warns("forbidden");
    }
}

#[test]
fn hwameistors_volumes_have_no_affinity_but_its_records_list_nodes() {
    let on = |nodes: &[&str]| json!({"spec": {"accessibility": {"nodes": nodes}}});
    let (volume, snapshot) = (("LocalVolume", "h1"), ("LocalVolumeSnapshot", "s1"));
    let loose = |world: World| world.set(VOLUME, json!({"spec": {"nodeAffinity": null}})).gives("skip");
    let clone = loose(World::cloning("lvm.hwameistor.io")).set(volume, on(&["n1", "n3"])).gives("n1 n3");
    clone.set(volume, on(&[])).gives("skip").warns("has no node");
    loose(World::restoring("lvm.hwameistor.io"))
        .set(volume, on(&["n1"]))
        .gives("n1")
        .set(snapshot, on(&["n3"]))
        .gives("n3");
}

#[test]
fn the_manuals_rows_work() {
    let manual = include_str!("../../../docs/sources.md");
    let config = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let source = json!({"apiGroup": "backup.example.com", "kind": "RestorePoint", "name": "monday"});
    imported("disks.example.com", "h1/daily")
        .configured(config)
        .set(CLAIM, json!({"spec": {"dataSource": source}}))
        .set(("RestorePoint", "monday"), json!({"status": {"snapshot": {"kind": SNAPSHOT.0, "name": SNAPSHOT.1}}}))
        .gives("n2")
        .without(VOLUME)
        .set(("DiskSnapshot", "x"), json!({"spec": {"id": "daily"}, "status": {"node": "n3"}}))
        .gives("n3");
}
