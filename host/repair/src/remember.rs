//! Records where a snapshot was taken, while its source volume can still tell.

use berth_cluster::{Cluster, Typed};
use berth_model::annotations::{SOURCE_AFFINITY, parse_source_affinity};
use berth_model::{SnapshotContent, Volume};
use serde_json::json;

use crate::{Decision, Notice, Repair, Settings, Write};

/// A value that is there stays, since a person may have written it.
pub(crate) fn is_unrecorded(content: &SnapshotContent) -> bool {
    content.metadata.annotations.get(SOURCE_AFFINITY).is_none()
        && !content.metadata.is_being_deleted()
        && !content.spec.source.volume_handle.is_empty()
}

pub(crate) fn decide(cluster: &Cluster, settings: &Settings, name: &str, decision: &mut Decision) {
    let is_readable =
        [Volume::KIND, SnapshotContent::KIND].iter().all(|kind| cluster.check_readable(&kind.resource).is_ok());
    let content = cluster.get::<SnapshotContent>("", name).filter(|content| is_unrecorded(content));
    let Some(content) = content.filter(|_| is_readable && settings.allows(Repair::Remember)) else { return };

    let mut sources = cluster.volumes_with_handle(&content.spec.driver, &content.spec.source.volume_handle);
    let Some(source) = sources.next() else { return };
    if sources.any(|other| other.spec.node_affinity != source.spec.node_affinity) {
        return decision
            .say("would record nothing: volumes in different places have the handle of the snapshot's source");
    }
    let affinity =
        source.spec.node_affinity.required.as_ref().and_then(|selector| serde_json::to_string(selector).ok());
    let Some(affinity) = affinity.filter(|text| parse_source_affinity(text).is_ok()) else { return };

    let what = format!(
        "the node affinity of the source volume {} in {SOURCE_AFFINITY}, \
         so that restores are placed rightly once that volume is gone",
        source.metadata.name
    );
    let event =
        Notice::about::<SnapshotContent>(&content.metadata, "SourceAffinityRecorded", &format!("Recorded {what}"));
    let write = Write::annotate::<SnapshotContent>(
        Repair::Remember,
        &content.metadata,
        json!({SOURCE_AFFINITY: affinity}),
        event,
    );
    decision.propose(write, &format!("would record {what}"));
}
