//! The operator's configuration.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use berth_model::{SourceKind, StorageClass, excerpt};
use berth_sdk::{Cluster, Effect, from_yaml};
use serde::Deserialize;

use crate::drivers::DriverTable;
use crate::resources::BY_DRIVER;
use crate::rows::{Handle, Populator, Record};

/// How strongly the place of some data binds the pod, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Ignored,
    Preferred,
    Required,
}

impl Mode {
    /// A preference weighs as much as the heaviest annotation term can.
    pub(crate) fn effect<L>(self, limit: L) -> Effect<L> {
        match self {
            Self::Ignored => Effect::Ignored,
            Self::Preferred => Effect::Preferred { weight: 100, limit },
            Self::Required => Effect::Required(limit),
        }
    }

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
#[serde(deny_unknown_fields)]
struct BuiltIn {
    populators: Vec<Populator>,
    handles: Vec<Handle>,
    records: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
struct Modes {
    clone: Option<Mode>,
    restore: Option<Mode>,
}

#[derive(Default)]
pub struct Config {
    drivers: BTreeMap<String, Modes>,
    pub(crate) table: DriverTable,
    /// In each of these, the operator's rows come before the built-in ones.
    pub(crate) populators: Vec<Populator>,
    pub(crate) handles: Vec<Handle>,
    pub(crate) records: Vec<Record>,
}

impl Config {
    pub fn take_from(config: &mut berth_sdk::Config) -> Result<Self, String> {
        let BuiltIn { populators, handles, records } = from_yaml(include_str!("sources.yaml"))?;
        Ok(Self {
            drivers: config.take("drivers")?,
            table: DriverTable::built_in()?,
            populators: [config.take("populators")?, populators].into_iter().flatten().collect(),
            handles: [config.take("handles")?, handles].into_iter().flatten().collect(),
            records: [config.take("records")?, records].into_iter().flatten().collect(),
        })
    }

    /// A misspelt driver would otherwise leave the real one on its default, in silence.
    pub(crate) fn warn_of_unused_drivers(&self, cluster: &mut Cluster) {
        for driver in self.drivers.keys() {
            if cluster.find::<StorageClass>(BY_DRIVER, &[driver]).is_ok_and(|classes| classes.is_empty()) {
                let driver = excerpt(driver, 100);
                cluster
                    .warn(format!("the guest's configuration names the driver {driver}, which no StorageClass uses"));
            }
        }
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
    use berth_sdk::testing::FakeCluster;

    use crate::All;

    #[test]
    fn an_empty_document_is_accepted() {
        for text in ["", "# nothing yet\n", "{}", "drivers:", "---\n"] {
            assert_eq!(FakeCluster::<All>::new(text).err(), None, "{text:?}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_place() {
        for (text, fault) in [
            ("\ndriver: {}", "unknown field `driver`"),
            ("- drivers", "expected a mapping"),
            ("drivers: none", "drivers: invalid type"),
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
            let error = FakeCluster::<All>::new(text).err().unwrap();
            assert!(error.contains(fault), "{error}");
        }
    }
}
