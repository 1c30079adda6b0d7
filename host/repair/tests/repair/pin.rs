use berth_core::Repair;
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Node, Pod, StorageClass};
use serde_json::json;

use crate::world::{World, from_source};

fn pinned() -> World {
    let mut world = World::new();
    world.claim("data", json!({}));
    world.pod("app", "n1", &["data"]);
    world
}

#[test]
fn a_claim_is_pinned_only_where_the_pod_can_use_it() {
    type Change = fn(&mut World);
    let deleted = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let table: [(&str, Change, Option<&str>, &str); 11] = [
        (
            "one static volume for two claims",
            |w| {
                w.put::<StorageClass>("local", json!({"provisioner": "kubernetes.io/no-provisioner"}));
                w.volume("only", "n1", json!({}));
                w.claim("logs", json!({}));
                w.pod("app", "n1", &["data", "logs"]);
            },
            None,
            "also needs the claim logs",
        ),
        (
            "another claim whose source is missing",
            |w| {
                w.claim("copy", from_source());
                w.delete::<Claim>("source");
                w.pod("app", "n1", &["data", "copy"]);
            },
            None,
            "also needs the claim copy",
        ),
        ("a volume elsewhere", |w| w.pod("app", "n1", &["data", "source"]), None, "needs the volume pv-source"),
        ("nothing in the way", |_| {}, Some("n1"), ""),
        ("a node that is missing", |w| w.delete::<Node>("n1"), None, "n1 does not exist"),
        ("a source elsewhere", |w| w.claim("data", from_source()), None, "cannot reach its source"),
        (
            "a source elsewhere, and an Available volume there",
            |w| {
                w.claim("data", from_source());
                w.volume("free", "n2", json!({}));
            },
            None,
            "cannot reach its source",
        ),
        (
            "a source that is only preferred",
            |w| {
                w.claim("data", from_source());
                w.annotate("data", "berth.sched/source-topology", Some("preferred"));
            },
            Some("n1"),
            "",
        ),
        (
            "another claim that is ruled out",
            |w| {
                w.claim("copy", from_source());
                w.pod("app", "n1", &["data", "copy"]);
            },
            None,
            "also needs the claim copy",
        ),
        (
            "a class that binds at once",
            |w| w.put::<StorageClass>("local", json!({"volumeBindingMode": "Immediate"})),
            None,
            "",
        ),
        (
            "another pod's ephemeral claim",
            |w| {
                w.claim("app-data", json!({}));
                w.put::<Pod>("app", json!({"spec": {"volumes": [{"name": "data", "ephemeral": {}}]}}));
            },
            None,
            "",
        ),
    ];
    for (name, change, selected, why) in table {
        let mut world = pinned();
        change(&mut world);
        world.run(60);
        assert_eq!(world.selected(), selected, "{name}");
        assert_eq!(world.reasons().contains(&"NodeSelected"), selected.is_some(), "{name}");
        assert_eq!(world.warnings.contains(&"PinRefused"), !why.is_empty(), "{name}");
        assert!(world.ask("data").summary.contains(why), "{name}: {}", world.ask("data").summary);
    }
    for (put, name) in [(World::put::<Pod> as fn(&mut World, &str, _), "app"), (World::put::<Claim>, "data")] {
        let mut world = pinned();
        put(&mut world, name, deleted.clone());
        world.run(60);
        assert_eq!(world.selected(), None, "{name} is being deleted");
    }
}

#[test]
fn two_claims_never_get_one_volume() {
    let mut world = pinned();
    world.claim("logs", json!({}));
    world.pod("app", "n1", &["data", "logs"]);
    world.volume("only", "n1", json!({}));
    world.run(60);
    assert_eq!(world.reasons(), ["VolumeReserved", "NodeSelected"]);
    assert_eq!(world.writes[0].patch.body["spec"]["claimRef"]["uid"], "uid-data");
    assert_eq!(world.annotation("logs", SELECTED_NODE), Some("n1"));
}

#[test]
fn a_copy_of_the_pods_own_new_claim_does_not_hold_that_claim_up() {
    let mut world = pinned();
    world.claim("copy", json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}}));
    world.pod("app", "n1", &["copy", "data"]);
    world.run(0);
    assert_eq!(world.selected(), Some("n1"));
}

