//! What is known of a cluster besides its objects. Most of it is stored: on the controller's Lease, and in dumps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Settings;

/// The Lease is written every few seconds.
const MAX_CONFIG: usize = 32 << 10;

/// The circumstances of a reading, which an answer depends on as much as on the objects.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub read_at: Timestamp,
    /// The namespace that was asked about. Empty for all.
    pub namespace: String,
    /// The namespace of objects that name none.
    #[serde(default)]
    pub home: String,
    /// The resources that could not be read, and why. They are marked so in the cluster.
    pub unreadable: BTreeMap<String, String>,
    /// The unreadable resources that could be read in one namespace, and which that is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub read_in: BTreeMap<String, String>,
    /// The resources that the cluster does not serve.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unserved: BTreeSet<String>,
    /// The keys of the node annotations that a dump keeps, or `None` if it keeps all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_annotations: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<Installed>,
}

/// What a controller says of itself, so that `berth explain` and `berth audit` can answer as it would.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Installed {
    grace_millis: u64,
    scheduler_names: Vec<String>,
    disabled: Vec<String>,
    redirect: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    protect_snapshots: bool,
    pub gate: bool,
    /// The guest's digest.
    #[serde(rename = "plugin")]
    pub guest: String,
    /// The guest's configuration, or `None` if that is too long to publish.
    #[serde(rename = "pluginConfig")]
    pub guest_config: Option<String>,
    /// The name of the MutatingWebhookConfiguration, if the controller serves a webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<String>,
    /// `None` until the controller has checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    /// Set by the reader, to the Lease's namespace and name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub lease: String,
    /// Set by the reader, if the Lease is not being renewed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stopped: bool,
}

/// What keeps a controller from part of its work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Health {
    /// The permissions that it lacks, such as `patch pods`.
    pub denied: BTreeSet<String>,
    /// The resources that it cannot read.
    pub unreadable: BTreeSet<String>,
}

impl Health {
    /// The controller works without this one, and only protects and labels no node.
    pub const PATCH_NODES: &str = "patch nodes";
}

/// What only a live cluster tells of an installation. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The API server's version, such as `v1.34.3`.
    pub version: String,
    /// The namespaces and names of the chart's Deployments of the controller.
    pub controllers: Vec<String>,
    /// For each scheduler that has said which guest it runs, oldest first: its pod's namespace and name, and the digest.
    /// The namespace is empty for one that runs outside a pod.
    pub schedulers: Vec<(String, String, String)>,
    /// Whether a dry run of a pod came back gated, or why none could be made. `None` if no webhook is expected.
    pub webhook: Option<Result<bool, String>>,
    /// `None` if that cannot be read.
    pub has_webhook_configuration: Option<bool>,
}

impl Installed {
    pub fn new(settings: &Settings, gate: bool, guest: &str, config: &str) -> Self {
        Self {
            grace_millis: settings.grace.as_millis().try_into().unwrap_or(u64::MAX),
            scheduler_names: settings.scheduler_names.clone(),
            disabled: settings.disabled.iter().map(ToString::to_string).collect(),
            redirect: settings.redirect,
            protect_snapshots: settings.protects_snapshots,
            gate,
            guest: guest.into(),
            guest_config: (config.len() <= MAX_CONFIG).then(|| config.into()),
            ..Self::default()
        }
    }

    pub fn settings(&self) -> Settings {
        Settings {
            grace: Duration::from_millis(self.grace_millis),
            scheduler_names: self.scheduler_names.clone(),
            disabled: self.disabled.iter().filter_map(|name| name.parse().ok()).collect(),
            redirect: self.redirect,
            protects_snapshots: self.protect_snapshots,
        }
    }

    /// Whether both would give the same answers.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let Self { lease, has_stopped, webhook, health, .. } = self.clone();
        *self == Self { lease, has_stopped, webhook, health, ..other.clone() }
    }
}
