//! The answer as data. Its JSON is a public format, described in `docs/explain.md`.

use std::collections::BTreeSet;

use berth_core::{Effect, Link};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PodVerdict {
    Placeable,
    Unplaceable,
    /// No scheduler has anything left to do for it.
    Placed,
    /// It has a node, or one fits, but it will not run as things stand.
    Stuck,
    /// The guest failed, or something that it needs cannot be read.
    #[default]
    Unknown,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    pub verdict: PodVerdict,
    pub feasible: Vec<String>,
    pub selected: Option<String>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_message: Option<String>,
    /// What may go wrong even if the pod is placed.
    #[serde(rename = "warnings", skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    pub evidence: Vec<FindingReport>,
    pub notes: Vec<String>,
    pub unmodelled: Vec<String>,
    pub advice: Vec<String>,
    pub nodes: Vec<NodeReport>,
    #[serde(skip)]
    pub claims: BTreeSet<String>,
    /// One of its claims lacks its source's data, or is about to be bound without it.
    #[serde(skip)]
    pub lacks_data: bool,
    /// The guest's warnings, for standard error.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// No node was looked at, so each has the same reason.
    #[serde(skip)]
    pub held: bool,
}

#[derive(Serialize)]
pub struct FindingReport {
    pub chain: Vec<Link>,
    #[serde(serialize_with = "by_name")]
    pub effect: Effect,
    pub rule: String,
    pub place: String,
    /// The nodes that satisfy it, if it tells nodes apart.
    pub nodes: Option<Vec<String>>,
    #[serde(skip)]
    pub advice: String,
    /// The name of the claim that it is about.
    #[serde(skip)]
    pub claim: Option<String>,
    #[serde(skip)]
    pub is_copy: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    pub feasible: bool,
    pub reasons: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected_by: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin_score: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClaimVerdict {
    Bound,
    /// Nothing is known to be in its way.
    Pending,
    Stuck,
    Unknown,
}

#[derive(Serialize)]
pub struct ClaimReport {
    pub namespace: String,
    pub name: String,
    pub verdict: ClaimVerdict,
    pub message: String,
    /// Says that it lacks its source's data, or is about to be bound without it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub advice: Vec<String>,
    /// What the controller would do about the claim, or why it would not.
    pub controller: String,
    /// None of the pods that are explained mounts it.
    #[serde(skip)]
    pub stands_alone: bool,
}

pub fn effect_name(effect: &Effect) -> &'static str {
    match effect {
        Effect::Required(_) => "required",
        Effect::Preferred(..) => "preferred",
        Effect::Ignored | Effect::Unknown => "ignored",
        Effect::Held => "held",
    }
}

fn by_name<S: Serializer>(effect: &Effect, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(effect_name(effect))
}

/// The names of the claims that Berth keeps from the Available volumes.
pub(crate) fn copies(findings: &[FindingReport]) -> Vec<&str> {
    findings.iter().filter(|finding| finding.is_copy).filter_map(|finding| finding.claim.as_deref()).collect()
}
