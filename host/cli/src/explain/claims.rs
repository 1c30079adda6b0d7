//! What is worth knowing about a pod's claims, and that no scheduler's reason says.

use berth_cluster::{Cluster, Kind, Typed};
use berth_harness::Harness;
use berth_model::annotations::SELECTED_NODE;
use berth_model::{
    Claim, CsiDriver, Node, Pod, Snapshot, SnapshotContent, SourceKind, StorageCapacity, StorageClass, Volume,
    VolumeMismatch, first_few,
};
use berth_runtime::Unreadable;

/// Those that exist, and are the pod's to use.
pub fn mounted<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    pod.claims().filter_map(|mounted| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name)?;
        mounted.belongs_to(&pod.metadata, &claim.metadata).then_some(claim)
    })
}

pub fn unbound<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    mounted(cluster, pod).filter(|claim| !claim.is_bound())
}

pub fn delayed<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    unbound(cluster, pod).filter(|claim| cluster.class_of(claim).is_some_and(|class| claim.is_delayed(class)))
}

/// The stock models would take what cannot be read for missing.
pub fn check_readable(cluster: &Cluster, pod: &Pod) -> Result<(), Unreadable> {
    let has_claims = pod.claims().next().is_some();
    let needed = [
        (Node::KIND, pod.is_pending()),
        (Claim::KIND, has_claims),
        (Volume::KIND, has_claims),
        (StorageClass::KIND, unbound(cluster, pod).next().is_some()),
        (CsiDriver::KIND, delayed(cluster, pod).next().is_some()),
        (StorageCapacity::KIND, delayed(cluster, pod).any(|claim| tracks_capacity(cluster, claim))),
    ];
    needed.iter().filter(|(_, is_needed)| *is_needed).try_for_each(|&(kind, _)| match kind == Claim::KIND {
        true => cluster.check_readable_in(&kind.resource, &pod.metadata.namespace),
        false => cluster.check_readable(&kind.resource),
    })
}

fn tracks_capacity(cluster: &Cluster, claim: &Claim) -> bool {
    let driver = cluster.class_of(claim).and_then(|class| cluster.get::<CsiDriver>("", &class.provisioner));
    driver.is_some_and(|driver| driver.spec.storage_capacity)
}

/// Files often leave a whole kind out, and then its objects only seem to be missing.
pub fn absent_kinds(cluster: &Cluster, pod: &Pod) -> Vec<String> {
    let restores = || unbound(cluster, pod).filter_map(Claim::source).any(|source| source.kind == SourceKind::Snapshot);
    let has = |kind: &Kind| cluster.objects(&kind.resource).next().is_some();
    let needed = [
        (Claim::KIND, pod.claims().next().is_some()),
        (Volume::KIND, mounted(cluster, pod).any(|claim| !claim.spec.volume_name.is_empty())),
        (StorageClass::KIND, unbound(cluster, pod).any(|claim| !claim.class_name().is_empty())),
        (StorageCapacity::KIND, delayed(cluster, pod).any(|claim| tracks_capacity(cluster, claim))),
        (Snapshot::KIND, restores()),
        (SnapshotContent::KIND, restores() && has(Snapshot::KIND)),
    ];
    let absent = needed.into_iter().filter(|(kind, is_needed)| *is_needed && !has(kind));
    let note = |Kind { name, resource, .. }: &Kind| {
        format!(
            "The input has no {name} at all. If the cluster has some, add those of `kubectl get {resource} -A -o json`."
        )
    };
    absent.map(|(kind, _)| note(kind)).collect()
}

pub fn notes(cluster: &Cluster, harness: &Harness, pod: &Pod, has_plugin: bool) -> Vec<String> {
    let notes = unbound(cluster, pod).flat_map(|claim| {
        let unseen_source = claim.data_source().filter(|_| !has_plugin).map(|source| {
            format!(
                "is filled from {} {}, and the stock scheduler does not look where that is",
                source.kind, source.name
            )
        });
        let about = [binding(cluster, claim), other_volume_mode(cluster, harness, claim), unseen_source];
        about.into_iter().flatten().map(|note| format!("Claim {} {note}.", claim.metadata.name))
    });
    notes.collect()
}

/// Why the scheduler is not free to choose the claim's node.
fn binding(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let (class_name, volume) = (claim.class_name(), &claim.spec.volume_name);
    match cluster.class_of(claim) {
        _ if !volume.is_empty() => Some(format!("names volume {volume}, but is not bound to it yet")),
        None => None,
        Some(class) if !claim.is_delayed(class) => {
            Some(format!("is of class {class_name}, which binds at once, and has no volume yet"))
        }
        Some(_) => claim
            .selected_node()
            .map(|node| format!("has {SELECTED_NODE} \"{node}\", which rules out every other node")),
    }
}

/// Volumes that are meant for the claim are named in place of free ones.
fn other_volume_mode(cluster: &Cluster, harness: &Harness, claim: &Claim) -> Option<String> {
    let (meant, free): (Vec<&Volume>, _) = match claim.spec.volume_name.as_str() {
        "" => (cluster.volumes_reserved_for(claim).collect(), harness.free_volumes_of_other_mode(claim)),
        name => (cluster.get("", name).into_iter().collect(), Default::default()),
    };
    let meant = meant.iter().filter(|volume| volume.mismatch(claim) == Some(VolumeMismatch::OtherVolumeMode));
    let meant: Vec<&str> = meant.map(|volume| &*volume.metadata.name).collect();
    let kept = if meant.is_empty() { &*free } else { &meant[..] };
    let offered = cluster.get::<Volume>("", kept.first()?)?.spec.volume_mode;
    let (wanted, names) = (claim.spec.volume_mode, first_few(kept, 3));
    Some(format!("has volumeMode {wanted:?}, and that mismatch alone keeps {names} ({offered:?}) from it"))
}

/// For an unbound claim with which nothing is wrong.
pub fn awaited(cluster: &Cluster, claim: &Claim) -> String {
    match claim.selected_node() {
        _ if claim.metadata.is_being_deleted() => "it is being deleted".into(),
        Some(node) => format!("it is being provisioned on {node}"),
        None if cluster.class_of(claim).is_some_and(|class| claim.is_delayed(class)) => {
            "it gets its volume once a pod that mounts it is scheduled".into()
        }
        None => "it waits for its volume".into(),
    }
}
