//! What the costliest steps add to [`World::work`](crate::world::World::work). A unit is about a third of a microsecond.

use berth_cluster::{Cluster, Object};
use berth_model::{Claim, CsiNode, Node, Pod};

/// Every plugin's pre-filter, and then every claim on every node.
pub(crate) fn of_attempt(cluster: &Cluster, pod: &Object) -> usize {
    let nodes = cluster.all::<Node>().count() * (5 + claims(cluster, pod).count());
    let volumes: usize = claims(cluster, pod).map(|claim| of_search(cluster, claim)).sum();
    300 + of_plan(cluster, pod) + 10 * volumes + nodes + of_other_pods(cluster, pod)
}

/// The filters that go through other pods.
fn of_other_pods(cluster: &Cluster, pod: &Object) -> usize {
    let Some(Pod { spec, .. }) = pod.as_typed() else { return 0 };
    let terms = spec.affinity.iter().map(|to| to.pod_affinity.required.len() + to.pod_anti_affinity.required.len());
    let ports = spec.containers.iter().chain(&spec.init_containers).flat_map(|container| &container.ports);
    let limits = claims(cluster, pod).next().and(cluster.all::<CsiNode>().next()).map_or(0, |_| 4);
    let passes = terms.sum::<usize>()
        + spec.topology_spread_constraints.len()
        + ports.filter(|port| port.host_port > 0).count()
        + limits;
    let all = if passes == 0 { 0 } else { cluster.all::<Pod>().count() + cluster.all::<Node>().count() };
    passes * all + cluster.pods_with_anti_affinity().map(|other| other.required_anti_affinity().len()).sum::<usize>()
}

/// Reading a pod and its storage, as the guest does in pre-filter and in a hint.
pub(crate) fn of_plan(cluster: &Cluster, pod: &Object) -> usize {
    100 + pod.json().len() / 8 + 100 * claims(cluster, pod).count()
}

/// Going through the Available volumes for a claim.
pub(crate) fn of_search(cluster: &Cluster, claim: &Claim) -> usize {
    cluster.unclaimed_volumes(claim.class_name()).count()
}

fn claims<'a>(cluster: &'a Cluster, pod: &'a Object) -> impl Iterator<Item = &'a Claim> {
    let mounted = pod.as_typed().into_iter().flat_map(Pod::claims);
    mounted.filter_map(|mounted| cluster.get(&pod.metadata().namespace, &mounted.name))
}
