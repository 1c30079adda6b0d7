//! The built-in driver table.

use berth_model::{Labels, NodeSet, SourceKind, excerpt};
use berth_sdk::from_yaml;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::Mode;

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
    clone_exception: Option<Exception>,
    restore_exception: Option<Exception>,
    /// The label of a wider domain, which no copy leaves even where its source's own is only preferred.
    pub within: Option<String>,
    pub same_as_source: Option<SameAsSource>,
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

/// A class parameter that must be the same for a copy and its source, or the driver refuses the copy on every node.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SameAsSource {
    pub parameter: String,
    /// The key in a volume's `volumeAttributes` that repeats it.
    pub attribute: Option<String>,
}

impl SameAsSource {
    /// Empty if the class does not set it.
    pub fn value_in<'a>(&self, parameters: &'a Labels) -> &'a str {
        parameter(parameters, &self.parameter, "*").map_or("", |(_, value)| value)
    }
}

/// The mode that applies in place of the usual one if a class has one of these parameters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Exception {
    mode: Mode,
    #[serde(default)]
    class: Labels,
    #[serde(default)]
    snapshot_class: Labels,
    /// The parameters that set the number of replicas. Further replicas than the source has may go anywhere, so the
    /// exception does not apply if the class asks for those.
    #[serde(default)]
    replicas: Vec<String>,
}

/// What a row's exceptions depend on.
pub struct Circumstances<'a> {
    pub kind: SourceKind,
    /// The parameters of the copy's StorageClass.
    pub class: &'a Labels,
    /// The parameters of the snapshot's VolumeSnapshotClass.
    pub snapshot_class: &'a Labels,
    /// How many nodes have the source, if its topology lists them.
    pub source_nodes: Option<usize>,
}

impl Exception {
    /// The parameter that makes it apply, as the class writes it.
    fn cause(&self, found: &Circumstances) -> Option<String> {
        let stated = self.replicas.iter().find_map(|name| parameter(found.class, name, "*"));
        // A restore starts from one replica, however many its source has.
        let copied = found.source_nodes.filter(|_| found.kind == SourceKind::Claim).unwrap_or(1);
        if stated.is_some_and(|(_, count)| !count.parse().is_ok_and(|count: usize| count <= copied)) {
            return None;
        }
        let lists = [(&self.class, found.class), (&self.snapshot_class, found.snapshot_class)];
        let (key, value) = lists
            .iter()
            .find_map(|(wanted, given)| wanted.iter().find_map(|(name, value)| parameter(given, name, value)))?;
        Some(format!("{key}: {}", excerpt(value, 100)))
    }
}

/// Most of these drivers take parameters in any case.
fn parameter<'a>(parameters: &'a Labels, name: &str, pattern: &str) -> Option<(&'a str, &'a str)> {
    parameters.iter().find(|(key, value)| {
        key.eq_ignore_ascii_case(name)
            && !value.is_empty()
            && matches(&pattern.to_ascii_lowercase(), &value.to_ascii_lowercase())
    })
}

impl DriverTable {
    pub fn built_in() -> Result<Self, String> {
        from_yaml(include_str!("drivers.yaml")).map(Self)
    }

    pub fn find(&self, name: &str, source: Option<&NodeSet>) -> Option<&Driver> {
        let by_name = self.0.iter().find(|row| row.name.as_ref().is_some_and(|pattern| matches(pattern, name)));
        by_name.or_else(|| {
            self.0.iter().find(|row| {
                source.into_iter().flat_map(NodeSet::label_keys).any(|key| row.topology_key.as_deref() == Some(key))
            })
        })
    }

    /// Every parameter that some row reads.
    pub fn parameter_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for each in self.0.iter().flat_map(|row| row.clone_exception.iter().chain(&row.restore_exception)) {
            names.extend(each.class.iter().chain(each.snapshot_class.iter()).map(|(name, _)| name));
            names.extend(each.replicas.iter().map(String::as_str));
        }
        names.extend(self.0.iter().filter_map(|row| Some(row.same_as_source.as_ref()?.parameter.as_str())));
        names
    }

    /// Every key of `volumeAttributes` that some row reads.
    pub fn attribute_names(&self) -> Vec<&str> {
        self.0.iter().filter_map(|row| row.same_as_source.as_ref()?.attribute.as_deref()).collect()
    }
}

impl Driver {
    pub fn reads_snapshot_class(&self) -> bool {
        self.restore_exception.as_ref().is_some_and(|exception| !exception.snapshot_class.is_empty())
    }

    /// The mode, and the parameter if that is what set it.
    pub fn mode(&self, circumstances: &Circumstances) -> Option<(Mode, Option<String>)> {
        let (usual, exception) = match circumstances.kind {
            SourceKind::Claim => (self.clone, &self.clone_exception),
            SourceKind::Snapshot => (self.restore, &self.restore_exception),
        };
        let exceptional = exception.as_ref().and_then(|each| Some((each.mode, Some(each.cause(circumstances)?))));
        exceptional.or(usual.map(|mode| (mode, None)))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == text, |suffix| text.ends_with(suffix))
}
