//! What external-provisioner checks of a claim's source before it calls the driver.

use berth_cluster::{ObjectError, Typed};
use berth_model::{Claim, Finalized, RESTORE_FINALIZER, Snapshot, SnapshotContent, Source, SourceKind, Volume};
use serde_json::json;

use crate::world::{Key, World};

/// Why the claim cannot be copied from its source on any node.
pub(crate) fn of(world: &World, claim: &Claim, source: &Key) -> Option<String> {
    let is_ready = world.get(source).is_some_and(Claim::is_bound)
        || world.get::<Snapshot>(source).is_some_and(|snapshot| snapshot.status.ready_to_use);
    let is_deleted = world.object(source).is_some_and(|object| object.metadata().is_being_deleted());
    let provisioner = world.cluster.class_of(claim).map(|class| &class.provisioner);
    if claim.is_populated() {
        mismatch(world, claim, source)
    } else if !is_ready {
        Some(format!("{source} is missing or not ready"))
    } else if is_deleted && !finalizers(world, source).has(RESTORE_FINALIZER) {
        Some(format!("{source} is being deleted"))
    } else if let Some(other) =
        driver_of(world, source).filter(|driver| !driver.is_empty() && Some(*driver) != provisioner)
    {
        Some(format!("{source} belongs to the driver {other}"))
    } else {
        mismatch(world, claim, source)
    }
}

fn mismatch(world: &World, claim: &Claim, Key { kind, namespace, name }: &Key) -> Option<String> {
    let source = Source { kind: SourceKind::named(&kind.name)?, namespace, name };
    world.cluster.mismatch_with_source(claim, source).map(|mismatch| format!("the claim {}", mismatch.fault))
}

/// Puts the finalizer on a snapshot that is being restored, or takes it off.
pub(crate) fn protect(world: &mut World, source: &Key, is_needed: bool) -> Result<(), ObjectError> {
    let present = finalizers(world, source);
    if source.kind != *Snapshot::KIND || world.object(source).is_none() || present.has(RESTORE_FINALIZER) == is_needed {
        return Ok(());
    }
    let others = present.metadata.finalizers.iter().map(String::as_str).filter(|name| *name != RESTORE_FINALIZER);
    let wanted: Vec<&str> = others.chain(is_needed.then_some(RESTORE_FINALIZER)).collect();
    world.patch(source, &json!({"metadata": {"finalizers": wanted}}))
}

fn finalizers(world: &World, source: &Key) -> Finalized {
    world.object(source).and_then(|object| serde_json::from_str(object.json()).ok()).unwrap_or_default()
}

fn driver_of<'a>(world: &'a World, source: &Key) -> Option<&'a String> {
    if let Some(snapshot) = world.get::<Snapshot>(source) {
        let content: &SnapshotContent = world.cluster.get("", &snapshot.status.bound_volume_snapshot_content_name)?;
        return Some(&content.spec.driver);
    }
    let volume: &Volume = world.cluster.get("", &world.get::<Claim>(source)?.spec.volume_name)?;
    Some(&volume.spec.csi.as_ref()?.driver)
}
