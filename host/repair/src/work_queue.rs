//! Which objects need a decision, and when. A change costs only the decisions that it can alter.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use berth_cluster::{Cluster, NewEvent, Object, REPEAT_WARNINGS};
use berth_core::{Dependents, FairQueue, Guest};
use berth_model::annotations::REJECTED_NODES;
use berth_model::{Claim, Event, Node, Pod, SnapshotContent, StorageCapacity, StorageClass, Volume};
use jiff::Timestamp;

use crate::history::History;
use crate::memory::moves_node;
use crate::{Decision, Memory, Settings, Subject, decide, helper, remember, time};

/// The controller has a request under way for each of these at once, so that no backlog of releases delays a pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    /// Takes the claims whose pod waits for one quick write: a pin, or the touch after a release.
    Pins,
    Others,
}

impl Worker {
    /// The more urgent first.
    pub const ALL: [Self; 2] = [Self::Pins, Self::Others];

    fn queues(self) -> Range<usize> {
        match self {
            Self::Pins => PINS..CLAIMS,
            Self::Others => CLAIMS..CONTENTS + 1,
        }
    }
}

/// The queues, in order: a backlog of snapshots must not keep a pod waiting.
const PINS: usize = 0;
const CLAIMS: usize = 1;
const CONTENTS: usize = 2;

#[derive(Debug)]
pub struct WorkQueue {
    memory: Memory,
    queues: [FairQueue<Subject>; 3],
    dependents: Dependents<Subject>,
    warned: HashMap<Subject, HashMap<NewEvent, Timestamp>>,
}

impl WorkQueue {
    /// The work queue of a controller that has just read the whole cluster.
    pub fn new(cluster: &Cluster, now: Timestamp) -> Self {
        let (queues, dependents, warned) = Default::default();
        let mut work_queue = Self { memory: Memory::new(now), queues, dependents, warned };
        work_queue.restart_grace(cluster, now);
        work_queue.review_all(cluster, now);
        work_queue
    }

    /// Counts no claim as having been seen unchanged, for when changes may have been missed.
    pub fn restart_grace(&mut self, cluster: &Cluster, now: Timestamp) {
        cluster.all().for_each(|claim| self.memory.meet(claim, now));
    }

    /// Looks at everything again, and gives its warnings again.
    pub fn review_all(&mut self, cluster: &Cluster, now: Timestamp) {
        self.warned.clear();
        for claim in
            cluster.all::<Claim>().filter(|claim| is_open(claim) || cluster.bound_without_source(claim).is_some())
        {
            self.schedule(cluster, Subject::of_claim(&claim.metadata), now);
        }
        for subject in cluster.all().filter_map(unrecorded) {
            self.schedule(cluster, subject, now);
        }
    }

    /// Notes a change, the controller's own included, that `cluster` already shows.
    pub fn observe(&mut self, cluster: &Cluster, before: Option<&Object>, after: Option<&Object>, now: Timestamp) {
        self.memory.observe(cluster, before, after, now);
        let mut subjects = Vec::new();
        for object in before.into_iter().chain(after) {
            concerned_with(cluster, object, &mut subjects);
        }
        let Some(object) = after.or(before) else { return };
        if object.as_typed::<Node>().is_some() && moves_node(before, after) {
            let node = &object.metadata().name;
            subjects.extend(self.memory.claims_selecting(node).cloned());
            subjects.extend(cluster.pods_on(node).flat_map(|pod| open_claims(cluster, pod)));
        }
        // To the guest, a change of a pod is always one of the pod that it was asked about.
        if !self.dependents.is_empty()
            && object.as_typed::<Pod>().is_none()
            && let Some(change) = cluster.describe_change(before, after)
        {
            subjects.extend(self.dependents.of(&change).cloned());
        }
        for subject in subjects {
            self.schedule(cluster, subject, now);
        }
    }

    /// Asks for a decision no later than `time`, as after a write that failed.
    pub fn schedule(&mut self, cluster: &Cluster, subject: Subject, time: Timestamp) {
        let planned = self.queues.iter_mut().find_map(|queue| queue.remove(&subject));
        self.queues[queue_of(cluster, &subject)].schedule(subject, planned.map_or(time, |planned| time.min(planned)));
    }

    /// When [`Self::next`] will next have something.
    pub fn next_due(&self) -> Option<Timestamp> {
        Worker::ALL.into_iter().filter_map(|worker| self.next_due_for(worker)).min()
    }

    pub fn next_due_for(&self, worker: Worker) -> Option<Timestamp> {
        self.queues[worker.queues()].iter().filter_map(|queue| queue.next_due(|_| true)).min()
    }

    /// How many objects wait for a decision, now or later.
    pub fn pending(&self) -> usize {
        self.queues.iter().map(FairQueue::len).sum()
    }

