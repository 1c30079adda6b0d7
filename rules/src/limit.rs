//! What a claim asks of its pod's node.

use std::collections::BTreeSet;

use berth_sdk::{Affinity, Cluster, Node, NodeKeys};
use serde::{Deserialize, Serialize};

use crate::place::Place;
use crate::supply::Copies;

pub type Finding = berth_sdk::Finding<Limit>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Limit {
    Source(Place),
    /// Copies that bind an Available volume on some nodes, and are provisioned on the others.
    Copies(Copies),
    /// Rejected nodes, by whether the entry expires.
    Rejected {
        permanent: Vec<String>,
        temporary: Vec<String>,
    },
}

impl Limit {
    pub(crate) fn node_keys(&self) -> NodeKeys {
        match self {
            Self::Source(place) => place.node_keys(),
            Self::Copies(copies) => copies.node_keys(),
            Self::Rejected { .. } => NodeKeys::name(),
        }
    }

    pub(crate) fn filter(&self, node: &Node) -> Option<&'static str> {
        const OUT_OF_REACH: &str = "node(s) cannot reach a claim's data source";
        match self {
            Self::Source(place) => (!place.includes(node)).then_some(OUT_OF_REACH),
            Self::Copies(copies) => (!copies.admit(node)).then_some(OUT_OF_REACH),
            Self::Rejected { .. } => {
                self.rejects(node.name()).then_some("node(s) recently failed to provision a claim")
            }
        }
    }

    pub(crate) fn candidates(&self, cluster: &Cluster) -> Option<BTreeSet<String>> {
        match self {
            Self::Source(place) => place.candidates(cluster),
            Self::Copies(copies) => copies.candidates(cluster),
            Self::Rejected { .. } => None,
        }
    }

    pub(crate) fn affinity(&self) -> Option<Affinity> {
        let places = match self.clone() {
            Self::Source(place) => vec![place],
            Self::Copies(copies) => copies.alternatives()?,
            Self::Rejected { permanent, temporary } => return Some(Affinity::Except { permanent, temporary }),
        };
        let terms = |place| if let Place::Labels(terms) = place { Some(terms) } else { None };
        Some(Affinity::Labels(places.into_iter().map(terms).collect::<Option<Vec<_>>>()?.concat()))
    }

    pub(crate) fn implies(&self, other: &Self) -> bool {
        match other {
            Self::Rejected { permanent, temporary } => permanent.iter().chain(temporary).all(|name| self.rejects(name)),
            _ => self == other,
        }
    }

    /// Copies that share their Available volumes become one limit, so that the state lists those once.
    pub(crate) fn merge(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Copies(these), Self::Copies(those)) => these.absorb(those),
            _ => false,
        }
    }

    fn rejects(&self, node: &str) -> bool {
        matches!(self, Self::Rejected { permanent, temporary } if permanent.iter().chain(temporary).any(|name| name == node))
    }
}
