//! Pods that have their node, and wait there for a volume.

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, Node, Pod, Volume};

use super::claims::{check_readable, mounted, unbound};
use super::report::{PodReport, Verdict};

pub fn is_waiting(cluster: &Cluster, pod: &Pod) -> bool {
    // A running pod has its volumes, whatever the input leaves out.
    pod.is_on_a_node()
        && !pod.metadata.is_being_deleted()
        && pod.status.phase != "Running"
        && pod.claims().next().is_some()
        && (check_readable(cluster, pod).is_err()
            || unbound(cluster, pod).next().is_some()
            || obstacle(cluster, pod).is_some())
}

/// For any pod that no scheduler will place. What is wrong with its unbound claims is added later.
pub fn judge(cluster: &Cluster, pod: &Pod) -> PodReport {
    if let Some((message, advice)) = pod.is_on_a_node().then(|| obstacle(cluster, pod)).flatten() {
        return PodReport { verdict: Verdict::Stuck, message, advice: vec![advice], ..PodReport::default() };
    }
    let selected = Some(pod.spec.node_name.clone()).filter(|node| !node.is_empty());
    PodReport { verdict: Verdict::Placed, feasible: Vec::from_iter(selected.clone()), selected, ..PodReport::default() }
}

/// What keeps the pod from starting on its node, and what to do about it.
fn obstacle(cluster: &Cluster, pod: &Pod) -> Option<(String, String)> {
    let (name, namespace) = (&pod.spec.node_name, &pod.metadata.namespace);
    let node = cluster.get::<Node>("", name);
    if node.is_some_and(Node::is_unreachable) {
        let advice =
            format!("Bring node {name} back. `berth audit --without {name}` says what can be restored without it.");
        return Some((format!("its node {name} is unreachable"), advice));
    }
    if pod.status.phase == "Running" {
        return None;
    }
    let is_missing = |claim: &String| cluster.get::<Claim>(namespace, claim).is_none();
    if let Some(claim) = pod.claims().map(|claim| claim.name).find(is_missing) {
        cluster.check_readable_in(&Claim::KIND.resource, namespace).ok()?;
        return Some((
            format!("claim {claim} does not exist"),
            format!("Create claim {claim}, or add it to the input."),
        ));
    }
    let Some(node) = node else {
        cluster.check_readable(&Node::KIND.resource).ok()?;
        let advice = "Recreate the pod without nodeName, or with that of a node that exists.";
        return Some((format!("its node {name} does not exist"), advice.into()));
    };
    mounted(cluster, pod).find_map(|claim| {
        let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
        let place =
            volume.spec.node_affinity.required.as_ref().filter(|_| !volume.is_reachable_from(&node.metadata.labels))?;
        let (volume, claim) = (&volume.metadata.name, &claim.metadata.name);
        Some((
            format!("its node {name} cannot reach the volume {volume} of claim {claim}, which is at {place}"),
            format!("Recreate the pod without nodeName, so that it is scheduled to {place}."),
        ))
    })
}
