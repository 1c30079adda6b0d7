//! A pod as a rule sees it, and which pods a rule is asked about.

use std::collections::BTreeSet;

use berth_model::PodVolume;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::resource::{Path, either_fields, path};
use crate::{Metadata, MountedClaim, Result};

/// A pod that waits for a node.
pub struct Pod<'a> {
    /// Its name, labels, annotations and owners.
    pub metadata: Metadata,
    /// Each claim that it mounts, once.
    pub claims: Vec<MountedClaim>,
    json: &'a [u8],
}

#[derive(Deserialize)]
struct Fields {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Default, Deserialize)]
struct Spec {
    volumes: Option<Vec<PodVolume>>,
}

impl<'a> Pod<'a> {
    pub(crate) fn new(json: &'a [u8]) -> Result<Self> {
        let Fields { metadata, spec } = decode(json)?;
        let Spec { volumes } = spec.unwrap_or_default();
        let mut seen = BTreeSet::new();
        let claims = volumes.iter().flatten().filter_map(|volume| volume.claim(&metadata.name));
        let claims = claims.filter(|claim| seen.insert(claim.clone())).collect();
        Ok(Self { metadata, claims, json })
    }

    /// Reads the whole pod as a type that has the fields which the rule needs. An absent field may be `null`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        decode(self.json)
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| format!("cannot read the pod: {error}"))
}

/// A set of pods.
#[derive(Default)]
pub struct Pods {
    pub(crate) all: bool,
    pub(crate) claims: bool,
    pub(crate) annotation_prefixes: Vec<String>,
    pub(crate) fields: Option<Vec<Path>>,
}

impl Pods {
    /// Every pod.
    pub fn all() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// The pods that mount a claim.
    pub fn with_claims() -> Self {
        Self { claims: true, ..Self::default() }
    }

    /// The pods with an annotation whose key starts so.
    pub fn with_annotation_prefix(prefix: &str) -> Self {
        Self { annotation_prefixes: vec![prefix.into()], ..Self::default() }
    }

    /// As [`Resource::with_fields`](crate::Resource::with_fields), for these pods. The annotations that have one of
    /// the set's prefixes need not be listed.
    pub fn with_fields(self, fields: &[&str]) -> Self {
        Self { fields: Some(fields.iter().copied().map(path).collect()), ..self }
    }

    /// The pods in either set.
    pub fn or(mut self, other: Self) -> Self {
        self.fields = either_fields(self.fields, other.fields);
        self.all |= other.all;
        self.claims |= other.claims;
        self.annotation_prefixes.extend(other.annotation_prefixes);
        self
    }

    pub(crate) fn include(&self, pod: &Pod) -> bool {
        let has_prefix = |key: &str| self.annotation_prefixes.iter().any(|prefix| key.starts_with(prefix.as_str()));
        self.all
            || self.claims && !pod.claims.is_empty()
            || pod.metadata.annotations.iter().any(|(key, _)| has_prefix(key))
    }
}
