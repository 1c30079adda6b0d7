//! What the API server and the stock controllers would do to a manifest, as far as it bears on placement.

use std::cmp::Reverse;

use berth_cluster::{Object, Typed};
use berth_model::annotations::{BETA_STORAGE_CLASS, DEFAULT_CLASS};
use berth_model::{AVAILABLE, Claim, Pod, Resources, SNAPSHOT_GROUP, SourceKind, StorageClass, Volume};
use serde_json::{Value, json};

use crate::Error;
use crate::batch::Batch;
use crate::template::{from_template, list, owner_reference};

/// Admission lets every pod tolerate these for a while.
const TOLERATED_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", berth_model::UNREACHABLE_TAINT];

pub(crate) fn complete(batch: &mut Batch) -> Result<(), Error> {
    let default_class = default_class(batch);
    // The batch grows meanwhile, and the claims that are added need defaults too.
    let mut position = 0;
    while let Some((object, origin)) = batch.objects.get(position) {
        if !object.metadata().is_from_server() {
            let (origin, claims) = (origin.clone(), object.as_typed().map(|pod| ephemeral_claims(pod, object)));
            if let Some(cause) = object.as_typed().and_then(data_source_warning) {
                batch.warnings.add("source without a group".into(), || origin.describe(object, cause));
            }
            if let Some(value) = with_defaults(object, default_class.as_deref()) {
                let edited = Object::parse(object.kind(), value.to_string());
                batch.objects[position].0 = edited.map_err(|error| origin.error(object, error))?;
            }
            for claim in claims.into_iter().flatten() {
                batch.generate(Claim::KIND, &claim, &batch.objects[position].0.to_string(), &origin)?;
            }
        }
        position += 1;
    }
    Ok(())
}

/// The newest wins, then the first by name. One with no creation time is about to be made, so it is the newest.
fn default_class(batch: &Batch) -> Option<String> {
    let current = |class: &StorageClass| batch.find(StorageClass::KIND, "", &class.metadata.name)?.as_typed();
    let classes = batch.all().chain(batch.cluster.all().filter_map(current));
    let newest = classes
        .map(|class: &StorageClass| &class.metadata)
        .filter(|class| DEFAULT_CLASS.iter().any(|key| class.annotations.get(key) == Some("true")))
        .max_by_key(|class| (class.creation_timestamp.is_none(), &class.creation_timestamp, Reverse(&class.name)));
    newest.map(|class| class.name.clone())
}

/// `None` if nothing changes, which the decoded fields tell at far less cost than an edit.
fn with_defaults(object: &Object, default_class: Option<&str>) -> Option<Value> {
    let with = |section: &str, field: &str, text: &str| {
        let mut value = object.to_value();
        value[section][field] = text.into();
        value
    };
    if let Some(claim) = object.as_typed::<Claim>() {
        let has_class =
            claim.spec.storage_class_name.is_some() || claim.metadata.annotations.get(BETA_STORAGE_CLASS).is_some();
        default_class.filter(|_| !has_class).map(|class| with("spec", "storageClassName", class))
    } else if let Some(volume) = object.as_typed::<Volume>() {
        (volume.status.phase.is_empty() && volume.spec.claim_ref.is_none()).then(|| with("status", "phase", AVAILABLE))
    } else {
        let pod = object.as_typed::<Pod>()?;
        let mut containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
        let lacks_requests = containers.any(|container| limits_without_request(&container.resources).next().is_some())
            || limits_without_request(&pod.spec.resources).next().is_some();
        (pod.is_pending() || lacks_requests || pod.spec.host_network).then(|| pod_with_defaults(pod, object.to_value()))
    }
}

fn pod_with_defaults(pod: &Pod, mut value: Value) -> Value {
    let (spec, edited) = (&pod.spec, &mut value["spec"]);
    for (field, containers) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)] {
        for (index, container) in containers.iter().enumerate() {
            let edited = &mut edited[field][index];
            limits_without_request(&container.resources).for_each(|name| request_the_limit(edited, name));
            for (index, _) in
                container.ports.iter().enumerate().filter(|(_, port)| spec.host_network && port.host_port == 0)
            {
                edited["ports"][index]["hostPort"] = edited["ports"][index]["containerPort"].clone();
            }
        }
    }
    // Where containers ask for a resource, the pod's request defaults to their sum, as if it had none of its own.
    for name in limits_without_request(&spec.resources) {
        let mut containers = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
        if !containers.any(|resources| resources.requests.value(name).or(resources.limits.value(name)).is_some()) {
            request_the_limit(edited, name);
        }
    }
    for taint in TOLERATED_TAINTS {
        let mut stated = spec.tolerations.iter();
        if !stated.any(|stated| ["", taint].contains(&&*stated.key) && ["", "NoExecute"].contains(&&*stated.effect)) {
            let added = json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            edited["tolerations"] = list(&edited["tolerations"]).iter().cloned().chain([added]).collect();
        }
    }
    value
}

fn limits_without_request(resources: &Resources) -> impl Iterator<Item = &str> {
    resources.limits.entries().map(|(name, _)| name).filter(|name| resources.requests.value(name).is_none())
}

fn request_the_limit(holder: &mut Value, name: &str) {
    holder["resources"]["requests"][name] = holder["resources"]["limits"][name].clone();
}

/// The claims that the ephemeral volume controller would make.
fn ephemeral_claims(pod: &Pod, object: &Object) -> Vec<Value> {
    if !pod.is_pending() || !pod.claims().any(|claim| claim.ephemeral) {
        return Vec::new();
    }
    let value = object.to_value();
    let volumes = pod.spec.volumes.iter().zip(list(&value["spec"]["volumes"]));
    let claims = volumes.filter_map(|(volume, written)| {
        let name = volume.claim(&pod.metadata.name).filter(|claim| claim.ephemeral)?.name;
        let template = written["ephemeral"].get("volumeClaimTemplate")?;
        let mut claim = from_template(Claim::KIND, template, &pod.metadata.namespace, &name);
        claim["metadata"]["ownerReferences"] = json!([owner_reference(object)]);
        Some(claim)
    });
    claims.collect()
}

/// The API server drops such a `dataSource` without a word, and the claim comes up empty.
fn data_source_warning(claim: &Claim) -> Option<String> {
    let source = claim.data_source()?;
    let is_slip = source.kind == SourceKind::Snapshot.kind()
        && (source.api_group.is_empty() || source.api_group.starts_with(&format!("{SNAPSHOT_GROUP}/")));
    is_slip.then(|| format!("nothing will be restored unless the data source has apiGroup: {SNAPSHOT_GROUP}"))
}
