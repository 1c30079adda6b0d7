//! Nodes as a guest sees them.

use berth_model::Node;
use serde::Serialize;

/// The parts of a node that a plan or a constraint depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct NodeKeys {
    pub name: bool,
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
}

impl NodeKeys {
    /// The node's name, and then its value for each label and each annotation. What is not read is `None`.
    pub fn values<'a>(&self, Node { metadata, .. }: &'a Node) -> impl Iterator<Item = Option<&'a str>> {
        let labels = self.labels.iter().map(|key| metadata.labels.get(key));
        let annotations = self.annotations.iter().map(|key| metadata.annotations.get(key));
        [self.name.then_some(&*metadata.name)].into_iter().chain(labels).chain(annotations)
    }

    /// How many values a node has.
    pub fn width(&self) -> usize {
        1 + self.labels.len() + self.annotations.len()
    }
}

/// Nodes that are cut down to the same keys, laid out as the WIT's `batch`.
pub struct NodeBatch<'a> {
    pub keys: &'a NodeKeys,
    pub text: String,
    pub lengths: Vec<i32>,
}

impl<'a> NodeBatch<'a> {
    /// `values` has the [`NodeKeys::values`] of each node in turn, for at most 255 nodes.
    pub fn new(keys: &'a NodeKeys, values: impl Iterator<Item = Option<impl AsRef<str>>>) -> Self {
        let (mut text, mut lengths) = (String::new(), Vec::with_capacity(values.size_hint().0));
        for value in values {
            let value = value.as_ref().map(AsRef::as_ref);
            lengths.push(value.map_or(-1, |value| value.len().try_into().unwrap_or(i32::MAX)));
            text.push_str(value.unwrap_or_default());
        }
        Self { keys, text, lengths }
    }

    pub fn count(&self) -> usize {
        self.lengths.len() / self.keys.width()
    }
}

/// What the guest has against the nodes of a batch.
pub struct Rejections {
    pub reasons: Vec<String>,
    /// For each node: 0 if it will do, or else the position of its reason, counted from 1.
    pub nodes: Vec<u8>,
}
