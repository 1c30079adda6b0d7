//! Records Events.

use std::hash::{DefaultHasher, Hash, Hasher};

use berth_cluster::{NewEvent, Patch, Typed};
use berth_core::Timestamp;
use berth_live::{Api, Error};
use berth_model::Event;
use serde_json::json;

const COMPONENT: &str = "berth-controller";
/// Leaves room for the suffix within a name's 253 characters.
const MAX_STEM: usize = 200;

/// An Event that has yet to be recorded.
#[derive(Clone, Debug)]
pub(crate) struct PendingEvent {
    pub(crate) event: NewEvent,
    /// For the Event of a write, the resourceVersion that it replaced. That tells it from an equal one's.
    replaced_version: Option<String>,
    pub(crate) failures: u32,
}

impl PendingEvent {
    /// An Event about how things stand, which a new leader would give again.
    pub(crate) fn standing(event: NewEvent) -> Self {
        Self { event, replaced_version: None, failures: 0 }
    }

    pub(crate) fn of_write(event: NewEvent, patch: &Patch) -> Self {
        Self { event, replaced_version: Some(patch.resource_version.clone()), failures: 0 }
    }

    pub(crate) fn is_of_write(&self) -> bool {
        self.replaced_version.is_some()
    }

    /// Recording it twice leaves one Event, so a retry, a restart or a second replica adds no copy.
    pub(crate) async fn record(&self, api: &Api, identity: &str) -> Result<(), Error> {
        let NewEvent { r#type, kind, namespace, name, uid, reason, message } = &self.event;
        // Where Kubernetes keeps the Events of cluster-scoped objects.
        let home = if namespace.is_empty() { "default" } else { namespace };
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": home, "name": self.name()},
            "involvedObject": {
                "apiVersion": kind.api_version(), "kind": kind.name, "namespace": namespace, "name": name, "uid": uid,
            },
            "type": r#type,
            "reason": reason,
            "message": message,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "reportingInstance": identity,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        match api.create(Event::KIND, home, &event).await {
            Err(error) if error.code() == Some(409) => {
                api.patch(Event::KIND, home, &self.name(), &json!({"lastTimestamp": now})).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    fn name(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.event, &self.replaced_version).hash(&mut hasher);
        let stem: String = self.event.name.chars().take(MAX_STEM).collect();
        format!("{}.{:016x}", stem.trim_end_matches(['.', '-']), hasher.finish())
    }
}
