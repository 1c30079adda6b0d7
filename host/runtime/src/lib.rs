//! Runs a guest within limits.
//!
//! [`Plugin`] is the way in. The types that cross into the guest are documented in `wit/`.

mod attempt;
mod bindings;
mod budget;
mod bulk;
mod cache;
mod component;
mod declarations;
mod dependents;
mod engine;
mod error;
mod instance;
mod lookup;
mod plugin;

pub use attempt::{Attempt, ObjectChange};
pub use bindings::hooks::{
    Action, Chain, Concerns, Effect, Event, Hint, Index, Link, Node, NodeKeys, Plan, Probe, ResourceType, Verdict,
};
pub use budget::Budget;
pub use bulk::{Batch, Verdicts};
pub use cache::{default_cache_dir, private_dir, write_atomically};
pub use component::{INTERFACE_VERSION, digest, to_component};
pub use declarations::{NODES, PODS};
pub use dependents::Dependents;
pub use error::{CallError, Fault, Hook, LoadError};
pub use lookup::{Lookup, Unreadable};
pub use plugin::{Limits, Options, Plugin};

/// The types of `wit/gate`.
pub mod gate {
    pub use crate::bindings::gate::limits::{Limit, Nodes, Operator, Requirement};
}

/// Berth's own guest, built from `plugin/`.
pub static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.wasm"));
