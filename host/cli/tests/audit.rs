//! `berth audit -f`.

use serde_json::{Value, json};

use crate::example::{node, object, patched};
use crate::support::{Run, berth, run_with_input, test_guest};

const LOCAL: (&str, &str) = ("hostpath.csi.k8s.io", "topology.hostpath.csi/node");
const ZONE: &str = "topology.kubernetes.io/zone";

/// A bound claim of this name with its volume in a place, and a snapshot of it with the same name.
fn backed_up(name: &str, (driver, key): (&str, &str), place: &str) -> Vec<Value> {
    let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [place]}]}]);
    let volume = json!({"csi": {"driver": driver, "volumeHandle": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    let group = |status| json!({"apiVersion": "snapshot.storage.k8s.io/v1", "status": status});
    let snapshot = object("VolumeSnapshot", name, json!({"source": {"persistentVolumeClaimName": name}}));
    let content = object("VolumeSnapshotContent", name, json!({"driver": driver, "source": {"volumeHandle": name}}));
    vec![
        object("PersistentVolume", name, volume),
        patched(object("PersistentVolumeClaim", name, json!({"volumeName": name})), bound),
        patched(snapshot, group(json!({"readyToUse": true, "boundVolumeSnapshotContentName": name}))),
        patched(content, group(json!({}))),
    ]
}

fn zoned(name: &str, zone: &str) -> Value {
    patched(node(name, json!({"unschedulable": true})), json!({"metadata": {"labels": {ZONE: zone}}}))
}

fn site() -> Vec<Value> {
    let nodes = vec![zoned("n1", "a"), zoned("n2", "a"), zoned("n3", "b")];
    let (mut unready, mut unplaced) = (backed_up("new", LOCAL, "n3"), backed_up("old", LOCAL, "n3"));
    unready[2]["status"] = json!({"error": {"message": "still uploading"}});
    [
        nodes,
        backed_up("db", LOCAL, "n2"),
        backed_up("disk", ("ebs.csi.aws.com", ZONE), "a"),
        unready,
        unplaced.split_off(2),
    ]
    .concat()
}

fn audit(args: &[&str], objects: &[Value]) -> Run {
    run_with_input(berth(["audit", "-f", "-"]).args(args), objects.iter().map(Value::to_string).collect::<String>())
}

fn summary(report: &Value) -> String {
    let line = |item: &Value, fields: &[&str]| {
        fields.iter().map(|field| item[field].to_string()).collect::<Vec<_>>().join(" ")
    };
    let snapshots =
        report["snapshots"].as_array().unwrap().iter().map(|item| line(item, &["name", "verdict", "nodes"]));
    let claims = report["claims"].as_array().unwrap().iter().map(|item| line(item, &["name", "restorableFrom"]));
    snapshots.chain(claims).collect::<Vec<_>>().join("; ").replace('"', "")
}

#[test]
fn each_snapshot_gets_its_verdict_and_each_lost_claim_its_snapshots() {
    let rest = "new not-ready []; old unknown []";
    for (args, status, expected) in [
        (&[][..], 0, format!("db restorable [n2]; disk restorable [n1,n2,n3]; {rest}")),
        (&["--without", "n1"], 0, format!("db restorable [n2]; disk restorable [n2,n3]; {rest}")),
        (&["--without", "n2"], 1, format!("db unrestorable []; disk restorable [n1,n3]; {rest}; db []")),
        (
            &["--without-selector", "topology.kubernetes.io/zone=a"],
            1,
            format!("db unrestorable []; disk restorable [n3]; {rest}; db []; disk [disk]"),
        ),
    ] {
        let report = audit(&[args, &["-o", "json"]].concat(), &site()).exits(status).json();
        assert_eq!(summary(&report), expected);
        assert_eq!(
            serde_saphyr::from_str::<Value>(&audit(&[args, &["-o", "yaml"]].concat(), &site()).stdout).unwrap(),
            report
        );
    }
}

#[test]
fn a_snapshot_whose_node_or_content_is_gone_cannot_be_restored() {
    let mut objects = [vec![zoned("n1", "a")], backed_up("a", LOCAL, "n9"), backed_up("b", LOCAL, "n1")].concat();
    objects.pop();
    audit(&[], &objects)
        .exits(1)
        .says("topology.hostpath.csi/node=n9, where no node is left")
        .says("VolumeSnapshotContent b is missing");
}

#[test]
fn a_node_or_selector_that_matches_nothing_is_an_error() {
    audit(&["--without", "n9"], &site()).exits(2).complains("there is no node n9");
    audit(&["--without-selector", "zone=z"], &site()).exits(2).complains("no node matches zone=z");
    audit(&["--without-selector", ""], &site()).exits(2).complains("the selector is empty");
}

#[test]
fn the_losses_lead() {
    insta::assert_snapshot!(audit(&["--without-selector", "topology.kubernetes.io/zone=a"], &site()).exits(1).stdout);
}

#[test]
fn many_snapshots_fit_on_one_screen() {
    let on_node = |n: usize| {
        let name = format!("n{n}");
        [vec![zoned(&name, ["a", "b"][n % 2])], backed_up(&name, LOCAL, &name)].concat()
    };
    let objects: Vec<_> = (0..500).flat_map(on_node).collect();
    let args = ["--without-selector", "topology.kubernetes.io/zone=a"];
    let text =
        audit(&args, &objects).exits(1).says("250 of 500 snapshots cannot be restored").says("and 240 more").stdout;
    assert!(text.lines().count() < 60, "{text}");
    assert!(audit(&[&args[..], &["-o", "wide"]].concat(), &objects).stdout.lines().count() > 1000);
}

#[test]
fn a_volume_without_affinity_is_lost_by_its_zone_label_or_its_drivers_record() {
    let loose = |name, driver| {
        let mut objects = backed_up(name, (driver, ZONE), "a");
        objects[0]["spec"]["nodeAffinity"] = Value::Null;
        objects
    };
    let (mut labelled, mut recorded) = (loose("labelled", "nfs.example.com"), loose("recorded", "lvm.hwameistor.io"));
    labelled[0]["metadata"]["labels"] = json!({ZONE: "b"});
    let record = object("LocalVolume", "recorded", json!({"accessibility": {"nodes": ["n3"]}}));
    recorded.push(patched(record, json!({"apiVersion": "hwameistor.io/v1alpha1"})));
    let nodes = vec![zoned("n1", "a"), zoned("n3", "b")];
    let objects = [nodes, labelled, recorded, loose("unrecorded", "lvm.hwameistor.io")].concat();
    audit(&["--without", "n1"], &objects).exits(0);
    assert_eq!(
        summary(&audit(&["--without", "n3", "-o", "json"], &objects).exits(1).json()),
        "labelled restorable [n1]; recorded unrestorable []; unrecorded unknown []; labelled [labelled]; recorded []"
    );
}

#[test]
fn a_claim_is_offered_only_snapshots_that_would_bring_its_data_back() {
    let mut reused = backed_up("reused", ("ebs.csi.aws.com", ZONE), "b");
    reused[3]["spec"]["source"]["volumeHandle"] = "earlier".into();
    let mut lost = backed_up("lost", ("ebs.csi.aws.com", ZONE), "a").split_off(1);
    lost[0]["status"] = json!({"phase": "Lost"});
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": LOCAL.0,
                       "metadata": {"name": "local", "annotations": {"berth.sched/source-topology": "preferred"}}});
    let objects =
        [vec![zoned("n1", "a"), zoned("n3", "b"), class], reused, lost, backed_up("db", LOCAL, "n3")].concat();
    assert_eq!(
        summary(&audit(&["--without", "n3", "-o", "json"], &objects).exits(1).json()),
        "db unknown []; lost restorable [n1]; reused restorable [n1]; db []; lost [lost]; reused []"
    );
}

