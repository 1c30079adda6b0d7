//! NodeResourcesFit, with its default scoring strategy, LeastAllocated.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_cluster::Cluster;
use berth_model::{DeviceClass, Node, Pod, Quantity, pod_request, scaled};

use super::MAX_SCORE;
use super::usage::{Load, NO_LOAD, NodeInfo};
use crate::Obstacle;

pub(crate) const NAME: &str = "NodeResourcesFit";

/// Shortages of these are reported first, in this order.
const CORE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// The resources that are scored, with what a container that requests none counts as.
static SCORED: LazyLock<[(&str, Option<Quantity>); 2]> =
    LazyLock::new(|| [("cpu", "100m".parse().ok()), ("memory", "200Mi".parse().ok())]);

/// What a pod asks for. CPU is in thousandths.
#[derive(Debug)]
pub(crate) struct Requests<'a> {
    pub(super) amounts: BTreeMap<&'a str, i64>,
    /// In the order of [`SCORED`].
    pub(super) scored: [i64; 2],
    /// What a DeviceClass supplies on the nodes that have none of their own.
    pub(crate) from_devices: Vec<&'a str>,
}

impl<'a> Requests<'a> {
    pub(crate) fn of(pod: &'a Pod) -> Self {
        let scored = SCORED.map(|(name, unstated)| pod_request(&pod.spec, name, unstated));
        Self { amounts: pod.requests(), scored, from_devices: Vec::new() }
    }

    pub(crate) fn in_cluster(cluster: &Cluster, pod: &'a Pod) -> Self {
        let requests = Self::of(pod);
        let is_supplied = |name: &&str| cluster.all::<DeviceClass>().any(|class| class.supplies(name));
        Self { from_devices: requests.extended().filter(is_supplied).collect(), ..requests }
    }

    pub(crate) fn extended(&self) -> impl Iterator<Item = &'a str> {
        self.names().filter(|name| name.contains('/'))
    }

    pub(crate) fn amount(&self, name: &str) -> i64 {
        self.amounts.get(name).copied().unwrap_or(0)
    }

    /// The resources of which it asks for more than nothing.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        let others = self.amounts.keys().copied().filter(|name| !CORE.contains(name));
        CORE.into_iter().chain(others).filter(|name| self.amount(name) > 0)
    }

    /// Why this does not fit on the node beside `used`. Empty if it does.
    pub(crate) fn shortages(&self, node: &Node, used: &Load) -> Vec<Obstacle<'a>> {
        let limit = allocatable(node, "pods");
        let crowded = (used.pods >= limit.into()).then_some(Obstacle::TooManyPods { limit });
        let shortage = |resource: &'a str| {
            let (asked, total) = (i128::from(self.amount(resource)), i128::from(allocatable(node, resource)));
            let free = total - used.amount(resource);
            (asked > free && (total > 0 || !self.from_devices.contains(&resource))).then(|| {
                let [asked, free, allocatable] = [asked, free.max(0), total].map(|amount| unscaled(resource, amount));
                Obstacle::Shortage { resource, asked, free, allocatable }
            })
        };
        crowded.into_iter().chain(self.names().filter_map(shortage)).collect()
    }

    pub(crate) fn fits_when_empty(&self, node: &Node) -> bool {
        self.shortages(node, &NO_LOAD).is_empty()
    }

    /// The mean share of CPU and memory that would stay free.
    pub(crate) fn least_allocated(&self, info: &NodeInfo) -> i64 {
        let (mut sum, mut count) = (0, 0);
        for (position, (name, _)) in SCORED.iter().enumerate() {
            let total = i128::from(allocatable(info.node, name));
            if total > 0 {
                let taken = info.load().scored[position] + i128::from(self.scored[position]);
                sum += (total - taken).max(0) * i128::from(MAX_SCORE) / total;
                count += 1;
            }
        }
        i64::try_from(sum / count.max(1)).unwrap_or(MAX_SCORE)
    }
}

pub(crate) fn allocatable(node: &Node, name: &str) -> i64 {
    node.allocatable().value(name).map_or(0, |&quantity| scaled(name, quantity))
}

fn unscaled(name: &str, amount: i128) -> Quantity {
    Quantity::from_millis(if name == "cpu" { amount } else { amount * 1000 })
}
