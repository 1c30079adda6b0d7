//! Hints wake a pod when a change can help it, and only then.

use std::collections::BTreeSet;

use berth_cluster::node_actions;
use berth_core::{Action, Attempt, Verdict};
use berth_model::Node;
use serde_json::{Value, json};

use crate::annotations::{AFFINITY, SELECTOR, requiring};
use crate::waiting::across_namespaces;
use crate::world::*;

const REJECTED: &str = "berth.sched/rejected-nodes";

/// A patch, or with `None` a deletion.
type Edit = (Id, Option<Value>);

fn apply(world: &World, (id, patch): &Edit) -> World {
    match patch {
        Some(patch) => world.clone().set(*id, patch.clone()),
        None => world.clone().without(*id),
    }
}

/// Asks as a host would. `seen` is what look-ups show by then, which may be past `after`.
pub fn wakes(attempt: &Attempt, id: Id, before: &World, after: &World, seen: &World) -> bool {
    let (old, new, guest) = (before.object(id), after.object(id), &seen.guest);
    if id.0 != "Node" {
        let Some(change) = after.cluster.describe_change(old.as_deref(), new.as_deref()) else { return false };
        let pod = seen.object(POD).unwrap();
        return guest.object_hint(attempt, pod.json().as_bytes(), &change, seen.cluster.clone()).unwrap();
    }
    let [old, new] = [&old, &new].map(|node| node.as_ref().and_then(|node| node.as_typed::<Node>()));
    let actions = match (old, new) {
        (Some(old), Some(new)) => node_actions(old, new),
        (None, _) => vec![Action::Add],
        (_, None) => vec![Action::Delete],
    };
    actions.into_iter().any(|action| guest.node_hint(attempt, action, old, new).unwrap())
}

