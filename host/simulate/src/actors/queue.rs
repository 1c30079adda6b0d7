//! kube-scheduler's queue: active, backing-off and parked pods, and the hints that move them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Object, node_actions};
use berth_core::{Action, Attempt, CallError, Fault, Guest};
use berth_model::{Node, Pod};
use berth_scheduling::{GUEST, stock_hint};

use crate::timers::Timers;
use crate::world::{Change, Key, World};
use crate::{Actor, Time, Tone, work};

const MAX_BACKOFF: Time = Time::seconds(10);
const MAX_PARKED: Time = Time::seconds(300);
const FLUSH_PERIOD: Time = Time::seconds(30);

/// Orders the pods that may be tried: by priority, then by when they arrived or last failed, then by a serial number.
type Turn = (Reverse<i32>, Time, u64, Key);

struct Waiting {
    turn: Turn,
    backoff_until: Time,
    rejections: u32,
    /// Errors since the last rejection.
    errors: u32,
    rejectors: BTreeSet<&'static str>,
    attempt: Option<Attempt>,
}

/// A pod is in at most one of the queues, and in none while it is being scheduled or bound.
#[derive(Default)]
pub(crate) struct Queue<'a> {
    guest: Option<&'a dyn Guest>,
    pods: BTreeMap<Key, Waiting>,
    active: BTreeSet<Turn>,
    /// An idle scheduler cuts these pods' backoff short.
    backing_off: BTreeSet<(Time, Turn)>,
    /// It never does after an error.
    after_error: BTreeSet<(Time, Turn)>,
    /// With the time of the flush that would wake each.
    parked: Timers<Key>,
    serial: u64,
    /// How often the guest has run past its deadline.
    pub(crate) overruns: u32,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(guest: Option<&'a dyn Guest>) -> Self {
        Self { guest, ..Self::default() }
    }

    /// Does nothing if the pod is there already.
    pub(crate) fn add(&mut self, key: &Key, pod: &Pod, now: Time) {
        if self.pods.contains_key(key) {
            return;
        }
        self.serial += 1;
        let turn = (Reverse(pod.spec.priority), now, self.serial, key.clone());
        self.active.insert(turn.clone());
        let (rejections, errors, rejectors, attempt) = Default::default();
        self.pods.insert(key.clone(), Waiting { turn, backoff_until: now, rejections, errors, rejectors, attempt });
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        let Some(pod) = self.pods.remove(key) else { return };
        self.active.remove(&pod.turn);
        self.backing_off.remove(&pod.in_backoff());
        self.after_error.remove(&pod.in_backoff());
        self.parked.cancel(key);
    }

    /// When an idle scheduler next gets a pod.
    pub(crate) fn next_pop(&self) -> Option<Time> {
        let at_once = !self.active.is_empty() || !self.backing_off.is_empty();
        if at_once { Some(Time::ZERO) } else { self.after_error.first().map(|(until, _)| *until) }
    }

    /// The first active pod, or else the one whose backoff ends first.
    pub(crate) fn pop(&mut self, now: Time) -> Option<Key> {
        for queue in [&mut self.backing_off, &mut self.after_error] {
            while queue.first().is_some_and(|(until, _)| *until <= now) {
                self.active.extend(queue.pop_first().map(|(_, turn)| turn));
            }
        }
        let (.., key) = self.active.pop_first().or_else(|| Some(self.backing_off.pop_first()?.1))?;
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
        pod.errors = if is_error { pod.errors + 1 } else { 0 };
        pod.rejections += u32::from(!is_error);
        let backoff = Time::backoff(if is_error { pod.errors } else { pod.rejections }, MAX_BACKOFF);
        self.serial += 1;
        (pod.turn, pod.backoff_until) = ((pod.turn.0, now, self.serial, key.clone()), now + backoff);
        (pod.rejectors, pod.attempt) = (rejectors, attempt);
        if is_error {
            self.after_error.insert(pod.in_backoff());
        } else {
            self.parked.set(key.clone(), (now + MAX_PARKED).next_tick(FLUSH_PERIOD));
        }
        is_error.then_some(backoff)
    }

    pub(crate) fn next_flush(&self) -> Option<Time> {
        self.parked.next()
    }

    pub(crate) fn flush(&mut self, world: &mut World) {
        while self.parked.next().is_some_and(|time| time <= world.now)
            && let Some(key) = self.parked.pop()
        {
            self.wake(world, &key, format!("the flush, after {MAX_PARKED} parked"));
        }
    }

    /// Offers a change to every parked pod.
    pub(crate) fn announce(&mut self, world: &mut World, change: &Change, what: &str) {
        let parked: Vec<Key> = self.parked.keys().cloned().collect();
        for key in parked {
            self.offer(world, &key, change, what);
        }
    }

    /// Asks the plugins that rejected a parked pod whether the change helps. `what` says what happened.
    pub(crate) fn offer(&mut self, world: &mut World, key: &Key, change: &Change, what: &str) {
        let Some(waiting) = self.pods.get(key).filter(|_| self.parked.contains(key)) else { return };
        let Some(object) = world.object(key).cloned() else { return };
        let Some(pod) = object.as_typed::<Pod>() else { return };
        world.work += 10;
        for &rejector in &waiting.rejectors {
            let hint = match self.guest.zip(waiting.attempt.as_ref()) {
                Some((guest, attempt)) if rejector == GUEST => guest_hint(world, guest, attempt, &object, change),
                _ => Ok(stock_hint(&world.cluster, rejector, pod, change.before.as_deref(), change.after.as_deref())),
            };
            let doubt = match hint {
                Ok(false) => continue,
                Ok(true) => String::new(),
                Err(error) => {
                    self.overruns += u32::from(is_overrun(&error));
                    format!(", and {error}")
                }
            };
            return self.wake(world, key, format!("{rejector}: {} {what}{doubt}", change.key));
        }
    }

    fn wake(&mut self, world: &mut World, key: &Key, by: String) {
        self.parked.cancel(key);
        self.backing_off.extend(self.pods.get(key).map(Waiting::in_backoff));
        world.note(Actor::Queue, Tone::Plain, key, format!("woken by {by}"));
    }
}

impl Waiting {
    fn in_backoff(&self) -> (Time, Turn) {
        (self.backoff_until, self.turn.clone())
    }
}

pub(crate) fn is_overrun(error: &CallError) -> bool {
    matches!(error.fault, Fault::Deadline(_) | Fault::Budget(_))
}

fn guest_hint(
    world: &mut World,
    guest: &dyn Guest,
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
        let [before, after] = nodes;
        for action in actions {
            if guest.node_hint(attempt, action, before, after)? {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    // Of all pods, the guest hears only of the one that waits.
    let is_heard = !change.is::<Pod>() || change.key == Key::of(pod);
    let described = is_heard.then(|| world.cluster.describe_change(before, after)).flatten();
    let Some(change) = described.filter(|change| attempt.depends_on(change)) else { return Ok(false) };
    world.work += work::of_plan(&world.cluster, pod);
    guest.object_hint(attempt, pod.json().as_bytes(), &change, world.cluster.clone())
}
