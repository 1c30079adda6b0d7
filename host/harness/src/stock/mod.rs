//! The stock plugins that are modelled, in their default order and with their default weights.

pub(crate) mod affinity;
pub(crate) mod binding;
pub(crate) mod resources;
pub(crate) mod taints;
pub(crate) mod usage;
pub(crate) mod zone;

use std::collections::BTreeSet;

use berth_cluster::Cluster;
use berth_model::{Node, Pod};

pub(crate) use self::usage::NodeInfo;
use crate::matching::Offers;
use crate::{Binding, Hold};

pub(crate) const SCHEDULING_GATES: &str = "SchedulingGates";
const MAX_SCORE: i64 = 100;

/// What the stock plugins work out for a pod before they look at nodes.
pub(crate) struct Stock<'a> {
    pod: &'a Pod,
    /// The only nodes that the pod's affinity allows, if it names them.
    pub(crate) node_names: Option<BTreeSet<&'a str>>,
    requests: resources::Requests<'a>,
    claims: binding::Claims<'a>,
    zones: zone::Zones<'a>,
}

impl<'a> Stock<'a> {
    pub(crate) fn pre_filter<'o: 'a>(
        cluster: &'a Cluster,
        offers: &Offers<'o>,
        pod: &'a Pod,
        released: &[&str],
    ) -> Result<Self, Hold> {
        let held_by = |plugin| move |reason| Hold { plugin, reason };
        Ok(Self {
            pod,
            node_names: affinity::named_nodes(pod).map_err(held_by(affinity::NAME))?,
            requests: resources::Requests::of(pod),
            claims: binding::Claims::of(cluster, offers, pod, released).map_err(held_by(binding::NAME))?,
            zones: zone::Zones::of(cluster, pod).map_err(held_by(zone::NAME))?,
        })
    }

    /// The first plugin to reject the node, with its reasons. See `evaluate_with_room` for `assumes_room`.
    pub(crate) fn filter(&self, info: &NodeInfo, assumes_room: bool) -> Option<(&'static str, Vec<String>)> {
        let (pod, node) = (self.pod, info.node);
        let unless = |passes: bool, plugin, reason: &str| (!passes).then(|| (plugin, vec![reason.to_owned()]));
        let with = |plugin, reasons: Vec<String>| (!reasons.is_empty()).then_some((plugin, reasons));
        let shortages = || if assumes_room { Vec::new() } else { self.requests.shortages(node, info.load()) };
        unless(assumes_room || taints::passes_cordon(pod, node), taints::CORDON_NAME, taints::CORDON_REASON)
            .or_else(|| unless(taints::tolerates(pod, node, assumes_room), taints::NAME, taints::REASON))
            .or_else(|| unless(affinity::allows(pod, node), affinity::NAME, affinity::REASON))
            .or_else(|| with(resources::NAME, shortages()))
            .or_else(|| with(binding::NAME, self.claims.place(node).err().unwrap_or_default()))
            .or_else(|| unless(self.zones.allow(node), zone::NAME, zone::REASON))
    }

    /// The weighted total of each feasible node.
    pub(crate) fn scores(&self, nodes: &[&NodeInfo]) -> Vec<i64> {
        let disliked = normalized(nodes.iter().map(|info| taints::disliked(self.pod, info.node)).collect());
        let preferred = normalized(nodes.iter().map(|info| affinity::preference(self.pod, info.node)).collect());
        let total = |(info, (disliked, preferred)): (&&NodeInfo, (i64, i64))| {
            3 * (MAX_SCORE - disliked) + 2 * preferred + self.requests.least_allocated(info)
        };
        nodes.iter().zip(disliked.zip(preferred)).map(total).collect()
    }

    pub(crate) fn bindings(&self, node: &Node) -> Vec<Binding> {
        self.claims.place(node).unwrap_or_default()
    }
}

/// Scales counts so that the highest is the top score.
fn normalized(counts: Vec<i64>) -> impl Iterator<Item = i64> {
    let highest = counts.iter().copied().fold(1, i64::max);
    counts.into_iter().map(move |count| count.saturating_mul(MAX_SCORE) / highest)
}
