//! What a saved dump keeps of each object: the fields and keys that Berth reads, and no others.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Object, Typed};
use berth_core::{Declarations, Detail, FieldPath, Guest};
use berth_model::annotations::is_read_by_hosts;
use berth_model::{Event, Node, Pod, StorageClass};
use serde_json::{Value, json};

/// What hosts read of a pod without decoding it, besides [`POD_CONDITIONS`].
const POD_FIELDS: [[&str; 2]; 3] =
    [["spec", "priorityClassName"], ["spec", "preemptionPolicy"], ["status", "nominatedNodeName"]];

const POD_CONDITIONS: [&str; 2] = ["PodScheduled", "PodReadyToStartContainers"];

pub(crate) struct AllowList<'a> {
    declarations: &'a Declarations,
    /// The keys that some pod's rule names.
    pub(crate) node_annotations: BTreeSet<String>,
    /// The resources that were kept whole, since the guest does not say what it reads of them.
    pub(crate) undeclared: BTreeSet<String>,
}

impl<'a> AllowList<'a> {
    pub(crate) fn new(cluster: &Arc<Cluster>, guest: &'a dyn Guest, upcoming: &[Object]) -> Self {
        let (declarations, mut node_annotations) = (guest.declarations(), BTreeSet::new());
        let pods = cluster.objects(&Pod::KIND.resource).map(AsRef::as_ref).chain(upcoming);
        for pod in pods.filter(|pod| pod.as_typed().is_some_and(|pod| declarations.concern(pod))) {
            // If the guest fails now, it fails on the dump too.
            if let Ok(attempt) = guest.pre_filter(pod.json().as_bytes(), Detail::Findings, cluster.clone()) {
                node_annotations.extend(attempt.node_annotations().cloned());
            }
        }
        Self { declarations, node_annotations, undeclared: BTreeSet::new() }
    }

    pub(crate) fn apply(&mut self, object: &Object) -> Value {
        let (kind, whole, mut kept) = (object.kind(), object.to_value(), object.decoded_fields());
        let Some(declared) = self.declared_fields(object) else {
            self.undeclared.insert(kind.resource.to_string());
            return whole;
        };
        if let Some(Value::Object(annotations)) = kept.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| {
                is_read_by_hosts(key)
                    || kind == Node::KIND && self.node_annotations.contains(key)
                    || kind == Pod::KIND && self.declarations.pods.as_ref().is_some_and(|pods| pods.cover(key))
            });
        }
        if kind == StorageClass::KIND {
            kept["parameters"] = json!({});
        } else if kind == Event::KIND {
            copy(&whole, &mut kept, &["source", "host"]);
        } else if kind == Pod::KIND {
            POD_FIELDS.iter().for_each(|path| copy(&whole, &mut kept, path));
            let conditions = whole["status"]["conditions"].as_array().into_iter().flatten();
            kept["status"]["conditions"] = conditions
                .filter(|condition| POD_CONDITIONS.iter().any(|name| condition["type"] == *name))
                .cloned()
                .collect();
        }
        declared.into_iter().for_each(|path| copy(&whole, &mut kept, path));
        kept
    }

    /// The fields that the guest reads of the object. `None` if it reads the object, and does not say what of it.
    fn declared_fields(&self, object: &Object) -> Option<Vec<&'a FieldPath>> {
        let mut paths = Vec::new();
        if let Some(resource) = self.declarations.resource(&object.kind().resource) {
            paths.extend(
                resource.fields.as_ref()?.iter().chain(resource.indexes.iter().flat_map(|index| &index.fields)),
            );
        }
        if object.as_typed().is_some_and(|pod| self.declarations.concern(pod)) {
            paths.extend(self.declarations.pod_fields.as_ref()?);
        }
        Some(paths)
    }
}

/// Copies the field at a path, through every item of a list on the way. Drivers read their parameters in any case.
fn copy(from: &Value, to: &mut Value, path: &[impl AsRef<str>]) {
    match (from, path) {
        (_, []) => *to = from.clone(),
        (Value::Array(items), _) => {
            if to.as_array().is_none_or(|kept| kept.len() != items.len()) {
                *to = vec![json!({}); items.len()].into();
            }
            items.iter().enumerate().for_each(|(position, item)| copy(item, &mut to[position], path));
        }
        (Value::Object(fields), [step, rest @ ..]) if to.is_null() || to.is_object() => {
            for (key, value) in fields.iter().filter(|(key, _)| key.eq_ignore_ascii_case(step.as_ref())) {
                copy(value, &mut to[key], rest);
            }
        }
        _ => {}
    }
}
