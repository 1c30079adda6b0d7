//! Whether a source can be copied yet.

use berth_model::{
    Claim, Finalized, NodeSet, RESTORE_FINALIZER, ReferenceGrant, Snapshot, SnapshotContent, SourceKind, Volume,
    excerpt,
};
use berth_sdk::{Cluster, Link, Object, Result};

use super::Request;
use super::evidence::{self, Witness};
use crate::config::Config;
use crate::lookups::describe;
use crate::resources::BY_NAMESPACE;

pub enum Resolution {
    Wait {
        problem: String,
        advice: String,
    },
    At(NodeSet, Witness),
    /// Any node will do, for this reason.
    Anywhere(&'static str),
    Unknown,
}

pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const MADE_WITH_THE_POD: &str = "the source gets its volume only once this pod is placed, so waiting would deadlock";

/// Why the claim may not use its source, if that is in another namespace. It is checked first, so that the answer
/// reveals nothing about a source that is not granted.
pub fn check_grant(
    request: &Request,
    claim: &Claim,
    cluster: &Cluster,
    links: &mut Vec<Link>,
) -> Result<Option<Resolution>> {
    let (source, namespace) = (request.source(), &claim.metadata.namespace);
    if source.namespace == namespace || claim.is_populated() {
        return Ok(None);
    }
    let grants = cluster.find::<ReferenceGrant>(BY_NAMESPACE, &[source.namespace])?;
    let Some(grant) = grants.iter().find(|grant| grant.allows(namespace, source)) else {
        let wanted = format!("claims in {namespace} use {}", request.source_name());
        return Ok(Some(Resolution::Wait {
            problem: format!("no ReferenceGrant in namespace {} lets {wanted}", source.namespace),
            advice: format!("Create a ReferenceGrant in namespace {} that lets {wanted}.", source.namespace),
        }));
    };
    links.push(Link::to(grant, format!("lets claims in {namespace} use the source")));
    Ok(None)
}

/// Adds each object that it reads to `links`.
pub fn resolve(request: &Request, cluster: &mut Cluster, config: &Config, links: &mut Vec<Link>) -> Result<Resolution> {
    match request.source().kind {
        SourceKind::Claim => resolve_clone(request, cluster, config, links),
        SourceKind::Snapshot => resolve_restore(request, cluster, config, links),
    }
}

fn resolve_clone(
    request: &Request,
    cluster: &mut Cluster,
    config: &Config,
    links: &mut Vec<Link>,
) -> Result<Resolution> {
    let (namespace, name) = (request.source().namespace, request.source().name);
    let Some(claim) = cluster.get::<Claim>(namespace, name)? else {
        return Ok(missing::<Claim>(namespace, name, links));
    };
    // Its volume may be marked for deletion and still be copied, since a finalizer keeps that while the claim exists.
    if claim.metadata.is_being_deleted() {
        let keep = format!("persistentVolumeReclaimPolicy: Retain on PersistentVolume {}", claim.spec.volume_name);
        let keep = Some(keep).filter(|_| !claim.spec.volume_name.is_empty());
        return Ok(being_deleted::<Claim>(namespace, name, keep, links));
    }
    if is_other_unbound_claim_of_pod(request, name) {
        links.push(Link::to(&claim, "unbound, and mounted by this pod"));
        return Ok(Resolution::Anywhere(MADE_WITH_THE_POD));
    }
    if !claim.is_reported_bound() || claim.status.phase == "Lost" {
        let advice = "Check that this is the source that you meant: it has no volume, and so no data yet. Then get it \
                      bound. With a WaitForFirstConsumer class, that takes a pod that mounts it.";
        return Ok(wait::<Claim>(namespace, name, "is not bound", advice, links));
    }
    links.push(Link::to(&claim, "the source, bound"));

    let Some(volume) = cluster.get::<Volume>("", &claim.spec.volume_name)? else {
        return Ok(missing::<Volume>("", &claim.spec.volume_name, links));
    };
    let provisioned_by = || volume.metadata.annotations.get(PROVISIONED_BY);
    let driver = volume.spec.csi.as_ref().map(|csi| csi.driver.as_str()).or_else(provisioned_by);
    if driver != Some(&request.class.provisioner) {
        links.push(Link::to(&volume, "of another driver"));
        return Ok(other_driver(request, driver.unwrap_or("no CSI driver")));
    }
    let evidence = evidence::of_volume(&volume, cluster, config);
    links.extend(evidence.links);
    Ok(evidence.resolution)
}

fn resolve_restore(
    request: &Request,
    cluster: &mut Cluster,
    config: &Config,
    links: &mut Vec<Link>,
) -> Result<Resolution> {
    let (namespace, name) = (request.source().namespace, request.source().name);
    let Some(snapshot) = cluster.get::<Snapshot>(namespace, name)? else {
        return Ok(missing::<Snapshot>(namespace, name, links));
    };
    let (content_name, is_deleted) =
        (&snapshot.status.bound_volume_snapshot_content_name, snapshot.metadata.is_being_deleted());
    let finalizers = || cluster.get_in::<Finalized>(Snapshot::RESOURCE, namespace, name);
    let keep = || {
        (!content_name.is_empty()).then(|| format!("deletionPolicy: Retain on VolumeSnapshotContent {content_name}"))
    };
    if is_deleted && !finalizers()?.unwrap_or_default().has(RESTORE_FINALIZER) {
        return Ok(being_deleted::<Snapshot>(namespace, name, keep(), links));
    }
    // A snapshot that has a content was taken of a bound claim: an unbound one only reuses the name.
    let of_claim = &snapshot.spec.source.persistent_volume_claim_name;
    if content_name.is_empty() && is_other_unbound_claim_of_pod(request, of_claim) {
        links.push(Link::to(&snapshot, format!("of claim {of_claim}, which is unbound and mounted by this pod")));
        return Ok(Resolution::Anywhere(MADE_WITH_THE_POD));
    }
    if !snapshot.status.ready_to_use || content_name.is_empty() {
        let advice =
            "The pod is tried again when the snapshot is ready. If that takes long, see the snapshot's Events.";
        let state = match snapshot.status.error.message.as_str() {
            "" => "is not ready".to_owned(),
            error => format!("is not ready: {}", excerpt(error, 200)),
        };
        return Ok(wait::<Snapshot>(namespace, name, &state, advice, links));
    }
    links.push(Link::to(&snapshot, if is_deleted { "deleted, but kept until it is restored" } else { "ready" }));

    let Some(content) = cluster.get::<SnapshotContent>("", content_name)? else {
        return Ok(missing::<SnapshotContent>("", content_name, links));
    };
    // Provisioners make this check too. It keeps a snapshot from probing another's content.
    let owner = &content.spec.volume_snapshot_ref;
    if !owner.namespace.is_empty() && !owner.names(&snapshot.metadata) {
        let state = format!("is not bound to {}", request.source_name());
        return Ok(wait::<SnapshotContent>(
            "",
            content_name,
            &state,
            "Correct the content's volumeSnapshotRef.",
            links,
        ));
    }
    if content.spec.driver != request.class.provisioner {
        // Recreating the claim is the only cure, and that would let the snapshot go.
        if is_deleted {
            return Ok(being_deleted::<Snapshot>(namespace, name, keep(), links));
        }
        links.push(Link::to(&content, "of another driver"));
        return Ok(other_driver(request, &content.spec.driver));
    }
    let evidence = evidence::of_content(&content, cluster, config)?;
    links.extend(evidence.links);
    Ok(evidence.resolution)
}

fn is_other_unbound_claim_of_pod(request: &Request, name: &str) -> bool {
    let is_it = |claim: &Claim| claim.metadata.namespace == request.source().namespace && claim.metadata.name == name;
    !request.claim.is_some_and(is_it) && request.unbound_of_pod.iter().any(is_it)
}

/// A pending copy holds off its source's deletion, so deleting the copy can destroy the data. `keep` prevents that.
fn being_deleted<T: Object>(namespace: &str, name: &str, keep: Option<String>, links: &mut Vec<Link>) -> Resolution {
    let advice = keep.map_or("Recreate the claim with another source.".into(), |keep| {
        format!(
            "The source's data may be lost as soon as you delete this claim, so first set {keep}. Then import \
             that data as a new source, or choose another, and recreate the claim."
        )
    });
    wait::<T>(namespace, name, "is being deleted", &advice, links)
}

fn missing<T: Object>(namespace: &str, name: &str, links: &mut Vec<Link>) -> Resolution {
    let advice = format!(
        "Create {} with the data that is to be copied, or recreate the claim with another source. The claim holds no \
         data yet, and without a source it would start empty.",
        describe::<T>(namespace, name)
    );
    wait::<T>(namespace, name, "is missing", &advice, links)
}

fn wait<T: Object>(namespace: &str, name: &str, state: &str, advice: &str, links: &mut Vec<Link>) -> Resolution {
    links.push(Link::new(T::KIND, namespace, name, state.trim_start_matches("is ")));
    Resolution::Wait { problem: format!("{} {state}", describe::<T>(namespace, name)), advice: advice.into() }
}

fn other_driver(request: &Request, driver: &str) -> Resolution {
    let (class, provisioner) = (&request.class.metadata.name, &request.class.provisioner);
    Resolution::Wait {
        problem: format!(
            "{} belongs to {driver}, but class {class} provisions with {provisioner}",
            request.source_name()
        ),
        advice:
            "Recreate the claim, which holds no data yet, with the same source in a class of the source's driver: no \
                 driver can copy another's data."
                .into(),
    }
}
