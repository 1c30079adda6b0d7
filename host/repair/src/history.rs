//! What the controller writes down on a claim, so that a restart or a new leader loses nothing.

use std::collections::BTreeMap;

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
    /// The revision of the class for which the claim was last touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retried_for: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) nodes: BTreeMap<String, Failures>,
}

/// How often a node failed the claim, and how things stood the last time.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Failures {
    pub(crate) count: u32,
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

    pub(crate) fn failures_on(&self, node: &str) -> u32 {
        self.nodes.get(node).map_or(0, |failures| failures.count)
    }

    pub(crate) fn count_failure(&mut self, node: &str) -> &mut Failures {
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(node) {
            let least = self.nodes.iter().min_by_key(|(_, failures)| failures.count).map(|(name, _)| name.clone());
            self.nodes.retain(|name, _| Some(name) != least.as_ref());
        }
        let failures = self.nodes.entry(node.into()).or_default();
        failures.count = failures.count.saturating_add(1);
        failures
    }

    pub(crate) fn note_freed(&mut self, time: Timestamp) {
        self.freed_at = self.freed_at.max(Some(time));
        self.pinned = None;
    }

    pub(crate) fn to_annotation(&self) -> Value {
        serde_json::to_string(self).ok().into()
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
