//! The built-in driver table.

use berth_model::{Labels, SourceKind, excerpt};
use berth_sdk::from_yaml;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::Mode;
use crate::place::Place;

#[derive(Default)]
pub struct DriverTable(Vec<Driver>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Driver {
    name: Option<String>,
    topology_key: Option<String>,
    pub traits: Vec<Trait>,
    clone: Option<Mode>,
    restore: Option<Mode>,
    /// A StorageClass with one of these spans zones.
    clone_preferred_if: Vec<Parameter>,
    /// A VolumeSnapshotClass with this keeps its snapshots where their volume is.
    restore_required_if: Option<Parameter>,
    /// The label of a wider place, which no copy leaves even where its source's own place is only preferred.
    pub within: Option<String>,
    /// For the manual.
    #[serde(rename = "note")]
    _note: IgnoredAny,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trait {
    NodeLocal,
    /// The row follows from the driver's code, but its makers do not document it.
    Inferred,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameter {
    parameter: String,
    value: String,
}

impl Parameter {
    /// As the class writes it. Most of these drivers take parameters in any case.
    fn find_in(&self, parameters: &Labels) -> Option<String> {
        let (key, value) = parameters.iter().find(|(key, value)| {
            key.eq_ignore_ascii_case(&self.parameter)
                && !value.is_empty()
                && matches(&self.value.to_ascii_lowercase(), &value.to_ascii_lowercase())
        })?;
        Some(format!("{key}: {}", excerpt(value, 100)))
    }
}

impl DriverTable {
    pub fn built_in() -> Result<Self, String> {
        from_yaml(include_str!("drivers.yaml")).map(Self)
    }

    pub fn find(&self, name: &str, place: Option<&Place>) -> Option<&Driver> {
        let by_name = self.0.iter().find(|row| row.name.as_ref().is_some_and(|pattern| matches(pattern, name)));
        by_name.or_else(|| {
            self.0.iter().find(|row| {
                place.into_iter().flat_map(Place::label_keys).any(|key| row.topology_key.as_deref() == Some(key))
            })
        })
    }
}

impl Driver {
    pub fn reads_snapshot_class(&self) -> bool {
        self.restore_required_if.is_some()
    }

    /// The mode, and the parameter if that is what set it. The parameters are the StorageClass's for a clone, and
    /// the VolumeSnapshotClass's for a restore.
    pub fn mode(&self, kind: SourceKind, parameters: &Labels) -> Option<(Mode, Option<String>)> {
        let (usual, exceptions, exceptional) = match kind {
            SourceKind::Claim => (self.clone, self.clone_preferred_if.as_slice(), Mode::Preferred),
            SourceKind::Snapshot => (self.restore, self.restore_required_if.as_slice(), Mode::Required),
        };
        match exceptions.iter().find_map(|exception| exception.find_in(parameters)) {
            Some(parameter) => Some((exceptional, Some(parameter))),
            None => usual.map(|mode| (mode, None)),
        }
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == text, |suffix| text.ends_with(suffix))
}
