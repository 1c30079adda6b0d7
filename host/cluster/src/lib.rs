//! A cluster's objects in memory, indexed as a guest declares.
//!
//! The runtime shares a cluster with the guest for the length of a call, so hosts keep it in an
//! `Arc` and change it through `Arc::make_mut`, which then copies nothing.

mod cluster;
mod guest;
mod index;
mod kind;
mod labelled;
mod object;
mod source;

pub use cluster::Cluster;
pub use guest::{has_annotation_for, is_concerned, node_actions, project};
pub use kind::{Kind, Typed};
pub use object::{Object, ObjectError};
pub use source::Mismatch;
