//! Only which nodes are feasible. With no reasons or scores to give, it can skip most nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_core::{Attempt, CallError, Detail, Guest, Verdict};
use berth_model::{Node, Pod};

use crate::matching::Offers;
use crate::stock::placed::Placed;
use crate::stock::{Assumptions, NodeInfo, Stock, affinity};

/// The first nodes by name, up to `most`, that [`evaluate`](crate::evaluate) would find feasible if the pod had no
/// gates, and its claims of these names were waiting for a node.
pub fn feasible_if_released<'a>(
    cluster: &'a Arc<Cluster>,
    guest: Option<&dyn Guest>,
    object: &Object,
    released: &[&str],
    most: usize,
) -> Result<Vec<&'a str>, CallError> {
    let Some(pod) = object.as_typed::<Pod>() else { return Ok(Vec::new()) };
    let (offers, assumptions) =
        (Offers::new(cluster), Assumptions { released, has_room: false, skips_pod_filters: true });
    let Ok(mut stock) = Stock::pre_filter(Placed { cluster, usage: None }, &offers, pod, assumptions) else {
        return Ok(Vec::new());
    };
    let guest = guest.filter(|guest| guest.declarations().concern(pod));
    let attempt =
        guest.map(|guest| guest.pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone())).transpose()?;
    stock.always_provision(attempt.iter().flat_map(Attempt::copies));
    let named: Option<BTreeSet<&str>> = match attempt.as_ref().map(|attempt| &attempt.verdict) {
        Some(Verdict::Hold(_)) => return Ok(Vec::new()),
        Some(Verdict::Proceed(plan)) => {
            plan.candidates.as_ref().map(|names| names.iter().map(String::as_str).collect())
        }
        _ => None,
    };
    let nodes: Box<dyn Iterator<Item = &Node>> =
        match named.or_else(|| stock.node_names.clone()).or_else(|| affinity::candidates(cluster, pod)) {
            Some(names) => Box::new(names.into_iter().filter_map(|name| cluster.get("", name))),
            None => Box::new(cluster.all()),
        };

    let mut fitting =
        nodes.filter(|node| stock.obstacles(&NodeInfo::new(cluster, node, None)).next().is_none()).peekable();
    let mut feasible = Vec::new();
    while feasible.len() < most && fitting.peek().is_some() {
        let next = fitting.by_ref().take(most - feasible.len());
        match guest.zip(attempt.as_ref()) {
            Some((guest, attempt)) => feasible.extend(attempt.accepted(guest, None, next)?),
            None => feasible.extend(next),
        }
    }
    Ok(feasible.into_iter().map(|node| node.metadata.name.as_str()).collect())
}
