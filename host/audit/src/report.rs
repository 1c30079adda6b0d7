//! A whole audit: every snapshot, and the claims that are out of reach.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use berth_cluster::Cluster;
use berth_core::Guest;
use berth_model::{Claim, Metadata, Quantity, Snapshot, SnapshotContent, Volume, qualified_name};

use crate::risk::{Risks, size_of, workload_of};
use crate::{Audit, BrokenGroup, Restorability, Risk, SnapshotState, group};

pub struct Report<'a> {
    /// The nodes that the user takes to be lost, in order.
    pub without: Vec<String>,
    /// The other nodes that the control plane has lost touch with, in order. They count as lost too.
    pub unreachable: Vec<String>,
    pub snapshots: Vec<(&'a Snapshot, SnapshotState)>,
    pub claims: Vec<LostClaim<'a>>,
    /// The volumes that were retained after their claim, and that only nodes in `without` reach.
    pub retained: Vec<&'a Volume>,
    /// The claims that may have their data on a node in `without`: a pod there uses their hostPath, which names no
    /// node.
    pub host_paths: Vec<&'a Claim>,
    pub groups: Vec<BrokenGroup<'a>>,
    /// What the next loss would cost, the costliest first.
    pub risks: Vec<Risk>,
    /// The guest's first error, with the object that it was asked about.
    pub failure: Option<String>,
    /// Bad values that the guest ignored.
    pub warnings: BTreeSet<String>,
}

pub struct LostClaim<'a> {
    pub claim: &'a Claim,
    pub place: String,
    pub restorable_from: Vec<&'a str>,
    pub workload: String,
    pub size: Quantity,
    /// Whether it is on a node that is only assumed to be lost, so that it can still be copied.
    pub can_be_saved: bool,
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
        let (mut snapshots, mut restorable) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        let mut risks = Risks::default();
        for &snapshot in &all {
            let state = audit.snapshot(cluster, guest, snapshot).unwrap_or_else(|error| {
                fail("VolumeSnapshot", &snapshot.metadata, &error.to_string());
                SnapshotState::nowhere(Restorability::Unknown, error.to_string())
            });
            if state.verdict == Restorability::Restorable {
                let claim = (&snapshot.metadata.namespace, &snapshot.spec.source.persistent_volume_claim_name);
                restorable.entry(claim).or_default().push((snapshot, state.depends_on.clone()));
                state.depends_on.iter().for_each(|domain| risks.add_snapshot(domain));
            }
            snapshots.push((snapshot, state));
            progress(snapshots.len() as u64, all.len() as u64);
        }
        let mut claims = Vec::new();
        for claim in cluster.all::<Claim>().filter(|claim| covers(&claim.metadata)) {
            let reach = audit.reach_of(cluster, guest, claim);
            let reach = reach.inspect_err(|error| fail("PersistentVolumeClaim", &claim.metadata, &error.to_string()));
            let Ok(Some(reach)) = reach else { continue };
            let mut own = restorable.remove(&(&claim.metadata.namespace, &claim.metadata.name)).unwrap_or_default();
            own.retain(|(snapshot, _)| !is_of_another_volume(cluster, snapshot, claim));
            for domain in &reach.depends_on {
                risks.add_claim(cluster, domain, claim, own.iter().any(|(_, depends_on)| !depends_on.contains(domain)));
            }
            claims.extend(reach.loss.map(|_| LostClaim {
                claim,
                place: reach.place,
                restorable_from: own.iter().map(|(snapshot, _)| &*snapshot.metadata.name).collect(),
                workload: workload_of(cluster, claim),
                size: size_of(cluster, claim),
                can_be_saved: reach.can_be_saved,
            }));
        }
        let mut retained = Vec::new();
        for volume in
            cluster.all().filter(|volume| !audit.without.is_empty() && is_retained(volume, &covers)).collect::<Vec<_>>()
        {
            let reach = audit.reach_of_volume(cluster, guest, volume);
            let reach = reach.inspect_err(|error| fail("PersistentVolume", &volume.metadata, &error.to_string()));
            retained.extend(reach.ok().flatten().filter(|reach| reach.can_be_saved).map(|_| volume));
        }
        let host_paths = host_paths_on(cluster, &audit.without).filter(|claim| covers(&claim.metadata)).collect();
        let (groups, risks) = (group::broken(cluster, &snapshots), risks.sorted());
        let [without, unreachable] = [audit.without, audit.unreachable].map(Vec::from_iter);
        Self {
            without,
            unreachable,
            snapshots,
            claims,
            retained,
            host_paths,
            groups,
            risks,
            failure,
            warnings: audit.warnings,
        }
    }

    pub fn count(&self, verdict: Restorability) -> usize {
        self.snapshots.iter().filter(|(_, state)| state.verdict == verdict).count()
    }

    /// Whether any data is, or may be, out of reach.
    pub fn has_losses(&self) -> bool {
        !(self.claims.is_empty() && self.retained.is_empty() && self.groups.is_empty())
            || self.snapshots.iter().any(|(_, state)| state.is_or_may_be_lost())
    }
}

fn is_retained(Volume { spec, status, .. }: &Volume, covers: impl Fn(&Metadata) -> bool) -> bool {
    let namespace = spec.claim_ref.clone().unwrap_or_default().namespace;
    status.phase == "Released"
        && &*spec.persistent_volume_reclaim_policy == "Retain"
        && covers(&Metadata { namespace, ..Metadata::default() })
}

fn host_paths_on<'a>(cluster: &'a Cluster, nodes: &BTreeSet<String>) -> impl Iterator<Item = &'a Claim> {
    cluster.all::<Claim>().filter(|claim| {
        let volume = cluster.get::<Volume>("", &claim.spec.volume_name);
        volume.is_some_and(|Volume { spec, .. }| spec.host_path.is_some() && spec.node_affinity.required.is_none())
            && cluster.pods_using(claim).any(|pod| nodes.contains(&pod.spec.node_name))
    })
}

/// A claim's name may have been reused since.
fn is_of_another_volume(cluster: &Cluster, snapshot: &Snapshot, claim: &Claim) -> bool {
    let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name);
    let taken_of = content.map(|content| &content.spec.source.volume_handle).filter(|handle| !handle.is_empty());
    let csi = cluster.get::<Volume>("", &claim.spec.volume_name).and_then(|volume| volume.spec.csi.as_ref());
    taken_of.zip(csi).is_some_and(|(handle, csi)| *handle != csi.volume_handle)
}
