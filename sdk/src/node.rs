//! A node as a rule sees it.

use std::collections::BTreeSet;

/// A node, cut down to the [`NodeKeys`] of a pod's limits.
#[derive(Debug)]
pub struct Node {
    pub(crate) name: String,
    pub(crate) labels: Vec<(String, Option<String>)>,
    pub(crate) annotations: Vec<(String, Option<String>)>,
}

impl Node {
    /// Empty unless the keys ask for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A label's value.
    pub fn label(&self, key: &str) -> Option<&str> {
        value_of(&self.labels, key)
    }

    /// An annotation's value.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        value_of(&self.annotations, key)
    }
}

fn value_of<'a>(entries: &'a [(String, Option<String>)], key: &str) -> Option<&'a str> {
    entries.iter().find(|(other, _)| other == key)?.1.as_deref()
}

/// Parts of a node. Nodes that agree on them share one verdict.
#[derive(Debug, Default)]
pub struct NodeKeys {
    pub(crate) name: bool,
    pub(crate) labels: BTreeSet<String>,
    pub(crate) annotations: BTreeSet<String>,
}

impl NodeKeys {
    /// The name. It makes every node differ, so each is judged.
    pub fn name() -> Self {
        Self { name: true, ..Self::default() }
    }

    /// These labels.
    pub fn labels<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self { labels: keys.into_iter().map(String::from).collect(), ..Self::default() }
    }

    /// These annotations.
    pub fn annotations<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self { annotations: keys.into_iter().map(String::from).collect(), ..Self::default() }
    }

    /// Both.
    pub fn and(mut self, other: Self) -> Self {
        self.name |= other.name;
        self.labels.extend(other.labels);
        self.annotations.extend(other.annotations);
        self
    }
}
