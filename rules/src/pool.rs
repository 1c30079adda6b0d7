//! The Available volumes that fit a pod's claims, in a form small enough for the state.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use berth_model::{Claim, NodeSelector, match_volumes};
use berth_sdk::{Cluster, Result};
use serde::{Deserialize, Serialize};

use crate::free;
use crate::group::Group;
use crate::place::MAX_CANDIDATES;

/// The free volumes of a class that fit a pod's claims, which it knows by their position from the smallest up.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Pool(pub Vec<Group>);

/// Volumes that are interchangeable, but for their places.
#[derive(PartialEq)]
struct Kind {
    fits: Vec<usize>,
    /// Without its place.
    affinity: Option<NodeSelector>,
    /// One for each volume, with zero bytes between.
    places: String,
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
                return Ok(vec![Self { fits, affinity, places: String::new() }]);
            }
            found.push((size, Self { fits, affinity, places: own }));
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
                kind.places.extend(["\0", &next.places]);
            }
            is_same
        });
        Ok(kinds)
    }

    /// The places with at least one volume, those with at least two, and so on, as far as claims could take them.
    fn layers(&self) -> Vec<Vec<&str>> {
        let mut places: Vec<_> = self.places.split(['\0']).collect();
        places.sort_unstable();
        let mut layers = vec![Vec::new(); self.fits.len()];
        for same in places.chunk_by(|a, b| a == b) {
            layers.iter_mut().zip(same).for_each(|(layer, place)| layer.push(*place));
        }
        layers.retain(|layer| !layer.is_empty());
        layers
    }
}

fn key_of(affinity: &Option<NodeSelector>) -> String {
    // Strings and lists can always be written.
    serde_json::to_string(affinity).unwrap_or_default()
}

/// A pool, and what it was made from.
struct Known {
    /// Two classes never share a pool, as their claims do not compete.
    class: String,
    kinds: Vec<Kind>,
    pool: Rc<Pool>,
}

impl Pool {
    pub fn read(class: &str, claims: &[&Claim], cluster: &Cluster) -> Result<Rc<Self>> {
        thread_local! {
            /// Pod after pod finds the same volumes, and comparing them is quicker than sorting them.
            static LAST: Cell<Option<Known>> = const { Cell::new(None) };
        }
        let kinds = Kind::read(class, claims, cluster)?;
        let known = LAST.take().filter(|last| last.class == class && last.kinds == kinds);
        let pool = known.map_or_else(|| Rc::new(Self::of(&kinds)), |last| last.pool);
        LAST.set(Some(Known { class: class.into(), kinds, pool: pool.clone() }));
        Ok(pool)
    }

    fn of(kinds: &[Kind]) -> Self {
        let kinds: Vec<_> = kinds.iter().map(|kind| (kind.layers(), kind)).collect();
        // A group for each of thousands of nodes would overflow the state, and each node would be judged against all.
        let are_many = kinds.iter().map(|(layers, _)| layers[0].len()).sum::<usize>() > MAX_CANDIDATES;

        let (mut groups, mut rank) = (BTreeMap::new(), 0);
        for (layers, kind) in &kinds {
            for places in layers.iter().flat_map(|layer| layer.chunks(if are_many { usize::MAX } else { 1 })) {
                let new = || Group::new(kind.affinity.clone(), places);
                let Group { volumes, .. } = groups.entry((key_of(&kind.affinity), places)).or_insert_with(new);
                volumes.push((rank, kind.fits.clone()));
                rank += 1;
            }
        }
        Self(groups.into_values().collect())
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
