//! What every host shares: a guest's declarations and findings, the traits to ask it, and the controller's settings.
//!
//! The types that cross into the guest are documented in `wit/`. Nothing here depends on how a guest is run.

mod attempt;
mod budget;
mod declarations;
mod dependents;
mod error;
mod fair_queue;
mod files;
mod finding;
mod guest;
mod installed;
mod lookup;
mod node_rule;
mod nodes;
mod settings;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

pub use attempt::{Attempt, Plan, Verdict};
pub use budget::{Budget, thread_time};
pub use declarations::{Action, Concerns, Declarations, Event, FieldPath, Index, NODES, PODS, ResourceType};
pub use dependents::Dependents;
pub use error::{CallError, Fault, Hook};
pub use fair_queue::{FairQueue, Namespaced};
pub use files::{default_cache_dir, digest, is_private, private_dir, write_atomically};
pub use finding::{Basis, Constraint, Effect, Evidence, Finding, Link};
pub use guest::{Detail, Guest, Question};
pub use installed::{Health, Installed, Origin, Survey};
pub use jiff::Timestamp;
pub use lookup::{Lookup, ObjectChange, Read, Unreadable};
pub use node_rule::NodeRule;
pub use nodes::{NodeBatch, NodeKeys, Rejections};
pub use settings::{Repair, Settings};

/// Times come from cluster objects and so may be anything. The sum stops at the last time that there is.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// When the object was created, if it says.
pub fn created(object: &berth_model::Metadata) -> Option<Timestamp> {
    object.creation_timestamp.as_deref()?.parse().ok()
}

/// Puts names in an order that depends on `seed`, and is the same in every replica.
pub fn shuffled(seed: &str, name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, name))
}
