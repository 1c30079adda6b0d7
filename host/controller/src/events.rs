//! Records Events.

use std::hash::{DefaultHasher, Hash, Hasher};

use berth_cluster::Typed;
use berth_live::{Api, Error};
use berth_model::Event;
use berth_repair::{Notice, Timestamp};
use serde_json::json;

const COMPONENT: &str = "berth-controller";
/// Leaves room for the suffix within a name's 253 characters.
const MAX_STEM: usize = 200;

/// An Event that has yet to be recorded.
#[derive(Clone, Debug)]
pub(crate) struct PendingEvent {
    pub(crate) notice: Notice,
    /// What tells one write from the next, such as the resourceVersion that it replaced. A warning has none.
    pub(crate) write: Option<String>,
    pub(crate) failures: u32,
}

impl PendingEvent {
    /// Recording it twice leaves one Event, so a retry, a restart or a second replica adds no copy.
    pub(crate) async fn record(&self, api: &Api, identity: &str) -> Result<(), Error> {
        let Notice { kind, namespace, name, uid, reason, message } = &self.notice;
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
            "type": if self.write.is_some() { "Normal" } else { "Warning" },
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
        (&self.notice, &self.write).hash(&mut hasher);
        let stem: String = self.notice.name.chars().take(MAX_STEM).collect();
        format!("{}.{:016x}", stem.trim_end_matches(['.', '-']), hasher.finish())
    }
}
