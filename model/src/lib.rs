//! The Kubernetes fields and rules that the guest and its hosts share.
//!
//! Each type holds only the fields that Berth reads, and takes `null` for an absent field.

#[macro_use]
mod fields;

pub mod annotations;
mod claim;
mod class;
mod device;
mod event;
mod host;
mod labels;
mod meta;
mod mounts;
mod node;
mod node_set;
mod pod;
mod quantity;
mod requests;
mod selector;
mod snapshot;
mod syntax;
mod text;
mod volume;

pub use claim::*;
pub use class::*;
pub use device::*;
pub use event::*;
pub use host::*;
pub use labels::*;
pub use meta::*;
pub use mounts::*;
pub use node::*;
pub use node_set::*;
pub use pod::*;
pub use quantity::*;
pub use requests::*;
pub use selector::*;
pub use snapshot::*;
pub use syntax::*;
pub use text::*;
pub use volume::*;
