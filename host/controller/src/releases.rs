//! Gathers releases and redirects into batches, which share the slow reads that confirm them.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use berth_cluster::Cluster;
use berth_model::Claim;
use berth_repair::{Recheck, Subject};
use tokio::time::Instant;

use crate::recheck::Preconditions;
use crate::writer::Outcome;

const MAX_BATCH: usize = 256;
/// The pause after a batch's reads, as a multiple of their time. So they take a seventh of the time.
const REST: u32 = 6;
/// Long enough for a batch to fill at the default rate.
const MAX_REST: Duration = Duration::from_secs(60);

pub(crate) struct Releases {
    /// The releases that have had their turn under the rate limit.
    waiting: Vec<(Subject, Recheck)>,
    batch: Vec<Subject>,
    /// How many of the batch's requests are under way.
    pub(crate) requests: usize,
    /// What its reads found, until that is acted on.
    pub(crate) rechecked: VecDeque<Outcome>,
    began: Instant,
    rested: Instant,
}

impl Releases {
    pub(crate) fn new() -> Self {
        let (waiting, batch, requests, rechecked) = Default::default();
        Self { waiting, batch, requests, rechecked, began: Instant::now(), rested: Instant::now() }
    }

    pub(crate) fn add(&mut self, subject: Subject, recheck: Recheck) {
        self.waiting.push((subject, recheck));
    }

    pub(crate) fn has(&self, subject: &Subject) -> bool {
        self.waiting.iter().any(|(other, ..)| other == subject) || self.is_busy() && self.batch.contains(subject)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_BATCH
    }

    pub(crate) fn drop_waiting(&mut self) {
        self.waiting.clear();
    }

    /// How long until the next batch, if there is one and the last has ended.
    pub(crate) fn wait(&self) -> Option<Duration> {
        let rest = if self.is_full() { Duration::ZERO } else { self.rested.saturating_duration_since(Instant::now()) };
        (!self.waiting.is_empty() && !self.is_busy()).then_some(rest)
    }

    /// A batch has at most one claim of a pod, since the node that one is given decides where the next may go.
    pub(crate) fn start_batch(&mut self, cluster: &Cluster) -> Vec<(Subject, Preconditions)> {
        let (mut batch, mut pods) = (Vec::new(), HashSet::new());
        self.waiting.retain(|(subject, recheck)| {
            let Subject::Claim { namespace, name } = subject else { return false };
            let users = cluster.get::<Claim>(namespace, name).into_iter().flat_map(|claim| cluster.pods_using(claim));
            let users: HashSet<_> = users.map(|pod| (&pod.metadata.namespace, &pod.metadata.name)).collect();
            if !users.is_disjoint(&pods) {
                return true;
            }
            pods.extend(users);
            batch.extend(Preconditions::of(cluster, subject, recheck).map(|found| (subject.clone(), found)));
            false
        });
        self.batch = batch.iter().map(|(subject, _)| subject.clone()).collect();
        self.began = Instant::now();
        self.requests += 1;
        batch
    }

    pub(crate) fn end_reads(&mut self, outcomes: Vec<Outcome>) {
        self.requests -= 1;
        self.rechecked.extend(outcomes);
        self.rested = Instant::now() + (self.began.elapsed() * REST).min(MAX_REST);
    }

    fn is_busy(&self) -> bool {
        self.requests > 0 || !self.rechecked.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use berth_cluster::{Object, Typed};
    use berth_model::Pod;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_claims_of_one_pod_go_in_different_batches() {
        let (mut cluster, mut releases) = (Cluster::new(&[]), Releases::new());
        let metadata = |name| json!({"namespace": "default", "name": name});
        let mount = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        let pod = json!({"metadata": metadata("app"), "spec": {"volumes": [mount("data"), mount("logs")]}});
        cluster.insert(Object::parse(Pod::KIND, pod.to_string()).unwrap());
        let subject = |name| Subject::claim("default", name);
        for name in ["data", "logs", "other"] {
            cluster.insert(Object::parse(Claim::KIND, json!({"metadata": metadata(name)}).to_string()).unwrap());
            releases.add(subject(name), Recheck::Release("gone".into()));
        }
        let mut next = || Vec::from_iter(releases.start_batch(&cluster).into_iter().map(|(subject, _)| subject));
        assert_eq!(next(), [subject("data"), subject("other")]);
        assert_eq!(next(), [subject("logs")]);
    }
}
