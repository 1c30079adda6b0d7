//! kube-scheduler's queue: active, backing-off and parked pods, and the hints that move them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Object, node_actions, project};
use berth_harness::{GUEST, stock_hint};
use berth_model::{Node, Pod};
use berth_runtime::{Action, Attempt, CallError, Fault, Hint, Plugin};

use crate::world::{Change, Key, World};
use crate::{Actor, Time, Tone};

const MAX_BACKOFF: Time = Time::seconds(10);
const MAX_PARKED: Time = Time::seconds(300);
const FLUSH_PERIOD: Time = Time::seconds(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Active once its backoff is over.
    Queued,
    Parked,
    /// Being scheduled or bound.
    Out,
}

struct Waiting {
    place: Place,
    priority: i32,
    /// When it arrived or last failed, and a serial number that orders equal times.
    since: (Time, u64),
    backoff_until: Time,
    rejections: u32,
    /// Errors since the last rejection. After one, nothing cuts the backoff short.
    errors: u32,
    rejectors: BTreeSet<&'static str>,
    attempt: Option<Attempt>,
}

pub(crate) struct Queue<'a> {
    plugin: Option<&'a Plugin>,
    pods: BTreeMap<Key, Waiting>,
    serial: u64,
    /// How often the guest has run past its deadline.
    pub(crate) overruns: u32,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(plugin: Option<&'a Plugin>) -> Self {
        Self { plugin, pods: BTreeMap::new(), serial: 0, overruns: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.pods.len()
    }

    /// Does nothing if the pod is there already.
    pub(crate) fn add(&mut self, key: &Key, pod: &Pod, now: Time) {
        self.serial += 1;
        self.pods.entry(key.clone()).or_insert(Waiting {
            place: Place::Queued,
            priority: pod.spec.priority,
            since: (now, self.serial),
            backoff_until: now,
            rejections: 0,
            errors: 0,
            rejectors: BTreeSet::new(),
            attempt: None,
        });
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.pods.remove(key);
    }

    /// When an idle scheduler next gets a pod.
    pub(crate) fn next_pop(&self) -> Option<Time> {
        self.in_place(Place::Queued).map(|(_, pod)| pod.available()).min()
    }

    /// Active pods go by priority, then by time. With none of those, the pod whose backoff ends first.
    pub(crate) fn pop(&mut self, now: Time) -> Option<Key> {
        let available = self.in_place(Place::Queued).filter(|(_, pod)| pod.available() <= now);
        let (key, _) =
            available.min_by_key(|(_, pod)| (pod.backoff_until.max(now), Reverse(pod.priority), pod.since))?;
        let key = key.clone();
        self.pods.get_mut(&key)?.place = Place::Out;
        Some(key)
    }

    /// Takes back a pod that was not placed. With no rejectors it was an error, and the wait is returned.
    pub(crate) fn fail(
        &mut self,
        key: &Key,
        rejectors: BTreeSet<&'static str>,
        attempt: Option<Attempt>,
        now: Time,
    ) -> Option<Time> {
        let pod = self.pods.get_mut(key)?;
        let is_error = rejectors.is_empty();
        (pod.place, pod.errors) = if is_error { (Place::Queued, pod.errors + 1) } else { (Place::Parked, 0) };
        pod.rejections += u32::from(!is_error);
        let backoff = Time::backoff(if is_error { pod.errors } else { pod.rejections }, MAX_BACKOFF);
        self.serial += 1;
        (pod.since, pod.backoff_until) = ((now, self.serial), now + backoff);
        (pod.rejectors, pod.attempt) = (rejectors, attempt);
        is_error.then_some(backoff)
    }

    pub(crate) fn next_flush(&self) -> Option<Time> {
        self.in_place(Place::Parked).map(|(_, pod)| pod.flush_time()).min()
    }

    pub(crate) fn flush(&mut self, world: &mut World) {
        for (key, pod) in &mut self.pods {
            if pod.place == Place::Parked && pod.flush_time() <= world.now {
                pod.place = Place::Queued;
                world.note(Actor::Queue, Tone::Plain, key, format!("woken by the flush, after {MAX_PARKED} parked"));
            }
        }
    }

    /// Offers a change to every parked pod.
    pub(crate) fn announce(&mut self, world: &mut World, change: &Change, what: &str) {
        let parked: Vec<Key> = self.in_place(Place::Parked).map(|(key, _)| key.clone()).collect();
        for key in parked {
            self.offer(world, &key, change, what);
        }
    }

    /// Asks the plugins that rejected a parked pod whether the change helps. `what` says what happened.
    pub(crate) fn offer(&mut self, world: &mut World, key: &Key, change: &Change, what: &str) {
        let Some(waiting) = self.pods.get_mut(key).filter(|pod| pod.place == Place::Parked) else { return };
        let Some(object) = world.object(key).cloned() else { return };
        let Some(pod) = object.as_typed::<Pod>() else { return };
        world.work += 10;
        for &rejector in &waiting.rejectors {
            let hint = match self.plugin.zip(waiting.attempt.as_ref()) {
                Some((plugin, attempt)) if rejector == GUEST => guest_hint(world, plugin, attempt, &object, change),
                _ => Ok(stock_hint(rejector, pod, change.before.as_deref(), change.after.as_deref())),
            };
            let doubt = match hint {
                Ok(false) => continue,
                Ok(true) => String::new(),
                Err(error) => {
                    self.overruns += u32::from(is_overrun(&error));
                    format!(", and {error}")
                }
            };
            waiting.place = Place::Queued;
            world.note(Actor::Queue, Tone::Plain, key, format!("woken by {rejector}: {} {what}{doubt}", change.key));
            return;
        }
    }

    fn in_place(&self, place: Place) -> impl Iterator<Item = (&Key, &Waiting)> {
        self.pods.iter().filter(move |(_, pod)| pod.place == place)
    }
}

impl Waiting {
    fn available(&self) -> Time {
        if self.errors > 0 { self.backoff_until } else { Time::ZERO }
    }

    fn flush_time(&self) -> Time {
        (self.since.0 + MAX_PARKED).next_tick(FLUSH_PERIOD)
    }
}

pub(crate) fn is_overrun(error: &CallError) -> bool {
    matches!(error.fault, Fault::Deadline(_))
}

fn guest_hint(
    world: &World,
    plugin: &Plugin,
    attempt: &Attempt,
    pod: &Object,
    change: &Change,
) -> Result<bool, CallError> {
    let (before, after) = (change.before.as_deref(), change.after.as_deref());
    if change.is::<Node>() {
        let nodes = [before, after].map(|side| side.and_then(Object::as_typed::<Node>));
        let actions = match nodes {
            [Some(before), Some(after)] => node_actions(before, after),
            [None, _] => vec![Action::Add],
            [_, None] => vec![Action::Delete],
        };
        let [before, after] = nodes.map(|side| side.map(|node| project(attempt.node_keys(), node)));
        for action in actions {
            if plugin.node_hint(attempt, action, before.as_ref(), after.as_ref())? == Hint::Queue {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    // Of all pods, the guest hears only of the one that waits.
    let is_heard = !change.is::<Pod>() || change.key == Key::of(pod);
    match world.cluster.describe_change(before, after).filter(|_| is_heard) {
        Some(change) => {
            Ok(plugin.object_hint(attempt, pod.json().as_bytes(), &change, world.cluster.clone())? == Hint::Queue)
        }
        None => Ok(false),
    }
}
