//! What the repairs and the gate ask a host to write.

use std::time::Duration;

use berth_model::annotations::BOUND_BY_CONTROLLER;
use berth_model::{Claim, Metadata, Volume, printable};
use serde_json::{Value, json};

use crate::{Cluster, Kind, Typed};

/// The bytes that Kubernetes allows an Event's note.
pub const MAX_MESSAGE: usize = 1024;
/// Events expire after an hour, so a warning that still holds is given again.
pub const REPEAT_WARNINGS: Duration = Duration::from_secs(1800);

/// A JSON merge patch of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    /// The precondition. `body` holds it too, unless it is empty.
    pub resource_version: String,
    pub body: Value,
}

impl Patch {
    pub fn new<T: Typed>(object: &Metadata, mut body: Value) -> Self {
        let Metadata { namespace, name, resource_version, .. } = object.clone();
        if !resource_version.is_empty() {
            body["metadata"]["resourceVersion"] = resource_version.as_str().into();
        }
        Self { kind: T::KIND, namespace, name, resource_version, body }
    }

    /// Sets annotations, and deletes those that are null.
    pub fn annotate<T: Typed>(object: &Metadata, annotations: Value) -> Self {
        Self::new::<T>(object, json!({"metadata": {"annotations": annotations}}))
    }

    /// Reserves an Available volume as the scheduler does, so that Kubernetes frees it should the claim get another.
    pub fn reserve(volume: &Volume, Claim { metadata: claim, .. }: &Claim) -> Self {
        let mut patch = Self::annotate::<Volume>(&volume.metadata, json!({BOUND_BY_CONTROLLER: "yes"}));
        patch.body["spec"]["claimRef"] = json!({
            "apiVersion": "v1", "kind": Claim::KIND.name, "namespace": claim.namespace, "name": claim.name, "uid": claim.uid,
        });
        patch
    }

    /// Whether the cluster still shows the version that the patch replaces.
    pub fn is_unseen(&self, cluster: &Cluster) -> bool {
        let cached = cluster.object(&self.kind.resource, &self.namespace, &self.name);
        cached.is_some_and(|object| object.metadata().resource_version == self.resource_version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum EventType {
    Normal,
    Warning,
}

/// An Event to be recorded, with the object that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NewEvent {
    pub r#type: EventType,
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub reason: &'static str,
    /// Printable, and at most 1 KiB.
    pub message: String,
}

impl NewEvent {
    pub fn normal<T: Typed>(object: &Metadata, reason: &'static str, message: &str) -> Self {
        let (namespace, name, uid) = (object.namespace.clone(), object.name.clone(), object.uid.clone());
        Self {
            r#type: EventType::Normal,
            kind: T::KIND,
            namespace,
            name,
            uid,
            reason,
            message: clip(message, MAX_MESSAGE),
        }
    }

    pub fn warning<T: Typed>(object: &Metadata, reason: &'static str, message: &str) -> Self {
        Self { r#type: EventType::Warning, ..Self::normal::<T>(object, reason, message) }
    }
}

impl std::fmt::Display for NewEvent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let about = berth_model::qualified_name(&self.namespace, &self.name);
        write!(formatter, "{} {}: {}", self.kind.name, printable(&about), self.message)
    }
}

/// Printable text of at most `limit` bytes, which ends in `...` if it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    let text = printable(text);
    if text.len() <= limit {
        return text.into_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}
