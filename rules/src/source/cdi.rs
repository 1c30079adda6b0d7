//! How KubeVirt's CDI would clone: by the driver, which must reach the source, or over the network.

use berth_model::{
    Claim, Quantity, Snapshot, SnapshotClass, SnapshotContent, SourceKind, StorageClass, Volume, excerpt,
};
use berth_sdk::{Cluster, Link, Object, Result};
use serde_json::Value;

use super::origin::{NoOrigin, Origin};
use crate::lookups::{Lookups, identity, text};
use crate::resources::{BY_DRIVER, BY_NAMESPACE, CDI_KIND, CDIS, STORAGE_PROFILE_KIND, STORAGE_PROFILES};

pub const CLONE_SOURCES: &str = "volumeclonesources.cdi.kubevirt.io";

const SOURCE_NAMESPACE: &str = "cdi.kubevirt.io/dataSourceNamespace";
pub const OWNED_BY: &str = "cdi.kubevirt.io/ownedByDataVolume";
/// CDI writes down its choice, and then keeps to it.
const CHOSEN_STRATEGY: &str = "cdi.kubevirt.io/cloneType";
pub const CLAIM_ANNOTATIONS: [&str; 2] = [SOURCE_NAMESPACE, CHOSEN_STRATEGY];

pub fn source_namespace(claim: &Claim) -> Option<&str> {
    claim.metadata.annotations.get(SOURCE_NAMESPACE)
}

/// CDI's token cannot be checked here. But CDI makes this object only for a DataVolume that may clone the source, marks
/// it with that one's namespace, and names it after a UID that no other tenant can guess.
pub fn was_made_for(clone_source: &Value, claim: &Claim) -> bool {
    let (claim, (_, name)) = (&claim.metadata, identity(clone_source));
    match clone_source["metadata"]["annotations"][OWNED_BY].as_str() {
        Some(owner) => owner.split_once('/').is_some_and(|(namespace, _)| namespace == claim.namespace),
        None => name.strip_prefix("volume-clone-source-").is_some_and(|uid| {
            uid.len() == UID_LENGTH
                && claim.owner_references.iter().any(|owner| owner.kind == "DataVolume" && owner.uid == uid)
        }),
    }
}

const UID_LENGTH: usize = 36;

pub fn apply_strategy(
    mut origin: Origin,
    claim: &Claim,
    class: &StorageClass,
    cluster: &mut Cluster,
    links: &mut Vec<Link>,
) -> Result<std::result::Result<Origin, NoOrigin>> {
    let over_network = |why: &str| Ok(Err(NoOrigin::Unconstrained(format!("CDI copies over the network: {why}"))));
    let chosen = claim.metadata.annotations.get(CHOSEN_STRATEGY);
    if chosen.is_none()
        && let Some(why) = obstacle(&origin, claim, class, cluster)?
    {
        return over_network(why);
    }
    let strategy = match (chosen, origin.source().kind) {
        (Some(chosen), _) => Ok(chosen.to_owned()),
        (None, SourceKind::Snapshot) => Ok("snapshot".into()),
        (None, SourceKind::Claim) => configured_strategy(class, cluster, links),
    };
    match strategy.as_deref() {
        Ok("copy") => return over_network("its clone strategy is copy"),
        Ok("snapshot") => origin.copied = SourceKind::Snapshot,
        Ok("csi-clone") => {}
        Ok(other) => origin.doubt = Some(format!("CDI's clone strategy {} is unknown", excerpt(other, 40))),
        Err(why) => {
            cluster.warn_of("CDI", "its clone strategy", why);
            origin.doubt = Some("CDI's clone strategy cannot be read".into());
        }
    }
    Ok(Ok(origin))
}

fn configured_strategy(class: &StorageClass, cluster: &Cluster, links: &mut Vec<Link>) -> Result<String> {
    let installed = cluster.find_any(CDIS, BY_NAMESPACE, "")?;
    let active = installed.iter().min_by_key(|cdi| cdi["status"]["phase"] == "Error");
    let set_in = |kind, object: &Value, field| {
        let strategy = object.pointer(field)?.as_str()?.to_owned();
        Some((
            Link::new(kind, "", identity(object).1, format!("its clone strategy is {}", excerpt(&strategy, 40))),
            strategy,
        ))
    };
    let mut set = active.and_then(|cdi| set_in(CDI_KIND, cdi, "/spec/cloneStrategyOverride"));
    if set.is_none() {
        let profile = cluster.get_in::<Value>(STORAGE_PROFILES, "", &class.metadata.name)?;
        set = profile.and_then(|profile| set_in(STORAGE_PROFILE_KIND, &profile, "/status/cloneStrategy"));
    }
    let (link, strategy) = set.unzip();
    links.extend(link);
    let strategy = strategy.unwrap_or_else(|| "snapshot".into());
    if strategy == "snapshot" && cluster.find::<SnapshotClass>(BY_DRIVER, &[&class.provisioner])?.is_empty() {
        links.push(Link::to(class, "its driver has no VolumeSnapshotClass"));
        return Ok("copy".into());
    }
    Ok(strategy)
}

/// What makes CDI fall back to a copy over the network, whatever its strategy. A missing object or field is no obstacle.
fn obstacle(origin: &Origin, claim: &Claim, class: &StorageClass, cluster: &Cluster) -> Result<Option<&'static str>> {
    let source = origin.source();
    let get = |resource, namespace, name: &str| {
        cluster.get_in::<Value>(resource, namespace, name).map(Option::unwrap_or_default)
    };
    let (driver, mode, size) = match source.kind {
        SourceKind::Claim => {
            let Some(typed) = cluster.get::<Claim>(source.namespace, source.name)? else { return Ok(None) };
            let by_volume = cluster.get::<Volume>("", &typed.spec.volume_name)?.and_then(|volume| volume.spec.csi);
            let driver = match by_volume {
                Some(csi) => csi.driver.as_str().into(),
                None => get(StorageClass::RESOURCE, "", typed.class_name())?["provisioner"].clone(),
            };
            let size = get(Claim::RESOURCE, source.namespace, source.name)?["status"]["capacity"]["storage"].clone();
            (driver, format!("{:?}", typed.spec.volume_mode).into(), size)
        }
        SourceKind::Snapshot => {
            let status = &get(Snapshot::RESOURCE, source.namespace, source.name)?["status"];
            let spec = &get(SnapshotContent::RESOURCE, "", text(&status["boundVolumeSnapshotContentName"]))?["spec"];
            // CDI treats a missing sourceVolumeMode as Filesystem.
            let mode = spec["sourceVolumeMode"].as_str().or(spec.as_object().map(|_| "Filesystem"));
            (spec["driver"].clone(), Value::from(mode), status["restoreSize"].clone())
        }
    };
    let differs = |found: &Value, wanted: &str| found.as_str().is_some_and(|found| found != wanted);
    let is_larger = text(&size).parse::<Quantity>().is_ok_and(|size| size < claim.requested_size());
    Ok(if differs(&driver, &class.provisioner) {
        Some("the source has another driver")
    } else if differs(&mode, &format!("{:?}", claim.spec.volume_mode)) {
        Some("the source has another volumeMode")
    } else if is_larger && get(StorageClass::RESOURCE, "", &class.metadata.name)?["allowVolumeExpansion"] != true {
        Some("the claim is larger than its source, and its class cannot expand a volume")
    } else {
        None
    })
}
