//! What keeps a clone or a restore from getting its source's data.

use berth_model::annotations::{ALLOW_EXISTING_VOLUME, ALLOW_MODE_CHANGE, BOUND_BY_CONTROLLER};
use berth_model::{Claim, Metadata, Quantity, Snapshot, SnapshotContent, Source, SourceKind, Volume};

use crate::{Cluster, NewEvent, Typed};

/// Why provisioners refuse a copy on every node.
pub struct Mismatch {
    /// Worded to follow the claim's name.
    pub fault: String,
    /// What the claim would need.
    pub wanted: String,
}

impl Cluster {
    /// Whether the claim names a source, and does not ask for an existing volume in its place.
    pub fn needs_source(&self, claim: &Claim) -> bool {
        claim.data_source().is_some()
            && !claim.accepts_existing_volume(self.class_of(claim))
            && (!claim.spec.volume_name.is_empty() || self.fitting_reserved_volumes(claim).next().is_none())
    }

    /// The volume that Kubernetes chose for the claim from the Available ones, so that its source was never copied.
    pub fn bound_without_source(&self, claim: &Claim) -> Option<&Volume> {
        let was_matched = |object: &Metadata| object.annotations.get(BOUND_BY_CONTROLLER).is_some();
        let volume: &Volume = self.get("", &claim.spec.volume_name)?;
        // The provisioners within Kubernetes set that annotation too.
        let was_made_for_it = is_named_after(&volume.metadata.name, claim);
        let is_accidental = was_matched(&claim.metadata) && was_matched(&volume.metadata) && !was_made_for_it;
        (is_accidental && volume.is_reserved_for(claim) && self.needs_source(claim)).then_some(volume)
    }

    /// The Available volume that Kubernetes binds the claim to at once, before anything could copy its source.
    pub fn binds_without_source(&self, claim: &Claim) -> Option<&Volume> {
        let is_immediate = claim.spec.volume_name.is_empty() && !self.waits_for_consumer(claim);
        (is_immediate && self.needs_source(claim)).then(|| self.available_volume(claim))?
    }

    /// The claim's provisioner, if it makes or has made the volume and is no CSI driver. Kubernetes hands such a one
    /// the claim as it is, and those in common use never look at its source.
    pub fn provisioner_without_copies(&self, claim: &Claim) -> Option<&str> {
        let provisioner = &self.class_of(claim).filter(|_| self.needs_source(claim))?.provisioner;
        // No CSI driver's name has a slash. Kubernetes' own provisioners refuse a source, or pass it to a CSI driver.
        if !provisioner.contains('/') || provisioner.starts_with("kubernetes.io/") {
            return None;
        }
        let volume = &claim.spec.volume_name;
        (volume.is_empty() || is_named_after(volume, claim)).then_some(provisioner)
    }

    /// The Event for a copy that gets a node although an Available volume fits it.
    pub fn passed_over(&self, claim: &Claim) -> Option<NewEvent> {
        let volume = &self.any_available_volume(claim)?.metadata.name;
        let message = format!(
            "Passed over the Available volume {volume}, so that the claim is filled from its source. To ask for an \
             existing volume, use volumeName, claimRef or a selector, or annotate the claim with \
             {ALLOW_EXISTING_VOLUME}=true"
        );
        Some(NewEvent::normal::<Claim>(&claim.metadata, "VolumePassedOver", &message))
    }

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

/// Provisioners name a volume after the UID of its claim.
fn is_named_after(volume: &str, claim: &Claim) -> bool {
    !claim.metadata.uid.is_empty() && volume.contains(&claim.metadata.uid)
}
