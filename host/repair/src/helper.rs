//! The claims through which volume populators and CDI fill another claim. They may be in any namespace.

use berth_cluster::Cluster;
use berth_model::Claim;

const PREFIXES: [&str; 2] = ["prime-", "tmp-pvc-"];

/// The names that a helper of the claim with this UID can have.
pub fn helper_claim_names(uid: &str) -> [String; 2] {
    PREFIXES.map(|prefix| format!("{prefix}{uid}"))
}

/// A claim through which this one is being filled.
pub(crate) fn helper_of<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Claim> {
    helper_claim_names(&claim.metadata.uid).iter().find_map(|name| cluster.claims_named(name).next())
}

/// The claim that this one is a helper of.
pub(crate) fn helped_by<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Claim> {
    cluster.claim_with_uid(PREFIXES.iter().find_map(|prefix| claim.metadata.name.strip_prefix(prefix))?)
}
