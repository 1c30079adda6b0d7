//! A copy that its driver refuses on every node, as one into another pool than its source's.

use berth_model::{Claim, Snapshot, SnapshotContent, SourceKind, StorageClass, Volume, excerpt};
use berth_sdk::{Cluster, Object, Result};
use serde_json::Value;

use super::resolve::Resolution;
use super::{Request, evidence};
use crate::config::Config;
use crate::drivers::SameAsSource;

/// For a source that is ready. `None` unless the copy is known to be refused.
pub fn find(request: &Request, cluster: &Cluster, config: &Config) -> Result<Option<Resolution>> {
    let (class, driver) = (&request.class.metadata.name, &request.class.provisioner);
    let row = config.table.find(driver, None).and_then(|row| row.same_as_source.as_ref());
    let Some(same) = row.filter(|_| request.claim.is_some()) else { return Ok(None) };
    let Some(volume) = source_volume(request, cluster)? else { return Ok(None) };
    let given = same.value_in(&request.class.parameters);
    let Some(wanted) = value_of(&volume, same, cluster)?.filter(|wanted| wanted != given) else { return Ok(None) };
    let show = |value: &str| match value {
        "" => format!("no {}", same.parameter),
        _ => format!("the {} \"{}\"", same.parameter, excerpt(value, 100)),
    };
    let (given, wanted) = (show(given), show(&wanted));
    Ok(Some(Resolution::Wait {
        problem: format!(
            "{} has {wanted} and class {class} has {given}, so {driver} refuses the copy on every node",
            request.source_name()
        ),
        advice: format!(
            "Keep the source. Recreate the claim, which holds no data yet, with that source in a class that has \
             {wanted}. If the data must be in class {class}, copy its files there afterwards."
        ),
    }))
}

/// `None` for a snapshot that only its pending copies keep from deletion: recreating one would let it go.
fn source_volume(request: &Request, cluster: &Cluster) -> Result<Option<Volume>> {
    let source = request.source();
    if source.kind == SourceKind::Claim {
        return cluster
            .get("", &cluster.get::<Claim>(source.namespace, source.name)?.unwrap_or_default().spec.volume_name);
    }
    let snapshot = cluster.get::<Snapshot>(source.namespace, source.name)?.filter(|it| !it.metadata.is_being_deleted());
    let name = snapshot.unwrap_or_default().status.bound_volume_snapshot_content_name;
    let SnapshotContent { spec, .. } = cluster.get("", &name)?.unwrap_or_default();
    evidence::volume_with_handle(&spec.driver, &spec.source.volume_handle, cluster)
}

/// A class's parameters cannot change, but the class may have been made anew since the volume was.
fn value_of(volume: &Volume, same: &SameAsSource, cluster: &Cluster) -> Result<Option<String>> {
    if let Some(key) = &same.attribute
        && let Some(whole) = cluster.get_in::<Value>(Volume::RESOURCE, "", &volume.metadata.name)?
        && let Some(value) = whole["spec"]["csi"]["volumeAttributes"][key].as_str()
    {
        return Ok(Some(value.into()));
    }
    let class = cluster.get::<StorageClass>("", volume.class_name())?;
    let is_its_own = |class: &StorageClass| class.metadata.creation_timestamp <= volume.metadata.creation_timestamp;
    Ok(class.filter(is_its_own).map(|class| same.value_in(&class.parameters).into()))
}
