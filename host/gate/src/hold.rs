//! What the guest leaves to a scheduler, which can try a pod again. A gate decides only once, so it must wait.

use berth_cluster::{Cluster, Typed};
use berth_core::Finding;
use berth_model::{Claim, Node, Pod, StorageClass};
use berth_scheduling::Fit;

use crate::Kept;
use crate::context::Context;

/// The guest ignores a claim or class that is missing.
pub(crate) fn check_claims(cluster: &Cluster, pod: &Pod) -> Result<(), Kept> {
    for kind in [Node::KIND, Claim::KIND, StorageClass::KIND] {
        cluster.check_readable(&kind.resource).map_err(Kept::Failure)?;
    }
    pod.claims().try_for_each(|mounted| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name);
        let claim = claim.filter(|claim| mounted.belongs_to(&pod.metadata, &claim.metadata));
        let problem = match claim {
            None => "is missing".into(),
            Some(claim) if claim.metadata.is_being_deleted() => "is being deleted".into(),
            Some(claim) if !lacks_class(cluster, claim) => return Ok(()),
            Some(claim) if claim.class_name().is_empty() => "has neither a volume nor a StorageClass".into(),
            Some(claim) => format!("is of the StorageClass {}, which is missing", claim.class_name()),
        };
        Err(Kept::Object(format!("claim {} {problem}", mounted.name)))
    })
}

/// A bound volume can move, as when its node is drained. Affinity to a node that will not take the pod would outlast
/// that.
pub(crate) fn check_bound_volumes(
    context @ &Context { cluster, guest, attempt, pod, .. }: &Context,
) -> Result<(), Kept> {
    for finding @ Finding { claim, .. } in context.findings() {
        let claim = claim.as_ref().and_then(|name| cluster.get::<Claim>(&pod.metadata.namespace, name));
        let Some((claim, constraint)) = claim.filter(|claim| claim.is_bound()).zip(finding.required()) else {
            continue;
        };
        let nodes = attempt.accepted(guest, Some(constraint), context.nodes())?;
        if nodes.iter().all(|node| context.fit(node) > Fit::WithRoom) {
            let name = &claim.metadata.name;
            context.check_fit_is_known().map_err(|_| {
                Kept::Object(format!("claim {name} ties the pod to a node, and its other claims are not ready"))
            })?;
            let place = constraint.nodes().map_or("a node".into(), ToString::to_string);
            return Err(Kept::Unfit(format!("claim {name} can be mounted only on {place}, which cannot take the pod")));
        }
    }
    Ok(())
}

pub(crate) fn lacks_class(cluster: &Cluster, claim: &Claim) -> bool {
    claim.spec.volume_name.is_empty() && cluster.class_of(claim).is_none()
}
