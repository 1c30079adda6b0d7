//! Every placement rule of Berth, for a guest to list beside its own: `berth_sdk::guest!(berth_rules::All, Mine)`.

mod annotation;
mod claims;
mod config;
mod drivers;
mod lookups;
mod resources;
mod rows;
mod source;
mod topology;

type Finding = berth_sdk::Finding<berth_model::NodeSet>;

pub use annotation::NodeAnnotations;
pub use claims::Claims;

/// The rules of `berth.wasm`, with those that later versions add.
pub type All = (NodeAnnotations, Claims);
