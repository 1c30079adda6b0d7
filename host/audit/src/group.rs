//! Group snapshots that are no longer whole.

use std::collections::BTreeMap;

use berth_cluster::Cluster;
use berth_model::{GroupContent, Snapshot};

use crate::SnapshotState;

/// A group snapshot that has lost members, or may have. The rest no longer make a set from one moment.
#[derive(Default)]
pub struct BrokenGroup<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub lost: Vec<&'a str>,
    pub remaining: Vec<&'a str>,
    /// How many more members it was taken with, whose VolumeSnapshots are gone.
    pub deleted: usize,
}

pub(crate) fn broken<'a>(cluster: &'a Cluster, snapshots: &[(&'a Snapshot, SnapshotState)]) -> Vec<BrokenGroup<'a>> {
    let mut groups = BTreeMap::<(&str, &str), BrokenGroup>::new();
    for (Snapshot { metadata, status, .. }, state) in snapshots {
        let owner =
            metadata.owner_references.iter().find(|owner| owner.kind == "VolumeGroupSnapshot").map(|it| &it.name);
        if let Some(name) = Some(&status.volume_group_snapshot_name).filter(|name| !name.is_empty()).or(owner) {
            let group = groups.entry((&metadata.namespace, name)).or_default();
            let members = if state.is_or_may_be_lost() { &mut group.lost } else { &mut group.remaining };
            members.push(&metadata.name);
        }
    }
    for GroupContent { spec, status, .. } in cluster.all() {
        let (owner, taken) = (
            &spec.volume_group_snapshot_ref,
            status.volume_snapshot_info_list.len() + status.volume_snapshot_handle_pair_list.len(),
        );
        // A content that has no member left is one that was retained after its group was deleted.
        if let Some(group) = groups.get_mut(&(&owner.namespace, &owner.name)) {
            group.deleted = taken.saturating_sub(group.lost.len() + group.remaining.len());
        }
    }
    let named = groups.into_iter().map(|((namespace, name), group)| BrokenGroup { namespace, name, ..group });
    named.filter(|group| !group.lost.is_empty() || group.deleted > 0).collect()
}
