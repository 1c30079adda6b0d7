//! Cuts objects down to what the repairs and the guest read.

use berth_core::Declarations;
use berth_model::annotations::{BIND_COMPLETED, BOUND_BY_CONTROLLER, REJECTED_NODES};
use berth_model::{
    Affinity, Claim, ClaimSpec, Container, CsiNode, Event, Metadata, Namespace, Node, NodeStatus, ObjectReference, Pod,
    PodAffinity, PodSpec, PodStatus, Quantity, Resources, Volume, VolumeSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::decode;
use crate::{Kind, Object, ObjectError, Typed, rule_labels, scrubbed};

/// What is kept of an object, which may be nothing. The JSON of what the guest has declared is kept whole.
pub fn trim(kind: &Kind, guest: Option<&Declarations>, json: &str) -> Result<Option<Object>, ObjectError> {
    Ok(Some(match kind {
        _ if guest.is_some_and(|guest| guest.resource(&kind.resource).is_some()) => whole(kind, json)?,
        _ if kind == Pod::KIND => return trim_pod(guest, json),
        _ if kind == Node::KIND => {
            let mut node: Node = decode(json)?;
            let (allocatable, capacity, conditions) = (node.allocatable().clone(), Default::default(), Box::default());
            node.status = NodeStatus { allocatable, capacity, conditions, ..node.status };
            encode(kind, &node)?.with_json("")
        }
        _ if kind == CsiNode::KIND => {
            let CsiNode { metadata: Metadata { name, resource_version, .. }, mut spec } = decode(json)?;
            spec.drivers.iter_mut().for_each(|driver| driver.topology_keys = None);
            encode(kind, &CsiNode { metadata: Metadata { name, resource_version, ..Metadata::default() }, spec })?
                .with_json("")
        }
        _ if kind == Namespace::KIND => whole(kind, json)?.with_json(""),
        _ if kind == Event::KIND && !decode::<Event>(json)?.is_about_provisioning() => return Ok(None),
        _ => whole(kind, json)?,
    }))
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

fn trim_pod(guest: Option<&Declarations>, json: &str) -> Result<Option<Object>, ObjectError> {
    let mut pod: Pod = decode(json)?;
    let has_rule = rule_labels::named_by(&pod).next().is_some()
        || guest.is_some_and(|guest| guest.concern_apart_from_claims(&pod));
    let waits = pod.spec.node_name.is_empty();
    if pod.is_finished() || waits && !has_rule && pod.claims().next().is_none() && !pod.has_gate() {
        return Ok(None);
    } else if waits || has_rule {
        // The guest is handed these pods: to choose a node, and to learn which nodes a rule needs.
        return whole(Pod::KIND, json).map(Some);
    }
    pod.metadata.annotations = Default::default();
    // A pin asks whether the kubelet will admit the pod.
    let pod = if pod.awaits_admission() { pod } else { running_pod(pod) };
    Ok(Some(encode(Pod::KIND, &pod)?.with_json("")))
}

/// What the stock filters read of a pod that its kubelet has admitted. One container stands for all.
fn running_pod(pod: Pod) -> Pod {
    let as_quantity = |(name, amount): (&str, i64)| {
        (name.to_owned(), Quantity::from_millis(i128::from(amount) * if name == "cpu" { 1 } else { 1000 }))
    };
    let resources =
        Resources { requests: pod.requests().into_iter().map(as_quantity).collect(), ..Resources::default() };
    let container = Container { resources, ports: pod.host_ports().cloned().collect(), ..Container::default() };
    let pod_anti_affinity = PodAffinity { required: pod.required_anti_affinity().into(), ..PodAffinity::default() };
    let affinity =
        (!pod_anti_affinity.required.is_empty()).then(|| Affinity { pod_anti_affinity, ..Affinity::default() }.into());

    let Metadata { name, namespace, uid, deletion_timestamp, labels, .. } = pod.metadata;
    let PodSpec { node_name, scheduler_name, priority, volumes, .. } = pod.spec;
    let volumes: Box<[_]> = volumes.into_iter().filter(|volume| volume.claim(&name).is_some()).collect();
    // Most pods have no claim, and then nothing asks who they are or who placed them.
    let (uid, scheduler_name) = if volumes.is_empty() { Default::default() } else { (uid, scheduler_name) };
    Pod {
        metadata: Metadata { name, namespace, uid, deletion_timestamp, labels, ..Metadata::default() },
        spec: PodSpec {
            node_name,
            scheduler_name,
            priority,
            affinity,
            containers: [container].into(),
            volumes,
            ..PodSpec::default()
        },
        status: PodStatus { start_time: Some(Box::default()), ..PodStatus::default() },
    }
}

fn encode(kind: &Kind, object: &impl Serialize) -> Result<Object, ObjectError> {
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
    fn a_pod_is_kept_with_its_requests_if_it_has_a_node_or_a_claim() {
        for (node, phase, claim, is_kept) in [
            ("n1", "Running", true, true),
            ("n1", "Pending", true, true),
            ("n1", "Running", false, true),
            ("n1", "Succeeded", true, false),
            ("", "Pending", true, true),
            ("", "Pending", false, false),
        ] {
            let object = trim(Pod::KIND, None, &pod(node, phase, claim)).unwrap();
            let kept = object
                .as_ref()
                .and_then(Object::as_typed::<Pod>)
                .map(|pod| (pod.claims().count(), pod.requests()["cpu"]));
            assert_eq!(kept, is_kept.then_some((claim.into(), 500)), "{node:?}, {phase}, claim: {claim}");
        }
    }

    #[test]
    fn a_pod_that_the_guest_may_see_keeps_all_but_its_environment() {
        let object = trim(Pod::KIND, None, &pod("", "Pending", true)).unwrap().unwrap();
        assert!(object.json().contains("configMap") && !object.json().contains("SECRET"));
    }

    #[test]
    fn the_guest_sees_a_bound_claim_whole_and_the_host_sees_it_bound() {
        let claim = json!({
            "metadata": {"name": "data", "annotations": {BIND_COMPLETED: "yes", "a": "b"}},
            "spec": {"volumeName": "pv", "storageClassName": "local"},
            "status": {"phase": "Bound"},
        });
        let object = trim(Claim::KIND, None, &claim.to_string()).unwrap().unwrap();
        assert_eq!(object.to_value(), claim);
        assert!(object.as_typed::<Claim>().unwrap().is_bound());
    }
}
