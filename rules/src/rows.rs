//! Populators, snapshot handles and drivers' records, as rows of data.

use berth_model::{DataSource, SourceKind, excerpt, parse_selector};
use serde::Deserialize;
use serde_json::Value;

/// Field names with dots between them.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub String);

/// The name of an API version or kind.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

/// A resource with its group, as kubectl writes it.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct ResourceName(pub String);

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Text(pub String);

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct LabelKey(pub String);

/// An object that a claim names, and that in turn names a claim or a snapshot beside it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub struct Populator {
    pub resource: ResourceName,
    pub version: Name,
    pub kind: Name,
    /// Leads to a `kind` and a `name`.
    pub source: Path,
    /// The one kind of source that it can fill a claim from.
    pub only: Option<SourceKind>,
}

/// A driver whose snapshot handles are the volume's handle, the separator and a name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub struct Handle {
    pub driver: Text,
    pub separator: Text,
}

/// A driver's own object for a volume or a snapshot.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub struct Record {
    pub driver: Text,
    /// Without it, both.
    pub of: Option<Data>,
    pub resource: ResourceName,
    pub version: Name,
    pub kind: Name,
    pub scope: Scope,
    /// Leads to the handle, or to the name in it.
    pub handle: Path,
    /// Leads to one node or a list.
    pub nodes: Path,
    /// The node label whose values those are. Without it they are names.
    pub label: Option<LabelKey>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Data {
    Volume,
    Snapshot,
}

#[derive(PartialEq, Deserialize)]
pub enum Scope {
    Cluster,
    Namespaced,
}

impl Populator {
    pub fn fills_from(&self, source: &DataSource) -> bool {
        self.kind.0 == source.kind
            && self.resource.0.split_once('.').is_some_and(|(_, group)| group == source.api_group)
    }
}

impl Path {
    pub fn of<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.split('.').fold(object, |value, field| &value[field])
    }
}

fn checked(text: String, is_good: impl Fn(&str) -> bool, expected: &str) -> Result<String, String> {
    if is_good(&text) { Ok(text) } else { Err(format!("\"{}\" is not {expected}", excerpt(&text, 60))) }
}

fn is_dotted(text: &str, extra: char) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == extra))
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        checked(text, |text| is_dotted(text, '_'), "a path such as spec.nodeName").map(Self)
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        checked(text, |text| is_dotted(text, '-') && !text.contains('.'), "one word of letters and digits").map(Self)
    }
}

impl TryFrom<String> for ResourceName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_good = |text: &str| is_dotted(text, '-') && text.contains('.') && !text.contains(char::is_uppercase);
        checked(text, is_good, "a plural with its group, such as disks.example.com").map(Self)
    }
}

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        checked(text, |text| !text.is_empty() && !text.contains(char::is_whitespace), "text without spaces").map(Self)
    }
}

impl TryFrom<String> for LabelKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_good = |text: &str| parse_selector(text).is_ok_and(|all| matches!(&all[..], [one] if one.key == text));
        checked(text, is_good, "a label's key").map(Self)
    }
}
