//! Applies a scenario's starting objects and steps.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::Object;
use berth_manifest::{Input, Options, admit};
use berth_model::{HOSTNAME_LABEL, Node};
use serde_json::{Value, json};

use super::Acts;
use crate::error::Stop;
use crate::scenario::format::{Step, items};
use crate::timers::Timers;
use crate::world::{Key, World};
use crate::{Actor, Error, Scenario, Time, Tone, describe};

pub(crate) struct Steps<'a> {
    scenario: &'a Scenario,
    steps: Vec<(u64, &'a Step)>,
    /// By position in `steps`, and number of the repeat.
    timers: Timers<(usize, u32)>,
    /// What was last applied, which tells the fields that the next apply takes out.
    applied: HashMap<Key, Object>,
}

impl<'a> Steps<'a> {
    /// Also puts the starting objects into the world.
    pub(crate) fn start(scenario: &'a Scenario, world: &mut World) -> Result<Self, Stop> {
        let steps: Vec<_> = items(&scenario.document.steps).collect();
        let mut timers = Timers::default();
        for (position, (_, step)) in steps.iter().enumerate() {
            timers.set((position, 1), step.at);
        }
        let mut this = Self { scenario, steps, timers, applied: HashMap::new() };

        let mut inputs = Vec::new();
        for (line, path) in scenario.files() {
            let unreadable =
                |error| Error::at(&scenario.file, line, format!("cannot read {}: {error}", path.display()));
            path.metadata().map_err(unreadable)?;
            inputs.push(Input::Path(path));
        }
        inputs.extend(items(&scenario.document.objects).map(|(line, value)| this.inline(line, value.clone())));
        for object in admitted(world, &inputs)? {
            this.apply(world, object)?;
        }
        Ok(this)
    }

    fn inline(&self, line: u64, value: Value) -> Input {
        Input::Inline { file: self.scenario.file.clone(), line: line.try_into().unwrap_or(0), value }
    }

    /// As with kubectl, fields that others have set since the last apply stay.
    fn apply(&mut self, world: &mut World, object: Object) -> Result<(), Stop> {
        let (key, wanted) = (Key::of(&object), with_defaults(&object));
        let mut value = Value::Null;
        if let Some(live) = world.object(&key) {
            value = live.to_value();
            if let Some(last) = self.applied.get(&key) {
                remove_dropped(&mut value, &last.to_value(), &wanted);
            }
        }
        json_patch::merge(&mut value, &wanted);
        world.put(&key, value)?;
        self.applied.insert(key, object);
        Ok(())
    }

    /// Warns of the unknown fields in a patch. It is only part of an object, so other faults mean nothing.
    fn check_fields(&self, world: &mut World, line: u64, Key { kind, namespace, name }: &Key, patch: &Value) {
        let metadata = json!({"namespace": namespace, "name": name});
        let mut partial = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata});
        json_patch::merge(&mut partial, patch);
        admitted(world, &[self.inline(line, partial)]).ok();
    }

    fn take(&mut self, world: &mut World, line: u64, step: &Step, number: u32) -> Result<(), Stop> {
        let numbered = |text: &str| match step.repeat {
            Some(_) => text.replace("$i", &number.to_string()),
            None => text.to_owned(),
        };
        let numbered_value = |value: &Value| serde_json::from_str(&numbered(&value.to_string())).unwrap_or_default();
        let mut touched: Vec<(Key, Option<Arc<Object>>)> = Vec::new();

        if let Some(manifests) = &step.apply {
            let input = |value| self.inline(manifests.referenced.line(), value);
            let inputs: Vec<Input> = match numbered_value(&manifests.value) {
                Value::Array(values) => values.into_iter().map(input).collect(),
                value => vec![input(value)],
            };
            for object in admitted(world, &inputs)? {
                let key = Key::of(&object);
                touched.push((key.clone(), world.object(&key).cloned()));
                self.apply(world, object)?;
            }
            if touched.is_empty() {
                return Err(Stop::Other("this step applies no object of a kind that the simulator reads".into()));
            }
        } else if let Some(target) = step.patch.as_ref().or(step.delete.as_ref()) {
            let key = Key::parse(&world.cluster, &numbered(target)).map_err(Stop::Other)?;
            let missing = || Stop::Other(format!("there is no {key} at {}", world.now));
            touched.push((key.clone(), Some(world.object(&key).cloned().ok_or_else(missing)?)));
            match step.with.clone().map(|patch| numbered_value(&patch.into())) {
                Some(patch) => {
                    world.patch(&key, &patch)?;
                    if number == 1 {
                        self.check_fields(world, line, &key, &patch);
                    }
                }
                None => world.delete(&key),
            }
        }

        // One line stands for all the repeats.
        for (key, before) in touched.into_iter().filter(|_| number == 1) {
            let text = describe::change(before.as_deref(), world.object(&key).map(AsRef::as_ref));
            world.note(Actor::Step, Tone::Plain, &key, text + &repeats(step));
        }
        Ok(())
    }
}

impl Acts for Steps<'_> {
    fn due(&self) -> Option<Time> {
        self.timers.next()
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        let Some((position, number)) = self.timers.pop() else { return Ok(()) };
        let (line, step) = self.steps[position];
        if number < step.repeat.unwrap_or(1) {
            self.timers.set((position, number + 1), world.now + step.every.unwrap_or_default());
        }
        Ok(self.take(world, line, step, number).map_err(|stop| stop.at(&self.scenario.file, line))?)
    }
}

fn admitted(world: &mut World, inputs: &[Input]) -> Result<Vec<Object>, Error> {
    let (objects, loaded) = admit(inputs, &world.cluster, &Options { all_replicas: true, ..Options::default() })?;
    for warning in loaded.warnings {
        world.warn(warning);
    }
    Ok(objects)
}

/// Gives a node what its kubelet would, so that a name is enough to write.
fn with_defaults(object: &Object) -> Value {
    let mut value = object.to_value();
    let Some(node) = object.as_typed::<Node>() else { return value };
    if node.metadata.labels.get(HOSTNAME_LABEL).is_none() {
        json_patch::merge(&mut value, &json!({"metadata": {"labels": {HOSTNAME_LABEL: node.metadata.name}}}));
    }
    if node.allocatable().is_empty() {
        let room = json!({"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"});
        json_patch::merge(&mut value, &json!({"status": {"allocatable": room}}));
    }
    value
}

/// Takes out of `live` the fields that `last` had and `wanted` lacks.
fn remove_dropped(live: &mut Value, last: &Value, wanted: &Value) {
    let (Some(live), Some(last)) = (live.as_object_mut(), last.as_object()) else { return };
    for (key, last) in last {
        match live.get_mut(key) {
            Some(inner) if last.is_object() => {
                remove_dropped(inner, last, &wanted[key]);
                if wanted[key].is_null() && *inner == json!({}) {
                    live.remove(key);
                }
            }
            _ if wanted[key].is_null() => drop(live.remove(key)),
            _ => {}
        }
    }
}

fn repeats(step: &Step) -> String {
    match (step.repeat.unwrap_or(1) - 1, step.every) {
        (0, _) => String::new(),
        (more, None) => format!(" (and {more} more like it)"),
        (more, Some(every)) => format!(" (and {more} more like it, until {})", step.at + every.times(more)),
    }
}
