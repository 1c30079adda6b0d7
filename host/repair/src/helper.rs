//! The claims through which volume populators, VolSync and CDI fill another claim. They may be in any namespace.

use berth_cluster::Cluster;
use berth_model::Claim;

/// CDI restores a snapshot to this one, and then copies from it with a pod that the scheduler places.
const SCHEDULED: &str = "tmp-source-pvc-";
const PREFIXES: [&str; 4] = ["prime-", "vs-prime-", "tmp-pvc-", SCHEDULED];

/// The names that a helper of the claim with this UID can have.
pub fn helper_claim_names(uid: &str) -> [String; PREFIXES.len()] {
    PREFIXES.map(|prefix| format!("{prefix}{uid}"))
}

/// A claim through which this one is being filled.
pub(crate) fn helper_of<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Claim> {
    helper_claim_names(&claim.metadata.uid).iter().find_map(|name| cluster.claims_named(name).next())
}

/// The claim that this one is a helper of, unless a scheduler would choose a node for it again.
pub(crate) fn helped_by<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Claim> {
    if claim.metadata.name.starts_with(SCHEDULED) && cluster.pods_using(claim).any(|pod| pod.spec.node_name.is_empty())
    {
        return None;
    }
    cluster.claim_with_uid(PREFIXES.iter().find_map(|prefix| claim.metadata.name.strip_prefix(prefix))?)
}

pub(crate) fn has_helper_name(claim: &Claim) -> bool {
    PREFIXES.iter().any(|prefix| claim.metadata.name.starts_with(prefix))
}
