//! kube-scheduler: one attempt at a time, and any number of pods being bound.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_cluster::Object;
use berth_core::{Attempt, CallError, Guest};
use berth_model::{Claim, Pod};
use berth_scheduling::{Cycle, Evaluator, Usage};
use serde_json::json;

use super::Acts;
use super::binding::Assumed;
use super::queue::{Queue, is_overrun};
use crate::error::Stop;
use crate::scenario::format::SchedulerSettings;
use crate::timers::Timers;
use crate::watchers::Watchers;
use crate::world::{Change, Key, World};
use crate::{Actor, Time, Tone, work};

/// Each overrun costs real time, and would come again after every backoff.
const MAX_OVERRUNS: u32 = 3;

pub(crate) struct Scheduler<'a> {
    settings: &'a SchedulerSettings,
    guest: Option<&'a dyn Guest>,
    queue: Queue<'a>,
    in_flight: Option<InFlight>,
    assumed: BTreeMap<Key, Assumed>,
    /// What the assumed pods wait on.
    watchers: Watchers,
    /// What the pods on nodes take of them, the assumed ones too.
    usage: Usage,
    /// When to look at each assumed pod's claims.
    checks: Timers<Key>,
    records: BTreeMap<Key, Record>,
}

/// An attempt sees the cluster as it was at its start, and takes effect at its end.
struct InFlight {
    pod: Key,
    ends: Time,
    result: Result<Cycle, CallError>,
    missed: Vec<Change>,
}

#[derive(Default)]
pub(crate) struct Record {
    pub attempts: u32,
    /// Why the pod waits. Empty until its first attempt ends.
    pub message: String,
    unmodelled: Vec<String>,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(settings: &'a SchedulerSettings, guest: Option<&'a dyn Guest>) -> Self {
        let (assumed, watchers, usage, checks, records) = Default::default();
        Self { settings, guest, queue: Queue::new(guest), in_flight: None, assumed, watchers, usage, checks, records }
    }

    pub(crate) fn record(&self, pod: &Key) -> Option<&Record> {
        self.records.get(pod)
    }

    fn observe_pod(&mut self, world: &mut World, change: &Change) {
        let key = &change.key;
        if change.before.is_none() {
            self.records.remove(key);
        }
        let Some(pod) = change.result::<Pod>().filter(|pod| pod.is_pending()) else {
            self.queue.remove(key);
            self.in_flight.take_if(|attempt| attempt.pod == *key);
            let is_placed = change.result::<Pod>().is_some_and(|pod| !pod.spec.node_name.is_empty());
            return if is_placed { self.unassume(world, key) } else { self.release(world, key, change.before.clone()) };
        };
        let record = self.records.entry(key.clone()).or_default();
        if pod.spec.scheduling_gates.is_empty() {
            self.queue.add(key, pod, world.now);
        } else if record.message.is_empty() {
            record.message = "waiting for scheduling gates".into();
            world.note(Actor::Queue, Tone::Bad, key, &record.message);
        }
    }

    fn unassume(&mut self, world: &World, key: &Key) {
        self.assumed.remove(key);
        self.watchers.remove(key);
        self.checks.cancel(key);
        self.recount(world, key);
    }

    fn recount(&mut self, world: &World, key: &Key) {
        match (world.get::<Pod>(key), self.assumed.get(key)) {
            (Some(pod), _) if pod.is_on_a_node() => self.usage.count(pod, &pod.spec.node_name),
            (Some(pod), Some(assumed)) => self.usage.count(pod, &assumed.node),
            _ => self.usage.forget(&key.namespace, &key.name),
        }
    }

    /// Gives up an assumed pod's node. To the other pods, that is the deletion of a pod that ran there.
    fn release(&mut self, world: &mut World, key: &Key, pod: Option<Arc<Object>>) {
        let Some((Assumed { node, .. }, pod)) = self.assumed.get(key).zip(pod) else { return };
        let placed = pod.edited(|value| json_patch::merge(value, &json!({"spec": {"nodeName": node}})));
        let change =
            Change { key: key.clone(), before: placed.ok().map(Arc::new), after: None, cached: Default::default() };
        self.unassume(world, key);
        self.announce(world, &change, "gave up its node");
    }

    fn announce(&mut self, world: &mut World, change: &Change, what: &str) {
        self.queue.announce(world, change, what);
        if let Some(attempt) = &mut self.in_flight {
            attempt.missed.push(change.clone());
        }
    }

    fn begin(&mut self, world: &mut World) {
        let Some(key) = self.queue.pop(world.now) else { return };
        let Some(pod) = world.object(&key) else { return };
        let result = Evaluator::with_usage(&world.cluster, self.guest, Some(&self.usage)).evaluate(pod);
        world.work += work::of_attempt(&world.cluster, pod);
        self.records.entry(key.clone()).or_default().attempts += 1;
        let ends = world.now + self.settings.attempt_time;
        self.in_flight = Some(InFlight { pod: key, ends, result, missed: Vec::new() });
    }

