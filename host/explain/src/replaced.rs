//! What goes from the cluster to make way for manifests: pods, and for a restore in place their claims.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use berth_cluster::{Cluster, Object, Typed};
use berth_model::annotations::{BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE};
use berth_model::{Claim, Pod, Volume, VolumeAttachment};
use serde_json::{Value, json};

use crate::Input;

/// Deletes each claim that `objects` have a namesake of, and the pods that hold off its deletion. Those pods join
/// `objects` as new ones, unless another there mounts the claim. Returns a warning for each volume that would be
/// deleted.
pub fn replace_claims(input: &mut Input, objects: &mut Vec<Object>) -> Result<Vec<String>> {
    let (cluster, mut warnings, mut recreated) = (Arc::make_mut(&mut input.cluster), Vec::new(), Vec::new());
    let pods = objects.iter().filter_map(Object::as_typed::<Pod>);
    let mounted: BTreeSet<_> =
        pods.flat_map(|pod| pod.claims().map(|claim| (pod.metadata.namespace.clone(), claim.name))).collect();
    for object in objects.iter_mut().filter(|object| object.kind() == Claim::KIND) {
        let key = (object.metadata().namespace.clone(), object.metadata().name.clone());
        let Some(old) = cluster.get::<Claim>(&key.0, &key.1).cloned() else { continue };
        for name in Vec::from_iter(cluster.pods_using(&old).map(|pod| pod.metadata.name.clone())) {
            let pod = remove_pod(cluster, &key.0, &name);
            let returns = |pod: &Arc<Object>| pod.as_typed().is_some_and(|pod: &Pod| !pod.is_finished());
            recreated.extend(pod.filter(|pod| returns(pod) && !mounted.contains(&key)));
        }
        warnings.extend(release_volume(cluster, &old)?);
        cluster.remove(&Claim::KIND.resource, &key.0, &key.1);
        let unbound = json!({BIND_COMPLETED: null, BOUND_BY_CONTROLLER: null, SELECTED_NODE: null});
        let annotations = if object.metadata().is_from_server() { unbound } else { json!({}) };
        *object = anew(object, &json!({"metadata": {"uid": "new", "annotations": annotations}}))?;
    }
    for pod in recreated {
        let pod = anew(&pod, &json!({"spec": {"nodeName": null}}))?.edited(berth_gate::take_out_additions)?;
        if objects.iter().all(|other| other.to_string() != pod.to_string()) {
            objects.push(pod);
        }
    }
    Ok(warnings)
}

/// The pods on nodes that belong to the same workload as this one.
pub fn earlier_pods<'a>(cluster: &'a Cluster, pod: &Pod) -> Vec<&'a Pod> {
    let Some(workload) = pod.metadata.controllers().last() else { return Vec::new() };
    let is_earlier = |other: &&Pod| other.is_on_a_node() && other.metadata.controllers().last() == Some(workload);
    cluster.all_in(&pod.metadata.namespace).filter(is_earlier).collect()
}

/// Its volumes are detached too.
pub fn remove_pod(cluster: &mut Cluster, namespace: &str, name: &str) -> Option<Arc<Object>> {
    let object = cluster.remove(&Pod::KIND.resource, namespace, name)?;
    for name in Vec::from_iter(cluster.attachments_left_by(object.as_typed()?).map(|it| it.metadata.name.clone())) {
        cluster.remove(&VolumeAttachment::KIND.resource, "", &name);
    }
    Some(object)
}

/// The object as a manifest.
fn anew(object: &Object, patch: &Value) -> Result<Object> {
    let stamps = json!({"resourceVersion": null, "creationTimestamp": null, "deletionTimestamp": null});
    Ok(object.edited(|value| {
        json_patch::merge(value, &json!({"metadata": stamps, "status": null}));
        json_patch::merge(value, patch);
    })?)
}

/// The volume stays as the evidence of where its snapshots are, which the controller would have recorded.
fn release_volume(cluster: &mut Cluster, claim: &Claim) -> Result<Option<String>> {
    let (name, volume) = (&claim.metadata.name, &claim.spec.volume_name);
    let Some(object) = cluster.object(&Volume::KIND.resource, "", volume) else { return Ok(None) };
    let is_kept = object.as_typed().is_some_and(|it: &Volume| &*it.spec.persistent_volume_reclaim_policy == "Retain");
    let claim_ref = json!({"namespace": claim.metadata.namespace, "name": name, "uid": "old"});
    let released = json!({"spec": {"claimRef": claim_ref}, "status": {"phase": "Released"}});
    cluster.insert(object.edited(|value| json_patch::merge(value, &released))?);
    Ok((!is_kept).then(|| {
        format!(
            "deleting claim {name} loses the data on its volume {volume}, and with some drivers its snapshots. To \
             keep the data until the restore is checked, first run {}",
            crate::claims::retain(volume)
        )
    }))
}
