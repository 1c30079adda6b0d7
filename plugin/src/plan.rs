//! What the plugin carries from pre-filter to its later hooks, and how it judges nodes by it.

use std::collections::BTreeSet;

use berth_model::Requirement;
use serde::{Deserialize, Serialize};

use crate::annotation::Terms;
use crate::place::Place;
use crate::reader::Cluster;
use crate::supply::Copies;

/// A node, cut down to a plan's [`NodeKeys`].
#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub annotations: Vec<(String, String)>,
}

impl Node {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        value_of(&self.labels, key)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        value_of(&self.annotations, key)
    }
}

fn value_of<'a>(entries: &'a [(String, String)], key: &str) -> Option<&'a str> {
    entries.iter().find(|(other, _)| other == key).map(|(_, value)| value.as_str())
}

#[derive(Debug, Default)]
pub struct NodeKeys {
    pub name: bool,
    pub labels: BTreeSet<String>,
    pub annotations: BTreeSet<String>,
}

impl NodeKeys {
    fn add(&mut self, place: &Place) {
        self.name |= matches!(place, Place::NodeNames(_));
        self.labels.extend(place.label_keys().map(str::to_owned));
    }
}

/// Something that a node satisfies or does not.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Limit {
    Source(Place),
    /// Copies that bind a free volume on some nodes, and are provisioned on the others.
    Copies(Copies),
    Selector(Terms),
    Affinity(Terms),
    /// Rejected nodes, by whether the entry expires.
    NotOn {
        for_good: Vec<String>,
        for_now: Vec<String>,
    },
}

impl Limit {
    fn admits(&self, node: &Node) -> bool {
        match self {
            Self::Source(place) => place.includes(node),
            Self::Copies(copies) => copies.admit(node),
            Self::Selector(terms) | Self::Affinity(terms) => terms.match_node(node),
            Self::NotOn { .. } => !self.rejects(&node.name),
        }
    }

    fn rejects(&self, name: &String) -> bool {
        matches!(self, Self::NotOn { for_good, for_now } if for_good.contains(name) || for_now.contains(name))
    }

    /// The same as ORed terms over node labels, where it can be put so.
    pub fn label_terms(&self) -> Option<Vec<Box<[Requirement]>>> {
        let places = match self {
            Self::Source(place) => vec![place.clone()],
            Self::Copies(copies) => copies.alternatives()?,
            Self::Selector(_) | Self::Affinity(_) | Self::NotOn { .. } => return None,
        };
        let terms = |place| if let Place::Labels(terms) = place { Some(terms) } else { None };
        Some(places.into_iter().map(terms).collect::<Option<Vec<_>>>()?.concat())
    }

    fn reason(&self) -> &'static str {
        match self {
            Self::Source(_) | Self::Copies(_) => "node(s) cannot reach a claim's data source",
            Self::Selector(_) => "node(s) didn't match Pod's node annotation selector",
            Self::Affinity(_) => "node(s) didn't match Pod's node annotation affinity",
            Self::NotOn { .. } => "node(s) recently failed to provision a claim",
        }
    }

    /// Whether every node that this admits is plainly one that `other` admits.
    fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::NotOn { for_good, for_now }) => for_good.iter().chain(for_now).all(|name| self.rejects(name)),
            _ => self == other,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Plan {
    /// No node will do for now.
    pub(crate) held: bool,
    /// It is held for a fault in the pod itself.
    pub(crate) faulty: bool,
    pub(crate) required: Vec<Limit>,
    /// With their weights.
    pub(crate) preferred: Vec<(u32, Limit)>,
}

impl Plan {
    /// Copies that share their free volumes become one limit, so that the state lists those once.
    pub(crate) fn require(&mut self, limit: &Limit) {
        let is_merged = self.required.iter_mut().any(|other| match (other, limit) {
            (Limit::Copies(these), Limit::Copies(those)) => these.absorb(those),
            _ => false,
        });
        if !is_merged {
            self.required.push(limit.clone());
        }
    }

    pub fn filters(&self) -> bool {
        !self.required.is_empty()
    }

    pub fn scores(&self) -> bool {
        !self.preferred.is_empty()
    }

    pub fn reads(&self) -> NodeKeys {
        let mut keys = NodeKeys::default();
        for limit in self.required.iter().chain(self.preferred.iter().map(|(_, limit)| limit)) {
            match limit {
                Limit::NotOn { .. } => keys.name = true,
                Limit::Source(place) => keys.add(place),
                Limit::Copies(copies) => copies.places().for_each(|place| keys.add(&place)),
                Limit::Selector(terms) | Limit::Affinity(terms) => {
                    keys.annotations.extend(terms.keys().map(str::to_owned))
                }
            }
        }
        keys
    }

    /// A short list that holds every node that passes, if there is one.
    pub fn candidates(&self, cluster: &dyn Cluster) -> Option<Vec<String>> {
        let lists = self.required.iter().filter_map(|limit| match limit {
            Limit::Source(place) => place.candidates(cluster),
            Limit::Copies(copies) => copies.candidates(cluster),
            _ => None,
        });
        lists.reduce(|a, b| &a & &b).map(Vec::from_iter)
    }

    /// The reason that rules the node out, if any.
    pub fn filter(&self, node: &Node) -> Option<&'static str> {
        self.required.iter().find(|limit| !limit.admits(node)).map(Limit::reason)
    }

    /// The share of all weight that the node earns, in percent. Any at all earns at least 1.
    pub fn score(&self, node: &Node) -> u8 {
        let total: u64 = self.preferred.iter().map(|(weight, _)| u64::from(*weight)).sum();
        let met = self.preferred.iter().filter(|(_, limit)| limit.admits(node));
        let earned: u64 = met.map(|(weight, _)| u64::from(*weight)).sum();
        if earned == 0 { 0 } else { (earned * 100 / total).clamp(1, 100) as u8 }
    }

    /// Whether a change gives the pod a node that it did not have.
    ///
    /// A taint never does: the stock plugin that rejected the node for it wakes the pod.
    pub fn gains_node(&self, before: Option<&Node>, after: Option<&Node>) -> bool {
        let allows = |node: &Node| !self.held && self.filter(node).is_none();
        after.is_some_and(allows) && !before.is_some_and(allows)
    }

    /// Whether this may allow a node that `earlier` did not. A corrected pod counts even if it still
    /// waits, so that its status stops blaming what its user has put right.
    pub fn is_looser_than(&self, earlier: &Self) -> bool {
        if earlier.faulty && !self.faulty {
            return true;
        }
        let still_holds = |old: &Limit| self.required.iter().any(|limit| limit.implies(old));
        !self.held && (earlier.held || !earlier.required.iter().all(still_holds))
    }
}
