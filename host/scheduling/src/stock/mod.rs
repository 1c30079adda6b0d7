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

/// What a cycle takes to be otherwise than the cluster shows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Assumptions<'a> {
    /// The pod has no gates, and its claims of these names wait for a node.
    pub(crate) released: &'a [&'a str],
    /// Each node is empty and uncordoned.
    pub(crate) has_room: bool,
    /// Other pods matter for their requests alone, and DeviceClasses not at all, as in the controller's cache.
    pub(crate) skips_pod_filters: bool,
}

/// What the stock plugins work out for a pod before they look at nodes.
pub(crate) struct Stock<'a> {
    pod: &'a Pod,
    has_room: bool,
    /// The only nodes that the pod's affinity allows, if it names them.
    pub(crate) node_names: Option<BTreeSet<&'a str>>,
    requests: resources::Requests<'a>,
    claims: binding::Claims<'a>,
    zones: zone::Zones<'a>,
    others: Option<PodFilters<'a>>,
}

/// The filters that look at other pods.
struct PodFilters<'a> {
    ports: ports::Ports<'a>,
    exclusive: Option<Obstacle<'a>>,
    volumes: volume_limits::Volumes<'a>,
    spread: spread::Spread<'a>,
    affinity: pod_affinity::Domains<'a>,
}

impl<'a> Stock<'a> {
    pub(crate) fn pre_filter<'o: 'a>(
        placed: Placed<'a>,
        offers: &Offers<'o>,
        pod: &'a Pod,
        assumptions: Assumptions,
    ) -> Result<Self, Hold> {
        let (cluster, held_by) = (placed.cluster, |plugin| move |reason| Hold { plugin, reason });
        Ok(Self {
            pod,
            has_room: assumptions.has_room,
            node_names: affinity::named_nodes(pod).map_err(held_by(affinity::NAME))?,
            requests: match assumptions.skips_pod_filters {
                true => resources::Requests::of(pod),
                false => resources::Requests::in_cluster(cluster, pod),
            },
            claims: binding::Claims::of(cluster, offers, pod, assumptions.released).map_err(held_by(binding::NAME))?,
            zones: zone::Zones::of(cluster, pod).map_err(held_by(zone::NAME))?,
            others: (!assumptions.skips_pod_filters).then(|| PodFilters {
                ports: ports::Ports::of(placed, pod),
                exclusive: exclusive::conflict(placed, pod),
                volumes: volume_limits::Volumes::of(placed, pod),
                spread: spread::Spread::of(placed, pod),
                affinity: pod_affinity::Domains::of(placed, pod),
            }),
        })
    }

    /// Keeps the claims of these names from the Available volumes, as Berth does for copies.
    pub(crate) fn always_provision<'n>(&mut self, copies: impl Iterator<Item = &'n str>) {
        copies.for_each(|name| self.claims.always_provision(name));
    }

    /// What each plugin finds against the node, in the order in which they run.
    pub(crate) fn obstacles(&self, info: &NodeInfo<'a>) -> impl Iterator<Item = Vec<Obstacle<'a>>> {
        let (pod, node, others) = (self.pod, info.node, self.others.as_ref());
        let plugins = (0..).map_while(move |position| {
            Some(match (position, others) {
                (0, _) => {
                    Vec::from_iter((!self.has_room && !taints::passes_cordon(pod, node)).then_some(Obstacle::Cordon))
                }
                (1, _) => taints::forbidding(pod, node, self.has_room).map(Obstacle::Taint).collect(),
                (2, _) => affinity::obstacles(pod, node),
                (3, Some(others)) => others.ports.conflicts(node),
                (4, _) if !self.has_room => self.requests.shortages(node, info.load()),
                (5, Some(others)) => Vec::from_iter(others.exclusive.clone()),
                (6, Some(others)) => others.volumes.obstacles(info),
                (7, _) => self.claims.place(node).err().unwrap_or_default(),
                (8, _) => Vec::from_iter(self.zones.conflict(node)),
                (9, Some(others)) => others.spread.violations(node),
                (10, Some(others)) => others.affinity.violations(node),
                (11, _) => Vec::from_iter(features::missing(pod, node)),
                (..=11, _) => Vec::new(),
                _ => return None,
            })
        });
        plugins.filter(|found| !found.is_empty())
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
