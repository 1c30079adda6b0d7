//! What is worth knowing about a pod's claims, and that no scheduler's reason says.

use berth_cluster::{Cluster, Typed};
use berth_harness::Harness;
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, CsiDriver, Misfit, Pod, StorageCapacity, StorageClass, Volume, first_few};
use berth_runtime::Unreadable;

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

pub fn notes(cluster: &Cluster, harness: &Harness, pod: &Pod, has_plugin: bool) -> Vec<String> {
    let notes = unbound(cluster, pod).flat_map(|claim| {
        let unseen_source = claim.data_source().filter(|_| !has_plugin).map(|source| {
            format!(
                "is filled from {} {}, and the stock scheduler does not look where that is",
                source.kind, source.name
            )
        });
        let about = [
            binding(cluster, claim),
            other_volume_mode(cluster, harness, claim),
            unlike_source(cluster, claim),
            unseen_source,
        ];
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

fn unlike_source(cluster: &Cluster, claim: &Claim) -> Option<String> {
    // Another namespace's source may not be granted.
    claim.source().filter(|source| source.namespace == claim.metadata.namespace)?;
    Some(format!("{}; expect the provisioner to refuse that mismatch", cluster.mismatch_with_source(claim)?))
}

/// Volumes that are meant for the claim are named in place of free ones.
fn other_volume_mode(cluster: &Cluster, harness: &Harness, claim: &Claim) -> Option<String> {
    let (meant, free): (Vec<&Volume>, _) = match claim.spec.volume_name.as_str() {
        "" => (cluster.volumes_reserved_for(claim).collect(), harness.free_volumes_of_other_mode(claim)),
        name => (cluster.get("", name).into_iter().collect(), Default::default()),
    };
    let meant = meant.iter().filter(|volume| volume.misfit(claim) == Some(Misfit::OtherVolumeMode));
    let meant: Vec<&str> = meant.map(|volume| &*volume.metadata.name).collect();
    let kept = if meant.is_empty() { &*free } else { &meant[..] };
    let offered = cluster.get::<Volume>("", kept.first()?)?.spec.volume_mode;
    let (wanted, names) = (claim.spec.volume_mode, first_few(kept, 3));
    Some(format!("has volumeMode {wanted:?}, and that mismatch alone keeps {names} ({offered:?}) from it"))
}
