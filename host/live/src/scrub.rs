//! Drops, as an object is read, the fields that often hold secrets and never decide a placement.

use berth_cluster::Kind;
use serde_json::{Map, Value};

use crate::Error;

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// Probes and hooks hold commands and HTTP headers.
const CONTAINER_FIELDS: [&str; 8] =
    ["env", "envFrom", "command", "args", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle"];
/// These quote a container's last words, and the command that failed to start.
const STATUS_FIELDS: [&str; 3] = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
/// Where deployment tools keep a copy of the whole manifest.
const MANIFEST_COPIES: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];

/// An object without its containers' environment and commands, or the fields that the guest is promised nothing of.
pub fn scrubbed(kind: &Kind, json: &str) -> Result<Value, Error> {
    let invalid = |error| Error::decode(format!("a {}", kind.name), error);
    let mut object = Value::Object(serde_json::from_str::<Map<_, _>>(json).map_err(invalid)?);
    remove(Some(&mut object), &["apiVersion", "kind"]);
    remove(object.get_mut("metadata"), &["managedFields"]);
    remove(object.get_mut("status"), &STATUS_FIELDS);
    remove(object.pointer_mut("/metadata/annotations"), &MANIFEST_COPIES);
    scrub_containers(&mut object);
    Ok(object)
}

/// Looks everywhere, since a guest may declare a kind that holds a pod template. The parser bounds the depth.
fn scrub_containers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(scrub_containers),
        Value::Object(fields) => {
            for (key, value) in fields {
                match value {
                    Value::Array(containers) if CONTAINER_LISTS.contains(&key.as_str()) => {
                        containers.iter_mut().for_each(|container| remove(Some(container), &CONTAINER_FIELDS));
                    }
                    _ => scrub_containers(value),
                }
            }
        }
        _ => {}
    }
}

fn remove(value: Option<&mut Value>, keys: &[&str]) {
    if let Some(Value::Object(fields)) = value {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use berth_cluster::Typed;
    use berth_model::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn drops_every_place_where_a_pod_repeats_its_environment_or_commands() {
        let exec = json!({"exec": {"command": ["secret"]}});
        let container = json!({
            "name": "main", "resources": {"requests": {"cpu": "1"}},
            "env": [{"name": "A", "value": "secret"}], "envFrom": [{"secretRef": {"name": "secret"}}],
            "command": ["secret"], "args": ["secret"], "lifecycle": {"preStop": exec},
            "livenessProbe": exec, "readinessProbe": exec, "startupProbe": exec,
        });
        let pod = json!({
            "metadata": {
                "name": "app", "managedFields": [{"fieldsV1": {"k:secret": {}}}],
                "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "secret", "team": "a"},
            },
            "spec": {"containers": [container], "initContainers": [container], "ephemeralContainers": [container]},
            "status": {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"message": "secret"}}}]},
        });
        let kept = json!([{"name": "main", "resources": {"requests": {"cpu": "1"}}}]);
        let expected = json!({
            "metadata": {"name": "app", "annotations": {"team": "a"}},
            "spec": {"containers": kept, "initContainers": kept, "ephemeralContainers": kept},
            "status": {"phase": "Failed"},
        });
        assert_eq!(scrubbed(Pod::KIND, &pod.to_string()).unwrap(), expected);
    }

    #[test]
    fn refuses_what_is_no_object() {
        for json in ["[]", "null", &"{\"a\":".repeat(500)] {
            assert!(scrubbed(Pod::KIND, json).unwrap_err().to_string().starts_with("cannot decode a Pod: "));
        }
    }
}
