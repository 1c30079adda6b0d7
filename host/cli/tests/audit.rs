//! `berth audit -f`.

use serde_json::{Value, json};

use crate::example::{node, object, patched};
use crate::support::{Run, berth, run_with_input};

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
