//! Claims that a populator fills from a claim or a snapshot.

use serde_json::{Value, json};

use crate::hints::wakes;
use crate::world::*;

const CLONE_SOURCE: Id = ("VolumeCloneSource", "clone");
const PROFILE: Id = ("StorageProfile", "fast");
const CDI: Id = ("CDI", "cdi");
const SNAPSHOT_CLASS: Id = ("VolumeSnapshotClass", "snapshots");
const DESTINATION: Id = ("ReplicationDestination", "backup");

fn filled_from(group: &str, (kind, name): Id) -> Value {
    json!({"spec": {"dataSource": null, "dataSourceRef": {"apiGroup": group, "kind": kind, "name": name}}})
}

fn reference((kind, name): Id) -> Value {
    json!({"kind": kind, "name": name})
}

fn strategy(name: &str) -> Value {
    json!({"status": {"cloneStrategy": name}})
}

fn asking(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn cdi(driver: &str, source: Id) -> World {
    World::restoring(driver)
        .set(CLAIM, filled_from("cdi.kubevirt.io", CLONE_SOURCE))
        .set(CLONE_SOURCE, json!({"spec": {"source": reference(source)}}))
        .set(SOURCE, json!({"status": {"capacity": {"storage": "1Gi"}}}))
        .set(SNAPSHOT, json!({"status": {"restoreSize": "1Gi"}}))
        .set(SNAPSHOT_CLASS, json!({"driver": driver}))
}

fn volsync() -> World {
    let world = World::restoring(LOCAL).set(CLAIM, filled_from("volsync.backube", DESTINATION));
    world.set(DESTINATION, json!({"status": {"latestImage": reference(SNAPSHOT)}}))
}

#[test]
fn cdi_needs_the_sources_place_unless_it_copies_over_the_network() {
    let overridden = |name| json!({"spec": {"cloneStrategyOverride": name}});
    let (no_snapshots, other) = ((SNAPSHOT_CLASS, json!({"driver": "other"})), json!({"provisioner": "other"}));
    // What a claim gives as the source, and what a snapshot does.
    for (edits, of_claim, of_snapshot) in [
        (vec![], "n2", "n2"),
        (vec![(PROFILE, strategy("copy"))], "skip", "n2"),
        (vec![(PROFILE, strategy("copy")), (CDI, overridden("snapshot"))], "n2", "n2"),
        (vec![(PROFILE, strategy("csi-clone")), (CDI, overridden("copy"))], "skip", "n2"),
        (vec![(PROFILE, strategy("teleport"))], "n1 n2=100 n3", "n2"),
        (vec![no_snapshots.clone()], "skip", "n2"),
        (vec![no_snapshots, (PROFILE, strategy("csi-clone"))], "n2", "n2"),
        (vec![(CLASS, other.clone())], "skip", "skip"),
        (
            vec![
                (CLASS, other),
                (SOURCE, unbound()),
                (SOURCE, json!({"spec": {"storageClassName": "slow"}})),
                (("StorageClass", "slow"), json!({"provisioner": LOCAL})),
            ],
            "skip",
            "skip",
        ),
        (vec![(CLAIM, json!({"spec": {"volumeMode": "Block"}}))], "skip", "skip"),
        (vec![(CLAIM, asking("2Gi"))], "skip", "skip"),
        (vec![(CLAIM, asking("2Gi")), (CLASS, json!({"allowVolumeExpansion": true}))], "n2", "n2"),
        (vec![(CLAIM, annotated("cdi.kubevirt.io/cloneType", "copy"))], "skip", "skip"),
        (vec![(CLAIM, annotated(MODE, "ignored"))], "skip", "skip"),
    ] {
        for (source, expected) in [(SOURCE, of_claim), (SNAPSHOT, of_snapshot)] {
            let world = edits.iter().fold(cdi(LOCAL, source), |world, (id, patch)| world.set(*id, patch.clone()));
            assert_eq!(world.outcome(), expected, "from {source:?} with {edits:?}");
        }
    }
}

#[test]
fn a_clone_by_snapshot_is_as_free_as_a_restore() {
    cdi("ebs.csi.aws.com", SOURCE).zonal().gives("skip").set(PROFILE, strategy("csi-clone")).gives("n1 n2");
}

#[test]
fn the_evidence_has_every_step() {
    let evidence = cdi(LOCAL, SOURCE).set(PROFILE, strategy("snapshot")).evidence();
    let kinds: Vec<_> = evidence[0].links.iter().map(|link| link.kind.as_str()).collect();
    assert_eq!(kinds, ["Pod", CLAIM.0, CLONE_SOURCE.0, PROFILE.0, SOURCE.0, VOLUME.0]);
}

#[test]
fn what_cannot_be_read_holds_no_pod() {
    let world = || cdi(LOCAL, SOURCE);

    world().forbidding("volumeclonesources.cdi.kubevirt.io").gives("skip").warns("forbidden");
    for resource in
        ["cdis.cdi.kubevirt.io", "storageprofiles.cdi.kubevirt.io", "volumesnapshotclasses.snapshot.storage.k8s.io"]
    {
        world().forbidding(resource).gives("n1 n2=100 n3").warns("forbidden").without(SOURCE).gives("skip");
    }
    volsync().forbidding("replicationdestinations.volsync.backube").gives("skip").warns("forbidden");
}

#[test]
fn another_namespace_is_followed_only_for_the_claim_that_cdi_has_let_in() {
    const UID: &str = "00000000-0000-4000-8000-000000000007";
    const OWNED_BY: &str = "cdi.kubevirt.io/ownedByDataVolume";
    let clone_source = (CLONE_SOURCE.0, "vault/volume-clone-source-00000000-0000-4000-8000-000000000007");
    let named = filled_from("cdi.kubevirt.io", (CLONE_SOURCE.0, &clone_source.1["vault/".len()..]));
    let absent =
        cdi(LOCAL, SOURCE).set(CLAIM, named).set(CLAIM, annotated("cdi.kubevirt.io/dataSourceNamespace", "vault"));
    let world = absent.clone().copy(CLONE_SOURCE, clone_source).copy(SOURCE, (SOURCE.0, "vault/origin"));
    let owned = json!({"metadata": {"ownerReferences": [{"kind": "DataVolume", "name": "vm", "uid": UID}]}});

    world.clone().set(clone_source, annotated(OWNED_BY, "default/vm")).gives("n2");
    world.clone().set(CLAIM, owned.clone()).gives("n2");
    for forged in [world.clone(), world.set(CLAIM, owned).set(clone_source, annotated(OWNED_BY, "victim/vm"))] {
        assert_eq!(forged.holds("is missing or was not made for this claim").evidence(), absent.evidence());
    }
}

#[test]
fn volsync_restores_its_latest_image_and_waits_for_one() {
    volsync().gives("n2").set(DESTINATION, json!({"status": null})).holds("has no status.latestImage yet");
    volsync().set(DESTINATION, json!({"status": {"latestImage": reference(SOURCE)}})).gives("skip");
    volsync().without(SNAPSHOT).holds("default/nightly is missing");
    for mistaken in [json!("nightly"), json!({"kind": null})] {
        volsync()
            .set(DESTINATION, json!({"status": {"latestImage": mistaken}}))
            .gives("skip")
            .warns("a kind and a name");
    }
}

#[test]
fn a_change_to_any_step_wakes_the_pod() {
    let waiting = volsync().set(DESTINATION, json!({"status": null}));
    let limited = cdi(LOCAL, SOURCE);
    for (before, id, after) in [
        (&waiting, DESTINATION, volsync()),
        (&limited, PROFILE, limited.clone().set(PROFILE, strategy("copy"))),
        (&limited, CDI, limited.clone().set(CDI, json!({"spec": {"cloneStrategyOverride": "copy"}}))),
        (&limited, SNAPSHOT_CLASS, limited.clone().without(SNAPSHOT_CLASS)),
    ] {
        assert!(wakes(&before.attempt(), id, before, &after, &after), "{id:?}");
    }
}

#[test]
fn a_missing_populator_object_holds_the_pod_while_its_resource_is_served() {
    for (world, id) in [(cdi(LOCAL, SOURCE), CLONE_SOURCE), (volsync(), DESTINATION)] {
        let mut missing = world.clone().without(id).holds("is missing");
        assert!(wakes(&missing.attempt(), id, &missing, &world, &world));
        std::sync::Arc::make_mut(&mut missing.cluster).set_served(&world.object(id).unwrap().kind().resource, false);
        missing.gives("skip");
    }
}
