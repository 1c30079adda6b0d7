//! NodeDeclaredFeatures, for the one feature that a pod can need with the default feature gates.

use berth_model::{Node, Pod};

use crate::Obstacle;

pub(crate) const NAME: &str = "NodeDeclaredFeatures";
const RESTART_ALL: &str = "RestartAllContainersOnContainerExits";

/// An API server from before 1.36 refuses such a pod, so the cluster's version need not be known.
pub(crate) fn missing(pod: &Pod, node: &Node) -> Option<Obstacle<'static>> {
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let mut rules = containers.flat_map(|container| &container.restart_policy_rules);
    let is_missing = rules.any(|rule| &*rule.action == "RestartAllContainers")
        && !node.status.declared_features.iter().any(|declared| &**declared == RESTART_ALL);
    is_missing.then_some(Obstacle::FeatureMissing(RESTART_ALL))
}
