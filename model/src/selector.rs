//! Label selectors, node selectors and topology selectors.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Labels, describe_terms, first_few};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

fields! {
    /// Without an operator it is `In`, which makes it a topology requirement too.
    pub struct Requirement {
        pub key: String,
        pub operator: Option<Operator>,
        pub values: Box<[String]>,
    }

    pub struct LabelSelector {
        pub match_labels: Labels,
        pub match_expressions: Box<[Requirement]>,
    }

    /// Terms are ORed.
    pub struct NodeSelector {
        pub node_selector_terms: Box<[NodeSelectorTerm]>,
    }

    /// Requirements are ANDed. An empty term matches no node.
    pub struct NodeSelectorTerm {
        pub match_expressions: Box<[Requirement]>,
        pub match_fields: Box<[Requirement]>,
    }

    /// One item of `allowedTopologies`.
    pub struct TopologyTerm {
        pub match_label_expressions: Box<[Requirement]>,
    }
}

impl Requirement {
    /// Its text only counts the others.
    pub const VALUES_SHOWN: usize = 5;

    pub fn operator(&self) -> Operator {
        self.operator.unwrap_or_default()
    }

    /// Whether it has a key, and the values that its operator takes.
    pub fn is_valid(&self) -> bool {
        !self.key.is_empty()
            && match (self.operator(), &*self.values) {
                (Operator::In | Operator::NotIn, values) => !values.is_empty(),
                (Operator::Exists | Operator::DoesNotExist, values) => values.is_empty(),
                (Operator::Gt | Operator::Lt, values) => matches!(values, [bound] if bound.parse::<i64>().is_ok()),
            }
    }

    /// Judges the value that an object has for the key.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|wanted| wanted == value));
        let compared = || match (value?.parse::<i64>(), &*self.values) {
            (Ok(value), [bound]) => Some(value.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator() {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

impl fmt::Display for Requirement {
    /// In kubectl's selector syntax, with a long list cut short.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (key, values) = (&self.key, first_few(&self.values, Self::VALUES_SHOWN));
        match (self.operator(), self.values.len()) {
            (Operator::In, 1) => write!(formatter, "{key}={values}"),
            (Operator::In, _) => write!(formatter, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(formatter, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(formatter, "{key}"),
            (Operator::DoesNotExist, _) => write!(formatter, "!{key}"),
            (Operator::Gt, _) => write!(formatter, "{key}>{values}"),
            (Operator::Lt, _) => write!(formatter, "{key}<{values}"),
        }
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> = labels.chain(self.match_expressions.iter().map(Requirement::to_string)).collect();
        formatter.write_str(&first_few(&parts, 5))
    }
}

impl fmt::Display for NodeSelector {
    /// Its label expressions alone, as they count for a volume.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let terms: Vec<_> = self.node_selector_terms.iter().map(|term| &term.match_expressions).collect();
        formatter.write_str(&describe_terms(&terms))
    }
}

impl NodeSelector {
    /// Judges a node. Without its name, `matchFields` is ignored, as it is for volumes.
    pub fn matches(&self, name: Option<&str>, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(name, labels))
    }
}

impl NodeSelectorTerm {
    /// See [`NodeSelector::matches`].
    pub fn matches(&self, name: Option<&str>, labels: &Labels) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
            && (name.is_none() || self.match_fields.iter().all(|field| field.accepts(name)))
    }
}

/// Whether `allowedTopologies` admits a node. No terms means no limit; an empty term matches nothing.
pub fn topology_allows(terms: &[TopologyTerm], labels: &Labels) -> bool {
    terms.is_empty()
        || terms
            .iter()
            .map(|term| &term.match_label_expressions)
            .any(|requirements| !requirements.is_empty() && requirements.iter().all(|r| r.matches(labels)))
}
