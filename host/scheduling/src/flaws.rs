//! Why a pod cannot start on a node that the scheduler accepts.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::Cluster;
use berth_model::{Claim, CsiDriver, CsiNode, Node, Pod, Quantity, Volume, describe_terms};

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
    /// The flaws that a node could have.
    needs: Vec<Flaw<'a>>,
}

impl<'a> Needs<'a> {
    /// `is_provisioned` says whether a claim without a volume or a node will get a new volume.
    pub fn of(cluster: &'a Cluster, pod: &'a Pod, is_provisioned: impl Fn(&Claim) -> bool) -> Self {
        let claims = Vec::from_iter(cluster.claims_of(pod));
        let mut needs = Self::of_claims(cluster, &claims, &[], is_provisioned);
        needs.needs.retain(|flaw| match flaw {
            Flaw::HeldElsewhere { holder, .. } => holder.metadata.name != pod.metadata.name,
            // The scheduler checks a single claim itself.
            Flaw::NoRoomForAll { class, .. } => {
                let open =
                    claims.iter().filter(|claim| claim.spec.volume_name.is_empty() && claim.selected_node().is_none());
                open.filter(|claim| claim.class_name() == *class).count() > 1
            }
            _ => true,
        });
        needs
    }

    /// The claims that `released` names count as having no node.
    pub(crate) fn of_claims(
        cluster: &'a Cluster,
        claims: &[&'a Claim],
        released: &[&str],
        is_provisioned: impl Fn(&Claim) -> bool,
    ) -> Self {
        let (mut needs, mut drivers, mut by_class) = (Vec::new(), BTreeSet::new(), BTreeMap::<_, Quantity>::new());
        let claims = BTreeMap::from_iter(claims.iter().map(|claim| (&claim.metadata.name, *claim)));
        for claim in claims.into_values() {
            if let Some(volume) = cluster.get::<Volume>("", &claim.spec.volume_name) {
                let mut terms = volume.spec.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
                needs.extend(
                    terms.any(|term| !term.match_fields.is_empty()).then_some(Flaw::OutsideMatchFields(volume)),
                );
                needs.extend(cluster.holder_of(claim).map(|holder| Flaw::HeldElsewhere { claim, holder }));
                drivers.extend(
                    cluster.driver_of(claim).filter(|name| volume.spec.csi.is_some() || is_csi_driver(cluster, name)),
                );
            } else if claim.selected_node().is_some() || is_provisioned(claim) {
                drivers.extend(cluster.driver_of(claim).filter(|name| is_csi_driver(cluster, name)));
                // The capacity that a driver reports may already count a claim that has its node.
                let lacks_node = claim.selected_node().is_none() || released.contains(&&*claim.metadata.name);
                if lacks_node && cluster.tracks_capacity(claim) {
                    let total = by_class.entry(claim.class_name()).or_default();
                    *total = total.saturating_add(claim.requested_size());
                }
            }
        }
        needs.extend(drivers.into_iter().map(Flaw::DriverMissing));
        needs.extend(by_class.into_iter().map(|(class, total)| Flaw::NoRoomForAll { class, total }));
        Self { cluster, needs }
    }

    /// Each flaw that some of the nodes have, with those nodes.
    pub fn unmet_on<'n>(&self, nodes: &[&'n Node]) -> Vec<(Flaw<'a>, Vec<&'n Node>)> {
        let having = |flaw: &Flaw<'a>| {
            (*flaw, Vec::from_iter(nodes.iter().copied().filter(|node| self.has(node, flaw, &|_| Quantity::default()))))
        };
        self.needs.iter().map(having).filter(|(_, nodes)| !nodes.is_empty()).collect()
    }

    /// The node's flaws, if others take what `taken` says of each class there.
    pub(crate) fn flaws_of(&self, node: &Node, taken: impl Fn(&str) -> Quantity) -> impl Iterator<Item = Flaw<'a>> {
        self.needs.iter().copied().filter(move |flaw| self.has(node, flaw, &taken))
    }

    fn has(&self, node: &Node, flaw: &Flaw, taken: &dyn Fn(&str) -> Quantity) -> bool {
        let (name, labels) = (&node.metadata.name, &node.metadata.labels);
        match *flaw {
            Flaw::DriverMissing(driver) => match self.cluster.get::<CsiNode>("", name) {
                Some(registered) => !registered.has_driver(driver),
                // Files often have CSINodes for some nodes only, or for none.
                None => self.cluster.runs_driver(driver),
            },
            Flaw::NoRoomForAll { class, total } => {
                let largest = self.cluster.pools_at(class, node).filter_map(|pool| pool.capacity).max();
                largest.is_some_and(|room| room < total.saturating_add(taken(class)))
            }
            Flaw::OutsideMatchFields(volume) => {
                volume.spec.node_affinity.required.as_ref().is_some_and(|it| !it.matches(Some(name), labels))
            }
            Flaw::HeldElsewhere { holder, .. } => holder.spec.node_name != *name,
        }
    }
}

/// Other provisioners need nothing on the node.
fn is_csi_driver(cluster: &Cluster, provisioner: &str) -> bool {
    cluster.get::<CsiDriver>("", provisioner).is_some() || cluster.runs_driver(provisioner)
}

impl std::fmt::Display for Flaw<'_> {
    /// Worded to follow the name of a node.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&match *self {
            Self::DriverMissing(driver) => format!("the CSINode there does not have the driver {driver}"),
            Self::NoRoomForAll { class, total } => {
                format!("class {class} has no room there for the pod's claims together, which ask for {total}")
            }
            Self::OutsideMatchFields(volume) => {
                let terms = volume.spec.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
                let fields =
                    describe_terms(&Vec::from_iter(terms.map(|term| &term.match_fields).filter(|it| !it.is_empty())));
                format!(
                    "the volume {} has the matchFields {fields}, which Kubernetes ignores, so the pod may start there \
                 without its data",
                    volume.metadata.name
                )
            }
            Self::HeldElsewhere { claim, holder } => format!(
                "claim {} is ReadWriteOnce, and pod {} uses it on node {}",
                claim.metadata.name, holder.metadata.name, holder.spec.node_name
            ),
        })
    }
}
