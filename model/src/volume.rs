//! PersistentVolumes, and how they are matched to claims.

use crate::annotations::BETA_STORAGE_CLASS;
use crate::{Claim, Labels, Metadata, NodeSelector, ObjectReference, Present, Quantities, Quantity, VolumeMode};

pub const AVAILABLE: &str = "Available";

fields! {
    pub struct Volume {
        pub metadata: Metadata,
        pub spec: VolumeSpec,
        pub status: VolumeStatus,
    }

    pub struct VolumeSpec {
        pub storage_class_name: String,
        pub volume_mode: VolumeMode,
        pub volume_attributes_class_name: String,
        pub access_modes: Box<[String]>,
        pub capacity: Quantities,
        pub claim_ref: Option<ObjectReference>,
 pub persistent_volume_reclaim_policy: Box<str>,
        pub csi: Option<CsiSource>,
 pub host_path: Option<Present>,
        pub node_affinity: VolumeAffinity,
    }

    pub struct CsiSource {
        pub driver: String,
        pub volume_handle: String,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }

    pub struct VolumeStatus {
        pub phase: String,
    }
}

/// Why a volume cannot be bound to a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeMismatch {
    OtherClass,
    ClaimedByAnother,
    TooSmall,
    OtherAttributesClass,
    BeingDeleted,
    NotAvailable,
    NotSelected,
    MissingAccessMode,
    /// Reported only when nothing else is wrong.
    OtherVolumeMode,
}

impl Volume {
    pub fn class_name(&self) -> &str {
        self.metadata.annotations.get(BETA_STORAGE_CLASS).unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.value("storage").copied().unwrap_or_default()
    }

    pub fn is_reserved_for(&self, claim: &Claim) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|reference| reference.names(&claim.metadata))
    }

    pub fn is_reachable_from(&self, node_labels: &Labels) -> bool {
        let required = self.spec.node_affinity.required.as_ref();
        required.is_none_or(|selector| selector.matches(None, node_labels))
    }

    /// The stock rules of static matching, apart from node affinity. `None` means that it fits.
    pub fn mismatch(&self, claim: &Claim) -> Option<VolumeMismatch> {
        let (offered, wanted) = (&self.spec, &claim.spec);
        // A volume that names the claim is spared the checks that pick among Available ones.
        let is_open = !self.is_reserved_for(claim);
        let labels = &self.metadata.labels;
        let selected = wanted.selector.as_ref().is_none_or(|selector| selector.matches(labels));
        let accessible = wanted.access_modes.iter().all(|mode| offered.access_modes.contains(mode));
        let same_attributes = offered.volume_attributes_class_name == wanted.volume_attributes_class_name;
        [
            (self.class_name() != claim.class_name(), VolumeMismatch::OtherClass),
            (is_open && offered.claim_ref.is_some(), VolumeMismatch::ClaimedByAnother),
            (self.size() < claim.requested_size(), VolumeMismatch::TooSmall),
            (!same_attributes, VolumeMismatch::OtherAttributesClass),
            (self.metadata.is_being_deleted(), VolumeMismatch::BeingDeleted),
            (is_open && self.status.phase != AVAILABLE, VolumeMismatch::NotAvailable),
            (is_open && !selected, VolumeMismatch::NotSelected),
            (is_open && !accessible, VolumeMismatch::MissingAccessMode),
            (offered.volume_mode != wanted.volume_mode, VolumeMismatch::OtherVolumeMode),
        ]
        .into_iter()
        .find_map(|(applies, mismatch)| applies.then_some(mismatch))
    }
}
