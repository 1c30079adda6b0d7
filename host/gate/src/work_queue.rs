//! Which gated pods need a decision, and when; and what the failure policy makes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, NewEvent, Object, Patch, REPEAT_WARNINGS, Typed};
use berth_core::{Attempt, Dependents, Guest, Timestamp, after};
use berth_model::{Claim, Metadata, Node, Pod, StorageClass};

use crate::{GateAction, Kept, Review, Selection, decide, lift};

/// Most holds are over sooner, as when an ephemeral claim follows its pod, and get no Event.
const QUIET: Duration = Duration::from_secs(1);
/// The longest wait after a failure, and between two looks at a pod that is held.
const POLL: Duration = Duration::from_secs(60);
/// Resources cannot be read while the API server restarts, and a gate that is lifted meanwhile cannot be put back.
const OUTAGE: Duration = Duration::from_secs(60);
/// How many updates of a pod may fail before it gets a Warning.
const FAILURES_TO_REPORT: u32 = 5;

/// What to do when the guest fails, or the API server refuses a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailurePolicy {
    /// Keep the gate, and try again.
    #[default]
    Fail,
    /// Lift the gate, and add no affinity.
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
    Update(Update),
    Warn(NewEvent),
    Wait,
}

/// The writes for one gated pod. It gets no others until the cluster shows these, or [`WorkQueue::retry`] is called.
pub struct Update {
    pub pod: Metadata,
    /// To be made in this order.
    pub patches: Vec<Patch>,
    /// To be left once the patches are in.
    pub events: Vec<NewEvent>,
    /// The names and UIDs of the claims that it rests on.
    pub claims: Vec<(String, String)>,
}

/// Why an [`Update`] did not go in.
pub enum UpdateFailure {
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
    waits_for_copy: bool,
    is_lifting: bool,
    /// The latest writes to its claims.
    selection: Option<Selection>,
    failures: u32,
    /// Why the API server refused the last patch.
    refusal: Option<String>,
    warned: Option<(NewEvent, Timestamp)>,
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
        guest: &dyn Guest,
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
            let [old, new] = [before, after].map(|node| {
                node.and_then(Object::as_typed::<Node>)
                    .map(|node| (&node.metadata.labels, &node.metadata.annotations, &node.spec))
            });
            let accepts = |attempt: &Attempt| {
                attempt.budget.renew();
                !attempt.accepted(guest, None, [node]).is_ok_and(|accepted| accepted.is_empty())
            };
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

    /// Asks for another decision after an [`Update`] that failed. Gives a Warning if the failure policy will not explain the wait.
    pub fn retry(&mut self, pod: &Metadata, failure: UpdateFailure, now: Timestamp) -> Option<NewEvent> {
        let key = key_of(pod);
        let gated = self.pods.get_mut(&key)?;
        let (refusal, unreported) = match failure {
            UpdateFailure::Conflict => (None, None),
            UpdateFailure::Refusal(why) => {
                (Some(why.clone()), Some(why).filter(|_| self.policy == FailurePolicy::Ignore))
            }
            UpdateFailure::Error(why) => (None, Some(why)),
        };
        let wait = if refusal.is_some() && gated.failures == 0 { Duration::ZERO } else { gated.backoff() };
        (gated.is_lifting, gated.selection, gated.refusal) = (false, None, refusal);
        let warning = unreported
            .map(|why| NewEvent::warning::<Pod>(pod, "GateFailed", &format!("Cannot lift the gate: {why}")))
            .filter(|warning| gated.failures >= FAILURES_TO_REPORT && !gated.has_said(warning, now));
        gated.warned = warning.clone().map(|warning| (warning, now)).or(gated.warned.take());
        self.schedule(key, after(now, wait));
        warning
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.queue.first().map(|(time, _)| *time)
    }

    /// How many pods have the gate, and when the oldest was created of those that do not wait for a copy.
    pub fn gated(&self) -> (usize, Option<Timestamp>) {
        (self.pods.len(), self.pods.values().filter(|gated| !gated.waits_for_copy).map(|gated| gated.since).min())
    }

    /// Decides on the pod that has been due longest.
    pub fn next(&mut self, cluster: &Arc<Cluster>, guest: &dyn Guest, now: Timestamp) -> Option<Step> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, key) = self.queue.pop_first()?;
        let gated = self.pods.get_mut(&key)?;
        gated.due = None;
        let object = cluster.object(&Pod::KIND.resource, &key.0, &key.1)?;
        let pod: &Pod = object.as_typed()?;
        if gated.selection.iter().flat_map(|selection| &selection.patches).any(|patch| patch.is_unseen(cluster)) {
            self.schedule(key, after(now, QUIET));
            return Some(Step::Wait);
        }
        gated.selection = None;
        let refusal = gated.refusal.take();
        let chosen = |other: &Pod| Some(self.pods.get(&key_of(&other.metadata))?.selection.as_ref()?.node.clone());
        let Review { outcome, attempt } = match refusal {
            Some(refusal) => Review { outcome: Err(Kept::Failure(refusal)), attempt: None },
            None => decide(cluster, guest, object, pod, &chosen),
        };
        self.dependents.set(&key, &attempt);
        let gated = self.pods.get_mut(&key)?;
        (gated.attempt, gated.waits_for_node) = (attempt, matches!(outcome, Err(Kept::Node(_))));
        gated.waits_for_copy = matches!(outcome, Err(Kept::Copy(_)));

        let warning = |reason, message: String| NewEvent::warning::<Pod>(&pod.metadata, reason, &message);
        let claims = cluster.claims_of(pod).map(|Claim { metadata, .. }| (metadata.name.clone(), metadata.uid.clone()));
        let update =
            |patches, events, claims| Some(Step::Update(Update { pod: pod.metadata.clone(), patches, events, claims }));
        gated.unreadable_since = (!cluster.is_all_readable()).then(|| gated.unreadable_since.unwrap_or(now));
        let (warning, wait) = match outcome {
            Ok(GateAction::Lift { patch, summary, risks }) => {
                gated.is_lifting = true;
                let event = NewEvent::normal::<Pod>(&pod.metadata, "GateLifted", &format!("Lifted the gate{summary}"));
                return update(vec![patch], [vec![event], risks].concat(), claims.collect());
            }
            Ok(GateAction::Select(selection)) => {
                let Selection { patches, events, .. } = gated.selection.insert(selection).clone();
                self.schedule(key, after(now, QUIET));
                return update(patches, events, claims.collect());
            }
            Err(Kept::Copy(_)) => {
                self.schedule(key, after(now, POLL));
                return Some(Step::Wait);
            }
            Err(Kept::Failure(why)) if self.policy == FailurePolicy::Ignore => {
                if gated.unreadable_since.is_some_and(|since| now < after(since, OUTAGE)) {
                    self.schedule(key, after(now, QUIET));
                    return Some(Step::Wait);
                }
                gated.is_lifting = true;
                gated.failures = gated.failures.saturating_add(1);
                let event = warning(
                    "BerthIgnored",
                    format!("Lifted the gate and added no affinity, as the failure policy is Ignore: {why}"),
                );
                return update(vec![lift(pod, &object.to_value())], vec![event], Vec::new());
            }
            Err(Kept::Failure(why)) => (
                warning("GateFailed", format!("Keeping the gate, as the failure policy is Fail: {why}")),
                gated.backoff(),
            ),
            Err(Kept::Object(why) | Kept::Node(why)) => (warning("GateHeld", format!("Keeping the gate: {why}")), POLL),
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
    fn has_said(&self, warning: &NewEvent, now: Timestamp) -> bool {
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
