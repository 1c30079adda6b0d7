//! A claim whose volume never got its source's data. It is reported, and left alone.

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
    let source = excerpt(&format!("{} {}", source.kind, source.name), 150);
    let (tense, volume) = match cluster.bound_without_source(claim) {
        Some(volume) => ("was", &volume.metadata.name),
        None if let Some(volume) = cluster.binds_without_source(claim) => ("will be", &volume.metadata.name),
        None => return of_provisioner(cluster, claim, &source),
    };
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

fn of_provisioner(cluster: &Cluster, claim: &Claim, source: &str) -> Option<Diagnosis> {
    let provisioner = excerpt(cluster.provisioner_without_copies(claim)?, 100);
    Diagnosis::new(
        format!(
            "is likely to start empty, and not be filled from {source}: its provisioner {provisioner} is no CSI \
             driver, and such provisioners usually ignore a claim's source"
        ),
        format!(
            "Keep the source, and keep the application stopped. Annotate the claim with {ALLOW_EXISTING_VOLUME}=true, \
             so that Berth disregards the source. Then copy the source's files into the claim, with a helper pod that \
             mounts both. A snapshot must first be restored in a class of its own driver"
        ),
    )
}
