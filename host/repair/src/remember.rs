//! Records where a snapshot was taken, while its source volume or its driver's record can still tell.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed, project};
use berth_model::annotations::{SOURCE_AFFINITY, parse_source_affinity};
use berth_model::{HOSTNAME_LABEL, Node, SNAPSHOT_GROUP, Snapshot, SnapshotContent, StorageClass, Volume};
use berth_runtime::{Plugin, gate};
use serde_json::{Value, json};

use crate::{Decision, Notice, Overlay, Repair, Settings, Write, reach};

/// No real object has this name.
const PROBE: &str = "berth probe";

/// A value that is there stays, since a person may have written it.
pub(crate) fn is_unrecorded(content: &SnapshotContent) -> bool {
    content.metadata.annotations.get(SOURCE_AFFINITY).is_none()
        && !content.metadata.is_being_deleted()
        && !(content.spec.source.volume_handle.is_empty() && content.snapshot_handle().is_empty())
}

pub(crate) fn decide(
    cluster: &Arc<Cluster>,
    plugin: &Plugin,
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
    let by_guest = || Some((ask_guest(cluster, plugin, content)?, "where the snapshot is".into(), "the evidence"));
    let Some((affinity, place, evidence)) = of_volume.or_else(by_guest) else { return };
    let affinity = affinity.to_string();
    if parse_source_affinity(&affinity).is_err() {
        return;
    }

    let what = format!("{place} in {SOURCE_AFFINITY}, so that restores are placed rightly once {evidence} is gone");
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

/// Where the guest would require a restore to be, as a node selector. The content's labels are left out, since they
/// stay with it anyway and are only a hint.
fn ask_guest(cluster: &Arc<Cluster>, plugin: &Plugin, content: &SnapshotContent) -> Option<Value> {
    let (name, metadata) = (&content.metadata.name, json!({"namespace": PROBE, "name": PROBE}));
    let source = json!({"apiGroup": SNAPSHOT_GROUP, "kind": Snapshot::KIND.name, "name": PROBE});
    let claim = json!({"metadata": metadata, "spec": {"storageClassName": PROBE, "dataSource": source}});
    let spec = json!({"driver": content.spec.driver, "source": content.spec.source});
    let view = Overlay::of_claims(cluster, vec![claim])
        .with::<StorageClass>(json!({"metadata": {"name": PROBE}, "provisioner": content.spec.driver, "volumeBindingMode": "WaitForFirstConsumer"}))
        .with::<Snapshot>(json!({"metadata": metadata, "status": {"readyToUse": true, "boundVolumeSnapshotContentName": name}}))
        .with::<SnapshotContent>(json!({"metadata": {"name": name}, "spec": spec, "status": content.status}));
    let attempt = plugin.pre_filter(reach::pod_with(PROBE, [PROBE.into()]).as_bytes(), Arc::new(view)).ok()?;

    let listing = |key: &str, values: Value| json!({"key": key, "operator": "In", "values": values});
    let terms: Vec<Vec<Value>> = match plugin
        .limits(&attempt)
        .ok()?
        .into_iter()
        .find(|limit| limit.weight.is_none())?
        .nodes
    {
        gate::Nodes::Matching(terms) if terms.iter().flatten().all(|each| each.operator == gate::Operator::IsIn) => {
            terms.iter().map(|term| term.iter().map(|each| listing(&each.key, json!(each.values))).collect()).collect()
        }
        _ => {
            // A list that lacks a node which is away would keep restores off it for good.
            let nodes = attempt.plan()?.candidates.as_ref()?.iter().map(|name| cluster.get::<Node>("", name));
            let mut nodes: Vec<&Node> = nodes.collect::<Option<_>>()?;
            nodes.retain(|node| plugin.filter(&attempt, &project(attempt.node_keys(), node)) == Ok(None));
            let hostnames: Vec<&str> =
                nodes.iter().map(|node| node.metadata.labels.get(HOSTNAME_LABEL)).collect::<Option<_>>()?;
            vec![vec![listing(HOSTNAME_LABEL, json!(hostnames))]]
        }
    };
    Some(
        json!({"nodeSelectorTerms": terms.into_iter().map(|term| json!({"matchExpressions": term})).collect::<Vec<_>>()}),
    )
}
