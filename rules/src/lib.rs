//! Every placement rule of Berth, for a guest to list beside its own: `berth_sdk::guest!(berth_rules::All, Mine)`.

mod annotation;
mod claims;
mod config;
mod drivers;
mod free;
mod group;
mod limit;
mod lookups;
mod place;
mod pool;
mod resources;
mod rows;
mod source;
mod supply;
mod words;

pub use annotation::NodeAnnotations;
pub use claims::Claims;

/// The rules of `berth.wasm`, with those that later versions add.
pub type All = (NodeAnnotations, Claims);
