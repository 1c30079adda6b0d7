//! The Available volumes that fit a pod's claims, in a form small enough for the state.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_model::{Claim, NodeSelector, match_volumes};
use berth_sdk::{Cluster, Node, Result};
use serde::{Deserialize, Serialize};

use crate::free::{self, place_in};
use crate::place::{MAX_CANDIDATES, Place};

/// The free volumes of a class that fit a pod's claims, which it knows by their position from the smallest up.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Pool(pub Vec<Group>);

/// The volumes with one node affinity. Among many, one stands for a volume in each of the places that it lists.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Group {
    pub affinity: Option<NodeSelector>,
    /// Each volume's rank by size in the pool, and the claims that it fits.
    pub volumes: Vec<(usize, Vec<usize>)>,
}

impl Group {
    pub fn fits(&self, claim: usize) -> bool {
        self.volumes.iter().any(|(_, claims)| claims.contains(&claim))
    }

    /// Unlike a source's place, this takes no legacy label for a current one, since the scheduler does not.
    pub fn reaches(&self, node: &Node) -> bool {
        let mut terms = self.affinity.iter().flat_map(|affinity| &affinity.node_selector_terms);
        self.affinity.is_none() || terms.any(|term| term.matches_by(None, |key| node.label(key)))
    }

    pub fn place(&self) -> Option<Place> {
        Place::of_selector(self.affinity.as_ref()?)
    }

    fn places(&self) -> usize {
        let Some(affinity) = &self.affinity else { return 1 };
        place_in(affinity)
            .map_or(1, |position| affinity.node_selector_terms[0].match_expressions[position].values.len())
    }
}

/// Volumes that are interchangeable, but for their places.
struct Kind {
    fits: Vec<usize>,
    /// Without its place.
    affinity: Option<NodeSelector>,
    /// One for each volume.
    places: Vec<String>,
}

impl Kind {
    /// Those that fit any of the claims, from the smallest up.
    fn read(class: &str, claims: &[&Claim], cluster: &Cluster) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for group in free::find(class, claims, cluster)? {
            let (volume, own) = group.map(|group| (group.common.0, group.own))?;
            let fits: Vec<usize> =
                (0..claims.len()).filter(|&claim| volume.mismatch(claims[claim]).is_none()).collect();
            let (size, affinity) = (volume.size(), volume.spec.node_affinity.required);
            if fits.is_empty() {
                continue;
            } else if claims.len() == 1 && affinity.is_none() {
                return Ok(vec![Self { fits, affinity, places: vec![String::new()] }]);
            }
            found.push((size, Self { fits, affinity, places: own.split('\0').map(String::from).collect() }));
        }
        // Among equal sizes the scheduler takes any, so count on it to take the one that more claims need.
        found.sort_unstable_by(|a, b| {
            (a.0, Reverse(a.1.fits.len()), &a.1.fits).cmp(&(b.0, Reverse(b.1.fits.len()), &b.1.fits))
        });

        let mut kinds: Vec<_> = found.into_iter().map(|(_, kind)| kind).collect();
        // Sizes matter only between volumes that fit different claims.
        for run in kinds.chunk_by_mut(|a, b| a.fits == b.fits) {
            run.sort_by_cached_key(|kind| key_of(&kind.affinity));
        }
        kinds.dedup_by(|next, kind| {
            let is_same = next.fits == kind.fits && next.affinity == kind.affinity;
            if is_same {
                kind.places.append(&mut next.places);
            }
            is_same
        });
        kinds.iter_mut().for_each(|kind| kind.places.sort_unstable());
        Ok(kinds)
    }

    /// The places with at least one volume, those with at least two, and so on, as far as claims could take them.
    fn layers(&mut self) -> Vec<Vec<String>> {
        let mut layers = vec![Vec::<String>::new(); self.fits.len()];
        for place in self.places.drain(..) {
            if let Some(layer) = layers.iter_mut().find(|layer| layer.last() != Some(&place)) {
                layer.push(place);
            }
        }
        layers.retain(|layer| !layer.is_empty());
        layers
    }

    fn affinity_for(&self, mut places: Vec<String>) -> Option<NodeSelector> {
        let mut affinity = self.affinity.clone()?;
        places.retain(|place| !place.is_empty());
        if let Some(position) = place_in(&affinity).filter(|_| !places.is_empty()) {
            affinity.node_selector_terms[0].match_expressions[position].values = places.into();
        }
        Some(affinity)
    }
}

fn key_of(affinity: &Option<NodeSelector>) -> String {
    // Strings and lists can always be written.
    serde_json::to_string(affinity).unwrap_or_default()
}

impl Pool {
    pub fn read(class: &str, claims: &[&Claim], cluster: &Cluster) -> Result<Self> {
        let kinds = Kind::read(class, claims, cluster)?;
        let kinds: Vec<_> = kinds.into_iter().map(|mut kind| (kind.layers(), kind)).collect();
        // A group for each of thousands of nodes would overflow the state, and each node would be judged against all.
        let are_many = kinds.iter().map(|(layers, _)| layers[0].len()).sum::<usize>() > MAX_CANDIDATES;

        let (mut groups, mut rank) = (BTreeMap::new(), 0);
        for (layers, kind) in kinds {
            let lists = if are_many { layers } else { layers.into_iter().flatten().map(|one| vec![one]).collect() };
            for affinity in lists.into_iter().map(|places| kind.affinity_for(places)) {
                let Group { volumes, .. } =
                    groups.entry(key_of(&affinity)).or_insert(Group { affinity, volumes: Vec::new() });
                volumes.push((rank, kind.fits.clone()));
                rank += 1;
            }
        }
        Ok(Self(groups.into_values().collect()))
    }

    /// The claims that get one of these volumes.
    pub fn served(&self, is_in_reach: impl Fn(&&Group) -> bool) -> BTreeSet<usize> {
        let mut free: Vec<_> = self.0.iter().filter(is_in_reach).flat_map(|group| &group.volumes).collect();
        free.sort_unstable_by_key(|(rank, _)| *rank);
        let claims: BTreeSet<usize> = free.iter().flat_map(|(_, fits)| fits).copied().collect();
        let fitting = |claim| free.iter().filter(move |(_, fits)| fits.contains(&claim)).map(|(rank, _)| *rank);
        match_volumes(claims, fitting).filter_map(|(claim, volume)| volume.and(Some(claim))).collect()
    }

    pub fn groups_for(&self, claim: usize) -> impl Iterator<Item = &Group> {
        self.0.iter().filter(move |group| group.fits(claim))
    }
}

/// Whether they have so few places that listing them pays.
pub fn are_few<'a>(groups: impl Iterator<Item = &'a Group>) -> bool {
    groups.map(Group::places).sum::<usize>() <= MAX_CANDIDATES
}
