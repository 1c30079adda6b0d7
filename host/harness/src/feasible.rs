//! Only which nodes are feasible. With no reasons or scores to give, it can skip most nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Object, is_concerned, project};
use berth_model::{Node, Pod};
use berth_runtime::{CallError, Plugin, Verdict};

use crate::matching::Offers;
use crate::stock::placed::Placed;
use crate::stock::{Assumptions, NodeInfo, Stock, affinity};

/// The first nodes by name, up to `most`, that [`evaluate`](crate::evaluate) would find feasible if the pod had no
/// gates, and its claims of these names were waiting for a node.
pub fn feasible_if_released<'a>(
    cluster: &'a Arc<Cluster>,
    plugin: Option<&Plugin>,
    object: &Object,
    released: &[&str],
    most: usize,
) -> Result<Vec<&'a str>, CallError> {
    let Some(pod) = object.as_typed::<Pod>() else { return Ok(Vec::new()) };
    let (offers, assumptions) =
        (Offers::new(cluster), Assumptions { released, has_room: false, skips_pod_filters: true });
    let Ok(stock) = Stock::pre_filter(Placed { cluster, usage: None }, &offers, pod, assumptions) else {
        return Ok(Vec::new());
    };
    let plugin = plugin.filter(|plugin| is_concerned(plugin.concerns(), pod));
    let attempt = plugin.map(|plugin| plugin.pre_filter(object.json().as_bytes(), cluster.clone())).transpose()?;
    let named: Option<BTreeSet<&str>> = match attempt.as_ref().map(|attempt| attempt.verdict()) {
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

    let mut feasible = Vec::new();
    for node in nodes.filter(|node| stock.obstacles(&NodeInfo::new(cluster, node, None)).next().is_none()) {
        if let Some((plugin, attempt)) = plugin.zip(attempt.as_ref())
            && plugin.filter(attempt, &project(attempt.node_keys(), node))?.is_some()
        {
            continue;
        }
        feasible.push(node.metadata.name.as_str());
        if feasible.len() == most {
            break;
        }
    }
    Ok(feasible)
}
