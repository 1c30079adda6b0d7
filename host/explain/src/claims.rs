//! What is worth knowing about a pod's claims, and that no scheduler's reason says.

use berth_cluster::{Cluster, Kind, Typed};
use berth_core::Unreadable;
use berth_model::annotations::SELECTED_NODE;
use berth_model::{
    Claim, CsiDriver, Node, Pod, Snapshot, SnapshotContent, SourceKind, StorageCapacity, StorageClass, Volume,
    VolumeMismatch, first_few,
};
use berth_scheduling::Evaluator;

const VELERO: &str = "waits for the volume that Velero is filling. Leave it as it is: its selector keeps it from \
    starting empty. `kubectl get datadownloads -A` shows how far Velero is";

pub fn unbound<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    cluster.claims_of(pod).filter(|claim| !claim.is_bound())
}

pub fn waiting_for_consumer<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    unbound(cluster, pod).filter(|claim| cluster.waits_for_consumer(claim))
}

/// The stock models would take what cannot be read for missing.
pub fn check_readable(cluster: &Cluster, pod: &Pod) -> Result<(), Unreadable> {
    let has_claims = pod.claims().next().is_some();
    let needed = [
        (Node::KIND, pod.is_pending()),
        (Claim::KIND, has_claims),
        (Volume::KIND, has_claims),
        (StorageClass::KIND, unbound(cluster, pod).next().is_some()),
        (CsiDriver::KIND, waiting_for_consumer(cluster, pod).next().is_some()),
        (StorageCapacity::KIND, waiting_for_consumer(cluster, pod).any(|claim| cluster.tracks_capacity(claim))),
    ];
    needed.iter().filter(|(_, is_needed)| *is_needed).try_for_each(|&(kind, _)| match kind == Claim::KIND {
        true => cluster.check_readable_in(&kind.resource, &pod.metadata.namespace),
        false => cluster.check_readable(&kind.resource),
    })
}

/// Goes with the advice for a stuck copy, since much of that is to replace the claim.
pub fn stateful_set_advice(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let name = &claim.metadata.name;
    let is_from_template =
        |pod: &&Pod| pod.metadata.is_from_server() && name.ends_with(&format!("-{}", pod.metadata.name));
    let pod = cluster.pods_using(claim).find(is_from_template).filter(|_| cluster.needs_source(claim))?;
    // An owner's name may be any text, so only one that begins the pod's name goes into the command.
    let is_its_set = |&(kind, set): &(&str, &str)| kind == "StatefulSet" && pod.metadata.name.starts_with(set);
    let (_, set) = pod.metadata.controllers().find(is_its_set)?;
    Some(format!(
        "If you delete claim {name}, StatefulSet {set} makes it again from its template, perhaps empty. To replace the \
         claim, first save the StatefulSet's manifest, and run `kubectl delete statefulset -n {} {set} \
         --cascade=orphan`. Create the StatefulSet again once the new claim exists.",
        claim.metadata.namespace
    ))
}

