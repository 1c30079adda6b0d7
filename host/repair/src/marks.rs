//! The annotations that keep autoscalers from removing a node, and the record of which of them are Berth's.

use berth_core::Timestamp;
use berth_model::Node;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) const RECORD: &str = "berth.sched/protected";
const MARKS: [&str; 2] = ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
const VERSION: u32 = 1;

/// Why a node is needed. If there are several causes, the first in this order is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cause {
    Copy,
    Rule,
    Snapshot,
}

#[derive(PartialEq, Deserialize, Serialize)]
pub(crate) struct Record {
    version: u32,
    since: Timestamp,
    cause: Cause,
    /// The namespace of what needs the node.
    pub(crate) namespace: String,
    /// The marks that Berth set. Any other was there before.
    marks: Vec<String>,
}

impl Record {
    pub(crate) fn of(node: &Node) -> Option<Self> {
        serde_json::from_str::<Self>(node.metadata.annotations.get(RECORD)?)
            .ok()
            .filter(|record| record.version == VERSION)
    }
}

/// The annotations to write so that the node has both marks, or `None` if there is nothing to change.
pub(crate) fn marking(node: &Node, cause: Cause, namespace: &str, now: Timestamp) -> Option<Value> {
    let (old, annotations) = (Record::of(node), &node.metadata.annotations);
    let is_ours = |key: &&str| match annotations.get(key) {
        None => true,
        Some(value) => value == "true" && old.as_ref().is_some_and(|old| old.marks.iter().any(|mark| mark == key)),
    };
    let marks = Vec::from_iter(MARKS.into_iter().filter(is_ours).map(String::from));
    let since = old.as_ref().filter(|old| old.cause == cause).map_or(crate::time::whole_seconds(now), |old| old.since);
    let record = Record { version: VERSION, since, cause, namespace: namespace.into(), marks };
    let mut changes = Map::from_iter(
        record.marks.iter().filter(|key| annotations.get(key).is_none()).map(|key| (key.clone(), "true".into())),
    );
    if old.as_ref() != Some(&record) && (old.is_some() || !record.marks.is_empty()) {
        changes.insert(RECORD.into(), serde_json::to_string(&record).ok()?.into());
    }
    (!changes.is_empty()).then_some(changes.into())
}

/// The merge patch of the node's annotations that takes off Berth's own marks, or `None` if it has none.
pub fn unmarking(node: &Node) -> Option<Value> {
    let Record { marks, .. } = Record::of(node)?;
    let ours = MARKS
        .into_iter()
        .filter(|key| marks.iter().any(|mark| mark == key) && node.metadata.annotations.get(key) == Some("true"));
    Some(ours.chain([RECORD]).map(|key| (key, Value::Null)).collect())
}

/// `None` if Berth has not marked the node. Otherwise since when, unless it is for a snapshot, which may rightly be for ever.
pub fn protected_since(node: &Node) -> Option<Option<Timestamp>> {
    Record::of(node).map(|record| (record.cause != Cause::Snapshot).then_some(record.since))
}
