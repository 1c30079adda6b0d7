//! A claim that was bound to an Available volume, and so never got its source's data. It is reported, and left alone.

use berth_cluster::Cluster;
use berth_model::annotations::ALLOW_EXISTING_VOLUME;
use berth_model::{Claim, excerpt};

use crate::case::Case;
use crate::{Decision, Diagnosis};

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    if let Some(Diagnosis { cause, advice, .. }) = unfilled(case.cluster, case.claim).filter(|_| !case.is_pending()) {
        decision.events.push(case.warning("BoundWithoutSource", &format!("The claim {cause}. {advice}")));
    }
}

/// Says that the claim lacks its source's data, or is about to be bound without it.
pub fn unfilled(cluster: &Cluster, claim: &Claim) -> Option<Diagnosis> {
    let source = claim.data_source().filter(|_| !claim.metadata.is_being_deleted())?;
    let (tense, volume) = match cluster.bound_without_source(claim) {
        Some(volume) => ("was", &volume.metadata.name),
        None => ("will be", &cluster.binds_without_source(claim)?.metadata.name),
    };
    let source = excerpt(&format!("{} {}", source.kind, source.name), 150);
    Diagnosis::new(
        format!("{tense} bound to the existing volume {volume}, and not filled from {source}"),
        format!(
            "If that volume is the one you meant, annotate the claim with {ALLOW_EXISTING_VOLUME}=true. Otherwise keep \
             the source, and make a new claim from it in a WaitForFirstConsumer class, for a pod that Berth places. \
             Deleting this claim loses what is on its volume, unless you first set the volume's \
             persistentVolumeReclaimPolicy to Retain"
        ),
    )
}
