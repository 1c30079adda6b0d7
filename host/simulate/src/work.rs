//! What the costliest steps add to [`World::work`](crate::world::World::work). A unit is about a third of a microsecond.

use berth_cluster::{Cluster, Object};
use berth_model::{Claim, Node, Pod};

/// Every plugin's pre-filter, and then every claim on every node.
pub(crate) fn of_attempt(cluster: &Cluster, pod: &Object) -> usize {
    let pools: usize = claims(cluster, pod).map(|claim| cluster.capacities(claim.class_name()).count()).sum();
    let nodes = cluster.all::<Node>().count() * (5 + claims(cluster, pod).count());
    300 + of_plan(cluster, pod) + nodes + 10 * pools + 100 * cluster.averse_pods().count()
}

/// Reading a pod and its storage, as the guest does in pre-filter and in a hint.
pub(crate) fn of_plan(cluster: &Cluster, pod: &Object) -> usize {
    let storage: usize = claims(cluster, pod).map(|claim| 100 + 30 * of_search(cluster, claim)).sum();
    100 + pod.json().len() / 8 + storage
}

/// Going through the free volumes for a claim.
pub(crate) fn of_search(cluster: &Cluster, claim: &Claim) -> usize {
    cluster.free_volumes(claim.class_name()).count()
}

fn claims<'a>(cluster: &'a Cluster, pod: &'a Object) -> impl Iterator<Item = &'a Claim> {
    let mounted = pod.as_typed().into_iter().flat_map(Pod::claims);
    mounted.filter_map(|mounted| cluster.get(&pod.metadata().namespace, &mounted.name))
}
