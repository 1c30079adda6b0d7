//! A scenario as it is written. This is a stored format: keys may be added, but none changes its meaning.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::Time;

/// A key with nothing after it counts as absent.
pub(crate) type List<T> = Option<Vec<Spanned<T>>>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Document {
    /// Checked before the rest is read.
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    pub name: Option<String>,
    pub duration: Option<Time>,
    pub files: List<PathBuf>,
    pub objects: List<Value>,
    #[serde(default)]
    pub scheduler: SchedulerSettings,
    #[serde(default)]
    pub provisioner: ProvisionerSettings,
    /// A bare `controller:` must not pass for "off".
    #[serde(default, deserialize_with = "present")]
    pub controller: Option<ControllerSettings>,
    pub steps: List<Step>,
    pub expect: List<Expectation>,
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<ControllerSettings>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SchedulerSettings {
    pub attempt_time: Time,
    pub bind_timeout: Time,
    /// The cluster's own scheduler, beside a controller that has the guest.
    pub stock: bool,
}

impl Default for SchedulerSettings {
    fn default() -> Self {
        Self { attempt_time: Time::millis(10), bind_timeout: Time::seconds(600), stock: false }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ProvisionerSettings {
    pub delay: Time,
    /// The major version of external-provisioner.
    pub version: u8,
    pub topology_key: String,
    /// By source, the nodes that can copy it.
    pub data: BTreeMap<String, Spanned<Nodes>>,
    pub faults: List<Fault>,
}

impl Default for ProvisionerSettings {
    fn default() -> Self {
        let topology_key = berth_model::HOSTNAME_LABEL.into();
        Self { delay: Time::seconds(1), version: 5, topology_key, data: BTreeMap::new(), faults: None }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    pub claim: Option<String>,
    pub node: Option<Nodes>,
    #[serde(default)]
    pub from: Time,
    pub until: Option<Time>,
    pub times: Option<u32>,
    pub outcome: FaultOutcome,
    pub code: Option<Code>,
    /// The whole error, for one that has no code.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FaultOutcome {
    Fail,
    HandBack,
    Hang,
    Ignore,
}

/// gRPC's error codes, by the names that Events show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Code {
    Aborted,
    AlreadyExists,
    Canceled,
    DataLoss,
    DeadlineExceeded,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    OutOfRange,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    Unimplemented,
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ControllerSettings {
    pub grace: Option<Time>,
    pub scheduler_names: Vec<String>,
    pub disable: List<String>,
    pub redirect: bool,
    pub gate: bool,
    pub protect_snapshots: bool,
    pub down: List<Downtime>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Downtime {
    #[serde(default)]
    pub from: Time,
    pub until: Time,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub at: Time,
    pub apply: Option<Spanned<Value>>,
    pub patch: Option<String>,
    pub with: Option<Map<String, Value>>,
    pub delete: Option<String>,
    pub repeat: Option<u32>,
    pub every: Option<Time>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expectation {
    pub pod: Option<String>,
    pub claim: Option<String>,
    pub object: Option<String>,

    pub at: Option<Time>,
    pub by: Option<Time>,
    pub from: Option<Time>,
    pub until: Option<Time>,

    pub node: Option<Nodes>,
    pub pending: Option<Pending>,
    pub attempts: Option<u32>,
    pub bound: Option<bool>,
    pub volume: Option<String>,
    pub annotations: Option<BTreeMap<String, Option<String>>>,
    pub event: Option<ExpectedEvent>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a part of the reason")]
pub(crate) enum Pending {
    Is(bool),
    Because(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectedEvent {
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub count: Option<u32>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a node's name, a list of names, or `anywhere`")]
pub(crate) enum Nodes {
    One(String),
    Several(Vec<String>),
}

impl Nodes {
    /// None for `anywhere`.
    pub(crate) fn names(&self) -> Option<&[String]> {
        match self {
            Self::One(name) if name == "anywhere" => None,
            Self::One(name) => Some(std::slice::from_ref(name)),
            Self::Several(names) => Some(names),
        }
    }

    pub(crate) fn contains(&self, node: &str) -> bool {
        self.names().is_none_or(|names| names.iter().any(|name| name == node))
    }
}

/// The items of a list, each with its line.
pub(crate) fn items<T>(list: &List<T>) -> impl Iterator<Item = (u64, &T)> {
    list.iter().flatten().map(|item| (item.referenced.line(), &item.value))
}
