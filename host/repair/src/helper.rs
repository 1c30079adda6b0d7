//! The claims through which volume populators, VolSync and CDI fill another claim. They may be in any namespace.

use berth_cluster::Cluster;
use berth_model::{Claim, qualified_name};

use crate::Decision;
use crate::case::Case;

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

/// CDI pins a pod to its helper's node. That pod stays behind when the helper is moved, and the copy is never finished.
pub(crate) fn warn_of_pinned_pod(case: &Case, decision: &mut Decision) {
    let Some(helper) = helper_of(case.cluster, case.claim) else { return };
    let Some(node) = helper.selected_node() else { return };
    for pod in case
        .of(helper)
        .pods()
        .filter(|pod| pod.is_on_a_node() && pod.spec.node_name != node && pod.status.phase != "Running")
    {
        let name = qualified_name(&pod.metadata.namespace, &pod.metadata.name);
        let what = format!(
            "the pod {name} is pinned to {}, but its claim {} is now on {node}. Delete that pod, which holds no data, \
             and the populator makes it anew",
            pod.spec.node_name, helper.metadata.name
        );
        decision.events.push(case.warning("HelperPodMisplaced", &format!("The claim cannot be filled: {what}")));
        decision.say(&format!("cannot finish the repair: {what}"));
    }
}
