//! A whole audit: every snapshot, and the claims that are out of reach.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use berth_cluster::Cluster;
use berth_core::Guest;
use berth_model::{Claim, Metadata, Snapshot, SnapshotContent, Volume, qualified_name};

use crate::{Audit, Restorability, SnapshotState};

pub struct Report<'a> {
    /// The nodes that the user takes to be lost, in order.
    pub without: Vec<String>,
    /// The other nodes that the control plane has lost touch with, in order. They count as lost too.
    pub unreachable: Vec<String>,
    pub snapshots: Vec<(&'a Snapshot, SnapshotState)>,
    pub claims: Vec<LostClaim<'a>>,
    /// The guest's first error, with the object that it was asked about.
    pub failure: Option<String>,
    /// Bad values that the guest ignored.
    pub warnings: BTreeSet<String>,
}

pub struct LostClaim<'a> {
    pub claim: &'a Claim,
    pub place: String,
    pub restorable_from: Vec<&'a str>,
}

impl<'a> Report<'a> {
    /// Judges the objects that `covers` takes. `progress` is told how many snapshots are done, and of how many.
    pub fn new(
        cluster: &'a Arc<Cluster>,
        guest: &dyn Guest,
        without: BTreeSet<String>,
        covers: impl Fn(&Metadata) -> bool,
        progress: impl Fn(u64, u64),
    ) -> Self {
        let (mut audit, mut failure) = (Audit::new(cluster, without), None);
        let mut fail = |kind: &str, object: &Metadata, error: &str| {
            failure.get_or_insert(format!("{kind} {}: {error}", qualified_name(&object.namespace, &object.name)));
        };
        let all: Vec<&Snapshot> = cluster.all().filter(|snapshot: &&Snapshot| covers(&snapshot.metadata)).collect();
        let (mut snapshots, mut restorable) = (Vec::new(), HashMap::<_, Vec<&Snapshot>>::new());
        for &snapshot in &all {
            let state = audit.snapshot(cluster, guest, snapshot).unwrap_or_else(|error| {
                fail("VolumeSnapshot", &snapshot.metadata, &error.to_string());
                SnapshotState::nowhere(Restorability::Unknown, error.to_string())
            });
            if state.verdict == Restorability::Restorable {
                let claim = (&snapshot.metadata.namespace, &snapshot.spec.source.persistent_volume_claim_name);
                restorable.entry(claim).or_default().push(snapshot);
            }
            snapshots.push((snapshot, state));
            progress(snapshots.len() as u64, all.len() as u64);
        }
        let lost = |claim: &'a Claim| {
            let place = audit.lost_place(cluster, guest, claim);
            let place = place
                .inspect_err(|error| fail("PersistentVolumeClaim", &claim.metadata, &error.to_string()))
                .ok()??;
            let named = restorable.remove(&(&claim.metadata.namespace, &claim.metadata.name)).unwrap_or_default();
            let own = named.into_iter().filter(|snapshot| !is_of_another_volume(cluster, snapshot, claim));
            Some(LostClaim { claim, place, restorable_from: own.map(|snapshot| &*snapshot.metadata.name).collect() })
        };
        let claims = cluster.all::<Claim>().filter(|claim| covers(&claim.metadata)).filter_map(lost).collect();
        let [without, unreachable] = [audit.without, audit.unreachable].map(Vec::from_iter);
        Self { without, unreachable, snapshots, claims, failure, warnings: audit.warnings }
    }

    pub fn count(&self, verdict: Restorability) -> usize {
        self.snapshots.iter().filter(|(_, state)| state.verdict == verdict).count()
    }

    /// Whether any data is, or may be, out of reach.
    pub fn has_losses(&self) -> bool {
        let is_lost =
            |(_, state): &(_, SnapshotState)| state.verdict == Restorability::Unrestorable || state.may_be_lost();
        !self.claims.is_empty() || self.snapshots.iter().any(is_lost)
    }
}

/// A claim's name may have been reused since.
fn is_of_another_volume(cluster: &Cluster, snapshot: &Snapshot, claim: &Claim) -> bool {
    let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name);
    let taken_of = content.map(|content| &content.spec.source.volume_handle).filter(|handle| !handle.is_empty());
    let csi = cluster.get::<Volume>("", &claim.spec.volume_name).and_then(|volume| volume.spec.csi.as_ref());
    taken_of.zip(csi).is_some_and(|(handle, csi)| *handle != csi.volume_handle)
}
