//! Compares a clone or a restore with its source.

use berth_model::{Claim, Snapshot, SourceKind};

use crate::Cluster;

impl Cluster {
    /// Why provisioners refuse this copy on every node, worded to follow the claim's name.
    /// A claim that states no size is not held to its source's.
    pub fn mismatch_with_source(&self, claim: &Claim) -> Option<String> {
        let source = claim.source()?;
        let (size, mode) = match source.kind {
            SourceKind::Snapshot => (self.get::<Snapshot>(source.namespace, source.name)?.status.restore_size?, None),
            SourceKind::Claim => {
                let origin = self.get::<Claim>(source.namespace, source.name)?;
                (origin.requested_size(), Some(origin.spec.volume_mode))
            }
        };
        let wanted_mode = claim.spec.volume_mode;
        if let Some(mode) = mode.filter(|mode| *mode != wanted_mode) {
            return Some(format!("has volumeMode {wanted_mode:?}, but its source has {mode:?}"));
        }
        let wanted_size = claim.spec.resources.requests.value("storage").filter(|wanted| **wanted < size)?;
        Some(format!("asks for {wanted_size}, but its source needs {size}"))
    }
}
