//! Which existing volume a claim gets on a node.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Volume};

use crate::topology::ByTopology;

/// The existing volume that the scheduler would give a delayed claim on this node, passing over
/// those named in `taken`. For several claims of a pod, ask for the smallest first.
pub fn matching_volume<'a>(cluster: &'a Cluster, claim: &'a Claim, node: &Node, taken: &[&str]) -> Option<&'a Volume> {
    Matcher::new(cluster, claim).on(node, taken)
}

/// The volumes that fit one claim, wherever they are.
pub(crate) struct Matcher<'a> {
    reserved: Vec<&'a Volume>,
    free: ByTopology<'a, Volume>,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(cluster: &'a Cluster, claim: &'a Claim) -> Self {
        let fits = |volume: &&Volume| volume.misfit(claim).is_none();
        let mut free: Vec<&Volume> = cluster.free_volumes(claim.class_name()).filter(fits).collect();
        free.sort_by_cached_key(|volume| volume.size());
        Self { reserved: cluster.volumes_reserved_for(claim).filter(fits).collect(), free: ByTopology::new(free) }
    }

    pub(crate) fn on(&self, node: &Node, taken: &[&str]) -> Option<&'a Volume> {
        let labels = &node.metadata.labels;
        let is_left = |volume: &Volume| !taken.contains(&volume.metadata.name.as_str());
        match self.reserved.iter().copied().find(|volume| is_left(volume)) {
            // A volume that names the claim rules out the free ones, even where it is out of reach.
            Some(reserved) => reserved.is_reachable_from(labels).then_some(reserved),
            None => self.free.first(labels, |volume| is_left(volume) && volume.is_reachable_from(labels)),
        }
    }
}
