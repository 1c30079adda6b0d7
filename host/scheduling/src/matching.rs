//! Which existing volume a claim gets on a node.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use berth_cluster::Cluster;
use berth_model::{Claim, ClaimSpec, Node, Volume, VolumeMismatch};

use crate::topology::ByTopology;

/// Bounds the memory, for when every claim asks for something else.
const OFFERS_KEPT: usize = 32;

/// The existing volume that the scheduler would give a claim that waits for a consumer on this node, ignoring
/// those named in `taken`. For several claims of a pod, ask for the smallest first.
pub fn matching_volume<'a>(cluster: &'a Cluster, claim: &'a Claim, node: &Node, taken: &[&str]) -> Option<&'a Volume> {
    Matcher::new(cluster, claim, Rc::new(Offer::new(cluster, claim))).on(node, taken)
}

/// What the Available volumes of its class have for a claim.
pub(crate) struct Offer<'a> {
    /// The volumes that fit, from the smallest up.
    fitting: ByTopology<'a>,
    pub(crate) has_fitting: bool,
    /// The names of the volumes that would fit but for their `volumeMode`.
    pub(crate) of_other_mode: Rc<[&'a str]>,
}

impl<'a> Offer<'a> {
    fn new(cluster: &'a Cluster, claim: &Claim) -> Self {
        let (mut fitting, mut of_other_mode) = (Vec::new(), Vec::new());
        for volume in cluster.unclaimed_volumes(claim.class_name()) {
            match volume.mismatch(claim) {
                None => fitting.push(volume),
                Some(VolumeMismatch::OtherVolumeMode) => of_other_mode.push(volume.metadata.name.as_str()),
                Some(_) => {}
            }
        }
        fitting.sort_by_cached_key(|volume| volume.size());
        Self {
            has_fitting: !fitting.is_empty(),
            fitting: ByTopology::new(fitting),
            of_other_mode: of_other_mode.into(),
        }
    }
}

/// The latest offers. Claims that ask for the same share one, so the volumes are not gone through for each.
pub(crate) struct Offers<'a> {
    cluster: &'a Cluster,
    latest: RefCell<VecDeque<(ClaimSpec, Rc<Offer<'a>>)>>,
}

impl<'a> Offers<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, latest: RefCell::default() }
    }

    /// Whether a claim that has neither a volume nor a node will get a new volume.
    pub(crate) fn is_provisioned(&self, claim: &Claim, copies: &[&str]) -> bool {
        copies.contains(&&*claim.metadata.name)
            || !self.to(claim).has_fitting && self.cluster.fitting_reserved_volumes(claim).next().is_none()
    }

    pub(crate) fn to(&self, claim: &Claim) -> Rc<Offer<'a>> {
        let storage_class_name = Some(claim.class_name().to_owned());
        let asked = ClaimSpec { storage_class_name, data_source: None, data_source_ref: None, ..claim.spec.clone() };
        let mut latest = self.latest.borrow_mut();
        let known = latest.iter().position(|(other, _)| *other == asked).and_then(|position| latest.remove(position));
        let offer = known.map_or_else(|| Rc::new(Offer::new(self.cluster, claim)), |(_, offer)| offer);
        latest.push_front((asked, offer.clone()));
        latest.truncate(OFFERS_KEPT);
        offer
    }
}

/// The volumes that fit one claim, wherever they are.
pub(crate) struct Matcher<'a> {
    reserved: Vec<&'a Volume>,
    available: Rc<Offer<'a>>,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(cluster: &'a Cluster, claim: &'a Claim, available: Rc<Offer<'a>>) -> Self {
        Self { reserved: cluster.fitting_reserved_volumes(claim).collect(), available }
    }

    pub(crate) fn on(&self, node: &Node, taken: &[&str]) -> Option<&'a Volume> {
        let labels = &node.metadata.labels;
        let is_left = |volume: &Volume| !taken.contains(&volume.metadata.name.as_str());
        match self.reserved.iter().copied().find(|volume| is_left(volume)) {
            // A volume that names the claim rules out the Available ones, even where it is out of reach.
            Some(reserved) => reserved.is_reachable_from(labels).then_some(reserved),
            None => self.available.fitting.first(labels, |volume| is_left(volume) && volume.is_reachable_from(labels)),
        }
    }
}
