//! Compares a clone or a restore with its source.

use berth_model::{Claim, Quantity, Snapshot, SnapshotContent, Source, SourceKind};

use crate::{Cluster, Typed};

/// On a VolumeSnapshotContent.
const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";

/// Why provisioners refuse a copy on every node.
pub struct Mismatch {
    /// Worded to follow the claim's name.
    pub fault: String,
    /// What the claim would need.
    pub wanted: String,
}

impl Cluster {
    /// A claim that states no size is not held to its source's.
    pub fn mismatch_with_source(&self, claim: &Claim, source: Source) -> Option<Mismatch> {
        let (size, mode) = self.size_and_mode_of(source)?;
        let wanted_mode = format!("{:?}", claim.spec.volume_mode);
        if let Some(mode) = mode.filter(|mode| !mode.is_empty() && *mode != wanted_mode) {
            let fault = format!("has volumeMode {wanted_mode}, but its source has {mode}");
            return Some(Mismatch { fault, wanted: format!("volumeMode: {mode}") });
        }
        let asked = claim.spec.resources.requests.value("storage").filter(|asked| **asked < size)?;
        let fault = format!("asks for {asked}, but its source needs {size}");
        Some(Mismatch { fault, wanted: format!("a request of at least {size}") })
    }

    fn size_and_mode_of(&self, source: Source) -> Option<(Quantity, Option<String>)> {
        match source.kind {
            SourceKind::Snapshot => {
                let status = &self.get::<Snapshot>(source.namespace, source.name)?.status;
                let content = self.get::<SnapshotContent>("", &status.bound_volume_snapshot_content_name);
                let strict =
                    content.filter(|content| content.metadata.annotations.get(ALLOW_MODE_CHANGE) != Some("true"));
                Some((
                    status.restore_size.unwrap_or_default(),
                    strict.map(|content| content.spec.source_volume_mode.clone()),
                ))
            }
            SourceKind::Claim => {
                // The controller trims a bound claim's decoded fields, so read its JSON.
                let json = self.object(&Claim::KIND.resource, source.namespace, source.name)?.json();
                let origin: Claim = serde_json::from_str(json).ok()?;
                Some((origin.requested_size(), Some(format!("{:?}", origin.spec.volume_mode))))
            }
        }
    }
}
