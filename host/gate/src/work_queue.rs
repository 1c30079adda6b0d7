//! Which gated pods need a decision, and when; and what the failure policy makes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, Object, Typed, project};
use berth_model::{Claim, Metadata, Node, Pod, StorageClass};
use berth_repair::{Notice, REPEAT_WARNINGS, Timestamp, after};
use berth_runtime::{Attempt, Dependents, Plugin};
use serde_json::Value;

use crate::{Decision, Lifting, Obstacle, decide};

/// Most holds are over sooner, as when an ephemeral claim follows its pod, and get no Event.
const QUIET: Duration = Duration::from_secs(1);
/// The longest wait after a failure, and between two looks at a pod that is held.
const POLL: Duration = Duration::from_secs(60);
/// Resources cannot be read while the API server restarts, and a gate that is lifted meanwhile cannot be put back.
const OUTAGE: Duration = Duration::from_secs(60);
/// How many updates of a pod may fail before it gets a Warning.
const FAILURES_TO_REPORT: u32 = 5;

/// What to do when the guest fails, or the API server refuses the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailurePolicy {
    /// Keep the gate, and try again.
    #[default]
    Fail,
    /// Lift the gate, and add no limits.
    Ignore,
}

impl FromStr for FailurePolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "Fail" => Ok(Self::Fail),
            "Ignore" => Ok(Self::Ignore),
            _ => Err(format!("unknown failure policy {text:?}; expected Fail or Ignore")),
        }
    }
}

pub enum Step {
    Lift(Lift),
    Warn(Notice),
    Wait,
}

/// The update that lifts a gate. The pod gets no second one until it changes, or [`WorkQueue::retry`] is called.
pub struct Lift {
    pub patch: Value,
    /// To be left once the patch is in. It also names the pod.
    pub event: Notice,
    /// The failure policy made it, so the Event is a Warning.
    pub is_fallback: bool,
    /// The names and UIDs of the claims that it rests on.
    pub claims: Vec<(String, String)>,
}

/// Why a [`Lift`] did not go in.
pub enum LiftFailure {
    /// The pod or a claim has changed.
    Conflict,
    /// With the API server's words.
    Refusal(String),
    Error(String),
}

/// A namespace and a name.
type Key = (String, String);

#[derive(Default)]
struct Gated {
    since: Timestamp,
    due: Option<Timestamp>,
    attempt: Option<Attempt>,
    waits_for_node: bool,
    is_lifting: bool,
    failures: u32,
    /// Why the API server refused the last patch.
    refusal: Option<String>,
    warned: Option<(Notice, Timestamp)>,
    /// When this work queue first held it.
    held_since: Option<Timestamp>,
    unreadable_since: Option<Timestamp>,
}

pub struct WorkQueue {
    policy: FailurePolicy,
    pods: BTreeMap<Key, Gated>,
    queue: BTreeSet<(Timestamp, Key)>,
    dependents: Dependents<Key>,
}

impl WorkQueue {
    pub fn new(cluster: &Cluster, policy: FailurePolicy, now: Timestamp) -> Self {
        let mut work_queue =
            Self { policy, pods: BTreeMap::new(), queue: BTreeSet::new(), dependents: Dependents::default() };
        cluster.all().for_each(|pod| work_queue.follow(pod, now));
        work_queue
    }

    /// Notes a change that `cluster` already shows.
    pub fn observe(
        &mut self,
        cluster: &Cluster,
        plugin: &Plugin,
        before: Option<&Object>,
        after: Option<&Object>,
        now: Timestamp,
    ) {
        let Some(object) = after.or(before) else { return };
        if object.as_typed::<Pod>().is_some() {
            let is_same = before.zip(after).is_some_and(|(old, new)| old.metadata().uid == new.metadata().uid);
            if !is_same {
                self.forget(&key_of(object.metadata()));
            }
            return after.and_then(Object::as_typed).into_iter().for_each(|pod| self.follow(pod, now));
        }
        let mut woken: Vec<Key> = Vec::new();
        let mut wake = |is_woken: &dyn Fn(&Gated) -> bool| {
            woken.extend(self.pods.iter().filter(|(_, gated)| is_woken(gated)).map(|(key, _)| key.clone()));
        };
        if let Some(node) = after.and_then(Object::as_typed::<Node>) {
            let [old, new] =
                [before, after].map(|node| node.map(|node| (&node.metadata().labels, &node.metadata().annotations)));
            let accepts =
                |attempt: &Attempt| !matches!(plugin.filter(attempt, &project(attempt.node_keys(), node)), Ok(Some(_)));
            if old != new {
                wake(&|gated| gated.waits_for_node && gated.attempt.as_ref().is_some_and(accepts));
            }
        }
        if object.as_typed::<StorageClass>().is_some() {
            wake(&|gated| gated.attempt.is_none());
        }
        if let Some(change) = cluster.describe_change(before, after) {
            woken.extend(self.dependents.of(&change).cloned());
        }
        if let Some(claim) = after.and_then(Object::as_typed::<Claim>) {
            woken.extend(cluster.pods_using(claim).map(|pod| key_of(&pod.metadata)));
        }
        woken.into_iter().for_each(|key| self.schedule(key, now));
    }