/// Files often leave a whole kind out, and then its objects only seem to be missing.
pub fn absent_kinds(cluster: &Cluster, pod: &Pod) -> Vec<String> {
    let restores = || unbound(cluster, pod).filter_map(Claim::source).any(|source| source.kind == SourceKind::Snapshot);
    let has = |kind: &Kind| cluster.objects(&kind.resource).next().is_some();
    let needed = [
        (Claim::KIND, pod.claims().next().is_some()),
        (Volume::KIND, cluster.claims_of(pod).any(|claim| !claim.spec.volume_name.is_empty())),
        (StorageClass::KIND, unbound(cluster, pod).any(|claim| !claim.class_name().is_empty())),
        (StorageCapacity::KIND, waiting_for_consumer(cluster, pod).any(|claim| cluster.tracks_capacity(claim))),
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

pub fn notes(cluster: &Cluster, evaluator: &Evaluator, pod: &Pod, has_guest: bool) -> Vec<String> {
    let notes = unbound(cluster, pod).flat_map(|claim| {
        let unseen_source = claim.data_source().filter(|_| !has_guest).map(|source| {
            format!(
                "is filled from {} {}, and the stock scheduler does not look where that is",
                source.kind, source.name
            )
        });
        let velero = claim.awaits_velero().then(|| VELERO.into());
        let about = [velero, binding(cluster, claim), other_volume_mode(cluster, evaluator, claim), unseen_source];
        about.into_iter().flatten().map(|note| format!("Claim {} {note}.", claim.metadata.name))
    });
    notes.collect()
}

/// Why the scheduler is not available to choose the claim's node.
fn binding(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let (class_name, volume) = (claim.class_name(), &claim.spec.volume_name);
    match cluster.class_of(claim) {
        _ if !volume.is_empty() => Some(format!("names volume {volume}, but is not bound to it yet")),
        None => None,
        Some(class) if !claim.waits_for_consumer(class) => {
            Some(format!("is of class {class_name}, which binds at once, and has no volume yet"))
        }
        Some(_) => claim
            .selected_node()
            .map(|node| format!("has {SELECTED_NODE} \"{node}\", which rules out every other node")),
    }
}

/// Volumes that are meant for the claim are named in place of Available ones.
fn other_volume_mode(cluster: &Cluster, evaluator: &Evaluator, claim: &Claim) -> Option<String> {
    let (meant, available): (Vec<&Volume>, _) = match claim.spec.volume_name.as_str() {
        "" => (cluster.volumes_reserved_for(claim).collect(), evaluator.available_volumes_of_other_mode(claim)),
        name => (cluster.get("", name).into_iter().collect(), Default::default()),
    };
    let meant = meant.iter().filter(|volume| volume.mismatch(claim) == Some(VolumeMismatch::OtherVolumeMode));
    let meant: Vec<&str> = meant.map(|volume| &*volume.metadata.name).collect();
    let kept = if meant.is_empty() { &*available } else { &meant[..] };
    let offered = cluster.get::<Volume>("", kept.first()?)?.spec.volume_mode;
    let (wanted, names) = (claim.spec.volume_mode, first_few(kept, 3));
    Some(format!("has volumeMode {wanted:?}, and that mismatch alone keeps {names} ({offered:?}) from it"))
}

/// For an unbound claim with which nothing is wrong.
pub fn awaited(cluster: &Cluster, claim: &Claim) -> String {
    match claim.selected_node() {
        _ if claim.metadata.is_being_deleted() => "it is being deleted".into(),
        _ if claim.awaits_velero() => format!("it {VELERO}"),
        Some(node) => format!("it is being provisioned on {node}"),
        None if cluster.waits_for_consumer(claim) => "it gets its volume once a pod that mounts it is scheduled".into(),
        None => "it waits for its volume".into(),
    }
}

pub fn create(name: &str) -> String {
    format!("Create claim {name}, or add it to the input. {}.", berth_repair::EMPTY_WITHOUT_SOURCE)
}

/// For a claim that is being deleted.
pub fn recreate(claim: &Claim) -> String {
    let (name, volume) = (&claim.metadata.name, &claim.spec.volume_name);
    if volume.is_empty() {
        return format!(
            "Claim {name} is deleted as soon as no pod on a node uses it. Then create it again, with any source \
             that it has."
        );
    }
    format!(
        "Claim {name} is deleted as soon as no pod on a node uses it, and its data may go with it. To keep the \
         data, set persistentVolumeReclaimPolicy: Retain on the volume {volume} now. Once the claim is gone, run \
         {}, and create the claim again with volumeName: {volume}.",
        berth_repair::hand_over(volume, claim)
    )
}

/// For a pod that cannot mount a ReadWriteOncePod claim, since `user` does.
pub fn on_exclusive(user: &Pod) -> String {
    let loss = if user.claims().any(|mounted| mounted.ephemeral) { ", and lose its ephemeral volumes" } else { "" };
    let (namespace, name) = (&user.metadata.namespace, &user.metadata.name);
    format!(
        "To read the data while pod {name} runs, give this pod a clone of the claim, or a restore of its \
         snapshot. Only if this pod is to take its place, stop pod {name}{loss}: `kubectl delete pod -n \
         {namespace} {name}`."
    )
}

/// The command that keeps a volume's data when its claim or the volume itself is deleted.
pub fn retain(volume: &str) -> String {
    format!(r#"`kubectl patch pv {volume} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'`"#)
}
