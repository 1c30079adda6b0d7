//! Which gated pods need a decision, and when; and what the failure policy makes of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, NewEvent, Object, Patch, Typed};
use berth_core::{Dependents, FairQueue, Guest, NodeRule, Settings, Timestamp, after};
use berth_model::{Claim, Metadata, Pod, StorageClass};

use crate::gated::Gated;
use crate::labels::RuleLabels;
use crate::waiting::{self, Awaited, QUIET};
use crate::{Circumstances, GateAction, Kept, Review, Selection, decide, lift};

/// How long the API server may be away, as for a restart, before that is a failure.
const OUTAGE: Duration = Duration::from_secs(60);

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
    Report(NewEvent),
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
    /// The node that the pod counts on from now.
    room_on: Option<String>,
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
pub(crate) type Key = (String, String);

pub struct WorkQueue {
    /// Without it gated pods are only counted, and the labels of earlier ones looked after.
    policy: Option<FailurePolicy>,
    settings: Settings,
    pods: HashMap<Key, Gated>,
    queue: FairQueue<Key>,
    dependents: Dependents<Key>,
    waiters: BTreeMap<Awaited, BTreeSet<Key>>,
    labels: RuleLabels,
}

impl WorkQueue {
    pub fn new(cluster: &Cluster, policy: Option<FailurePolicy>, settings: &Settings, now: Timestamp) -> Self {
        let (pods, queue, dependents, waiters) = Default::default();
        let mut work_queue = Self {
            policy,
            settings: settings.clone(),
            pods,
            queue,
            dependents,
            waiters,
            labels: RuleLabels::new(cluster, now),
        };
        cluster.all::<Pod>().filter(|pod| pod.has_gate()).for_each(|pod| work_queue.follow(pod, now));
        work_queue
    }

    /// No label is written, and no pod that needs one is let go, until this has been called.
    pub fn set_may_patch_nodes(&mut self, may_patch: bool, now: Timestamp) {
        if self.labels.may_patch.replace(may_patch) != Some(may_patch) {
            self.review_all(now);
        }
    }

    pub fn review_all(&mut self, now: Timestamp) {
        self.wake_where(|_| true, now);
    }

    /// Notes a change that `cluster` already shows.
    pub fn observe(&mut self, cluster: &Cluster, before: Option<&Object>, after: Option<&Object>, now: Timestamp) {
        let Some(object) = after.or(before) else { return };
        self.labels.observe(cluster, before, after, now);
        if !self.waiters.is_empty() {
            for key in Vec::from_iter(
                waiting::ended_by(before, after).iter().filter_map(|it| self.waiters.remove(it)).flatten(),
            ) {
                let time = self.pods.get_mut(&key).map_or(now, Gated::back_off_wake);
                self.schedule(key, time.max(now));
            }
        }
        if object.as_typed::<Pod>().is_some() {
            let is_same = before.zip(after).is_some_and(|(old, new)| old.metadata().uid == new.metadata().uid);
            if !is_same {
                self.forget(&key_of(object.metadata()), now);
            }
            return after.and_then(Object::as_typed).into_iter().for_each(|pod| self.follow(pod, now));
        } else if object.as_typed::<StorageClass>().is_some() {
            self.wake_where(|gated| gated.lacks_objects, now);
        }
        let change = (!self.dependents.is_empty()).then(|| cluster.describe_change(before, after)).flatten();
        let mut woken = Vec::from_iter(change.iter().flat_map(|change| self.dependents.of(change)).cloned());
        if let Some(claim) = after.and_then(Object::as_typed::<Claim>) {
            let had_node = before.and_then(Object::as_typed).and_then(Claim::selected_node).is_some();
            let was_handed_back = had_node && claim.selected_node().is_none() && claim.spec.volume_name.is_empty();
            for key in cluster.pods_using(claim).map(|pod| key_of(&pod.metadata)) {
                if let Some(gated) = self.pods.get_mut(&key).filter(|_| was_handed_back) {
                    gated.note_hand_back(now);
                }
                woken.push(key);
            }
        }
        woken.into_iter().for_each(|key| self.schedule(key, now));
    }