#[test]
fn a_guest_that_fails_on_a_claim_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let mut objects = backed_up("db", LOCAL, "n1");
    objects[0]["spec"]["nodeAffinity"] = json!({});
    audit(
        &["--plugin", test_guest("trap-in-locate", dir.path()).to_str().unwrap()],
        &[&objects[..2], &[zoned("n1", "a")]].concat(),
    )
    .exits(2)
    .complains("PersistentVolumeClaim default/db: the guest failed");
}

#[test]
fn an_unreachable_node_leads_and_its_data_counts_as_lost() {
    let tainted = json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}});
    for state in [tainted, json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})] {
        let objects = [site(), vec![patched(zoned("n2", "a"), state)]].concat();
        let text = audit(&[], &objects).exits(1).says("default/db").stdout;
        assert!(text.starts_with("Node n2 is unreachable. Without n2, 1 of 4 snapshots cannot be restored"), "{text}");
        assert_eq!(audit(&["-o", "json"], &objects).json()["unreachableNodes"], json!(["n2"]));
    }
}

#[test]
fn a_guess_is_unknown_once_the_sources_nodes_are_gone() {
    for (key, place) in [(LOCAL.1, "n3"), (ZONE, "b")] {
        let objects =
            [vec![zoned("n1", "a"), zoned("n3", "b")], backed_up("db", ("new.example.com", key), place)].concat();
        audit(&[], &objects).exits(0);
        let report = audit(&["--without", "n3", "-o", "json"], &objects).exits(1).says("To settle it").json();
        assert_eq!(summary(&report), "db unknown []; db []");
    }
}

