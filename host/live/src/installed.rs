//! What a controller says of itself on its Lease, so that `berth explain` can answer as it would.

use std::borrow::Cow;
use std::time::Duration;

use berth_cluster::Kind;
use berth_repair::Settings;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Api, Scope};

pub const LEASE: &Kind = &Kind {
    resource: Cow::Borrowed("leases.coordination.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("Lease"),
    namespaced: true,
};
/// A label to find the Lease by, and an annotation that holds an [`Installed`].
const KEY: &str = "berth.sched/controller";
/// The Lease is written every few seconds.
const MAX_CONFIG: usize = 32 << 10;
/// The reader's clock may differ from the controller's.
const SLACK: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Installed {
    grace_millis: u64,
    scheduler_names: Vec<String>,
    disabled: Vec<String>,
    redirect: bool,
    pub gate: bool,
    /// The guest's digest.
    pub plugin: String,
    /// Absent if it is too long.
    pub plugin_config: Option<String>,
    /// A release that does not publish leaves its predecessor's annotation in place.
    holder: String,
    /// Set by the reader, if the Lease is not being renewed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stopped: bool,
}

impl Installed {
    pub fn new(settings: &Settings, gate: bool, plugin: &str, config: &str) -> Self {
        Self {
            grace_millis: settings.grace.as_millis().try_into().unwrap_or(u64::MAX),
            scheduler_names: settings.scheduler_names.clone(),
            disabled: settings.disabled.iter().map(ToString::to_string).collect(),
            redirect: settings.redirect,
            gate,
            plugin: plugin.into(),
            plugin_config: (config.len() <= MAX_CONFIG).then(|| config.into()),
            ..Self::default()
        }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            grace: Duration::from_millis(self.grace_millis),
            scheduler_names: self.scheduler_names.clone(),
            disabled: self.disabled.iter().filter_map(|name| name.parse().ok()).collect(),
            redirect: self.redirect,
        }
    }

    /// Adds itself to a Lease's metadata.
    pub fn publish(&self, holder: &str, metadata: &mut Value) {
        metadata["labels"][KEY] = "true".into();
        metadata["annotations"][KEY] =
            serde_json::json!(Self { holder: holder.into(), ..self.clone() }).to_string().into();
    }

    /// The one that was last heard of. Absent too if Leases cannot be listed.
    pub(crate) async fn find(api: &Api) -> Option<Self> {
        let mut listing = api.list(&Scope { labels: KEY.into(), ..Scope::all(LEASE) }).await.ok()??;
        let mut found = Vec::new();
        while listing.next_page(|json| found.extend(Self::of_lease(json, Timestamp::now()))).await.ok()? {}
        found
            .into_iter()
            .max_by_key(|(installed, renewed)| (!installed.has_stopped, *renewed))
            .map(|(installed, _)| installed)
    }

    fn of_lease(json: &str, now: Timestamp) -> Option<(Self, Timestamp)> {
        let lease: Value = serde_json::from_str(json).ok()?;
        let installed: Self = serde_json::from_str(lease["metadata"]["annotations"][KEY].as_str()?).ok()?;
        let spec = &lease["spec"];
        let (holder, renewed) =
            (spec["holderIdentity"].as_str().unwrap_or_default(), spec["renewTime"].as_str()?.parse().ok()?);
        let term = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?).saturating_add(SLACK);
        let has_stopped = holder.is_empty() || now.duration_since(renewed) > term;
        (holder.is_empty() || holder == installed.holder).then_some((Self { has_stopped, ..installed }, renewed))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_tells_the_settings_of_its_own_holder_and_whether_that_runs() {
        let settings = Settings { disabled: vec![berth_repair::Repair::Pin], redirect: true, ..Settings::default() };
        let read = |holder: &str, now: &str| {
            let spec =
                json!({"holderIdentity": holder, "renewTime": "2026-01-01T00:00:00Z", "leaseDurationSeconds": 15});
            let mut lease = json!({"spec": spec});
            Installed::new(&settings, false, "", "").publish("a", &mut lease["metadata"]);
            let (found, _) = Installed::of_lease(&lease.to_string(), now.parse().unwrap())?;
            assert_eq!(found.settings(), settings);
            Some(found.has_stopped)
        };
        assert_eq!(read("a", "2026-01-01T00:01:00Z"), Some(false));
        assert_eq!(read("a", "2026-01-01T00:02:00Z"), Some(true));
        assert_eq!(read("", "2026-01-01T00:00:01Z"), Some(true));
        assert_eq!(read("b", "2026-01-01T00:00:01Z"), None);
    }
}
