//! Every placement rule of Berth, for a guest to list beside its own: `berth_sdk::guest!(berth_rules::All, Mine)`.

mod annotation;
mod claims;
mod config;
mod drivers;
mod holder;
mod lookups;
mod resources;
mod rows;
mod source;
mod topology;

type Finding = berth_sdk::Finding<berth_model::NodeSet>;

pub use annotation::NodeAnnotations;
pub use claims::Claims;
pub use holder::Holders;

/// The rules of `berth.wasm`, with those that later versions add.
pub type All = (NodeAnnotations, (Claims, Holders));

/// Holds a pod until its user corrects the annotation. `fault` is worded to follow the key.
fn faulty_annotation<L>(key: &str, fault: &str) -> berth_sdk::Finding<L> {
    let reason = format!("the pod's annotation {key} {}", berth_model::excerpt(fault, 300));
    let advice = format!("Correct or remove {key} on the pod and in its template; it is then tried again.");
    berth_sdk::Finding::new(Vec::new(), berth_sdk::Effect::Held, reason).with_advice(advice)
}
