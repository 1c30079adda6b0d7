//! A pod that has its node, and waits for its claims. Errors are worded as the scheduler's are.

use berth_cluster::{ObjectError, Patch, Typed};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Node, Volume, first_few};
use berth_scheduling::Binding;

use crate::Time;
use crate::world::{Key, World};

pub(crate) struct Assumed {
    pub node: String,
    pub deadline: Time,
    /// Each unbound claim, with the existing volume that it is to get.
    claims: Vec<(Key, Option<Key>)>,
}

impl Assumed {
    pub(crate) fn new(pod: &Key, node: String, bindings: &[Binding], deadline: Time) -> Self {
        let keys = |Binding { claim, volume }: &Binding| {
            (Key::new(Claim::KIND, &pod.namespace, claim), volume.as_ref().map(|name| Key::new(Volume::KIND, "", name)))
        };
        Self { node, deadline, claims: bindings.iter().map(keys).collect() }
    }

    /// Reserves the volumes, and writes `selected-node` on the other claims. Where an object has been
    /// taken since the attempt began it writes nothing, and [`Self::is_done`] then fails.
    pub(crate) fn start(&self, world: &mut World) -> Result<(), ObjectError> {
        for (key, volume) in &self.claims {
            let Some(claim) = world.get::<Claim>(key) else { break };
            match volume {
                Some(volume)
                    if let Some(found) =
                        world.get::<Volume>(volume).filter(|found| found.mismatch(claim).is_none()) =>
                {
                    if found.spec.claim_ref.is_none() {
                        world.patch(volume, &Patch::reserve(found, claim).body)?;
                    }
                }
                None if claim.selected_node().is_none_or(|node| node == self.node) => {
                    world.annotate(key, SELECTED_NODE, Some(&self.node))?;
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// The objects that [`Self::is_done`] waits on.
    pub(crate) fn watched(&self) -> Vec<Key> {
        let storage = self.claims.iter().flat_map(|(claim, volume)| [claim].into_iter().chain(volume)).cloned();
        storage.chain([Key::named(Node::KIND, &self.node)]).collect()
    }

    /// Whether all its claims are bound.
    pub(crate) fn is_done(&self, world: &World) -> Result<bool, String> {
        if self.claims.is_empty() {
            return Ok(true);
        }
        let name = &self.node;
        let node = world.cluster.get::<Node>("", name).ok_or_else(|| format!("failed to get node {name:?}"))?;
        for (key, reserved) in &self.claims {
            let claim: &Claim = world.get(key).ok_or_else(|| format!("could not find PVC {:?}", key.name))?;
            let volume = match reserved {
                Some(volume) => {
                    let kept = world.get::<Volume>(volume).filter(|volume| volume.is_reserved_for(claim));
                    Some(kept.ok_or_else(|| format!("ClaimRef got reset for pv {:?}", volume.name))?)
                }
                None if claim.selected_node() == Some(name) => world.cluster.get("", &claim.spec.volume_name),
                None => return Err(format!("provisioning failed for PVC {:?}", key.name)),
            };
            if let Some(volume) = volume.filter(|volume| !volume.is_reachable_from(&node.metadata.labels)) {
                return Err(format!("pv {:?} node affinity doesn't match node {name:?}", volume.metadata.name));
            }
            if volume.is_none() || !claim.is_bound() {
                return if world.now < self.deadline { Ok(false) } else { Err("context deadline exceeded".into()) };
            }
        }
        Ok(true)
    }

    /// What it waits for. Empty if nothing.
    pub(crate) fn awaited(&self) -> String {
        let describe = |(claim, volume): &(Key, Option<Key>)| match volume {
            Some(volume) => format!("{claim} to be bound to {volume}"),
            None => format!("{claim} to be provisioned"),
        };
        first_few(&self.claims.iter().map(describe).collect::<Vec<_>>(), 3)
    }
}
