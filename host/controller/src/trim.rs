//! Cuts objects down to what the repairs and the guest read.

use berth_cluster::{Kind, Object, Typed};
use berth_live::{Error, scrubbed};
use berth_model::{Container, Event, Metadata, Node, Pod, PodSpec, Resources};
use berth_repair::is_provisioning_event;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// Absent for an object that cannot matter. What the guest has declared is kept whole.
pub(crate) fn trim(kind: &Kind, is_declared: bool, json: &str) -> Result<Option<Object>, Error> {
    if !is_declared && kind == Pod::KIND {
        trim_pod(json)
    } else if !is_declared && kind == Node::KIND {
        let mut node: Node = decode(json)?;
        node.status = berth_model::NodeStatus { allocatable: node.allocatable().clone(), ..Default::default() };
        Ok(Some(encode(kind, &node)?.without_json()))
    } else if !is_declared && kind == Event::KIND && !is_provisioning_event(&decode(json)?) {
        Ok(None)
    } else {
        encode(kind, &scrubbed(kind, json)?).map(Some)
    }
}

fn trim_pod(json: &str) -> Result<Option<Object>, Error> {
    let pod: Pod = decode(json)?;
    let has_claims = pod.claims().next().is_some();
    if pod.is_finished() || pod.spec.node_name.is_empty() && !has_claims {
        return Ok(None);
    }
    if pod.spec.node_name.is_empty() {
        // The guest is handed this pod when the question is whether another node would do.
        return encode(Pod::KIND, &scrubbed(Pod::KIND, json)?).map(Some);
    }
    // Of a pod on a node, what counts is the room that it takes there and the claims that it uses.
    let Pod { metadata: Metadata { name, namespace, uid, deletion_timestamp, .. }, spec, .. } = pod;
    let uid = if has_claims { uid } else { String::new() };
    let volumes = spec.volumes.into_iter().filter(|volume| volume.claim(&name).is_some()).collect();
    let spec = PodSpec {
        node_name: spec.node_name,
        scheduler_name: if has_claims { spec.scheduler_name } else { String::new() },
        containers: spec.containers.into_iter().map(requests_only).collect(),
        init_containers: spec.init_containers.into_iter().map(requests_only).collect(),
        overhead: spec.overhead,
        resources: spec.resources,
        volumes,
        ..PodSpec::default()
    };
    let metadata = Metadata { name, namespace, uid, deletion_timestamp, ..Metadata::default() };
    Ok(Some(encode(Pod::KIND, &json!({"metadata": metadata, "spec": spec}))?.without_json()))
}

fn requests_only(container: Container) -> Container {
    Container {
        resources: Resources { requests: container.resources.requests, ..Resources::default() },
        ports: container.ports.into_iter().filter(|port| port.host_port != 0).collect(),
        ..container
    }
}

fn decode<T: Typed + DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| Error::decode(format!("a {}", T::KIND.name), error))
}

fn encode(kind: &Kind, object: &impl Serialize) -> Result<Object, Error> {
    let what = || format!("a {}", kind.name);
    let json = serde_json::to_string(object).map_err(|error| Error::decode(what(), error))?;
    // A copy of the exact size: shrinking the buffer in place would leave a hole after every object.
    Object::parse(kind, json.as_str()).map_err(|error| Error::decode(what(), error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(node: &str, phase: &str, claim: bool) -> String {
        let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        json!({
            "metadata": {"name": "app", "namespace": "default", "uid": "u", "annotations": {"a": "b"}},
            "spec": {
                "nodeName": node,
                "containers": [{"env": [{"name": "SECRET"}], "resources": {"requests": {"cpu": "1500m"}}}],
                "volumes": [{"name": "config", "configMap": {}}, if claim { data } else { json!({}) }],
            },
            "status": {"phase": phase},
        })
        .to_string()
    }

    #[test]
    fn a_pod_on_a_node_keeps_its_requests_and_its_claims() {
        let object = trim(Pod::KIND, false, &pod("n1", "Running", true)).unwrap().unwrap();
        let pod: &Pod = object.as_typed().unwrap();
        assert_eq!(pod.spec.containers[0].resources.requests.value("cpu").unwrap().millis(), 1500);
        assert_eq!((pod.spec.volumes.len(), pod.claims().count(), pod.metadata.uid.as_str()), (1, 1, "u"));
        assert!(pod.metadata.annotations.is_empty());
    }

    #[test]
    fn a_pod_that_the_guest_may_see_keeps_all_but_its_environment() {
        for (json, is_declared) in [(pod("", "Pending", true), false), (pod("n1", "Succeeded", false), true)] {
            let object = trim(Pod::KIND, is_declared, &json).unwrap().unwrap();
            assert!(object.json().contains("configMap") && !object.json().contains("SECRET"));
        }
    }

    #[test]
    fn a_pod_that_takes_no_room_and_wants_no_claim_is_dropped() {
        for json in [pod("n1", "Succeeded", true), pod("", "Pending", false)] {
            assert!(trim(Pod::KIND, false, &json).unwrap().is_none());
        }
    }
}
