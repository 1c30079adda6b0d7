//! One scheduling cycle of kube-scheduler: native models of its stock plugins, then the guest.
//!
//! An [`Evaluator`] judges pods against a cluster. A [`Chooser`] applies the same models for the controller.

mod admission;
mod chooser;
mod competing;
mod cycle;
mod evaluator;
mod fit;
mod flaws;
mod hints;
mod in_flight;
mod matching;
mod obstacle;
mod stock;
mod topology;
mod unmodelled;

pub use admission::kubelet_refusal;
pub use chooser::Chooser;
pub use competing::CompetingPods;
pub use cycle::{Binding, Cycle, Hold, NodeResult};
pub use evaluator::Evaluator;
pub use fit::{Fit, Fits, Premises};
pub use flaws::{Flaw, Needs};
pub use hints::stock_hint;
pub use matching::matching_volume;
pub use obstacle::{NO_VOLUME, Obstacle};
pub use stock::affinity::allows as affinity_allows;
pub use stock::binding::largest_volume;
pub use stock::pod_affinity::selects as term_selects;
pub use stock::taints::CORDON_TAINT;
pub use stock::usage::Usage;
pub use stock::zone::{reaches_volume, topology_of_volume};

/// The guest's name among the scheduler's plugins.
pub const GUEST: &str = "Berth";