#[test]
fn the_backoff_grows_whether_or_not_rejections_are_on_or_the_hand_back_is_seen() {
    for (disabled, restart) in
        [(vec![], false), (vec![], true), (vec![Repair::Reject], false), (vec![Repair::Reject], true)]
    {
        let mut world = pinned();
        world.settings.disabled = disabled.clone();
        world.run(0);
        for wait in [30, 60, 120, 240, 480, 600, 600] {
            world.select(None);
            if restart {
                world.restart();
            }
            world.run(wait - 1);
            assert_eq!(world.selected(), None, "{wait}s, {disabled:?}, restart: {restart}");
            world.run(1);
            assert_eq!(world.selected(), Some("n1"), "{wait}s, {disabled:?}, restart: {restart}");
        }
    }
}

#[test]
fn one_more_pod_that_disagrees_costs_one_more_warning() {
    let mut world = pinned();
    for index in 1..10 {
        world.pod(&format!("other{index}"), "n2", &["data"]);
        world.run(0);
        assert_eq!(world.warnings.len(), index + 1);
    }
}

#[test]
fn no_volume_is_reserved_for_a_copy_unless_it_allows_one() {
    for (source, allowed, written, events) in [
        ("source", None, &["NodeSelected"][..], &["VolumePassedOver"][..]),
        ("mistyped", None, &[], &["PinRefused"]),
        ("mistyped", Some("true"), &["VolumeReserved"], &[]),
    ] {
        let mut world = World::new();
        world.volume("spare", "n2", json!({}));
        world.claim("data", json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": source}}}));
        world.annotate("data", "berth.sched/allow-existing-volume", allowed);
        world.pod("app", "n2", &["data"]);
        world.run(60);
        assert_eq!((&world.reasons()[..], &world.warnings[..]), (written, events), "{source}, {allowed:?}");
    }
}

#[test]
fn no_volume_is_made_for_a_pod_that_its_kubelet_will_refuse() {
    let asking = |cpu| json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}});
    for (patch, why) in [
        (asking("3"), "too little cpu"),
        (json!({"spec": {"nodeSelector": {"pool": "other"}}}), "nodeSelector"),
        (json!({"spec": {"tolerations": null}}), "taint"),
        (asking("2"), ""),
    ] {
        let mut world = pinned();
        let taints = json!([{"key": "drain", "effect": "NoExecute"}, {"key": "busy", "effect": "NoSchedule"}]);
        world.put::<Node>("n1", json!({"spec": {"taints": taints}, "status": {"allocatable": {"cpu": "4"}}}));
        world.pod("running", "n1", &[]);
        world.put::<Pod>("running", asking("2"));
        world.put::<Pod>("running", json!({"status": {"phase": "Running"}}));
        world.put::<Pod>("app", json!({"spec": {"tolerations": [{"key": "drain"}]}}));
        world.put::<Pod>("app", patch);
        world.run(60);
        assert_eq!(world.selected().is_some(), why.is_empty(), "{why}");
        assert!(world.ask("data").summary.contains(why), "{}", world.ask("data").summary);
        // The kubelet's own word outranks the model.
        world.put::<Pod>("app", json!({"status": {"startTime": "2030-01-01T00:01:00Z"}}));
        world.run(0);
        assert_eq!(world.selected(), Some("n1"));
    }
}

#[test]
fn a_real_kubelet_gets_the_grace_period_to_admit_or_refuse_the_pod() {
    for (status, after, selected) in [
        (json!({"startTime": "2030-01-01T00:00:05Z"}), 0, Some("n1")),
        (json!({"phase": "Failed"}), 60, None),
        (json!({}), 25, Some("n1")),
    ] {
        let mut world = pinned();
        world.put::<Node>("n1", json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}));
        world.run(5);
        assert_eq!(world.selected(), None);
        world.put::<Pod>("app", json!({"status": status}));
        world.run(after);
        assert_eq!((world.selected(), &world.warnings[..]), (selected, &[][..]), "{status}");
    }
}
