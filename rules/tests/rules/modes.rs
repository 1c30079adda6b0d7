//! How strongly a source's place binds.

use serde_json::json;

use crate::world::*;

// What a source in zone a gives.
const REQUIRED: &str = "n1 n2";
const PREFERRED: &str = "n1=100 n2=100 n3";
const IGNORED: &str = "skip";

#[test]
fn each_driver_has_the_modes_of_the_table() {
    for (driver, clone, restore, node_local) in [
        ("hostpath.csi.k8s.io", REQUIRED, REQUIRED, true),
        ("kubevirt.io.hostpath-provisioner", REQUIRED, REQUIRED, true),
        ("topolvm.io", REQUIRED, REQUIRED, true),
        ("topolvm.cybozu.com", REQUIRED, REQUIRED, true),
        ("zfs.csi.openebs.io", REQUIRED, REQUIRED, true),
        ("local.csi.openebs.io", REQUIRED, REQUIRED, true),
        ("rawfile.csi.openebs.io", REQUIRED, REQUIRED, true),
        ("local.csi.aliyun.com", REQUIRED, IGNORED, false),
        ("csi.scaleway.com", REQUIRED, REQUIRED, false),
        ("csi.proxmox.sinextra.dev", PREFERRED, PREFERRED, false),
        ("ebs.csi.aws.com", REQUIRED, IGNORED, false),
        ("pd.csi.storage.gke.io", REQUIRED, IGNORED, false),
        ("disk.csi.azure.com", REQUIRED, IGNORED, false),
        ("cinder.csi.openstack.org", REQUIRED, REQUIRED, false),
        ("csi.vsphere.vmware.com", REQUIRED, REQUIRED, false),
        ("linstor.csi.linbit.com", PREFERRED, PREFERRED, false),
        ("driver.longhorn.io", PREFERRED, PREFERRED, false),
        ("rook-ceph.rbd.csi.ceph.com", PREFERRED, IGNORED, false),
        ("ebs.csi.eks.amazonaws.com", REQUIRED, IGNORED, false),
        ("blockvolume.csi.oraclecloud.com", REQUIRED, IGNORED, false),
        ("csi.trident.netapp.io", REQUIRED, REQUIRED, false),
        ("io.openebs.csi-mayastor", REQUIRED, IGNORED, false),
        ("unknown.example.com", REQUIRED, PREFERRED, false),
    ] {
        assert_eq!(World::cloning(driver).zonal().outcome(), clone, "a clone on {driver}");
        assert_eq!(World::restoring(driver).zonal().outcome(), restore, "a restore on {driver}");
        let by_label = World::restoring(driver).without(VOLUME).set(CONTENT, labelled(MANAGED_BY, "n3"));
        let weaker = if restore == IGNORED { IGNORED } else { "n1 n2 n3=100" };
        assert_eq!(by_label.outcome(), if node_local { "n3" } else { weaker }, "managed-by on {driver}");
    }
}

#[test]
fn a_clone_into_a_class_that_spans_zones_is_only_preferred() {
    for (driver, key, value, expected) in [
        ("pd.csi.storage.gke.io", "replication-type", "regional-pd", PREFERRED),
        ("pd.csi.storage.gke.io", "replication-type", "none", REQUIRED),
        ("pd.csi.storage.gke.io", "type", "hyperdisk-balanced-high-availability", PREFERRED),
        ("pd.csi.storage.gke.io", "type", "hyperdisk-balanced", REQUIRED),
        ("disk.csi.azure.com", "STORAGEaccountType", "Premium_ZRS", PREFERRED),
        ("disk.csi.azure.com", "skuName", "Premium_ZRS", PREFERRED),
        ("disk.csi.azure.com", "skuname", "StandardSSD_ZRS", PREFERRED),
        ("disk.csi.azure.com", "skuName", "Premium_LRS", REQUIRED),
        ("ebs.csi.aws.com", "skuName", "Premium_ZRS", REQUIRED),
    ] {
        let world = World::cloning(driver).zonal().set(CLASS, json!({"parameters": {key: value}}));
        assert_eq!(world.outcome(), expected, "{driver} with {value}");
    }
}

#[test]
fn a_snapshots_class_can_keep_it_in_one_place() {
    for (driver, key, value, expected) in [
        ("local.csi.aliyun.com", "csi.aliyun.com/readonly", "true", REQUIRED),
        ("local.csi.aliyun.com", "csi.aliyun.com/readonly", "false", IGNORED),
        ("ebs.csi.aws.com", "outpostArn", "arn:aws:outposts:1", REQUIRED),
        ("ebs.csi.aws.com", "tagSpecification_1", "a=b", IGNORED),
    ] {
        let world = World::restoring(driver).zonal().set(CONTENT, json!({"spec": {"volumeSnapshotClassName": "c"}}));
        let world = world.set(("VolumeSnapshotClass", "c"), json!({"parameters": {key: value}}));
        assert_eq!(world.outcome(), expected, "{driver} with {key}: {value}");
    }
}

