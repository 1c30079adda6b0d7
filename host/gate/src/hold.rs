//! The guest ignores a claim or class that is missing, as the scheduler holds such a pod anyway. A gate must not.

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, Node, Pod, StorageClass};

use crate::Kept;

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

pub(crate) fn lacks_class(cluster: &Cluster, claim: &Claim) -> bool {
    claim.spec.volume_name.is_empty() && cluster.class_of(claim).is_none()
}
