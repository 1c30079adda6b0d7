//! The question that [`decide`](crate::decide) takes, and its answer.

use std::collections::BTreeMap;
use std::fmt;

use berth_cluster::{NewEvent, Patch};
use berth_core::{Attempt, Namespaced, Repair, Timestamp};
use berth_model::{Metadata, printable};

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

impl Namespaced for Subject {
    fn namespace(&self) -> &str {
        if let Self::Claim { namespace, .. } = self { namespace } else { "" }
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
    /// Events that go with no write. Their text stays the same for as long as their cause does.
    pub events: Vec<NewEvent>,
    /// What the controller would do, or why it would not, in printable sentences.
    /// Empty if no repair has anything to do with the object.
    pub summary: String,
    /// When the answer may change though no object has.
    pub look_again: Option<Timestamp>,
    /// Why the claim is not taken off its node.
    pub(crate) refusal: Option<String>,
    /// The guest's answer for each claim that it was asked about. They tell the changes that the decision depends on.
    pub(crate) answers: BTreeMap<String, Attempt>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub repair: Repair,
    pub patch: Patch,
    pub recheck: Recheck,
    /// The Event to leave once the patch is in.
    pub event: NewEvent,
}

/// What the API server must confirm before a write, whose own precondition covers only the object that is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Recheck {
    Nothing,
    /// The claim's pods are still pinned to this node.
    Pin(String),
    /// No volume is being made for the claim on this node. The name is empty if the claim has no node.
    Release(String),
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
