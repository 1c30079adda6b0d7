//! The kubelet's own check of a pod that names its node.

use berth_cluster::Cluster;
use berth_model::{Node, Pod};

use crate::Obstacle;
use crate::stock::resources::Requests;
use crate::stock::usage::Load;
use crate::stock::{affinity, taints};

/// Why the kubelet will refuse a pod that it has not admitted yet. It takes such pods from the oldest on.
pub fn kubelet_refusal(cluster: &Cluster, node: &Node, pod: &Pod) -> Option<String> {
    let mut pods = Vec::from_iter(cluster.pods_on(&node.metadata.name).filter(|other| other.is_on_a_node()));
    pods.sort_by_key(|other| (other.awaits_admission(), &other.metadata.creation_timestamp));
    let mut load = Load::default();
    for other in pods {
        let refusal = other.awaits_admission().then(|| refusal_beside(&load, node, other)).flatten();
        if std::ptr::eq(other, pod) {
            return refusal;
        } else if refusal.is_none() {
            load.add_pod(other);
        }
    }
    None
}

fn refusal_beside(load: &Load, node: &Node, pod: &Pod) -> Option<String> {
    if !affinity::allows(pod, node) {
        return Some("the node does not match its nodeSelector or node affinity".into());
    }
    if let Some(taint) = taints::forbidding(pod, node).find(|taint| taint.effect == "NoExecute") {
        return Some(format!("it does not tolerate the taint {taint}"));
    }
    // A kubelet does not count a resource that its node does not list.
    let is_listed = |resource| node.allocatable().value(resource).is_some();
    Requests::of(pod).shortages(node, load).into_iter().find_map(|shortage| match shortage {
        Obstacle::Shortage { resource, .. } if is_listed(resource) => {
            Some(format!("the node has too little {resource} left"))
        }
        Obstacle::TooManyPods { .. } if is_listed("pods") => Some("the node has too many pods".into()),
        _ => None,
    })
}