    /// [`Self::next_for`] the first worker that has something due.
    pub fn next(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<(Subject, Decision)> {
        Worker::ALL.into_iter().find_map(|worker| self.next_for(worker, cluster, guest, settings, now))
    }

    /// Decides on an object of the namespace whose turn it is. Warnings that were given lately are left out.
    pub fn next_for(
        &mut self,
        worker: Worker,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<(Subject, Decision)> {
        let subject = self.queues[worker.queues()].iter_mut().find_map(|queue| queue.pop(now, |_| true))?;
        let mut decision = decide(cluster, guest, settings, &self.memory, now, &subject);
        if let Some(time) = decision.look_again {
            self.schedule(cluster, subject.clone(), time);
        }
        self.dependents.set(&subject, std::mem::take(&mut decision.answers).values());

        let mut given = self.warned.remove(&subject).unwrap_or_default();
        // A warning that comes and goes with each attempt is not repeated either, while the claim stays stuck.
        let is_stuck = decision.look_again.is_some() || !decision.events.is_empty();
        given.retain(|_, at| is_stuck && now < time::after(*at, REPEAT_WARNINGS));
        decision.events.retain(|warning| !given.contains_key(warning));
        given.extend(decision.events.iter().map(|warning| (warning.clone(), now)));
        if !given.is_empty() {
            self.warned.insert(subject.clone(), given);
        }
        Some((subject, decision))
    }

    /// What [`decide`] takes, to ask about one object out of turn.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }
}

fn queue_of(cluster: &Cluster, subject: &Subject) -> usize {
    let Subject::Claim { namespace, name } = subject else { return CONTENTS };
    let is_urgent = |claim: &Claim| {
        claim.selected_node().is_none()
            && cluster.waits_for_consumer(claim)
            && (cluster.placed_pods_using(claim).any(|pod| !pod.metadata.is_being_deleted())
                || History::of(claim).freed_at.is_some())
    };
    if cluster.get(namespace, name).is_some_and(is_urgent) { PINS } else { CLAIMS }
}

fn is_open(claim: &Claim) -> bool {
    claim.spec.volume_name.is_empty() || claim.metadata.annotations.get(REJECTED_NODES).is_some()
}

fn unrecorded(content: &SnapshotContent) -> Option<Subject> {
    remember::is_unrecorded(content).then(|| Subject::Content { name: content.metadata.name.clone() })
}

fn open_claims(cluster: &Cluster, pod: &Pod) -> impl Iterator<Item = Subject> {
    let claims = pod.claims().filter_map(|mounted| cluster.get::<Claim>(&pod.metadata.namespace, &mounted.name));
    claims.filter(|claim| is_open(claim)).map(|claim| Subject::of_claim(&claim.metadata))
}

/// Adds the subjects whose decision reads this object directly.
fn concerned_with(cluster: &Cluster, object: &Object, subjects: &mut Vec<Subject>) {
    let subject = |claim: &Claim| Subject::of_claim(&claim.metadata);
    subjects.extend(object.as_typed().and_then(|claim| helper::helped_by(cluster, claim)).map(subject));
    if let Some(claim) = object.as_typed::<Claim>().filter(|claim| is_open(claim)) {
        subjects.push(subject(claim));
        subjects.extend(cluster.pods_using(claim).flat_map(|pod| open_claims(cluster, pod)));
    } else if let Some(claim) = object.as_typed::<Claim>() {
        subjects.extend(cluster.bound_without_source(claim).map(|_| subject(claim)));
    } else if let Some(pod) = object.as_typed::<Pod>() {
        subjects.extend(open_claims(cluster, pod));
    } else if let Some(event) = object.as_typed::<Event>().filter(|event| event.is_about_provisioning()) {
        subjects.push(Subject::claim(&event.involved_object.namespace, &event.involved_object.name));
    } else if let Some(class) = object.as_typed::<StorageClass>() {
        subjects.extend(cluster.unbound_claims(&class.metadata.name).map(subject));
    } else if let Some(capacity) = object.as_typed::<StorageCapacity>() {
        let has_rejections = |claim: &&Claim| claim.metadata.annotations.get(REJECTED_NODES).is_some();
        subjects.extend(cluster.unbound_claims(&capacity.storage_class_name).filter(has_rejections).map(subject));
    } else if let Some(content) = object.as_typed() {
        subjects.extend(unrecorded(content));
    } else if let Some(volume) = object.as_typed::<Volume>() {
        let is_pinned = |claim: &&Claim| cluster.pods_using(claim).any(|pod| !pod.spec.node_name.is_empty());
        match &volume.spec.claim_ref {
            Some(claim) => subjects.push(Subject::claim(&claim.namespace, &claim.name)),
            None => subjects.extend(cluster.unbound_claims(volume.class_name()).filter(is_pinned).map(subject)),
        }
        let contents =
            volume.spec.csi.iter().flat_map(|csi| cluster.contents_taken_from(&csi.driver, &csi.volume_handle));
        subjects.extend(contents.filter_map(unrecorded));
    }
}