    fn finish(&mut self, world: &mut World, InFlight { pod, result, missed, .. }: InFlight) -> Result<(), Stop> {
        let cycle = result.unwrap_or_else(|error| {
            self.queue.overruns += u32::from(is_overrun(&error));
            Cycle { message: error.to_string(), ..Cycle::default() }
        });
        let record = self.records.entry(pod.clone()).or_default();
        if !cycle.unmodelled.is_empty() && record.unmodelled != cycle.unmodelled {
            world.note(Actor::Scheduler, Tone::Plain, &pod, format!("not modelled: {}", cycle.unmodelled.join("; ")));
            record.unmodelled.clone_from(&cycle.unmodelled);
        }
        let number = Some(record.attempts);
        let Some(node) = &cycle.selected else {
            let text = self.fail(world, &pod, cycle.message, cycle.rejectors, cycle.attempt);
            world.note(Actor::Scheduler, Tone::Bad, &pod, text).attempt = number;
            for change in &missed {
                self.queue.offer(world, &pod, change, &format!("{} during the attempt", verb(change)));
            }
            return Ok(());
        };
        let assumed = Assumed::new(&pod, node.clone(), &cycle.bindings, world.now + self.settings.bind_timeout);
        let mut text = format!("{node} chosen, {}/{} nodes fit", cycle.feasible().count(), cycle.nodes.len());
        if !cycle.bindings.is_empty() {
            record.message = format!("waiting on {node} for {}", assumed.awaited());
            text += &format!("; waiting for {}", assumed.awaited());
        }
        world.note(Actor::Scheduler, Tone::Plain, &pod, text).attempt = number;
        for copy in BTreeSet::from_iter(cycle.attempt.iter().flat_map(Attempt::copies)) {
            let claim =
                world.cluster.get::<Claim>(&pod.namespace, copy).filter(|claim| claim.selected_node().is_none());
            if let Some(event) = claim.and_then(|claim| world.cluster.passed_over(claim)) {
                let about = Key::new(event.kind, &event.namespace, &event.name);
                world.note(Actor::Scheduler, Tone::Plain, &about, format!("{}: {}", event.reason, event.message));
                world.event(&about, "Normal", event.reason, &event.message)?;
            }
        }
        assumed.start(world)?;
        self.checks.set(pod.clone(), world.now);
        self.watchers.set(&pod, assumed.watched());
        self.assumed.insert(pod.clone(), assumed);
        self.recount(world, &pod);
        Ok(())
    }

    /// Hands the pod back to the queue, and returns what the timeline should say.
    fn fail(
        &mut self,
        world: &World,
        pod: &Key,
        message: String,
        rejectors: BTreeSet<&'static str>,
        attempt: Option<Attempt>,
    ) -> String {
        self.records.entry(pod.clone()).or_default().message.clone_from(&message);
        match self.queue.fail(pod, rejectors, attempt, world.now) {
            Some(backoff) => format!("{message}; backing off for {backoff}"),
            None => message,
        }
    }

    fn check_binding(&mut self, world: &mut World) -> Result<(), Stop> {
        let Some(key) = self.checks.pop() else { return Ok(()) };
        let Some(assumed) = self.assumed.get(&key) else { return Ok(()) };
        match assumed.is_done(world) {
            Ok(true) => world.patch(&key, &json!({"spec": {"nodeName": assumed.node}}))?,
            Ok(false) => self.checks.set(key, assumed.deadline),
            Err(cause) => {
                let text = self.fail(world, &key, format!("binding volumes: {cause}"), BTreeSet::new(), None);
                world.note(Actor::Scheduler, Tone::Bad, &key, text);
                self.release(world, &key, world.object(&key).cloned());
            }
        }
        Ok(())
    }
}

impl Acts for Scheduler<'_> {
    fn observe(&mut self, world: &mut World, change: &Change) {
        if change.is::<Pod>() {
            self.observe_pod(world, change);
            self.recount(world, &change.key);
        }
        for key in self.watchers.of(&change.key) {
            world.work += 1;
            self.checks.set(key.clone(), world.now);
        }
        self.announce(world, change, verb(change));
    }

    fn due(&self) -> Option<Time> {
        let attempt = self.in_flight.as_ref().map(|attempt| attempt.ends).or_else(|| self.queue.next_pop());
        [self.checks.next(), self.queue.next_flush(), attempt].into_iter().flatten().min()
    }

    fn act(&mut self, world: &mut World) -> Result<(), Stop> {
        if self.queue.overruns >= MAX_OVERRUNS {
            return Err(Stop::Other(format!("stopped, since the guest ran past its deadline {MAX_OVERRUNS} times")));
        }
        let now = world.now;
        if self.checks.next().is_some_and(|time| time <= now) {
            self.check_binding(world)?;
        } else if self.queue.next_flush().is_some_and(|time| time <= now) {
            self.queue.flush(world);
        } else if let Some(attempt) = self.in_flight.take() {
            self.finish(world, attempt)?;
        } else {
            self.begin(world);
        }
        Ok(())
    }
}

fn verb(change: &Change) -> &'static str {
    match (&change.before, &change.after) {
        (None, _) => "was created",
        (_, None) => "was deleted",
        _ => "changed",
    }
}
