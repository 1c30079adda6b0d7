//! One scheduling cycle of kube-scheduler 1.34: native models of its stock plugins, then the guest.
//!
//! [`evaluate`] judges one pod. To judge many against the same cluster, keep a [`Harness`].

mod cycle;
mod harness;
mod hints;
mod matching;
mod stock;
mod topology;
mod unmodelled;

pub use cycle::{Binding, Cycle, Hold, NodeResult};
pub use harness::{Harness, evaluate, evaluate_released, evaluate_with_room};
pub use hints::stock_hint;
pub use matching::matching_volume;
pub use stock::affinity::allows as affinity_allows;
pub use stock::binding::NO_VOLUME;
pub use stock::resources::pod_requests;
pub use stock::usage::Usage;

/// The guest's name among the scheduler's plugins.
pub const GUEST: &str = "Berth";
