//! Where a claim gets a volume that exists, and so is not provisioned.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use berth_model::{Claim, StorageClass, Volume, excerpt, first_few};
use berth_sdk::{Cluster, Node, NodeKeys, Result};
use serde::{Deserialize, Serialize};

use crate::group::{Group, are_few};
use crate::place::{MAX_CANDIDATES, Place};
use crate::pool::Pool;
use crate::resources::BY_CLAIM;

/// On which nodes a claim gets an existing volume.
pub enum Offer {
    /// With the reason.
    Everywhere(String),
    Somewhere(FreeVolumes),
    Nowhere,
}

/// Answers for the unbound claims of one pod, and reads each class's free volumes at most once.
pub struct Supply<'a> {
    claims: &'a [Claim],
    /// By class, its pool and the claims that compete for it, from the smallest up.
    pools: BTreeMap<String, (Rc<Pool>, Vec<&'a Claim>)>,
}

impl<'a> Supply<'a> {
    pub fn new(claims: &'a [Claim]) -> Self {
        Self { claims, pools: BTreeMap::new() }
    }

    pub fn offer(&mut self, claim: &Claim, class: &StorageClass, cluster: &Cluster) -> Result<Offer> {
        let class_name = &class.metadata.name;
        if !class.can_provision() {
            return Ok(Offer::Everywhere(format!("class {class_name} has no provisioner")));
        }
        if let Some(volume) = reserved_volume(claim, cluster)? {
            return Ok(Offer::Everywhere(format!("volume {} is reserved for it", volume.metadata.name)));
        }
        // Once a node is selected, the scheduler no longer looks for a free volume.
        if claim.selected_node().is_some() {
            return Ok(Offer::Nowhere);
        }
        if !self.pools.contains_key(class_name) {
            let claims = self.competitors(claim, cluster)?;
            self.pools.insert(class_name.clone(), (Pool::read(class_name, &claims, cluster)?, claims));
        }
        let (pool, claims) = &self.pools[class_name];
        let position = claims.iter().position(|other| other.metadata.name == claim.metadata.name);
        let Some(claim) = position.filter(|claim| pool.0.iter().any(|group| group.fits(*claim))) else {
            return Ok(Offer::Nowhere);
        };
        // If the volumes without node affinity are enough for this claim, it gets one on every node.
        Ok(match pool.served(|group| group.is_everywhere()).contains(&claim) {
            true => Offer::Everywhere("an Available volume fits it, and binding that ignores the source".into()),
            false => Offer::Somewhere(FreeVolumes { pool: pool.clone(), claim }),
        })
    }

    /// `claim`, which is known to look for a free volume, and the others of its class that do.
    fn competitors(&self, claim: &Claim, cluster: &Cluster) -> Result<Vec<&'a Claim>> {
        let mut claims = Vec::new();
        for other in self.claims.iter().filter(|other| other.class_name() == claim.class_name()) {
            let is_it = other.metadata.name == claim.metadata.name;
            if is_it || other.selected_node().is_none() && reserved_volume(other, cluster)?.is_none() {
                claims.push(other);
            }
        }
        claims.sort_by_key(|claim| claim.requested_size());
        Ok(claims)
    }
}

/// One that does not fit is ignored, and the claim is provisioned.
fn reserved_volume(claim: &Claim, cluster: &Cluster) -> Result<Option<Volume>> {
    let naming = cluster.find::<Volume>(BY_CLAIM, &[&claim.metadata.namespace, &claim.metadata.name])?;
    Ok(naming.into_iter().find(|volume| volume.is_reserved_for(claim) && volume.mismatch(claim).is_none()))
}

/// The volumes that one claim may get.
pub struct FreeVolumes {
    pool: Rc<Pool>,
    claim: usize,
}

impl FreeVolumes {
    /// `source` is where the claim can be provisioned, if anywhere.
    pub fn or_made_at(&self, source: Option<Place>) -> Copies {
        Copies { pool: self.pool.clone(), sources: vec![(self.claim, source)] }
    }

    pub fn describe(&self) -> String {
        const SHOWN: usize = 3;
        let groups = self.pool.groups_for(self.claim).enumerate();
        let places: Vec<_> =
            groups.map(|(index, group)| if index < SHOWN { group.describe() } else { String::new() }).collect();
        excerpt(&first_few(&places, SHOWN), 200)
    }
}

/// Each of these copies must get a free volume on the node, or else the node must reach its source.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Copies {
    pool: Rc<Pool>,
    /// By claim. No place means that it cannot be provisioned yet.
    sources: Vec<(usize, Option<Place>)>,
}

impl Copies {
    pub fn admit(&self, node: &Node) -> bool {
        let served = self.pool.served(|group| group.reaches(node));
        let is_in_reach = |source: &Option<Place>| source.as_ref().is_some_and(|place| place.includes(node));
        self.sources.iter().all(|(claim, source)| served.contains(claim) || is_in_reach(source))
    }

    /// Takes on the other's copies, if they draw on the same pool.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let is_shared = Rc::ptr_eq(&self.pool, &other.pool);
        self.sources.extend(other.sources.iter().filter(|_| is_shared).cloned());
        is_shared
    }

    /// What [`Self::admit`] reads.
    pub fn node_keys(&self) -> NodeKeys {
        let sources = self.sources.iter().filter_map(|(_, source)| source.as_ref().map(Place::node_keys));
        self.pool.0.iter().map(Group::node_keys).chain(sources).fold(NodeKeys::default(), NodeKeys::and)
    }

    /// The few places any of which will do, unless claims compete for the volumes.
    pub fn alternatives(&self) -> Option<Vec<Place>> {
        let [(claim, source)] = &self.sources[..] else { return None };
        let is_alone = self.pool.0.iter().flat_map(|group| &group.volumes).all(|(_, fits)| *fits == [*claim]);
        let places = self.pool.0.iter().map(Group::place).chain(source.clone().map(Some));
        (is_alone && are_few(self.pool.0.iter())).then(|| places.collect())?
    }

    /// A short list that holds every node that passes, if there is one. Any one copy bounds it.
    pub fn candidates(&self, cluster: &Cluster) -> Option<BTreeSet<String>> {
        let (claim, source) = self.sources.first()?;
        if !are_few(self.pool.groups_for(*claim)) {
            return None;
        }
        let mut names = BTreeSet::new();
        for place in self.pool.groups_for(*claim).map(Group::place).chain(source.clone().map(Some)) {
            names.extend(place?.candidates(cluster)?);
        }
        (names.len() <= MAX_CANDIDATES).then_some(names)
    }
}
