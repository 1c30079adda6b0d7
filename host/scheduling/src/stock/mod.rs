//! The stock plugins that are modelled, in their default order and with their default weights.

pub(crate) mod affinity;
pub(crate) mod binding;
pub(crate) mod exclusive;
pub(crate) mod features;
pub(crate) mod placed;
pub(crate) mod pod_affinity;
pub(crate) mod ports;
pub(crate) mod resources;
pub(crate) mod spread;
pub(crate) mod taints;
pub(crate) mod usage;
pub(crate) mod volume_limits;
pub(crate) mod zone;

use std::collections::BTreeSet;

use berth_model::{Node, Pod};

use self::placed::Placed;
pub(crate) use self::usage::NodeInfo;
use crate::matching::Offers;
use crate::{Binding, Hold, Obstacle};

pub(crate) const SCHEDULING_GATES: &str = "SchedulingGates";
const MAX_SCORE: i64 = 100;

/// The position of each filter in the order in which they run.
const FILTERS: std::ops::Range<usize> = 0..12;
/// The filters that add up a node's pods, which takes far longer than the others.
const SUMMING: [usize; 2] = [4, 6];

/// What the stock plugins work out for a pod before they look at nodes.
pub(crate) struct Stock<'a> {
    pod: &'a Pod,
    /// The only nodes that the pod's affinity allows, if it names them.
    pub(crate) node_names: Option<BTreeSet<&'a str>>,
    requests: resources::Requests<'a>,
    claims: binding::Claims<'a>,
    zones: zone::Zones<'a>,
    ports: ports::Ports<'a>,
    exclusive: Option<Obstacle<'a>>,
    volumes: volume_limits::Volumes<'a>,
    spread: spread::Spread<'a>,
    affinity: pod_affinity::Domains<'a>,
}

impl<'a> Stock<'a> {
    /// The pod's claims that `released` names are taken to wait for a node, whatever they say.
    pub(crate) fn pre_filter(placed: Placed<'a>, pod: &'a Pod, released: &[&str]) -> Result<Self, Hold> {
        let (cluster, held_by) = (placed.cluster, |plugin| move |reason| Hold { plugin, reason });
        Ok(Self {
            pod,
            node_names: affinity::named_nodes(pod).map_err(held_by(affinity::NAME))?,
            requests: resources::Requests::in_cluster(cluster, pod),
            claims: binding::Claims::of(cluster, pod, released).map_err(held_by(binding::NAME))?,
            zones: zone::Zones::of(cluster, pod).map_err(held_by(zone::NAME))?,
            ports: ports::Ports::of(placed, pod),
            exclusive: exclusive::conflict(placed, pod),
            volumes: volume_limits::Volumes::of(placed, pod),
            spread: spread::Spread::of(placed, pod),
            affinity: pod_affinity::Domains::of(placed, pod),
        })
    }

    /// Lets the pod's unbound claims take existing volumes, apart from the copies of these names.
    pub(crate) fn offer_volumes<'o: 'a>(&mut self, offers: &Offers<'o>, copies: &[&str]) {
        self.claims.offer_volumes(offers, copies);
    }

    /// What each plugin finds against the node, in the order in which they run.
    pub(crate) fn obstacles(&self, info: &NodeInfo<'a>) -> impl Iterator<Item = Vec<Obstacle<'a>>> {
        FILTERS.map(|filter| self.run(filter, info)).filter(|found| !found.is_empty())
    }

    /// The same obstacles, with those that are slow to find last.
    pub(crate) fn obstacles_by_cost(&self, info: &NodeInfo<'a>) -> [impl Iterator<Item = Obstacle<'a>>; 2] {
        [false, true].map(move |sums| {
            FILTERS
                .filter(move |filter| SUMMING.contains(filter) == sums)
                .flat_map(move |filter| self.run(filter, info))
        })
    }

    fn run(&self, filter: usize, info: &NodeInfo<'a>) -> Vec<Obstacle<'a>> {
        let (pod, node) = (self.pod, info.node);
        match filter {
            0 => Vec::from_iter((!taints::passes_cordon(pod, node)).then_some(Obstacle::Cordon)),
            1 => taints::forbidding(pod, node).map(Obstacle::Taint).collect(),
            2 => affinity::obstacles(pod, node),
            3 => self.ports.conflicts(node),
            4 => self.requests.shortages(node, info.load()),
            5 => Vec::from_iter(self.exclusive.clone()),
            6 => self.volumes.obstacles(info),
            7 => self.claims.place(node).err().unwrap_or_default(),
            8 => Vec::from_iter(self.zones.conflict(node)),
            9 => self.spread.violations(node),
            10 => self.affinity.violations(node),
            _ => Vec::from_iter(features::missing(pod, node)),
        }
    }

    /// The first plugin to reject the node, with its reasons.
    pub(crate) fn filter(&self, info: &NodeInfo<'a>) -> Option<(&'static str, Vec<String>)> {
        let found = self.obstacles(info).next()?;
        let (plugin, first) = found.first()?.as_reported();
        // The others stop at their first.
        let gives_all = matches!(plugin, resources::NAME | binding::NAME);
        let more = found.iter().skip(1).filter(|_| gives_all).map(|obstacle| obstacle.as_reported().1);
        Some((plugin, [first].into_iter().chain(more).collect()))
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