    /// Asks for another decision after an [`Update`] that failed. Gives a Warning if the failure policy will not explain the wait.
    pub fn retry(
        &mut self,
        cluster: &mut Arc<Cluster>,
        update: &Update,
        failure: UpdateFailure,
        now: Timestamp,
    ) -> Option<NewEvent> {
        update.patches.iter().for_each(|patch| Arc::make_mut(cluster).forget_assumed(patch));
        let key = key_of(&update.pod);
        let gated = self.pods.get_mut(&key)?;
        let (refusal, unreported) = match failure {
            UpdateFailure::Conflict => (None, None),
            UpdateFailure::Refusal(why) => {
                (Some(why.clone()), Some(why).filter(|_| self.policy == Some(FailurePolicy::Ignore)))
            }
            UpdateFailure::Error(why) => (None, Some(why)),
        };
        let wait = if refusal.is_some() && gated.failures == 0 { Duration::ZERO } else { gated.back_off_failure() };
        (gated.is_lifting, gated.selection, gated.refusal) = (false, Vec::new(), refusal);
        gated.failing_since = unreported.as_ref().map(|_| gated.failing_since.unwrap_or(now));
        let is_lasting = gated.failing_since.is_some_and(|since| after(since, OUTAGE) <= now);
        let warning =
            |why| NewEvent::warning::<Pod>(&update.pod, "GateFailed", &format!("Cannot lift the gate: {why}"));
        let warning = unreported.filter(|_| is_lasting).and_then(|why| gated.say(warning(why), now));
        self.schedule(key, after(now, wait));
        warning
    }

    /// When a pod is next due, among the namespaces that `is_open` takes.
    pub fn next_due(&self, is_open: impl Fn(&str) -> bool) -> Option<Timestamp> {
        self.queue.next_due(is_open)
    }

    /// How many pods have the gate, and how many labels stand for rules.
    pub fn counts(&self) -> (usize, usize) {
        (self.pods.len(), self.labels.in_use())
    }

    pub fn labels_due(&self) -> Option<Timestamp> {
        self.labels.next_due()
    }

    /// Does a slice of the work on the nodes' labels, and gives a node's patch if one is needed.
    pub fn next_label(&mut self, cluster: &Arc<Cluster>, guest: &dyn Guest, now: Timestamp) -> Option<Patch> {
        let mut woken = Vec::new();
        let patch = self.labels.next(cluster, guest, now, &mut woken);
        woken.into_iter().for_each(|key| self.schedule(key, now));
        patch
    }

    /// Notes that a patch of [`Self::next_label`] did not go in.
    pub fn retry_label(&mut self, node: &str, failure: UpdateFailure, now: Timestamp) {
        match failure {
            UpdateFailure::Conflict => {}
            UpdateFailure::Refusal(why) => self.labels.retry(node, Some(&why), now),
            UpdateFailure::Error(_) => self.labels.retry(node, None, now),
        }
    }

    /// Decides on a pod of the namespace whose turn it is. From then on, the cluster counts the node that was chosen.
    pub fn next(
        &mut self,
        cluster: &mut Arc<Cluster>,
        guest: &dyn Guest,
        now: Timestamp,
        is_open: impl Fn(&str) -> bool,
    ) -> Option<Step> {
        let key = self.queue.pop(now, is_open)?;
        let step = self.step(cluster, guest, &key, now).unwrap_or(Step::Wait);
        if let Step::Update(Update { pod, patches, room_on, .. }) = &step {
            let cluster = Arc::make_mut(cluster);
            patches.iter().for_each(|patch| cluster.assume(patch));
            room_on.iter().for_each(|node| cluster.assume_pod(pod, node));
        }
        Some(step)
    }