#[test]
fn a_zone_that_is_scaled_to_zero_is_not_lost() {
    let objects = [vec![zoned("n1", "a")], backed_up("db", ("cinder.csi.openstack.org", ZONE), "b")].concat();
    let report = audit(&["-o", "json"], &objects).exits(0).says("a restore needs a node at").json();
    assert_eq!(summary(&report), "db restorable []");
}

#[test]
fn one_run_ranks_the_nodes_and_zones_by_what_their_loss_would_cost() {
    let owners =
        json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "pg", "uid": "u", "controller": true}]);
    let pod = patched(
        crate::example::pod("pg-0", "db", json!({"nodeName": "n2"})),
        json!({"metadata": {"ownerReferences": owners}}),
    );
    let report = audit(&["-o", "json"], &[site(), vec![pod]].concat()).exits(0).json();
    let line = |risk: &Value| {
        let fields = ["kind", "name", "claims", "withoutSnapshot", "snapshots"].map(|field| risk[field].to_string());
        format!("{} {}", fields.join(" "), risk["workloads"][0]["name"]).replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(report["risks"].as_array().unwrap().iter().map(line)),
        [
            "zone a 2 1 1 StatefulSet default/pg",
            "node n2 1 1 1 StatefulSet default/pg",
            "node n3 1 1 0 PersistentVolumeClaim default/new",
            "zone b 1 1 0 PersistentVolumeClaim default/new",
        ]
    );
}

#[test]
fn what_is_on_a_node_to_be_retired_is_listed_until_it_has_been_copied_off() {
    let before = [site(), backed_up("gone", LOCAL, "n9")].concat();
    audit(&["--without", "n2"], &before)
        .exits(1)
        .says("to claims elsewhere: default/db (0).")
        .says("elsewhere: default/db.")
        .says("there too: default/old.");
    let claims = audit(&["--without", "n2", "-o", "json"], &before).json()["claims"].take();
    assert_eq!([&claims[0]["copyFirst"], &claims[1]["copyFirst"]], [true, false]);
    let after = [site(), backed_up("db", LOCAL, "n1")].concat();
    assert!(!audit(&["--without", "n2"], &after).exits(0).stdout.contains("copy"));
}

#[test]
fn a_group_snapshot_that_has_lost_a_member_is_reported() {
    let member = |name, node| {
        let mut objects = backed_up(name, LOCAL, node);
        objects[2]["status"]["volumeGroupSnapshotName"] = "nightly".into();
        objects
    };
    let objects = [vec![zoned("n1", "a"), zoned("n2", "a")], member("data", "n1"), member("log", "n2")].concat();
    assert_eq!(audit(&["-o", "json"], &objects).exits(0).json()["groups"], json!([]));
    audit(&["--without", "n2"], &objects)
        .exits(1)
        .says("The group snapshot default/nightly lacks 1 of its 2 members: log.");
    let content = json!({"apiVersion": "groupsnapshot.storage.k8s.io/v1beta2", "status": {"volumeSnapshotInfoList": [{}, {}, {}]}});
    let owner = json!({"volumeGroupSnapshotRef": {"namespace": "default", "name": "nightly"}});
    let content = patched(object("VolumeGroupSnapshotContent", "c", owner), content);
    audit(&[], &[objects, vec![content]].concat()).exits(1).says("lacks 1 of its 3 members: 1 deleted.");
}

#[test]
fn data_that_no_claims_affinity_shows_is_found_on_a_node_to_be_retired() {
    let on_n2 = |volume: Value, has_claim| {
        let mut objects = backed_up("db", LOCAL, "n2");
        objects.truncate(if has_claim { 2 } else { 1 });
        json_patch::merge(&mut objects[0], &volume);
        let pod = crate::example::pod("app", "db", json!({"nodeName": "n2"}));
        audit(&["--without", "n2"], &[objects, vec![zoned("n1", "a"), zoned("n2", "a"), pod]].concat())
    };
    let retained = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}, "status": {"phase": "Released"}});
    on_n2(retained, false).exits(1).says("which have no claim: db.");
    let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}]);
    on_n2(json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}), true)
        .exits(1)
        .says("default/db  node n2");
    on_n2(json!({"spec": {"nodeAffinity": null, "csi": null, "hostPath": {"path": "/a"}}}), true)
        .exits(0)
        .says("may be lost: 1");
}
