//! Whether a claim gets a volume that exists, and so is never provisioned.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::{AVAILABLE, Claim, StorageClass, Volume};

use crate::declarations::{BY_CLAIM, BY_CLASS};
use crate::reader::{Reader, Result};

/// Answers for the unbound claims of one pod, and reads each class's free volumes at most once.
pub struct Supply<'a> {
    claims: &'a [Claim],
    /// By class, the names of the claims that get a free volume.
    served: BTreeMap<String, BTreeSet<&'a str>>,
}

impl<'a> Supply<'a> {
    pub fn new(claims: &'a [Claim]) -> Self {
        Self { claims, served: BTreeMap::new() }
    }

    pub fn why_not_provisioned(
        &mut self,
        claim: &Claim,
        class: &StorageClass,
        reader: &Reader,
    ) -> Result<Option<String>> {
        let class_name = &class.metadata.name;
        if !class.can_provision() {
            return Ok(Some(format!("class {class_name} has no provisioner")));
        }
        if let Some(volume) = reserved_volume(claim, reader)? {
            return Ok(Some(format!("volume {} is reserved for it", volume.metadata.name)));
        }
        if !looks_for_volume(claim) {
            return Ok(None);
        }
        if !self.served.contains_key(class_name) {
            self.served.insert(class_name.clone(), self.share_out(class_name, reader)?);
        }
        Ok(self.served[class_name].contains(&*claim.metadata.name).then(|| "an Available volume fits it".into()))
    }

    /// The scheduler serves a pod's smallest claim first, each with the smallest volume that is left.
    fn share_out(&self, class: &str, reader: &Reader) -> Result<BTreeSet<&'a str>> {
        let competes = |claim: &&Claim| claim.class_name() == class && looks_for_volume(claim);
        let mut claims: Vec<&Claim> = self.claims.iter().filter(competes).collect();
        claims.sort_by_key(|claim| claim.requested_size());

        let mut free = Vec::new();
        for volume in reader.find_unsorted::<Volume>(&BY_CLASS, &[class, AVAILABLE, ""])? {
            free.extend(Some(volume?).filter(|volume| claims.iter().any(|claim| volume.misfit(claim).is_none())));
            // For a lone claim, it does not matter which.
            if claims.len() == 1 && !free.is_empty() {
                break;
            }
        }
        free.sort_unstable_by(|a, b| (b.size(), &b.metadata.name).cmp(&(a.size(), &a.metadata.name)));

        let mut served = BTreeSet::new();
        for claim in claims {
            if let Some(smallest) = free.iter().rposition(|volume| volume.misfit(claim).is_none())
                && reserved_volume(claim, reader)?.is_none()
            {
                free.remove(smallest);
                served.insert(claim.metadata.name.as_str());
            }
        }
        Ok(served)
    }
}

/// Once a node is selected, the scheduler no longer looks for a free volume.
fn looks_for_volume(claim: &Claim) -> bool {
    claim.selected_node().is_none()
}

fn reserved_volume(claim: &Claim, reader: &Reader) -> Result<Option<Volume>> {
    let naming = reader.find::<Volume>(&BY_CLAIM, &[&claim.metadata.namespace, &claim.metadata.name])?;
    Ok(naming.into_iter().find(|volume| volume.is_reserved_for(claim)))
}
