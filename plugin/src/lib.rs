//! Every placement decision of Berth.
//!
//! [`assess`] turns a pod into [`Finding`]s, each one limit with its evidence. [`Plan`] is what
//! remains of them for judging nodes. Only `bindings` knows about WebAssembly.

mod annotation;
mod assessment;
#[cfg(target_arch = "wasm32")]
mod bindings;
mod claims;
mod config;
mod declarations;
mod drivers;
mod finding;
mod place;
mod plan;
mod reader;
mod rows;
mod source;
mod supply;
mod yaml;

pub use assessment::{Assessment, assess};
pub use config::Config;
pub use declarations::{Action, Declared, events, resources};
pub use finding::{Effect, Finding, Link};
pub use plan::{Node, NodeKeys, Plan};
pub use reader::Cluster;
