//! Kubernetes' volume controller, which binds claims to volumes. Here it takes no time.

use std::collections::BTreeSet;

use berth_cluster::{Cluster, Patch, Typed};
use berth_model::annotations::{BIND_COMPLETED, BOUND_BY_CONTROLLER};
use berth_model::{Claim, Volume, VolumeMismatch};
use serde_json::json;

use super::Acts;
use crate::error::Stop;
use crate::world::{Change, Key, World};
use crate::{Actor, Time, Tone, work};

#[derive(Default)]
pub(crate) struct Binder {
    unbound: BTreeSet<Key>,
    /// The unbound claims that may have a volume now.
    stale: BTreeSet<Key>,
    /// The volumes whose claim was deleted.
    orphaned: BTreeSet<Key>,
}

impl Acts for Binder {
    fn observe(&mut self, world: &mut World, change: &Change) {
        if change.result::<Claim>().is_some_and(|claim| !claim.is_bound()) {
            self.unbound.insert(change.key.clone());
            self.stale.insert(change.key.clone());
        } else if change.is::<Claim>() {
            self.unbound.remove(&change.key);
            self.stale.remove(&change.key);
            let deleted = change.before.as_ref().filter(|_| change.after.is_none());
            if let Some(claim) = deleted.and_then(|object| object.as_typed::<Claim>()) {
                let volumes = world.cluster.volumes_reserved_for(claim);
                self.orphaned.extend(volumes.map(|volume| Key::typed::<Volume>(&volume.metadata)));
            }
        } else if let Some(volume) = change.result::<Volume>() {
            if let Some(named) = &volume.spec.claim_ref {
                self.stale.extend(self.unbound.get(&Key::new(Claim::KIND, &named.namespace, &named.name)).cloned());
            } else if self.stale.len() < self.unbound.len() {
                world.work += self.unbound.len();
                self.stale.extend(self.unbound.iter().cloned());
            }
        }
    }

    fn due(&self) -> Option<Time> {
        (!self.stale.is_empty() || !self.orphaned.is_empty()).then_some(Time::ZERO)
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        if let Some(volume) = self.orphaned.pop_first() {
            world.note(Actor::Binder, Tone::Plain, &volume, "released, since its claim is gone");
            return Ok(world.patch(&volume, &json!({"status": {"phase": "Released"}}))?);
        }
        let Some(key) = self.stale.pop_first() else { return Ok(()) };
        let claim = world.cluster.get::<Claim>(&key.namespace, &key.name);
        let Some(claim) = claim.filter(|claim| !claim.is_bound()) else { return Ok(()) };
        let Some(volume) = volume_for(&world.cluster, claim, &mut world.work) else { return Ok(()) };
        let mut reserved = Patch::reserve(volume, claim).body;
        if volume.spec.claim_ref.is_some() {
            reserved["metadata"] = json!({});
        }
        let volume = Key::typed::<Volume>(&volume.metadata);
        reserved["status"] = json!({"phase": "Bound"});
        let bound = json!({
            "metadata": {"annotations": {BIND_COMPLETED: "yes", BOUND_BY_CONTROLLER: claim.spec.volume_name.is_empty().then_some("yes")}},
            "spec": {"volumeName": volume.name},
            "status": {"phase": "Bound"},
        });
        world.patch(&volume, &reserved)?;
        world.patch(&key, &bound)?;
        world.note(Actor::Binder, Tone::Plain, &key, format!("bound to {volume}"));
        Ok(())
    }
}

fn volume_for<'a>(cluster: &'a Cluster, claim: &'a Claim, work: &mut usize) -> Option<&'a Volume> {
    if !claim.spec.volume_name.is_empty() {
        // A claim that names an unclaimed volume gets it whatever its phase and labels.
        let is_usable = |volume: &&Volume| {
            volume.is_reserved_for(claim)
                || matches!(
                    volume.mismatch(claim),
                    None | Some(VolumeMismatch::NotAvailable | VolumeMismatch::NotSelected)
                )
        };
        return cluster.get("", &claim.spec.volume_name).filter(is_usable);
    }
    let reserved = cluster.fitting_reserved_volumes(claim).next();
    if reserved.is_some() || cluster.waits_for_consumer(claim) {
        return reserved;
    }
    *work += work::of_search(cluster, claim);
    cluster.available_volume(claim)
}
