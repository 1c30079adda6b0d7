//! The built-in driver table.

use berth_model::{Labels, SourceKind};
use serde::Deserialize;

use crate::config::Mode;
use crate::place::Place;
use crate::yaml;

pub struct DriverTable(Vec<Driver>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Driver {
    name: Option<String>,
    topology_key: Option<String>,
    pub traits: Vec<Trait>,
    clone: Option<Mode>,
    restore: Option<Mode>,
    clone_preferred_if: Option<Parameter>,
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

impl DriverTable {
    pub fn built_in() -> Result<Self, String> {
        yaml::parse(include_str!("drivers.yaml")).map(Self)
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
    /// The mode, and the class's parameter if that is what set it.
    pub fn mode(&self, kind: SourceKind, parameters: &Labels) -> Option<(Mode, Option<String>)> {
        if kind == SourceKind::Snapshot {
            return self.restore.map(|mode| (mode, None));
        }
        // These drivers take parameters in any case.
        let spanning = self.clone_preferred_if.as_ref().and_then(|wanted| {
            parameters.iter().find(|(key, value)| {
                key.eq_ignore_ascii_case(&wanted.parameter)
                    && matches(&wanted.value.to_ascii_lowercase(), &value.to_ascii_lowercase())
            })
        });
        match spanning {
            Some((key, value)) => Some((Mode::Preferred, Some(format!("{key}: {value}")))),
            None => self.clone.map(|mode| (mode, None)),
        }
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == text, |suffix| text.ends_with(suffix))
}
