//! The claims through which volume populators and CDI fill another claim. They may be in any namespace.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use berth_cluster::Cluster;
use berth_model::{Claim, qualified_name};

const PREFIXES: [&str; 2] = ["prime-", "tmp-pvc-"];

/// The names that a helper of the claim with this UID can have.
pub fn helper_claim_names(uid: &str) -> [String; 2] {
    PREFIXES.map(|prefix| format!("{prefix}{uid}"))
}

/// The claim that this one is a helper of.
pub(crate) fn helped_by<'a>(cluster: &'a Cluster, claim: &Claim) -> Option<&'a Claim> {
    let uid = helped_uid(claim)?;
    cluster.all::<Claim>().find(|other| other.metadata.uid == uid)
}

/// Saves going through every claim for each decision. It is filled at its first use, and then follows the changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Helpers(OnceLock<BTreeSet<Entry>>);

/// The UID of the claim that is helped, and the helper's qualified name.
type Entry = (String, String);

impl Helpers {
    /// The qualified name of one of the claim's helpers.
    pub(crate) fn of(&self, cluster: &Cluster, claim: &Claim) -> Option<&str> {
        let entries = self.0.get_or_init(|| cluster.all().filter_map(entry).collect());
        let (uid, helper) = entries.range((claim.metadata.uid.clone(), String::new())..).next()?;
        (*uid == claim.metadata.uid).then_some(helper)
    }

    pub(crate) fn observe(&mut self, before: Option<&Claim>, after: Option<&Claim>) {
        let Some(entries) = self.0.get_mut() else { return };
        if let Some(old) = before.and_then(entry) {
            entries.remove(&old);
        }
        entries.extend(after.and_then(entry));
    }
}

fn entry(claim: &Claim) -> Option<Entry> {
    Some((helped_uid(claim)?.into(), qualified_name(&claim.metadata.namespace, &claim.metadata.name)))
}

fn helped_uid(claim: &Claim) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| claim.metadata.name.strip_prefix(prefix))
}
