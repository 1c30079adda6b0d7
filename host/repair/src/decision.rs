//! The question that [`decide`](crate::decide) takes, and its answer.

use std::fmt;

use berth_cluster::{Kind, Typed};
use berth_model::{Metadata, printable};
use berth_runtime::Attempt;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Repair;

/// The bytes that Kubernetes allows an Event's note.
pub(crate) const MAX_MESSAGE: usize = 1024;
/// The longest name of a node. `selected-node` itself may hold any text.
pub const MAX_NAME: usize = 253;

/// An object that may need a repair.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Claim { namespace: String, name: String },
    Content { name: String },
}

impl Subject {
    pub fn claim(namespace: &str, name: &str) -> Self {
        Self::Claim { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of_claim(claim: &Metadata) -> Self {
        Self::claim(&claim.namespace, &claim.name)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Claim { namespace, name } => {
                write!(formatter, "PersistentVolumeClaim {}/{}", printable(namespace), printable(name))
            }
            Self::Content { name } => write!(formatter, "VolumeSnapshotContent {}", printable(name)),
        }
    }
}

#[derive(Debug, Default)]
pub struct Decision {
    /// The next write. Any further one is decided once the cluster shows this one.
    pub write: Option<Write>,
    /// Warning Events. Their text stays the same for as long as their cause does.
    pub warnings: Vec<Notice>,
    /// What the controller would do, or why it would not, in printable sentences.
    /// Empty if no repair has anything to do with the object.
    pub summary: String,
    /// When the answer may change though no object has.
    pub look_again: Option<Timestamp>,
    /// What the guest was asked, which tells the changes that its answers depend on.
    pub(crate) probes: Vec<Attempt>,
}

/// A JSON merge patch of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub repair: Repair,
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    /// The precondition. `patch` holds it too, unless it is empty.
    pub resource_version: String,
    pub patch: Value,
    /// The node that a pin ties the claim to, or that a release or a redirect frees it from.
    pub node: Option<String>,
    /// The Normal Event to leave once the patch is in.
    pub event: Notice,
}

/// An Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub reason: &'static str,
    /// Printable, and at most 1 KiB.
    pub message: String,
}

impl Notice {
    pub fn about<T: Typed>(object: &Metadata, reason: &'static str, message: &str) -> Self {
        let (namespace, name, uid) = (object.namespace.clone(), object.name.clone(), object.uid.clone());
        Self { kind: T::KIND, namespace, name, uid, reason, message: clip(message, MAX_MESSAGE) }
    }
}

impl Write {
    /// Sets annotations, and deletes those that are null.
    pub(crate) fn annotate<T: Typed>(repair: Repair, object: &Metadata, annotations: Value, event: Notice) -> Self {
        let Metadata { namespace, name, resource_version, .. } = object.clone();
        let mut patch = json!({"metadata": {"annotations": annotations}});
        if !resource_version.is_empty() {
            patch["metadata"]["resourceVersion"] = resource_version.as_str().into();
        }
        Self { repair, kind: T::KIND, namespace, name, resource_version, patch, node: None, event }
    }

    pub(crate) fn concerning(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }
}

impl Decision {
    /// Adds a sentence, given without "The controller" and its full stop.
    pub(crate) fn say(&mut self, predicate: &str) {
        let gap = if self.summary.is_empty() { "The controller " } else { " It " };
        self.summary += &format!("{gap}{}.", printable(predicate.trim_end_matches('.')));
    }

    pub(crate) fn propose(&mut self, write: Write, predicate: &str) {
        self.write.get_or_insert(write);
        self.say(predicate);
    }

    pub(crate) fn wake_at(&mut self, time: Timestamp) {
        self.look_again = Some(self.look_again.map_or(time, |earlier| earlier.min(time)));
    }
}

/// Printable text of at most `limit` bytes, which ends in `...` if it was cut.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let text = printable(text);
    if text.len() <= limit {
        return text.into_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}
