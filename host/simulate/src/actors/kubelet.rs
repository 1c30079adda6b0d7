//! The kubelets: a pod on a node starts once every claim is bound to a volume that the node can mount.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Typed};
use berth_model::{Claim, Node, Pod, Volume, VolumeAttachment};
use serde_json::json;

use super::{Acts, attachments};
use crate::error::Stop;
use crate::watchers::Watchers;
use crate::world::{Change, Key, World};
use crate::{Actor, Time, Tone};

pub(crate) const RUNNING: &str = "Running";

#[derive(Default)]
pub(crate) struct Kubelet {
    /// The pods that have a node and do not run, with the reason that was last shown.
    waiting: BTreeMap<Key, String>,
    watchers: Watchers,
    stale: BTreeSet<Key>,
    pub(crate) started: BTreeMap<Key, Time>,
}

/// What keeps a pod that has a node from starting.
pub(crate) fn obstacle(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let name = &pod.spec.node_name;
    let Some(node) = cluster.get::<Node>("", name) else { return Some(format!("its node {name} does not exist")) };
    pod.claims().find_map(|mounted| {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name).filter(|claim| claim.is_bound());
        match claim.and_then(|claim| cluster.get::<Volume>("", &claim.spec.volume_name)) {
            Some(volume) if volume.is_reachable_from(&node.metadata.labels) => {
                let holder = cluster.holder_of(claim?).filter(|holder| holder.spec.node_name != *name)?;
                Some(format!(
                    "pod/{} holds the volume of pvc/{} on {}",
                    holder.metadata.name, mounted.name, holder.spec.node_name
                ))
            }
            Some(_) => Some(format!("{name} cannot reach the volume of pvc/{}", mounted.name)),
            None => Some(format!("waiting on {name} for pvc/{} to be bound", mounted.name)),
        }
    })
}

/// The objects that [`obstacle`] reads.
fn watched(cluster: &Cluster, pod: &Pod) -> Vec<Key> {
    let mut keys = vec![Key::named(Node::KIND, &pod.spec.node_name)];
    for mounted in pod.claims() {
        let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name);
        keys.extend(claim.map(|claim| Key::named(Volume::KIND, &claim.spec.volume_name)));
        let attachments = claim.into_iter().flat_map(|claim| cluster.attachments_of(claim));
        keys.extend(attachments.map(|attachment| Key::typed::<VolumeAttachment>(&attachment.metadata)));
        keys.push(Key::new(Claim::KIND, &pod.metadata.namespace, &mounted.name));
    }
    keys
}

impl Acts for Kubelet {
    fn observe(&mut self, world: &mut World, change: &Change) {
        let waits = |pod: &Pod| pod.is_on_a_node() && pod.status.phase != RUNNING;
        if change.result().is_some_and(waits) {
            self.waiting.entry(change.key.clone()).or_default();
            self.stale.insert(change.key.clone());
        } else if change.is::<Pod>() {
            self.waiting.remove(&change.key);
            self.watchers.remove(&change.key);
            self.stale.remove(&change.key);
            if change.after.is_none() {
                self.started.remove(&change.key);
            }
        }
        let placed =
            change.before.as_ref().and_then(|object| object.as_typed::<Pod>()).filter(|pod| pod.is_on_a_node());
        if let Some(pod) = placed.filter(|_| !change.result().is_some_and(Pod::is_on_a_node)) {
            attachments::detach(world, pod);
        }
        if let Some(pod) = change.result::<Pod>().filter(|pod| pod.is_on_a_node() && pod.status.phase == RUNNING) {
            attachments::attach(world, pod);
        }
        for key in self.watchers.of(&change.key) {
            world.work += 1;
            self.stale.insert(key.clone());
        }
    }

    fn due(&self) -> Option<Time> {
        (!self.stale.is_empty()).then_some(Time::ZERO)
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        let Some(key) = self.stale.pop_first() else { return Ok(()) };
        let Some(pod) = world.get::<Pod>(&key) else { return Ok(()) };
        let node = pod.spec.node_name.clone();
        if let Some(reason) = obstacle(&world.cluster, pod) {
            self.watchers.set(&key, watched(&world.cluster, pod));
            if self.waiting.insert(key.clone(), reason.clone()).as_ref() != Some(&reason) {
                world.note(Actor::Kubelet, Tone::Plain, &key, reason);
            }
            return Ok(());
        }
        // Pods that can run from the very start are scenery.
        if world.now > Time::ZERO {
            world.note(Actor::Kubelet, Tone::Good, &key, format!("running on {node}"));
            self.started.insert(key.clone(), world.now);
        }
        Ok(world.patch(&key, &json!({"status": {"phase": RUNNING}}))?)
    }
}
