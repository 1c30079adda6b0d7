//! A cluster's objects in memory, indexed as a guest declares.
//!
//! The runtime shares a cluster with the guest for the length of a call, so hosts keep it in an
//! `Arc` and change it through `Arc::make_mut`, which then copies nothing.

mod attachment;
pub mod cache;
mod choices;
mod cluster;
mod guest;
mod index;
mod kind;
mod labelled;
mod object;
mod pools;
pub mod rule_labels;
mod scrub;
mod source;
mod write;

pub use choices::leading_node;
pub use cluster::Cluster;
pub use guest::node_actions;
pub use kind::{Kind, Typed};
pub use object::{Object, ObjectError, StandIn};
pub use scrub::scrubbed;
pub use source::Mismatch;
pub use write::{EventType, MAX_MESSAGE, NewEvent, Patch, REPEAT_WARNINGS, clip};
