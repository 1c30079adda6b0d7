//! What the controller writes down on a claim, so that a restart or a new leader loses nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_model::Claim;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const HISTORY: &str = "berth.sched/repair-history";

const VERSION: u32 = 1;
const MAX_NODES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct History {
    version: u32,
    /// Backups copy annotations, and another claim's history means nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
    /// When the claim last lost its node. Errors up to then say nothing of a later one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) freed_at: Option<Timestamp>,
    /// Counts the controller's own releases, which tells them from a provisioner's.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) releases: u32,
    /// The node that the controller selected, until it is known to have been taken away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pinned: Option<String>,
    /// How often the claim has been touched since `freed_at`, to wake its pod.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) wakes: u32,
    /// The node for which the driver said that a volume exists, in an Event that will expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) volume_on: Option<String>,
    /// The revision of the class for which the claim was last touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retried_for: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) nodes: BTreeMap<String, Failures>,
}

/// Each kind has its own count: hand-backs add up in minutes, and must not keep a pod off a node for hours.
#[derive(Clone, Copy)]
pub(crate) enum RejectionCause {
    HandedBack,
    GivenUp,
}

/// How often a node failed the claim, and how things stood the last time.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Failures {
    #[serde(rename = "count")]
    handed_back: u32,
    #[serde(skip_serializing_if = "is_zero")]
    given_up: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) class: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) capacity: Option<String>,
}

impl History {
    /// Empty if the annotation is absent, malformed, of another version or another claim's.
    pub(crate) fn of(claim: &Claim) -> Self {
        let uid = &claim.metadata.uid;
        let written = claim.metadata.annotations.get(HISTORY).and_then(|text| serde_json::from_str::<Self>(text).ok());
        written.filter(|history| history.version == VERSION && history.uid == *uid).unwrap_or_else(|| Self {
            version: VERSION,
            uid: uid.clone(),
            ..Self::default()
        })
    }

    /// How long to keep off the node after one more such failure. It doubles with each.
    pub(crate) fn backoff(&self, node: &str, cause: RejectionCause) -> Duration {
        let earlier = self.nodes.get(node);
        let (first, most, count) = match cause {
            RejectionCause::HandedBack => (30, 600, earlier.map_or(0, |earlier| earlier.handed_back)),
            // It outlasts `PATIENCE`, or two broken nodes would take turns and a third would never be tried.
            RejectionCause::GivenUp => (900, 7200, earlier.map_or(0, |earlier| earlier.given_up)),
        };
        Duration::from_secs(2_u64.saturating_pow(count).saturating_mul(first).min(most))
    }

    pub(crate) fn count_failure(&mut self, node: &str, cause: RejectionCause) -> &mut Failures {
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(node) {
            let least = self.nodes.iter().min_by_key(|(_, failures)| (failures.given_up, failures.handed_back));
            let least = least.map(|(name, _)| name.clone());
            self.nodes.retain(|name, _| Some(name) != least.as_ref());
        }
        let failures = self.nodes.entry(node.into()).or_default();
        let count = match cause {
            RejectionCause::HandedBack => &mut failures.handed_back,
            RejectionCause::GivenUp => &mut failures.given_up,
        };
        *count = count.saturating_add(1);
        failures
    }

    pub(crate) fn note_freed(&mut self, time: Timestamp) {
        self.freed_at = self.freed_at.max(Some(time));
        (self.pinned, self.volume_on, self.wakes) = (None, None, 0);
    }

    pub(crate) fn to_annotation(&self) -> Value {
        serde_json::to_string(self).ok().into()
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
