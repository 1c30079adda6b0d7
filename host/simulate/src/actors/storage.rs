//! The storage system behind the provisioner. It knows where data is, and never asks the guest.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::{Cluster, Object, Typed};
use berth_model::{Claim, Node, Snapshot, Volume};

use crate::scenario::format::Nodes;
use crate::world::{Change, Key, World};
use crate::{Error, Scenario};

pub(crate) struct Storage<'a> {
    /// What the scenario says.
    stated: HashMap<Key, &'a Nodes>,
    /// The volume that each snapshot was taken from, which may since have been deleted.
    origins: HashMap<Key, Arc<Object>>,
}

/// What a claim is to be filled from: a claim, a snapshot, or a populator's object of a kind that the guest reads.
pub(crate) fn source_of(cluster: &Cluster, claim: &Claim) -> Option<Key> {
    let source = claim.data_source()?;
    let kind = cluster.kinds().iter().find(|kind| kind.group() == source.api_group && kind.name == source.kind)?;
    Some(Key::new(kind, claim.source().map_or(&claim.metadata.namespace, |source| source.namespace), &source.name))
}

impl<'a> Storage<'a> {
    pub(crate) fn new(scenario: &'a Scenario, cluster: &Cluster) -> Result<Self, Error> {
        let mut stated = HashMap::new();
        for (source, nodes) in &scenario.document.provisioner.data {
            let fault = |cause| Error::at(&scenario.file, nodes.referenced.line(), cause);
            let key = Key::parse(cluster, source).map_err(fault)?;
            if !key.kind.namespaced || key.kind.group().is_empty() && key.kind != *Claim::KIND {
                return Err(fault(format!(
                    "{key} is no source; expected pvc/NAME, snapshot/NAME or a populator's object"
                )));
            }
            stated.insert(key, &nodes.value);
        }
        Ok(Self { stated, origins: HashMap::new() })
    }

    /// A snapshot is of the volume that its claim has when the snapshot is first seen with one.
    pub(crate) fn observe(&mut self, world: &World, change: &Change) {
        if let Some(snapshot) = change.result::<Snapshot>() {
            let claim =
                Key::new(Claim::KIND, &change.key.namespace, &snapshot.spec.source.persistent_volume_claim_name);
            if let Some(volume) = volume_of(world, &claim) {
                self.origins.entry(change.key.clone()).or_insert_with(|| volume.clone());
            }
        } else if change.after.is_none() {
            self.origins.remove(&change.key);
        }
    }

    /// Whether the source can be copied on this node. None if nothing says where it is.
    pub(crate) fn reaches(&self, world: &World, source: &Key, node: &Node) -> Option<bool> {
        if let Some(nodes) = self.stated.get(source) {
            return Some(nodes.contains(&node.metadata.name));
        }
        let volume = self.origins.get(source).or_else(|| volume_of(world, source))?;
        Some(volume.as_typed::<Volume>()?.is_reachable_from(&node.metadata.labels))
    }
}

fn volume_of<'a>(world: &'a World, claim: &Key) -> Option<&'a Arc<Object>> {
    world.cluster.object(&Volume::KIND.resource, "", &world.get::<Claim>(claim)?.spec.volume_name)
}