#[test]
fn a_restore_goes_on_without_the_right_to_read_snapshot_classes() {
    let world = World::restoring("ebs.csi.aws.com").set(CONTENT, json!({"spec": {"volumeSnapshotClassName": "c"}}));
    world.forbidding("volumesnapshotclasses.snapshot.storage.k8s.io").gives(IGNORED).warns("forbidden");
}

#[test]
fn a_proxmox_copy_stays_in_its_region() {
    const REGION: &str = "topology.kubernetes.io/region";
    let within = |key, value| json!({"key": key, "operator": "In", "values": [value]});
    let terms = json!([{"matchExpressions": [within(REGION, "east"), within(NODE_KEY, "id-2")]}]);
    let mut world = World::cloning("csi.proxmox.sinextra.dev")
        .set(VOLUME, json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}));
    for (node, region) in [("n1", "east"), ("n2", "east"), ("n3", "west")] {
        world = world.set(("Node", node), labelled(REGION, region));
    }
    world.gives("n1 n2=100");
}

#[test]
fn an_unknown_drivers_restore_is_required_only_on_a_single_node() {
    for (key, values, expected) in [
        ("a.example.com/node", &["x"][..], "n1"),
        ("a.example.com/nodename", &["x"], "n1"),
        ("a.example.com/nodeid", &["x"], "n1"),
        ("kubernetes.io/hostname", &["x"], "n1"),
        ("org.democratic-csi.topology/node", &["x"], "n1"),
        ("a.example.com/nodepool", &["x"], "n1=100 n2 n3"),
        ("kubernetes.io/hostname", &["x", "y"], "n1=100 n2 n3"),
    ] {
        let world =
            World::restoring("unknown").set(VOLUME, located(key, values)).set(("Node", "n1"), labelled(key, "x"));
        assert_eq!(world.outcome(), expected, "{key} in {values:?}");
    }
}

#[test]
fn the_claim_beats_the_class_which_beats_the_configuration_and_the_table() {
    World::restoring("ebs.csi.aws.com")
        .zonal()
        .gives(IGNORED)
        .by_rule("the driver table")
        .configured("drivers: {ebs.csi.aws.com: {clone: preferred}}")
        .gives(IGNORED)
        .configured("drivers: {ebs.csi.aws.com: {restore: required}}")
        .gives(REQUIRED)
        .by_rule("configuration")
        .set(CLASS, annotated(MODE, "preferred"))
        .gives(PREFERRED)
        .by_rule("on class fast")
        .set(CLAIM, annotated(MODE, "required"))
        .gives(REQUIRED)
        .by_rule("on the claim")
        .set(CLAIM, annotated(MODE, "strict"))
        .gives(PREFERRED)
        .warns("\"strict\" is not required, preferred or ignored");
}

#[test]
fn a_contents_own_affinity_is_required_unless_the_user_says_otherwise() {
    let world = || World::restoring("ebs.csi.aws.com").set(CONTENT, declared_zone("a"));
    world().gives(REQUIRED);
    world().set(CLAIM, annotated(MODE, "preferred")).gives(PREFERRED);
    world().configured("drivers: {ebs.csi.aws.com: {restore: ignored}}").gives(IGNORED);
}

#[test]
fn managed_by_takes_a_mode_that_the_user_set() {
    World::restoring("unknown")
        .without(VOLUME)
        .set(CONTENT, labelled(MANAGED_BY, "n3"))
        .set(CLASS, annotated(MODE, "required"))
        .gives("n3");
}

#[test]
fn a_parameter_of_either_class_can_change_a_restores_mode() {
    const SNAPSHOT_CLASS: Id = ("VolumeSnapshotClass", "snapshots");
    let local = json!({"linstor.csi.linbit.com/allowRemoteVolumeAccess": "false"});
    for (driver, id, parameters, expected) in [
        ("cinder.csi.openstack.org", SNAPSHOT_CLASS, json!({"type": "backup"}), IGNORED),
        ("cinder.csi.openstack.org", SNAPSHOT_CLASS, json!({"type": "snapshot"}), REQUIRED),
        ("ebs.csi.aws.com", SNAPSHOT_CLASS, json!({"outpostArn": "arn"}), REQUIRED),
        ("rbd.csi.ceph.com", CLASS, json!({"topologyConstrainedPools": "[]"}), REQUIRED),
        ("linstor.csi.linbit.com", CLASS, local, REQUIRED),
        (
            "linstor.csi.linbit.com",
            CLASS,
            json!({"allowRemoteVolumeAccess": "false", "placementCount": "2"}),
            PREFERRED,
        ),
    ] {
        let world =
            World::restoring(driver).zonal().set(SNAPSHOT, json!({"spec": {"volumeSnapshotClassName": "snapshots"}}));
        assert_eq!(world.set(id, json!({"parameters": parameters})).outcome(), expected, "{driver} with {parameters}");
    }
}
