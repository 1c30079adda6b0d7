//! The copies that the guest is asked about. None of them is in the cluster.

use std::sync::Arc;

use berth_cluster::{Cluster, Typed};
use berth_model::annotations::{SELECTED_NODE, SOURCE_TOPOLOGY};
use berth_model::{Claim, SNAPSHOT_GROUP, Snapshot, SnapshotContent, SourceKind, StorageClass, Volume};
use berth_repair::{Overlay, pod_with};
use serde_json::{Value, json};

const NAME: &str = "berth-audit";

pub(crate) struct Probe {
    pub(crate) pod: String,
    /// The cluster with the pod's claim in it.
    pub(crate) view: Overlay,
}

/// With `is_strict`, a place that would be preferred is required.
pub(crate) fn restore(cluster: &Arc<Cluster>, snapshot: &Snapshot, is_strict: bool) -> Probe {
    let namespace = &snapshot.metadata.namespace;
    let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name);
    let driver = content.map_or(NAME, |content| &content.spec.driver);
    // A class may set how strongly the place binds, so the source's own is the best guess.
    let source = cluster.get::<Claim>(namespace, &snapshot.spec.source.persistent_volume_claim_name);
    let volume = source.and_then(|claim| cluster.object(&Volume::KIND.resource, "", &claim.spec.volume_name));
    let volume = volume.and_then(|volume| serde_json::from_str::<Volume>(volume.json()).ok());
    let own = volume.and_then(|volume| cluster.get::<StorageClass>("", volume.class_name()));
    let class = own.into_iter().chain(cluster.all()).find(|class| class.provisioner == driver);
    let source =
        json!({"apiGroup": SNAPSHOT_GROUP, "kind": SourceKind::Snapshot.kind(), "name": snapshot.metadata.name});
    copy(cluster, namespace, source, (driver, class), is_strict)
}

/// For a volume that states no place, though its driver may keep a record of one.
pub(crate) fn clone(cluster: &Arc<Cluster>, claim: &Claim) -> Option<Probe> {
    let driver = &cluster.get::<Volume>("", &claim.spec.volume_name)?.spec.csi.as_ref()?.driver;
    let source = json!({"kind": SourceKind::Claim.kind(), "name": claim.metadata.name});
    Some(copy(cluster, &claim.metadata.namespace, source, (driver, None), false))
}

fn copy(
    cluster: &Arc<Cluster>,
    namespace: &str,
    source: Value,
    (driver, class): (&str, Option<&StorageClass>),
    is_strict: bool,
) -> Probe {
    let class_name = class.map_or(NAME, |class| &class.metadata.name);
    // With a node selected, no free volume can stand in for the copy.
    let mut claim = json!({
        "metadata": {"namespace": namespace, "name": NAME, "annotations": {SELECTED_NODE: NAME}},
        "spec": {"storageClassName": class_name, "dataSource": source},
    });
    if is_strict {
        claim["metadata"]["annotations"][SOURCE_TOPOLOGY] = "required".into();
    }
    let view = Overlay::of_claims(cluster, vec![claim]);
    let view = match class {
        Some(_) => view.with_delayed(class_name),
        None => view.with::<StorageClass>(
            json!({"metadata": {"name": NAME}, "provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"}),
        ),
    };
    Probe { pod: pod_with(namespace, [NAME.into()]), view }
}

/// The guest's reason for a hold, without the name of the probe's claim.
pub(crate) fn without_claim(reason: &str) -> &str {
    reason.split_once(": ").filter(|(start, _)| start.contains(NAME)).map_or(reason, |(_, rest)| rest)
}
