//! The nodes that some of a pool's volumes are on.

use berth_model::{NodeSelector, Requirement};
use berth_sdk::{Node, NodeKeys};
use serde::{Deserialize, Serialize};

use crate::free::place_in;
use crate::place::{MAX_CANDIDATES, Place};
use crate::words::Words;

/// The volumes with one node affinity. Among many, one stands for a volume in each of the places.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Group {
    /// Without the values of [its place](place_in), if there are any in `places`.
    affinity: Option<NodeSelector>,
    places: Words,
    /// Each volume's rank by size in the pool, and the claims that it fits.
    pub volumes: Vec<(usize, Vec<usize>)>,
}

impl Group {
    /// The places are sorted. A volume whose affinity is whole has an empty one.
    pub fn new(affinity: Option<NodeSelector>, places: &[&str]) -> Self {
        Self { affinity, places: Words::new(places.strip_prefix(&[""]).unwrap_or(places)), volumes: Vec::new() }
    }

    pub fn fits(&self, claim: usize) -> bool {
        self.volumes.iter().any(|(_, claims)| claims.contains(&claim))
    }

    pub fn is_everywhere(&self) -> bool {
        self.affinity.is_none()
    }

    /// Unlike a source's place, this takes no legacy label for a current one, since the scheduler does not.
    pub fn reaches(&self, node: &Node) -> bool {
        let Some(affinity) = &self.affinity else { return true };
        let Some(position) = self.position() else {
            return affinity.node_selector_terms.iter().any(|term| term.matches_by(None, |key| node.label(key)));
        };
        affinity.node_selector_terms[0].match_expressions.iter().enumerate().all(|(at, requirement)| {
            match node.label(&requirement.key) {
                Some(value) if at == position => self.places.contains(value),
                value => requirement.accepts(value),
            }
        })
    }

    /// What [`Self::reaches`] reads.
    pub fn node_keys(&self) -> NodeKeys {
        self.affinity.as_ref().and_then(Place::of_selector).map(|place| place.node_keys()).unwrap_or_default()
    }

    pub fn place(&self) -> Option<Place> {
        self.place_naming(usize::MAX)
    }

    pub fn describe(&self) -> String {
        self.place_naming(Requirement::VALUES_SHOWN).map_or("any node".into(), |place| place.to_string())
    }

    /// The values after the first `named` are left empty.
    fn place_naming(&self, named: usize) -> Option<Place> {
        let mut place = Place::of_selector(self.affinity.as_ref()?)?;
        if let (Place::Labels(terms), Some(position)) = (&mut place, self.position()) {
            let mut values: Vec<_> = self.places.iter().take(named).map(String::from).collect();
            values.resize_with(self.places.len(), String::new);
            terms[0][position].values = values.into();
        }
        Some(place)
    }

    /// That of the requirement whose values are in `places`.
    fn position(&self) -> Option<usize> {
        place_in(self.affinity.as_ref().filter(|_| self.places.len() > 0)?)
    }

    fn count_places(&self) -> usize {
        let Some(affinity) = &self.affinity else { return 1 };
        let whole = |position: usize| affinity.node_selector_terms[0].match_expressions[position].values.len();
        self.places.len() + place_in(affinity).map_or(1, whole)
    }
}

/// Whether they have so few places that listing them pays.
pub fn are_few<'a>(groups: impl Iterator<Item = &'a Group>) -> bool {
    groups.map(Group::count_places).sum::<usize>() <= MAX_CANDIDATES
}