    fn step(&mut self, cluster: &Arc<Cluster>, guest: &dyn Guest, key: &Key, now: Timestamp) -> Option<Step> {
        let object = cluster.object(&Pod::KIND.resource, &key.0, &key.1)?;
        let (pod, gated): (&Pod, _) = (object.as_typed()?, self.pods.get_mut(key)?);
        // A pod that shares a claim may have chosen its node.
        let is_assumed = cluster.claims_of(pod).any(|claim| cluster.assumed_node::<Claim>(&claim.metadata).is_some());
        if is_assumed || gated.selection.iter().any(|patch| patch.is_unseen(cluster)) {
            self.schedule(key.clone(), after(now, QUIET));
            return None;
        }
        let outcome = self.review(cluster, guest, object, pod, now)?;
        let gated = self.pods.get_mut(key)?;
        gated.unreadable_since = (!cluster.is_all_readable()).then(|| gated.unreadable_since.unwrap_or(now));
        let claims = cluster.claims_of(pod).map(|Claim { metadata, .. }| (metadata.name.clone(), metadata.uid.clone()));
        let update = |patches, events, claims, room_on| {
            Some(Step::Update(Update { pod: pod.metadata.clone(), patches, events, claims, room_on }))
        };
        match outcome {
            Ok(GateAction::Lift { patch, summary, risks, room_on }) => {
                gated.is_lifting = true;
                let event = NewEvent::normal::<Pod>(&pod.metadata, "GateLifted", &format!("Lifted the gate{summary}"));
                update(vec![patch], [vec![event], risks].concat(), claims.collect(), room_on)
            }
            Ok(GateAction::Select(Selection { patches, events, .. })) => {
                (gated.selection, gated.held) = (patches.clone(), None);
                self.schedule(key.clone(), after(now, QUIET));
                update(patches, events, claims.collect(), None)
            }
            Err(Kept::Failure(_)) if gated.unreadable_since.is_some_and(|since| now < after(since, OUTAGE)) => {
                self.schedule(key.clone(), after(now, QUIET));
                None
            }
            Err(Kept::Failure(why)) if self.policy == Some(FailurePolicy::Ignore) => {
                (gated.is_lifting, gated.failures) = (true, gated.failures.saturating_add(1));
                let message = format!("Lifted the gate and added no affinity, as the failure policy is Ignore: {why}");
                let event = NewEvent::warning::<Pod>(&pod.metadata, "BerthIgnored", &message);
                update(vec![lift(pod, &object.to_value())], vec![event], Vec::new(), None)
            }
            Err(kept) => {
                let (event, look_again) = gated.hold(&pod.metadata, &kept, now);
                self.schedule(key.clone(), look_again);
                event.map(Step::Report)
            }
        }
    }

    /// Decides, and notes which changes call for the next decision.
    fn review(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        object: &Object,
        pod: &Pod,
        now: Timestamp,
    ) -> Option<Result<GateAction, Kept>> {
        let key = key_of(&pod.metadata);
        self.stop_waiting(&key, now);
        let gated = self.pods.get_mut(&key)?;
        let is_starving = gated.is_starving(now);
        let label = &mut |rule: &NodeRule, marks_failing| self.labels.hold(cluster, &key, rule, marks_failing, now);
        let Review { outcome, attempt } = match gated.refusal.take() {
            Some(refusal) => Review { outcome: Err(Kept::Failure(refusal)), attempt: None },
            None => decide(
                cluster,
                guest,
                object,
                pod,
                Circumstances { is_served: self.settings.serves(pod), is_starving, label },
            ),
        };
        self.dependents.set(&key, &attempt);
        (gated.decided_at, gated.lacks_objects, gated.selection) = (now, attempt.is_none(), Vec::new());
        gated.awaits = outcome.as_ref().err().and_then(Kept::awaits);
        gated.awaits.clone().map(|awaited| self.waiters.entry(awaited).or_default().insert(key));
        Some(outcome)
    }

    fn follow(&mut self, pod: &Pod, now: Timestamp) {
        let key = key_of(&pod.metadata);
        if !pod.has_gate() || pod.metadata.is_being_deleted() {
            return self.forget(&key, now);
        }
        self.pods.entry(key.clone()).or_default().is_lifting = false;
        self.schedule(key, now);
    }

    fn forget(&mut self, key: &Key, now: Timestamp) {
        if self.pods.contains_key(key) {
            self.stop_waiting(key, now);
            self.dependents.set(key, &[]);
            self.queue.remove(key);
            self.pods.remove(key);
        }
    }

    fn stop_waiting(&mut self, key: &Key, now: Timestamp) {
        self.labels.release(key, now);
        if let Some(awaited) = self.pods.get_mut(key).and_then(|gated| gated.awaits.take())
            && self.waiters.get_mut(&awaited).is_some_and(|keys| keys.remove(key) && keys.is_empty())
        {
            self.waiters.remove(&awaited);
        }
    }

    fn wake_where(&mut self, is_woken: impl Fn(&Gated) -> bool, now: Timestamp) {
        let woken = self.pods.iter().filter(|(_, gated)| is_woken(gated)).map(|(key, _)| key.clone());
        Vec::from_iter(woken).into_iter().for_each(|key| self.schedule(key, now));
    }

    fn schedule(&mut self, key: Key, time: Timestamp) {
        if let Some(gated) = self.pods.get(&key).filter(|gated| !gated.is_lifting && self.policy.is_some()) {
            if time < gated.not_before {
                self.queue.remove(&key);
            }
            self.queue.schedule(key, time.max(gated.not_before));
        }
    }
}

fn key_of(pod: &Metadata) -> Key {
    (pod.namespace.clone(), pod.name.clone())
}
