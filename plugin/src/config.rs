//! The operator's configuration.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use berth_model::{SourceKind, excerpt};
use serde::Deserialize;

use crate::drivers::DriverTable;
use crate::rows::{Handle, Populator, Record};
use crate::yaml;

/// How strongly a source's place binds the pod, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Ignored,
    Preferred,
    Required,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::Preferred => "preferred",
            Self::Required => "required",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found =
            [Self::Required, Self::Preferred, Self::Ignored].into_iter().find(|mode| mode.name() == text.trim());
        found.ok_or_else(|| format!("\"{}\" is not required, preferred or ignored", excerpt(text, 40)))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Document {
    drivers: Option<BTreeMap<String, Modes>>,
    populators: Option<Vec<Populator>>,
    handles: Option<Vec<Handle>>,
    records: Option<Vec<Record>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Modes {
    clone: Option<Mode>,
    restore: Option<Mode>,
}

pub struct Config {
    drivers: BTreeMap<String, Modes>,
    pub(crate) table: DriverTable,
    /// In each of these, the operator's rows come before the built-in ones.
    pub(crate) populators: Vec<Populator>,
    pub(crate) handles: Vec<Handle>,
    pub(crate) records: Vec<Record>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Document = yaml::parse(text).map_err(|fault| format!("bad configuration: {fault}"))?;
        let built_in: Document = yaml::parse(include_str!("sources.yaml"))?;
        Ok(Self {
            drivers: document.drivers.unwrap_or_default(),
            table: DriverTable::built_in()?,
            populators: [document.populators, built_in.populators].into_iter().flatten().flatten().collect(),
            handles: [document.handles, built_in.handles].into_iter().flatten().flatten().collect(),
            records: [document.records, built_in.records].into_iter().flatten().flatten().collect(),
        })
    }

    pub(crate) fn mode(&self, driver: &str, kind: SourceKind) -> Option<Mode> {
        let modes = self.drivers.get(driver)?;
        match kind {
            SourceKind::Claim => modes.clone,
            SourceKind::Snapshot => modes.restore,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_yaml_and_json_alike() {
        for text in [
            "drivers:\n  a.example.com: {restore: ignored}",
            "{\n\t\"drivers\": {\"a.example.com\": {\"restore\": \"ignored\"}}}",
        ] {
            let config = Config::parse(text).unwrap();
            assert_eq!(config.mode("a.example.com", SourceKind::Snapshot), Some(Mode::Ignored));
            assert_eq!(config.mode("a.example.com", SourceKind::Claim), None);
        }
    }

    #[test]
    fn an_empty_document_sets_nothing() {
        for text in ["", "# nothing yet\n", "{}", "drivers:", "---\n"] {
            assert!(Config::parse(text).unwrap().drivers.is_empty(), "{text:?}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        for (text, fault) in [
            ("\ndriver: {}", "unknown field `driver`"),
            ("drivers:\n  a: {clone: always}", "drivers.a.clone: unknown variant `always`"),
            ("drivers:\n  a: {cloning: ignored}", "drivers.a.cloning"),
            ("populators: [{resource: Copy}]", "populators[0].resource: \"Copy\" is not a plural with its group"),
            ("populators: [{source: 'spec..name'}]", "populators[0].source"),
            ("populators: [{only: Pod}]", "populators[0].only"),
            ("handles: [{driver: a}]", "handles[0]: missing field `separator`"),
            ("records: [{label: a=b}]", "records[0].label"),
            ("records: [{scope: Global}]", "records[0].scope"),
            ("records: [{version: example.com/v1}]", "records[0].version"),
        ] {
            let error = Config::parse(text).err().unwrap();
            assert!(error.contains(fault), "{error}");
        }
    }
}
