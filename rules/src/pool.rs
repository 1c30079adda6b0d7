//! The Available volumes that fit a pod's claims, in a form small enough for the state.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::{AVAILABLE, Claim, NodeSelector, Operator, Requirement, Volume, match_volumes};
use berth_sdk::{Cluster, Node, Object, Result};
use serde::{Deserialize, Serialize};

use crate::place::{MAX_CANDIDATES, Place};
use crate::resources::BY_CLASS;

/// The free volumes of a class that fit a pod's claims, which it knows by their position from the smallest up.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Pool(pub Vec<Group>);

/// The volumes with one node affinity, or [those of many places](merge_alike) that have the same to offer.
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

    /// The label and its values, if the affinity is no more than that.
    fn label(&self) -> Option<&Requirement> {
        let [term] = &*self.affinity.as_ref()?.node_selector_terms else { return None };
        let [label] = &*term.match_expressions else { return None };
        (label.operator == Some(Operator::In) && term.match_fields.is_empty()).then_some(label)
    }

    fn is_like(&self, other: &Self) -> bool {
        let has_same_key = self.label().zip(other.label()).is_some_and(|(own, other)| own.key == other.key);
        has_same_key && self.volumes.iter().map(|(_, fits)| fits).eq(other.volumes.iter().map(|(_, fits)| fits))
    }
}

impl Pool {
    pub fn read(class: &str, claims: &[&Claim], cluster: &Cluster) -> Result<Self> {
        let mut free = Vec::new();
        for volume in cluster.find_in::<Volume>(Volume::RESOURCE, BY_CLASS, &[class, AVAILABLE, ""])? {
            let volume = volume?;
            let fits: Vec<usize> =
                (0..claims.len()).filter(|&claim| volume.mismatch(claims[claim]).is_none()).collect();
            let (size, affinity) = (volume.size(), volume.spec.node_affinity.required);
            if fits.is_empty() {
                continue;
            } else if claims.len() == 1 && affinity.is_none() {
                return Ok(Self(vec![Group { affinity, volumes: vec![(0, fits)] }]));
            }
            free.push((size, volume.metadata.name, affinity, fits));
        }
        free.sort_unstable_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));

        let mut groups = BTreeMap::new();
        for (rank, (_, _, affinity, fits)) in free.into_iter().enumerate() {
            let key = serde_json::to_string(&affinity).map_err(|error| error.to_string())?;
            let Group { volumes, .. } = groups.entry(key).or_insert(Group { affinity, volumes: Vec::new() });
            // No more of one kind can be taken than there are claims to take them.
            if volumes.iter().filter(|(_, others)| *others == fits).count() < fits.len() {
                volumes.push((rank, fits));
            }
        }
        Ok(Self(merge_alike(groups.into_values().collect(), claims.len())))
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
    groups.map(|group| group.label().map_or(1, |label| label.values.len())).sum::<usize>() <= MAX_CANDIDATES
}

/// A group for each of thousands of nodes would overflow the state, and each node would be judged against them all.
///
/// Merging forgets how volumes rank between groups. That matters only if claims compete, and a node reaches two groups.
fn merge_alike(groups: Vec<Group>, claims: usize) -> Vec<Group> {
    let key = groups.first().and_then(Group::label).map(|label| &label.key);
    let is_apart = |group: &Group| group.label().is_some_and(|it| Some(&it.key) == key && it.values.len() == 1);
    if are_few(groups.iter()) || claims > 1 && !groups.iter().all(is_apart) {
        return groups;
    }
    let (mut merged, mut others) = (Vec::<(Group, Vec<String>)>::new(), Vec::new());
    for group in groups {
        let Some(values) = group.label().map(|label| label.values.to_vec()) else {
            others.push(group);
            continue;
        };
        match merged.iter_mut().find(|(first, _)| first.is_like(&group)) {
            Some((_, all)) => all.extend(values),
            None => merged.push((group, values)),
        }
    }
    let widen = |(mut group, values): (Group, Vec<String>)| {
        if let Some(affinity) = &mut group.affinity {
            affinity.node_selector_terms[0].match_expressions[0].values = values.into();
        }
        group
    };
    merged.into_iter().map(widen).chain(others).collect()
}
