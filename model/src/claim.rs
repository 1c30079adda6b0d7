//! PersistentVolumeClaims.

use serde::{Deserialize, Serialize};

use crate::annotations::{ALLOW_EXISTING_VOLUME, BETA_STORAGE_CLASS, BIND_COMPLETED, SELECTED_NODE};
use crate::{LabelSelector, Metadata, Quantity, Resources, SNAPSHOT_GROUP, StorageClass};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum VolumeMode {
    #[default]
    Filesystem,
    Block,
}

/// What a CSI provisioner copies. Any other data source is a populator's, which only the guest understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum SourceKind {
    #[serde(rename = "PersistentVolumeClaim")]
    Claim,
    #[serde(rename = "VolumeSnapshot")]
    Snapshot,
}

impl SourceKind {
    pub const ALL: [Self; 2] = [Self::Claim, Self::Snapshot];

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.kind() == kind)
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Claim => "",
            Self::Snapshot => SNAPSHOT_GROUP,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Claim => "PersistentVolumeClaim",
            Self::Snapshot => "VolumeSnapshot",
        }
    }
}

/// What a claim is cloned or restored from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source<'a> {
    pub kind: SourceKind,
    pub namespace: &'a str,
    pub name: &'a str,
}

fields! {
    pub struct Claim {
        pub metadata: Metadata,
        pub spec: ClaimSpec,
        pub status: ClaimStatus,
    }

    pub struct ClaimSpec {
        pub storage_class_name: Option<String>,
        pub volume_name: String,
        pub volume_mode: VolumeMode,
        pub volume_attributes_class_name: String,
        pub access_modes: Box<[String]>,
        pub resources: Resources,
        pub selector: Option<Box<LabelSelector>>,
        pub data_source: Option<Box<DataSource>>,
        pub data_source_ref: Option<Box<DataSource>>,
    }

    pub struct DataSource {
        pub api_group: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
    }

    pub struct ClaimStatus {
        pub phase: String,
    }
}

impl Claim {
    /// Empty if the claim has no class.
    pub fn class_name(&self) -> &str {
        let legacy = self.metadata.annotations.get(BETA_STORAGE_CLASS);
        legacy.or(self.spec.storage_class_name.as_deref()).unwrap_or_default()
    }

    /// Bound as the scheduler sees it. A claim that only names its volume is prebound.
    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotations.get(BIND_COMPLETED).is_some()
    }

    /// By the annotation or the phase. One is written just before the other, and a manifest often has only one.
    pub fn is_reported_bound(&self) -> bool {
        self.is_bound() || self.status.phase == "Bound" && !self.spec.volume_name.is_empty()
    }

    /// Whether it has no volume yet, and gets one only once a node is chosen. `class` is its own.
    pub fn waits_for_consumer(&self, class: &StorageClass) -> bool {
        self.spec.volume_name.is_empty() && class.waits_for_first_consumer()
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.metadata.annotations.get(SELECTED_NODE)
    }

    pub fn requested_size(&self) -> Quantity {
        self.spec.resources.requests.value("storage").copied().unwrap_or_default()
    }

    /// The data source as written, of any kind.
    pub fn data_source(&self) -> Option<&DataSource> {
        self.spec.data_source_ref.as_deref().or(self.spec.data_source.as_deref())
    }

    /// Whether its owner asks for an existing volume with a selector, or allows one. The source then plays no part.
    pub fn accepts_existing_volume(&self, class: Option<&StorageClass>) -> bool {
        let of_class = || class?.metadata.annotations.get(ALLOW_EXISTING_VOLUME);
        let allowed = self.metadata.annotations.get(ALLOW_EXISTING_VOLUME).or_else(of_class);
        self.spec.selector.is_some() || allowed.map(str::trim) == Some("true")
    }

    /// Whether Velero's data mover is restoring it. Velero adds a selector that keeps provisioners from making an empty
    /// volume, and later binds one that it has filled.
    pub fn awaits_velero(&self) -> bool {
        let is_marked = |selector: &LabelSelector| selector.match_labels.get("velero.io/dynamic-pv-restore").is_some();
        self.spec.volume_name.is_empty() && self.spec.selector.as_deref().is_some_and(is_marked)
    }

    /// Whether a populator fills it, and not the provisioner.
    pub fn is_populated(&self) -> bool {
        self.data_source().is_some() && self.source().is_none()
    }

    /// The data source, if it is a claim or a snapshot.
    pub fn source(&self) -> Option<Source<'_>> {
        let DataSource { api_group, kind, name, .. } = self.data_source()?;
        let kind = SourceKind::ALL.into_iter().find(|known| known.group() == api_group && known.kind() == kind)?;
        // The API server drops a namespace from `dataSource`.
        let elsewhere = self.spec.data_source_ref.as_ref().map(|source| &source.namespace);
        let namespace = elsewhere.filter(|namespace| !namespace.is_empty()).unwrap_or(&self.metadata.namespace);
        Some(Source { kind, namespace, name })
    }
}
