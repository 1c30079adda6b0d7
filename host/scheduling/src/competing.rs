//! Waiting pods that have the same single node to go to, and cannot share it.

use std::collections::HashMap;

use berth_cluster::Cluster;
use berth_model::{Node, Pod};

use crate::stock::pod_affinity::selects;
use crate::stock::ports::share_a_port;

/// The pods that came first, by node.
#[derive(Default)]
pub struct CompetingPods(HashMap<String, Earlier>);

/// Two plain pods never compete, so they are not compared.
#[derive(Default)]
struct Earlier {
    /// With anti-affinity or a host port.
    constrained: Vec<Pod>,
    plain: Vec<Pod>,
}

impl CompetingPods {
    /// Gives the pod its only node, or else names the earlier pod that takes it, and what keeps the two apart.
    pub fn enter(&mut self, cluster: &Cluster, node: &Node, pod: &Pod) -> Option<(String, &'static str)> {
        let is_plain = pod.required_anti_affinity().is_empty() && pod.host_ports().next().is_none();
        let avoids = |owner: &Pod, other: &Pod| {
            let mut terms = owner.required_anti_affinity().iter();
            terms.any(|term| {
                node.metadata.labels.get(&term.topology_key).is_some() && selects(cluster, owner, term, other)
            })
        };
        let Earlier { constrained, plain } = self.0.entry(node.metadata.name.clone()).or_default();
        let competitor = constrained.iter().chain(if is_plain { &[] } else { &plain[..] }).find_map(|other| {
            let is_avoided = avoids(pod, other) || avoids(other, pod);
            let cause = is_avoided.then_some("anti-affinity").or(share_a_port(pod, other).then_some("host port"))?;
            Some((berth_model::qualified_name(&other.metadata.namespace, &other.metadata.name), cause))
        });
        let earlier = if is_plain { plain } else { constrained };
        earlier.extend(competitor.is_none().then(|| pod.clone()));
        competitor
    }
}
