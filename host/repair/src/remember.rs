//! Records where a snapshot was taken, while its source volume or its driver's record can still tell.

use std::sync::Arc;

use berth_cluster::{Cluster, NewEvent, Patch, Typed};
use berth_core::{Finding, Guest, Question};
use berth_model::annotations::{SOURCE_AFFINITY, parse_source_affinity};
use berth_model::{HOSTNAME_LABEL, Node, NodeSet, Operator, SnapshotContent, Volume};
use serde_json::{Value, json};

use crate::{Decision, Recheck, Repair, Settings, Write};

/// A value that is there stays, since a person may have written it.
pub(crate) fn is_unrecorded(content: &SnapshotContent) -> bool {
    content.metadata.annotations.get(SOURCE_AFFINITY).is_none()
        && !content.metadata.is_being_deleted()
        && !(content.spec.source.volume_handle.is_empty() && content.snapshot_handle().is_empty())
}

pub(crate) fn decide(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    settings: &Settings,
    name: &str,
    decision: &mut Decision,
) {
    let is_readable =
        [Volume::KIND, SnapshotContent::KIND].iter().all(|kind| cluster.check_readable(&kind.resource).is_ok());
    let content = cluster.get::<SnapshotContent>("", name).filter(|content| is_unrecorded(content));
    let Some(content) = content.filter(|_| is_readable && settings.allows(Repair::Remember)) else { return };

    let mut sources = cluster.volumes_with_handle(&content.spec.driver, &content.spec.source.volume_handle);
    let source = sources.next().filter(|_| !content.spec.source.volume_handle.is_empty());
    if source.is_some_and(|source| sources.any(|other| other.spec.node_affinity != source.spec.node_affinity)) {
        return decision
            .say("would record nothing: volumes in different places have the handle of the snapshot's source");
    }
    // The volume counts even where the guest ignores the place, since someone may yet set another mode.
    let of_volume = source.and_then(|source| {
        let affinity = json!(source.spec.node_affinity.required.as_ref()?);
        Some((affinity, format!("the node affinity of the source volume {}", source.metadata.name), "that volume"))
    });
    let by_guest = || Some((ask_guest(cluster, guest, content)?, "where the snapshot is".into(), "the evidence"));
    let Some((affinity, place, evidence)) = of_volume.or_else(by_guest) else { return };
    let affinity = affinity.to_string();
    if parse_source_affinity(&affinity).is_err() {
        return;
    }

    let what = format!("{place} in {SOURCE_AFFINITY}, so that restores are placed rightly once {evidence} is gone");
    let event =
        NewEvent::normal::<SnapshotContent>(&content.metadata, "SourceAffinityRecorded", &format!("Recorded {what}"));
    let patch = Patch::annotate::<SnapshotContent>(&content.metadata, json!({SOURCE_AFFINITY: affinity}));
    decision.propose(
        Write { repair: Repair::Remember, patch, recheck: Recheck::Nothing, event },
        &format!("would record {what}"),
    );
}

/// Where the guest would require a restore to be, as a node selector.
fn ask_guest(cluster: &Arc<Cluster>, guest: &dyn Guest, content: &SnapshotContent) -> Option<Value> {
    let attempt = guest.locate(Question::SnapshotContent(&content.metadata.name), cluster.clone()).ok()?;
    let terms = match attempt.findings.iter().find_map(Finding::required)?.nodes() {
        Some(NodeSet::Labels(terms)) if terms.iter().flatten().all(|each| each.operator() == Operator::In) => {
            terms.iter().map(|term| json!({"matchExpressions": term})).collect()
        }
        _ => {
            // A list that lacks a node which is away would keep restores off it for good.
            let nodes = attempt.plan()?.candidates.as_ref()?.iter().map(|name| cluster.get::<Node>("", name));
            let nodes = attempt.accepted(guest, None, nodes.collect::<Option<Vec<_>>>()?).ok()?;
            let hostnames: Vec<_> =
                nodes.iter().map(|node| node.metadata.labels.get(HOSTNAME_LABEL)).collect::<Option<_>>()?;
            json!([{"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": hostnames}]}])
        }
    };
    Some(json!({"nodeSelectorTerms": terms}))
}
