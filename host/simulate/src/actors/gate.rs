//! The controller's webhook and its gate.

use std::sync::Arc;

use berth_cluster::{Object, Typed};
use berth_core::Guest;
use berth_core::Settings;
use berth_gate::admission::{self, NewPod};
use berth_gate::{Step, WorkQueue};
use berth_model::{Claim, Pod};
use serde_json::Value;

use super::controller::write;
use crate::error::Stop;
use crate::world::{Change, Key, World};
use crate::{Actor, Tone};

/// Alters a new object before anyone has heard of it.
pub(crate) fn admit(world: &mut World, guest: &dyn Guest, settings: &Settings, change: &mut Change) -> Option<()> {
    // One that has changed again already is past its admission.
    let is_new = |object: &&Arc<Object>| {
        change.before.is_none() && world.object(&change.key).is_some_and(|now| Arc::ptr_eq(now, object))
    };
    let mut value = change.after.as_ref().filter(is_new)?.to_value();
    let (patch, text) = if change.is::<Pod>() {
        let pod = NewPod::review(value.clone(), guest, settings)?;
        let stored = |name: &String| world.object(&Key::new(Claim::KIND, pod.namespace(), name));
        let claims = pod.claims_to_read().iter().filter_map(stored).map(|claim| claim.to_value()).collect();
        let needs_gate = pod.needs_gate(&world.cache.cluster, guest, claims);
        (pod.patch(needs_gate), if needs_gate { "gated by the webhook" } else { "changed by the webhook" })
    } else {
        let node =
            berth_repair::node_for_new_claim(&world.cache.cluster, guest, change.result()?, world.now.timestamp())?;
        (vec![admission::select_node(&value, &node)], "given a node by the webhook")
    };
    let patch: json_patch::Patch =
        serde_json::from_value(Value::Array(Some(patch).filter(|patch| !patch.is_empty())?)).ok()?;
    json_patch::patch(&mut value, &patch).ok()?;
    world.put(&change.key, value).ok()?;
    let admitted = world.changes.pop_back()?;
    (change.after, change.cached.after) = (admitted.after, admitted.cached.after);
    world.note(Actor::Controller, Tone::Plain, &change.key, text);
    Some(())
}

/// False if nothing was due.
pub(crate) fn act(world: &mut World, guest: &dyn Guest, work_queue: &mut WorkQueue) -> Result<bool, Stop> {
    let now = world.now.timestamp();
    if work_queue.labels_due().is_some_and(|due| due <= now) {
        if let Some(patch) = work_queue.next_label(&world.cache.cluster, guest, now) {
            let labels = patch.body["metadata"]["labels"].as_object().into_iter().flatten();
            let changes = Vec::from_iter(labels.map(|(key, value)| {
                value.as_str().map_or(format!("lost the label {key}"), |value| format!("labelled {key}={value}"))
            }));
            world.note(Actor::Controller, Tone::Plain, Key::new(patch.kind, "", &patch.name), changes.join(", "));
            write(world, &[patch], &[])?;
        }
        world.work += 50;
        return Ok(true);
    }
    match work_queue.next(&mut world.cache.cluster, guest, now, |_| true) {
        None => return Ok(false),
        Some(Step::Wait) => {}
        Some(Step::Report(event)) => write(world, &[], &[event])?,
        Some(Step::Update(update)) => write(world, &update.patches, &update.events)?,
    }
    world.work += 500;
    Ok(true)
}
