//! What is worth knowing about a pod's claims, and that no scheduler's reason says.

use berth_cluster::{Cluster, Object, Typed};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{
    Claim, CsiDriver, Misfit, Pod, Snapshot, SourceKind, StorageCapacity, StorageClass, Volume, first_few,
};
use berth_runtime::Unreadable;

use super::report::ClaimRepair;

pub fn unbound<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    let claims = pod.claims().filter_map(|mounted| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name)?;
        mounted.belongs_to(&pod.metadata, &claim.metadata).then_some(claim)
    });
    claims.filter(|claim| !claim.is_bound())
}

pub fn delayed<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    unbound(cluster, pod).filter(|claim| cluster.class_of(claim).is_some_and(|class| claim.is_delayed(class)))
}

pub fn is_mounted_by(pod: &Object, repair: &ClaimRepair) -> bool {
    let mounts = |pod: &Pod| pod.claims().any(|claim| claim.name == repair.name);
    pod.metadata().namespace == repair.namespace && pod.as_typed().is_some_and(mounts)
}

/// The stock models would take what cannot be read for missing.
pub fn check_readable(cluster: &Cluster, pod: &Pod) -> Result<(), Unreadable> {
    let tracks_capacity = |claim: &Claim| {
        let driver = cluster.class_of(claim).and_then(|class| cluster.get::<CsiDriver>("", &class.provisioner));
        driver.is_some_and(|driver| driver.spec.storage_capacity)
    };
    let has_claims = pod.claims().next().is_some();
    let needed = [
        (Claim::KIND, has_claims),
        (Volume::KIND, has_claims),
        (StorageClass::KIND, unbound(cluster, pod).next().is_some()),
        (CsiDriver::KIND, delayed(cluster, pod).next().is_some()),
        (StorageCapacity::KIND, delayed(cluster, pod).any(tracks_capacity)),
    ];
    needed.iter().filter(|(_, is_needed)| *is_needed).try_for_each(|(kind, _)| cluster.check_readable(&kind.resource))
}

pub fn notes(cluster: &Cluster, pod: &Pod, has_plugin: bool) -> Vec<String> {
    let notes = unbound(cluster, pod).flat_map(|claim| {
        let unseen_source = claim.source().filter(|_| !has_plugin).map(|source| {
            format!(
                "is filled from {} {}, and the stock scheduler does not look where that is",
                source.kind.kind(),
                source.name
            )
        });
        let about =
            [binding(cluster, claim), other_volume_mode(cluster, claim), unlike_source(cluster, claim), unseen_source];
        about.into_iter().flatten().map(|note| format!("Claim {} {note}.", claim.metadata.name))
    });
    notes.collect()
}

/// Why the scheduler is not free to choose the claim's node.
fn binding(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let (class_name, volume) = (claim.class_name(), &claim.spec.volume_name);
    match cluster.class_of(claim) {
        _ if !volume.is_empty() => Some(format!("names volume {volume}, but is not bound to it yet")),
        None if class_name.is_empty() => Some("has no class, so it waits for a volume that has none".into()),
        None => Some(format!("is of class {class_name}, which does not exist")),
        Some(class) if !claim.is_delayed(class) => {
            Some(format!("is of class {class_name}, which binds at once, and has no volume yet"))
        }
        Some(_) => claim
            .selected_node()
            .map(|node| format!("has {SELECTED_NODE} \"{node}\", which rules out every other node")),
    }
}

/// Provisioners refuse such a copy on every node.
fn unlike_source(cluster: &Cluster, claim: &Claim) -> Option<String> {
    // Another namespace's source may not be granted.
    let source = claim.source().filter(|source| source.namespace == claim.metadata.namespace)?;
    let (size, mode) = match source.kind {
        SourceKind::Snapshot => (cluster.get::<Snapshot>(source.namespace, source.name)?.status.restore_size?, None),
        SourceKind::Claim => {
            let origin = cluster.get::<Claim>(source.namespace, source.name)?;
            (origin.requested_size(), Some(origin.spec.volume_mode))
        }
    };
    let (wanted_size, wanted_mode) = (claim.requested_size(), claim.spec.volume_mode);
    let difference = match mode.filter(|mode| *mode != wanted_mode) {
        Some(mode) => format!("has volumeMode {wanted_mode:?}, but its source has {mode:?}"),
        None if wanted_size < size => format!("asks for {wanted_size}, but its source needs {size}"),
        None => return None,
    };
    Some(format!("{difference}; expect the provisioner to refuse that mismatch"))
}

fn other_volume_mode(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let volumes: Vec<&Volume> = match claim.spec.volume_name.as_str() {
        "" => cluster.volumes_reserved_for(claim).chain(cluster.free_volumes(claim.class_name())).collect(),
        name => cluster.get("", name).into_iter().collect(),
    };
    let kept: Vec<_> = volumes.iter().filter(|volume| volume.misfit(claim) == Some(Misfit::OtherVolumeMode)).collect();
    let names = first_few(&kept.iter().map(|volume| &volume.metadata.name).collect::<Vec<_>>(), 3);
    let (wanted, offered) = (claim.spec.volume_mode, kept.first()?.spec.volume_mode);
    Some(format!("has volumeMode {wanted:?}, and that mismatch alone keeps {names} ({offered:?}) from it"))
}