    /// Asks for another decision after a [`Lift`]. Gives a Warning if the failure policy will not explain the wait.
    pub fn retry(&mut self, pod: Notice, failure: LiftFailure, now: Timestamp) -> Option<Notice> {
        let key = (pod.namespace.clone(), pod.name.clone());
        let gated = self.pods.get_mut(&key)?;
        let (refusal, unreported) = match failure {
            LiftFailure::Conflict => (None, None),
            LiftFailure::Refusal(why) => {
                (Some(why.clone()), Some(why).filter(|_| self.policy == FailurePolicy::Ignore))
            }
            LiftFailure::Error(why) => (None, Some(why)),
        };
        let wait = if refusal.is_some() && gated.failures == 0 { Duration::ZERO } else { gated.backoff() };
        (gated.is_lifting, gated.refusal) = (false, refusal);
        let warning = unreported
            .map(|why| Notice { reason: "GateFailed", message: format!("Cannot lift the gate: {why}"), ..pod })
            .filter(|warning| gated.failures >= FAILURES_TO_REPORT && !gated.has_said(warning, now));
        gated.warned = warning.clone().map(|warning| (warning, now)).or(gated.warned.take());
        self.schedule(key, after(now, wait));
        warning
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.queue.first().map(|(time, _)| *time)
    }

    /// How many pods have the gate, and when the oldest was created.
    pub fn gated(&self) -> (usize, Option<Timestamp>) {
        (self.pods.len(), self.pods.values().map(|gated| gated.since).min())
    }

    /// Decides on the pod that has been due longest.
    pub fn next(&mut self, cluster: &Arc<Cluster>, plugin: &Plugin, now: Timestamp) -> Option<Step> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, key) = self.queue.pop_first()?;
        let gated = self.pods.get_mut(&key)?;
        gated.due = None;
        let object = cluster.object(&Pod::KIND.resource, &key.0, &key.1)?;
        let pod: &Pod = object.as_typed()?;
        let Decision { outcome, attempt } = match gated.refusal.take() {
            Some(refusal) => Decision { outcome: Err(Obstacle::Failure(refusal)), attempt: None },
            None => decide(cluster, plugin, object, pod),
        };
        self.dependents.set(&key, attempt.as_slice());
        (gated.attempt, gated.waits_for_node) = (attempt, matches!(outcome, Err(Obstacle::Node(_))));

        let notice = |reason, message: String| Notice::about::<Pod>(&pod.metadata, reason, &message);
        gated.unreadable_since = (!cluster.is_all_readable()).then(|| gated.unreadable_since.unwrap_or(now));
        let (warning, wait) = match outcome {
            Ok(Lifting { patch, summary }) => {
                gated.is_lifting = true;
                let claims = pod.claims().filter_map(|mounted| cluster.get::<Claim>(&key.0, &mounted.name));
                let claims = claims.map(|claim| (claim.metadata.name.clone(), claim.metadata.uid.clone())).collect();
                let event = notice("GateLifted", format!("Lifted the gate{summary}"));
                return Some(Step::Lift(Lift { patch, event, is_fallback: false, claims }));
            }
            Err(Obstacle::Failure(why)) if self.policy == FailurePolicy::Ignore => {
                if gated.unreadable_since.is_some_and(|since| now < after(since, OUTAGE)) {
                    self.schedule(key, after(now, QUIET));
                    return Some(Step::Wait);
                }
                gated.is_lifting = true;
                gated.failures = gated.failures.saturating_add(1);
                let event = notice(
                    "BerthIgnored",
                    format!("Lifted the gate with no limits, as the failure policy is Ignore: {why}"),
                );
                let patch = Lifting::plain(&object.to_value()).patch;
                return Some(Step::Lift(Lift { patch, event, is_fallback: true, claims: Vec::new() }));
            }
            Err(Obstacle::Failure(why)) => (
                notice("GateFailed", format!("Keeping the gate, as the failure policy is Fail: {why}")),
                gated.backoff(),
            ),
            Err(Obstacle::Object(why) | Obstacle::Node(why)) => {
                (notice("GateHeld", format!("Keeping the gate: {why}")), POLL)
            }
        };
        let speak_at = after(*gated.held_since.get_or_insert(now), QUIET);
        let was_said = gated.has_said(&warning, now);
        let is_said = !was_said && (speak_at <= now || warning.reason == "GateFailed");
        if is_said {
            gated.warned = Some((warning.clone(), now));
        }
        self.schedule(key, if was_said || is_said { after(now, wait) } else { speak_at });
        Some(if is_said { Step::Warn(warning) } else { Step::Wait })
    }

    fn follow(&mut self, pod: &Pod, now: Timestamp) {
        let key = key_of(&pod.metadata);
        if !pod.has_gate() || pod.metadata.is_being_deleted() {
            return self.forget(&key);
        }
        let since = pod.metadata.creation_timestamp.as_deref().and_then(|time| time.parse().ok()).unwrap_or(now);
        self.pods.entry(key.clone()).or_insert(Gated { since, ..Gated::default() }).is_lifting = false;
        self.schedule(key, now);
    }

    fn forget(&mut self, key: &Key) {
        self.dependents.set(key, &[]);
        if let Some(due) = self.pods.remove(key).and_then(|gated| gated.due) {
            self.queue.remove(&(due, key.clone()));
        }
    }

    fn schedule(&mut self, key: Key, time: Timestamp) {
        let Some(gated) = self.pods.get_mut(&key).filter(|gated| !gated.is_lifting) else { return };
        if let Some(due) = gated.due {
            self.queue.remove(&(due, key.clone()));
        }
        self.queue.insert((*gated.due.insert(gated.due.map_or(time, |due| due.min(time))), key));
    }
}

impl Gated {
    fn has_said(&self, warning: &Notice, now: Timestamp) -> bool {
        self.warned.as_ref().is_some_and(|(last, at)| last == warning && now < after(*at, REPEAT_WARNINGS))
    }

    fn backoff(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        Duration::from_millis(50).saturating_mul(2_u32.saturating_pow(self.failures)).min(POLL)
    }
}

fn key_of(pod: &Metadata) -> Key {
    (pod.namespace.clone(), pod.name.clone())
}
