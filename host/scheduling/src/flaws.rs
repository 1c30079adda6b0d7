//! Why a pod cannot start on a node that the scheduler accepts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::Cluster;
use berth_model::{Claim, CsiDriver, CsiNode, Node, Pod, Quantity, StorageCapacity, Volume};

use crate::topology::ByTopology;

#[derive(Clone, Copy)]
pub enum Flaw<'a> {
    /// The CSI driver of this name is not registered on the node.
    DriverMissing(&'a str),
    /// The scheduler checks each claim alone against the class's capacity.
    NoRoomForAll { class: &'a str, total: Quantity },
    /// The scheduler and the kubelet ignore a volume's `matchFields`.
    OutsideMatchFields(&'a Volume),
    /// The claim's volume is attached to the holder's node.
    HeldElsewhere { claim: &'a Claim, holder: &'a Pod },
}

/// What one pod needs of a node, beyond what the scheduler checks.
pub struct Needs<'a> {
    cluster: &'a Cluster,
    /// The flaws that a node could have. One about room comes with the class's pools, largest first.
    needs: Vec<(Flaw<'a>, Option<ByTopology<'a, StorageCapacity>>)>,
}

impl<'a> Needs<'a> {
    /// `is_provisioned` says whether a claim without a volume or a node will get a new volume.
    pub fn of(cluster: &'a Cluster, pod: &'a Pod, is_provisioned: impl Fn(&Claim) -> bool) -> Self {
        let (mut needs, mut drivers, mut by_class) = (Vec::new(), BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        let claims: BTreeMap<_, _> = cluster.claims_of(pod).map(|claim| (&claim.metadata.name, claim)).collect();
        for claim in claims.into_values() {
            if let Some(volume) = cluster.get::<Volume>("", &claim.spec.volume_name) {
                let mut terms = volume.spec.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
                needs.extend(
                    terms.any(|term| !term.match_fields.is_empty()).then_some(Flaw::OutsideMatchFields(volume)),
                );
                let holder = cluster.holder_of(claim).filter(|holder| holder.metadata.name != pod.metadata.name);
                needs.extend(holder.map(|holder| Flaw::HeldElsewhere { claim, holder }));
                drivers.extend(
                    cluster.driver_of(claim).filter(|name| volume.spec.csi.is_some() || is_csi_driver(cluster, name)),
                );
            } else if claim.selected_node().is_some() || is_provisioned(claim) {
                drivers.extend(cluster.driver_of(claim).filter(|name| is_csi_driver(cluster, name)));
                // The capacity that a driver reports may already count a claim that has its node.
                by_class
                    .entry(claim.class_name())
                    .or_default()
                    .extend(claim.selected_node().is_none().then_some(claim));
            }
        }
        needs.extend(drivers.into_iter().map(Flaw::DriverMissing));
        let together = by_class.into_iter().filter(|(_, claims)| claims.len() > 1).filter_map(|(class, claims)| {
            let total = claims.iter().map(|claim| claim.requested_size()).reduce(Quantity::saturating_add)?;
            let mut pools = Vec::from_iter(cluster.tracks_capacity(claims[0]).then(|| cluster.capacities(class))?);
            pools.sort_by_key(|pool| Reverse(pool.capacity));
            Some((Flaw::NoRoomForAll { class, total }, Some(ByTopology::new(pools))))
        });
        Self { cluster, needs: needs.into_iter().map(|flaw| (flaw, None)).chain(together).collect() }
    }

    /// Each flaw that some of the nodes have, with those nodes.
    pub fn unmet_on<'n>(&self, nodes: &[&'n Node]) -> Vec<(Flaw<'a>, Vec<&'n Node>)> {
        let having = |(flaw, pools): &(Flaw<'a>, Option<ByTopology<StorageCapacity>>)| {
            // Files often have CSINodes for some nodes only, or for none.
            let is_registered = matches!(flaw, Flaw::DriverMissing(driver) if runs_somewhere(self.cluster, driver));
            let has_it = |node: &&Node| {
                let (name, labels) = (&node.metadata.name, &node.metadata.labels);
                match *flaw {
                    Flaw::DriverMissing(driver) => {
                        self.cluster.get("", name).map_or(is_registered, |registered| !has_driver(registered, driver))
                    }
                    Flaw::NoRoomForAll { total, .. } => {
                        let largest =
                            pools.as_ref().and_then(|it| it.first(labels, |pool| pool.is_reachable_from(labels)));
                        largest.and_then(|pool| pool.capacity).is_some_and(|room| room < total)
                    }
                    Flaw::OutsideMatchFields(volume) => {
                        volume.spec.node_affinity.required.as_ref().is_some_and(|it| !it.matches(Some(name), labels))
                    }
                    Flaw::HeldElsewhere { holder, .. } => holder.spec.node_name != *name,
                }
            };
            (*flaw, Vec::from_iter(nodes.iter().copied().filter(has_it)))
        };
        self.needs.iter().map(having).filter(|(_, nodes)| !nodes.is_empty()).collect()
    }
}

fn has_driver(node: &CsiNode, name: &str) -> bool {
    node.spec.drivers.iter().any(|driver| driver.name == name)
}

fn runs_somewhere(cluster: &Cluster, driver: &str) -> bool {
    cluster.all().any(|node| has_driver(node, driver))
}

/// Other provisioners need nothing on the node.
fn is_csi_driver(cluster: &Cluster, provisioner: &str) -> bool {
    cluster.get::<CsiDriver>("", provisioner).is_some() || runs_somewhere(cluster, provisioner)
}