#[test]
fn only_a_change_that_can_help_wakes_the_pod() {
    let selecting = World::cloning(LOCAL).zonal().set(POD, annotated(SELECTOR, "tier=gold"));
    let matched = selecting.clone().set(("Node", "n1"), annotated("tier", "gold"));
    let unready = World::restoring(LOCAL).set(SNAPSHOT, json!({"status": {"readyToUse": false}}));
    let rejected = World::cloning(LOCAL).set(CLAIM, annotated(REJECTED, r#"["n2"]"#));
    let malformed = selecting.clone().set(POD, annotated(SELECTOR, "("));
    let malformed_and_unready = unready.clone().set(POD, annotated(SELECTOR, "("));
    let cases: Vec<(&World, Id, Option<Value>, bool)> = vec![
        (&selecting, ("Node", "n1"), Some(annotated("tier", "gold")), true),
        (&selecting, ("Node", "n1"), Some(annotated("tier", "silver")), false),
        (&selecting, ("Node", "n1"), Some(annotated("heartbeat", "1")), false),
        (&selecting, ("Node", "n3"), Some(annotated("tier", "gold")), false),
        (&selecting, ("Node", "n4"), Some(labelled(ZONE_KEY, "a")), false),
        (
            &selecting,
            ("Node", "n4"),
            Some(json!({"metadata": {"labels": {ZONE_KEY: "a"}, "annotations": {"tier": "gold"}}})),
            true,
        ),
        (&matched, ("Node", "n1"), Some(json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})), false),
        (&selecting, POD, Some(labelled("app", "db")), false),
        (&selecting, POD, Some(annotated(SELECTOR, "tier=silver")), true),
        (&selecting, SOURCE, Some(labelled("app", "db")), false),
        (&selecting, SOURCE, None, false),
        (&selecting, ("PersistentVolumeClaim", "unrelated"), Some(json!({})), false),
        (&selecting, ("PersistentVolume", "spare"), Some(available_volume()), false),
        (&selecting, CLASS, Some(annotated(MODE, "preferred")), true),
        (&unready, SNAPSHOT, Some(json!({"status": {"readyToUse": true}})), true),
        (&unready, SNAPSHOT, Some(labelled("app", "db")), false),
        (&unready, ("Node", "n4"), Some(labelled(NODE_KEY, "id-2")), false),
        (&rejected, CLAIM, Some(annotated(REJECTED, r#"["n1", "n2"]"#)), false),
        (&rejected, CLAIM, Some(annotated(REJECTED, "[]")), true),
        (&malformed, POD, Some(annotated(SELECTOR, ")")), false),
        (&malformed, POD, Some(annotated(SELECTOR, "tier")), true),
        (&malformed_and_unready, POD, Some(annotated(SELECTOR, "")), true),
    ];
    for (before, id, patch, expected) in cases {
        let edit = (id, patch);
        let after = apply(before, &edit);
        assert_eq!(wakes(&before.attempt(), id, before, &after, &after), expected, "{edit:?}");
    }
}

/// Edits that between them switch every rule on and off.
fn edits() -> Vec<Edit> {
    let start = World::restoring(LOCAL);
    let (twin, spare, granting) =
        (("VolumeSnapshotContent", "twin"), ("PersistentVolume", "spare"), ("ReferenceGrant", "vault/g"));
    let mut edits: Vec<Edit> = Vec::new();
    let mut add = |id: Id, patches: &[Value]| edits.extend(patches.iter().map(|patch| (id, Some(patch.clone()))));
    for node in ["n1", "n2", "n3", "n4"].map(|name| ("Node", name)) {
        add(
            node,
            &[labelled(NODE_KEY, "id-2"), labelled(NODE_KEY, "id-1"), labelled(ZONE_KEY, "a"), labelled(ZONE_KEY, "b")],
        );
        add(node, &[annotated("tier", "gold"), annotated("tier", "silver")]);
    }
    add(POD, &["tier=gold", "tier!=gold", "(", "", ""].map(|selector| annotated(SELECTOR, selector)));
    add(POD, &[requiring(&[("tier", "Exists", &[])]), annotated(AFFINITY, ""), annotated(AFFINITY, "{}")]);
    for id in [CLAIM, CLASS] {
        add(id, &["required", "preferred", "ignored", "bad", "bad"].map(|mode| annotated(MODE, mode)));
    }
    add(CLAIM, &[r#"["n2"]"#, r#"["n1", "n2"]"#, "[]"].map(|nodes| annotated(REJECTED, nodes)));
    let source = |group, kind, namespace, name| json!({"spec": {"dataSourceRef": {"apiGroup": group, "kind": kind, "namespace": namespace, "name": name}}});
    add(
        CLAIM,
        &["", "vault"].map(|namespace| source("snapshot.storage.k8s.io", "VolumeSnapshot", namespace, "nightly")),
    );
    add(CLAIM, &[source("", "PersistentVolumeClaim", "", "origin"), json!({"spec": {"volumeName": "pv"}}), unbound()]);
    add(CLASS, &[json!({"provisioner": "other"})]);
    add(SOURCE, &[unbound()]);
    add(VOLUME, &[located(ZONE_KEY, &["b"]), located(NODE_KEY, &["id-1", "id-2"])]);
    add(SNAPSHOT, &[json!({"status": {"readyToUse": false}})]);
    add(("VolumeSnapshot", "vault/nightly"), &[start.object(SNAPSHOT).unwrap().to_value()]);
    add(twin, &[json!({"spec": {"driver": LOCAL, "source": {"snapshotHandle": "s1"}}})]);
    for id in [CONTENT, twin] {
        let recorded = annotated("berth.sched/source-affinity", selector(NODE_KEY, &["id-3"]).to_string());
        add(id, &[declared_zone("b"), json!({"spec": {"nodeAffinity": null}}), recorded, labelled(MANAGED_BY, "n1")]);
    }
    add(spare, &[available_volume(), json!({"spec": {"claimRef": {"namespace": "default", "name": "data"}}})]);
    add(granting, &[grant("default", "VolumeSnapshot", None), grant("other", "VolumeSnapshot", None)]);
    for id in [CLAIM, CLASS, SOURCE, VOLUME, SNAPSHOT, CONTENT] {
        add(id, &vec![start.object(id).unwrap().to_value(); 3]);
    }
    edits.extend(
        [CLAIM, CLASS, SOURCE, VOLUME, SNAPSHOT, CONTENT, twin, spare, granting, ("Node", "n4")].map(|id| (id, None)),
    );
    edits
}

/// As in a scheduler, the attempt stays until the pod is woken, and look-ups may run ahead of events.
#[test]
fn no_change_that_adds_a_node_is_missed() {
    let allowed = |world: &World| world.allowed().into_iter().map(|(name, _)| name).collect::<BTreeSet<_>>();
    let (edits, mut helped_by, mut slept) = (edits(), BTreeSet::new(), 0);
    for seed in 0..800 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = match seed % 4 {
            0 => World::cloning(LOCAL),
            1 => World::restoring(LOCAL),
            2 => World::restoring(LOCAL).without(SNAPSHOT),
            _ => across_namespaces().copy(SNAPSHOT, ("VolumeSnapshot", "vault/nightly")),
        };
        let (mut attempt, mut tried) = (world.attempt(), allowed(&world));
        for _ in 0..30 {
            let batch: Vec<&Edit> = (0..random.usize(1..3)).map(|_| &edits[random.usize(..edits.len())]).collect();
            let mut states = vec![world];
            for edit in &batch {
                states.push(apply(&states[states.len() - 1], edit));
            }
            world = states[batch.len()].clone();
            let woken = batch
                .iter()
                .zip(states.windows(2))
                .any(|(edit, step)| wakes(&attempt, edit.0, &step[0], &step[1], &world));

            let now = allowed(&world);
            if !now.is_subset(&tried) && attempt.verdict != Verdict::Skip {
                assert!(woken, "seed {seed}: {batch:?} took the pod from {tried:?} to {now:?}");
                helped_by.extend(batch.iter().filter(|_| batch.len() == 1).map(|edit| edit.0.0));
            }
            // A pod that the guest skipped does not wait for its hints.
            if woken || attempt.verdict == Verdict::Skip {
                (attempt, tried) = (world.attempt(), now);
            } else {
                slept += 1;
            }
        }
    }
    assert_eq!(helped_by.len(), 8, "changes to every kind should have helped, not only {helped_by:?}");
    assert!(slept > 3_000, "the pod slept through only {slept} batches");
}
