//! Makes a Berth guest from a list of rules.
//!
//! Implement [`Rule`], and name it in [`guest!`]. The SDK supplies the rest of the WIT: the state between hooks, the
//! events and their hints, the evidence for `berth explain`, and the constraints for the scheduling gate.
//!
//! ```
//! use berth_sdk::testing::FakeCluster;
//! use berth_sdk::{Cluster, Effect, Finding, Node, NodeKeys, Pod, Result, Rule};
//! use serde_json::json;
//!
//! /// Keeps a team's pods on the nodes that are annotated as that team's.
//! #[derive(Default)]
//! struct Team;
//!
//! impl Rule for Team {
//!     type Limit = String;
//!
//!     fn findings(&self, pod: &Pod, _: &mut Cluster) -> Result<Vec<Finding<String>>> {
//!         let Some(team) = pod.metadata.labels.get("team") else { return Ok(Vec::new()) };
//!         Ok(vec![Finding::new(Vec::new(), Effect::Required(team.into()), format!("the pod is team {team}'s"))])
//!     }
//!
//!     fn node_keys(_: &String) -> NodeKeys {
//!         NodeKeys::annotations(["example.com/team"])
//!     }
//!
//!     fn filter(team: &String, node: &Node) -> Option<&'static str> {
//!         (node.annotation("example.com/team") != Some(team)).then_some("node(s) belong to another team")
//!     }
//! }
//!
//! berth_sdk::guest!(Team);
//!
//! let cluster = FakeCluster::<Team>::new("")?
//!     .with(json!({"kind": "Node", "metadata": {"name": "n1"}}))
//!     .with(json!({"kind": "Node", "metadata": {"name": "n2", "annotations": {"example.com/team": "red"}}}));
//! assert_eq!(cluster.schedule(&json!({"metadata": {"labels": {"team": "red"}}}))?.nodes, ["n2"]);
//! # Ok::<(), String>(())
//! ```
#![warn(missing_docs)]

mod assessment;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod bindings;
mod cluster;
mod config;
mod finding;
mod node;
mod pair;
mod plan;
mod pod;
mod resource;
mod rule;
mod subject;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod yaml;

pub use berth_model::{ClaimUser, Labels, Metadata, MountedClaim, NodeSet as Affinity, Operator, Requirement};
pub use cluster::Cluster;
pub use config::Config;
pub use finding::{Basis, Effect, Finding, Link};
pub use node::{Node, NodeKeys};
pub use pod::{Pod, Pods};
pub use resource::{Object, Resource};
pub use rule::Rule;
pub use subject::Subject;
pub use yaml::from_yaml;

/// An error says why a rule cannot tell, and the host's failure policy applies. It never means that an object is
/// missing.
pub type Result<T> = std::result::Result<T, String>;

/// Exports a guest that applies these rules, in this order. Call it once, in a `cdylib` crate.
#[macro_export]
macro_rules! guest {
    ($first:ty, $second:ty $(, $rest:ty)* $(,)?) => {
        $crate::guest!(($first, $second) $(, $rest)*);
    };
    ($rule:ty $(,)?) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Guest = $crate::bindings::Exports<$rule>;
            $crate::bindings::export!(Guest with_types_in $crate::bindings);
        };
        // Elsewhere the rules are only checked, so that their tests can run.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> $crate::Pods = || <$rule as $crate::Rule>::pods(&Default::default());
    };
}
