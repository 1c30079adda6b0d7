//! Drops, as an object is read, the fields that often hold secrets and never decide a placement.

use berth_model::annotations::{PREFIX, SELECTED_NODE, WRITTEN_AT};
use berth_model::{Claim, Event};
use serde_json::{Map, Value};

use crate::object::decode;
use crate::{Kind, ObjectError, Typed};

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// Probes and hooks hold commands and HTTP headers.
const CONTAINER_FIELDS: [&str; 8] =
    ["env", "envFrom", "command", "args", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle"];
/// These quote a container's last words, and the command that failed to start.
const STATUS_FIELDS: [&str; 3] = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
/// Where deployment tools keep a copy of a manifest or of a command line.
const MANIFEST_COPIES: [&str; 6] = [
    "kubernetes.io/change-cause",
    "banzaicloud.com/last-applied",
    "proxy.istio.io/overrides",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];

/// An object without its containers' environment and commands, or the fields that the guest is promised nothing of.
pub fn scrubbed(kind: &Kind, json: &str) -> Result<Value, ObjectError> {
    let mut object = Value::Object(decode::<Map<_, _>>(json)?);
    remove(Some(&mut object), &["apiVersion", "kind"]);
    note_time_of_writing(kind, &mut object);
    remove(object.get_mut("metadata"), &["managedFields"]);
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, value| key.starts_with(PREFIX) || !value.as_str().is_some_and(quotes_a_container));
    }
    if let Some(Value::Array(volumes)) = object.pointer_mut("/spec/volumes") {
        for volume in volumes {
            remove(volume.get_mut("csi"), &["volumeAttributes"]);
            remove(volume.get_mut("flexVolume"), &["options"]);
        }
    }
    remove(object.pointer_mut("/spec/flexVolume"), &["options"]);
    // CDI's proxy URLs may hold a password.
    remove(object.pointer_mut("/spec/config"), &["importProxy"]);
    remove(object.get_mut("status"), &STATUS_FIELDS);
    remove(object.get_mut("status"), &["attachmentMetadata"]);
    // The error of a failed mount repeats its options.
    if let Some(Value::String(message)) = object.get_mut("message") {
        *message = message.split_inclusive('\n').filter(|line| !line.starts_with("Mounting arguments:")).collect();
    }
    remove(object.pointer_mut("/metadata/annotations"), &MANIFEST_COPIES);
    remove(Some(&mut object), &["mountOptions"]);
    remove(object.get_mut("spec"), &["mountOptions"]);
    scrub_containers(&mut object);
    Ok(object)
}

/// Keeps the one thing that the repairs need of `managedFields`.
fn note_time_of_writing(kind: &Kind, object: &mut Value) {
    let field = format!("f:{SELECTED_NODE}");
    let counts = |entry: &&Value| {
        kind == Event::KIND
            || kind == Claim::KIND && entry["fieldsV1"]["f:metadata"]["f:annotations"][&field].is_object()
    };
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let time = entries.filter(counts).filter_map(|entry| entry["time"].as_str()).max().map(String::from);
    if let Some(time) = time.filter(|_| object.pointer("/spec/volumeName").is_none()) {
        let annotations = &mut object["metadata"]["annotations"];
        if annotations.is_null() || annotations.is_object() {
            annotations[WRITTEN_AT] = time.into();
        }
    }
}

fn quotes_a_container(text: &str) -> bool {
    ["\"env\":", "\"command\":", "\"args\":"].iter().any(|key| text.contains(key))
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
    fn drops_other_copies_of_a_container_and_mount_options() {
        let annotations = json!({"example.com/copy": r#"{"env":["secret"]}"#});
        let volume = json!({"metadata": {"annotations": annotations}, "spec": {"mountOptions": ["password=secret"]}});
        assert!(!scrubbed(berth_model::Volume::KIND, &volume.to_string()).unwrap().to_string().contains("secret"));
    }

    #[test]
    fn drops_the_arguments_of_a_failed_mount() {
        let event =
            json!({"message": "mount failed\nMounting arguments: -o password=secret //host/share\nOutput: denied"});
        assert_eq!(scrubbed(Event::KIND, &event.to_string()).unwrap()["message"], "mount failed\nOutput: denied");
    }

    #[test]
    fn refuses_what_is_no_object() {
        for json in ["[]", "null", &"{\"a\":".repeat(500)] {
            assert!(scrubbed(Pod::KIND, json).is_err(), "{json}");
        }
    }
}
