//! Cuts objects down to what the repairs and the guest read.

use berth_model::annotations::{BIND_COMPLETED, BOUND_BY_CONTROLLER, REJECTED_NODES};
use berth_model::{
    Claim, ClaimSpec, Event, Metadata, Node, NodeStatus, ObjectReference, Pod, PodSpec, PodStatus, Volume, VolumeSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::requests::PodRequests;
use crate::object::decode;
use crate::{Kind, Object, ObjectError, Typed, scrubbed};

/// What is kept of an object, which may be nothing.
#[derive(Default)]
pub struct Trimmed {
    pub object: Option<Object>,
    pub(crate) requests: Option<PodRequests>,
}

/// The JSON of what the guest has declared is kept whole.
pub fn trim(kind: &Kind, is_declared: bool, json: &str) -> Result<Trimmed, ObjectError> {
    let object = match kind {
        _ if is_declared => Some(whole(kind, json)?),
        _ if kind == Pod::KIND => return trim_pod(json),
        _ if kind == Node::KIND => {
            let mut node: Node = decode(json)?;
            let (allocatable, capacity, conditions) = (node.allocatable().clone(), Default::default(), Box::default());
            node.status = NodeStatus { allocatable, capacity, conditions, ..node.status };
            Some(encode(kind, &node)?.with_json(""))
        }
        _ if kind == Event::KIND && !decode::<Event>(json)?.is_about_provisioning() => None,
        _ => Some(whole(kind, json)?),
    };
    Ok(Trimmed { object, requests: None })
}

fn whole(kind: &Kind, json: &str) -> Result<Object, ObjectError> {
    let whole = scrubbed(kind, json)?;
    let fields = match kind {
        _ if kind == Claim::KIND => bound_claim(&whole).map(|claim| encode(kind, &claim)),
        _ if kind == Volume::KIND => bound_volume(&whole).map(|volume| encode(kind, &volume)),
        _ => None,
    };
    match fields {
        Some(fields) => Ok(fields?.with_json(whole.to_string().as_str())),
        None => encode(kind, &whole),
    }
}

/// What a host reads of a claim that needs no repair: whose it is, and its volume.
fn bound_claim(whole: &Value) -> Option<Claim> {
    let claim = Claim::deserialize(whole).ok()?;
    let is_settled = claim.is_bound() && claim.status.phase == "Bound" && claim.data_source().is_none();
    (is_settled && claim.metadata.annotations.get(REJECTED_NODES).is_none()).then(|| Claim {
        metadata: Metadata {
            annotations: [(BIND_COMPLETED, "")].into_iter().collect(),
            labels: Default::default(),
            creation_timestamp: None,
            ..claim.metadata
        },
        spec: ClaimSpec { volume_name: claim.spec.volume_name, ..ClaimSpec::default() },
        ..Claim::default()
    })
}

/// What a host reads of a volume that is taken: by whom, its handle, and where it is.
fn bound_volume(whole: &Value) -> Option<Volume> {
    let Volume { metadata, spec, status } = Volume::deserialize(whole).ok()?;
    let Metadata { name, resource_version, labels, annotations, .. } = metadata;
    let annotations = annotations.iter().filter(|(key, _)| *key == BOUND_BY_CONTROLLER).collect();
    let claim_ref = Some(ObjectReference { kind: String::new(), ..spec.claim_ref? });
    (status.phase == "Bound").then(|| Volume {
        metadata: Metadata { name, resource_version, labels, annotations, ..Metadata::default() },
        spec: VolumeSpec { claim_ref, csi: spec.csi, node_affinity: spec.node_affinity, ..VolumeSpec::default() },
        ..Volume::default()
    })
}

fn trim_pod(json: &str) -> Result<Trimmed, ObjectError> {
    let pod: Pod = decode(json)?;
    if pod.is_finished() || pod.claims().next().is_none() && !pod.has_gate() {
        return Ok(Trimmed { object: None, requests: PodRequests::of(&pod) });
    } else if pod.spec.node_name.is_empty() {
        // The guest is handed this pod when it is gated, or the question is whether another node would do.
        return Ok(Trimmed { object: Some(whole(Pod::KIND, json)?), requests: None });
    }
    // A pin asks whether the kubelet will admit the pod, and the gate which other pods it keeps away.
    let is_read = pod.awaits_admission()
        || !pod.required_anti_affinity().is_empty()
        || !pod.spec.topology_spread_constraints.is_empty();
    let (requests, mut pod) = if is_read { (None, pod) } else { (PodRequests::of(&pod), running_pod(pod)) };
    pod.metadata.annotations = Default::default();
    Ok(Trimmed { object: Some(encode(Pod::KIND, &pod)?.with_json("")), requests })
}

/// What a host reads of a pod that its kubelet has admitted: where it is, and its claims.
fn running_pod(pod: Pod) -> Pod {
    let Metadata { name, namespace, uid, deletion_timestamp, .. } = pod.metadata;
    let PodSpec { node_name, scheduler_name, volumes, .. } = pod.spec;
    let volumes = volumes.into_iter().filter(|volume| volume.claim(&name).is_some()).collect();
    Pod {
        metadata: Metadata { name, namespace, uid, deletion_timestamp, ..Metadata::default() },
        spec: PodSpec { node_name, scheduler_name, volumes, ..PodSpec::default() },
        status: PodStatus { start_time: Some(Box::default()), ..PodStatus::default() },
    }
}

pub(crate) fn encode(kind: &Kind, object: &impl Serialize) -> Result<Object, ObjectError> {
    let json =
        serde_json::to_string(object).map_err(|error| ObjectError { field: ".".into(), cause: error.to_string() })?;
    // A copy of the exact size: shrinking the buffer in place would leave a hole after every object.
    Object::parse(kind, json.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(node: &str, phase: &str, claim: bool) -> String {
        let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        json!({
            "metadata": {"name": "app", "namespace": "default", "uid": "u", "annotations": {"a": "b"}},
            "spec": {
                "nodeName": node,
                "containers": [{"env": [{"name": "SECRET"}], "resources": {"requests": {"cpu": "500m"}}}],
                "volumes": [{"name": "config", "configMap": {}}, if claim { data } else { json!({}) }],
            },
            "status": {"phase": phase},
        })
        .to_string()
    }

    #[test]
    fn a_pod_is_kept_for_its_claims_and_counted_for_its_requests() {
        for (node, phase, claim, expected) in [
            ("n1", "Running", true, (true, true)),
            ("n1", "Pending", true, (true, false)),
            ("n1", "Running", false, (false, true)),
            ("n1", "Succeeded", true, (false, false)),
            ("", "Pending", true, (true, false)),
            ("", "Pending", false, (false, false)),
        ] {
            let Trimmed { object, requests } = trim(Pod::KIND, false, &pod(node, phase, claim)).unwrap();
            assert_eq!((object.is_some(), requests.is_some()), expected, "{node:?}, {phase}, claim: {claim}");
            assert!(object.is_none_or(|object| object.as_typed::<Pod>().unwrap().claims().count() == 1));
        }
    }

    #[test]
    fn a_pod_that_the_guest_may_see_keeps_all_but_its_environment() {
        for (json, is_declared) in [(pod("", "Pending", true), false), (pod("n1", "Succeeded", false), true)] {
            let object = trim(Pod::KIND, is_declared, &json).unwrap().object.unwrap();
            assert!(object.json().contains("configMap") && !object.json().contains("SECRET"));
        }
    }

    #[test]
    fn the_guest_sees_a_bound_claim_whole_and_the_host_sees_it_bound() {
        let claim = json!({
            "metadata": {"name": "data", "annotations": {BIND_COMPLETED: "yes", "a": "b"}},
            "spec": {"volumeName": "pv", "storageClassName": "local"},
            "status": {"phase": "Bound"},
        });
        let object = trim(Claim::KIND, true, &claim.to_string()).unwrap().object.unwrap();
        assert_eq!(object.to_value(), claim);
        assert!(object.as_typed::<Claim>().unwrap().is_bound());
    }
}
