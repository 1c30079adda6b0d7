//! VolumeRestrictions, as far as it concerns ReadWriteOncePod claims.

use berth_model::{Claim, Pod};

use super::placed::Placed;
use crate::Obstacle;

pub(crate) const NAME: &str = "VolumeRestrictions";

/// It holds for every node.
pub(super) fn conflict<'a>(placed: Placed<'a>, pod: &Pod) -> Option<Obstacle<'a>> {
    let named = pod.claims().filter(|mounted| !mounted.ephemeral);
    let claims = named.filter_map(|mounted| placed.cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name));
    let mut exclusive = claims.filter(|claim| claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"));
    exclusive.find_map(|claim| Some(Obstacle::ClaimInUse { claim, user: placed.user_of(claim)? }))
}
