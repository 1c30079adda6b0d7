//! What it would cost to lose one more node or zone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Quantity, RENAMED_LABELS, Volume, qualified_name, with_alias};

/// Something that can be lost as a whole.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Domain {
    Node(String),
    Zone(String),
}

impl Domain {
    /// The node and the zone that have all of these nodes. A zone's storage outlives its only node.
    pub(crate) fn holding_all(nodes: &[&Node], is_zonal: bool) -> Vec<Self> {
        let Some((first, others)) = nodes.split_first() else { return Vec::new() };
        let is_one = !is_zonal && others.iter().all(|other| other.metadata.name == first.metadata.name);
        let zone = zone_of(first).filter(|zone| others.iter().all(|other| zone_of(other) == Some(zone)));
        let node = is_one.then(|| Self::Node(first.metadata.name.clone()));
        node.into_iter().chain(zone.map(|zone| Self::Zone(zone.into()))).collect()
    }

    /// Its kind and its name.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Node(name) => ("node", name),
            Self::Zone(name) => ("zone", name),
        }
    }
}

fn zone_of(node: &Node) -> Option<&str> {
    let [(zone, _), _] = RENAMED_LABELS;
    with_alias(zone).find_map(|key| node.metadata.labels.get(key))
}

/// The fields are in the order of their weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// The claims that no remaining snapshot could bring back.
    pub without_snapshot: usize,
    pub size: Quantity,
    pub claims: usize,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.without_snapshot += other.without_snapshot;
        self.size = self.size.saturating_add(other.size);
        self.claims += other.claims;
    }
}

pub struct Risk {
    pub domain: Domain,
    pub cost: Cost,
    pub snapshots: usize,
    /// The costliest first.
    pub workloads: Vec<(String, Cost)>,
}

/// By domain, the number of snapshots and the cost to each workload.
#[derive(Default)]
pub(crate) struct Risks(BTreeMap<Domain, (usize, BTreeMap<String, Cost>)>);

impl Risks {
    pub(crate) fn add_snapshot(&mut self, domain: &Domain) {
        self.0.entry(domain.clone()).or_default().0 += 1;
    }

    pub(crate) fn add_claim(&mut self, cluster: &Cluster, domain: &Domain, claim: &Claim, has_snapshot: bool) {
        let cost = Cost { without_snapshot: usize::from(!has_snapshot), size: size_of(cluster, claim), claims: 1 };
        self.0.entry(domain.clone()).or_default().1.entry(workload_of(cluster, claim)).or_default().add(cost);
    }

    /// The costliest first.
    pub(crate) fn sorted(self) -> Vec<Risk> {
        let risk = |(domain, (snapshots, workloads)): (Domain, (usize, BTreeMap<String, Cost>))| {
            let (mut workloads, mut cost) = (Vec::from_iter(workloads), Cost::default());
            workloads.sort_by_key(|(_, cost)| Reverse(*cost));
            workloads.iter().for_each(|(_, own)| cost.add(*own));
            Risk { domain, cost, snapshots, workloads }
        };
        let mut risks = Vec::from_iter(self.0.into_iter().map(risk));
        risks.sort_by_key(|risk| Reverse((risk.cost, risk.snapshots)));
        risks
    }
}

pub(crate) fn size_of(cluster: &Cluster, claim: &Claim) -> Quantity {
    cluster.get("", &claim.spec.volume_name).map(Volume::size).unwrap_or_default().max(claim.requested_size())
}

/// Such as `StatefulSet shop/db`. A claim with no pod and no owner stands for itself.
pub(crate) fn workload_of(cluster: &Cluster, claim: &Claim) -> String {
    // A backup's Job mounts the claim too, but it is not what the data is for.
    let is_job = |owner: Option<(&str, &str)>| matches!(owner, Some(("Job" | "CronJob", _)));
    let pod =
        cluster.pods_using(claim).min_by_key(|pod| (pod.is_finished(), is_job(pod.metadata.controllers().last())));
    let (kind, object) = pod.map_or(("PersistentVolumeClaim", &claim.metadata), |pod| ("Pod", &pod.metadata));
    let (kind, name) = object.controllers().last().unwrap_or((kind, &object.name));
    format!("{kind} {}", qualified_name(&object.namespace, name))
}
