//! Counts snapshots by verdict, claims that are stuck or out of reach, and waits that go on, for the metrics.

use std::time::Duration;

use berth_audit::{Audit, Restorability};
use berth_core::Timestamp;
use berth_gate::{RestoreWait, restore_wait};
use berth_model::{Claim, Metadata, Node, Pod, Snapshot};
use berth_repair::{Diagnoser, protected_since};
use tokio::time::Instant;

use crate::metrics::Metrics;
use crate::pacing::SLICE;
use crate::state::State;

const LEAST_PAUSE: Duration = Duration::from_secs(5);
/// After a count, it rests for this many times the work.
const REST: u32 = 100;

#[derive(Default)]
pub(crate) struct Counts {
    /// In the order of [`Restorability::ALL`].
    pub(crate) snapshots: [i64; 4],
    pub(crate) unreachable_claims: i64,
    pub(crate) stuck_claims: i64,
    pub(crate) protected_nodes: i64,
    /// When the oldest of each kind of wait or mark began.
    pub(crate) gated_since: Option<Timestamp>,
    pub(crate) waiting_since: Option<Timestamp>,
    pub(crate) protected_since: Option<Timestamp>,
}

pub(crate) struct Collector {
    due: Instant,
    count: Option<Count>,
}

struct Count {
    audit: Audit,
    counts: Counts,
    /// The namespace and name of the last of each that has been counted.
    snapshot: (String, String),
    claim: (String, String),
    pod: (String, String),
    node: String,
    work: Duration,
}

impl Collector {
    pub(crate) fn new() -> Self {
        Self { due: Instant::now(), count: None }
    }

    /// Does a slice of the work if any is due, and says how long there will be none.
    pub(crate) fn advance(&mut self, state: &State, metrics: &Metrics) -> Duration {
        let began = Instant::now();
        if state.work_queue.is_none() || began < self.due {
            return if state.work_queue.is_none() { LEAST_PAUSE } else { self.due - began };
        }
        let count = self.count.get_or_insert_with(|| {
            let (counts, snapshot, claim, pod, node, work) = Default::default();
            Count {
                audit: Audit::new(&state.cache.cluster, Default::default()),
                counts,
                snapshot,
                claim,
                pod,
                node,
                work,
            }
        });
        let mut has_more = true;
        while has_more && began.elapsed() < SLICE {
            has_more = count.take_next(state);
        }
        count.work += began.elapsed();
        let mut pause = began.elapsed();
        if !has_more {
            metrics.set_counts(&count.counts);
            pause = LEAST_PAUSE.max(count.work * REST);
            self.count = None;
        }
        self.due = Instant::now() + pause;
        pause
    }
}

impl Count {
    fn take_next(&mut self, State { cache, guest, .. }: &State) -> bool {
        let (cluster, guest) = (&cache.cluster, &**guest);
        let key = |object: &Metadata| (object.namespace.clone(), object.name.clone());
        if let Some(snapshot) = cluster.after::<Snapshot>(&self.snapshot.0, &self.snapshot.1) {
            let verdict =
                self.audit.snapshot(cluster, guest, snapshot).map_or(Restorability::Unknown, |found| found.verdict);
            self.counts.snapshots[verdict as usize] += 1;
            self.snapshot = key(&snapshot.metadata);
        } else if let Some(claim) = cluster.after::<Claim>(&self.claim.0, &self.claim.1) {
            let diagnoser = Diagnoser { cluster, guest, follows_sources: true, running: None, now: Timestamp::now() };
            self.counts.stuck_claims += i64::from(diagnoser.is_stuck(claim));
            self.counts.unreachable_claims +=
                i64::from(matches!(self.audit.lost_place(cluster, guest, claim), Ok(Some(_))));
            self.claim = key(&claim.metadata);
        } else if let Some(pod) = cluster.after::<Pod>(&self.pod.0, &self.pod.1) {
            match restore_wait(cluster, pod) {
                Some(RestoreWait::Gated(since)) => keep_oldest(&mut self.counts.gated_since, Some(since)),
                Some(RestoreWait::Pending(since)) => keep_oldest(&mut self.counts.waiting_since, Some(since)),
                None => {}
            }
            self.pod = key(&pod.metadata);
        } else if let Some(node) = cluster.after::<Node>("", &self.node) {
            let mark = protected_since(node);
            self.counts.protected_nodes += i64::from(mark.is_some());
            keep_oldest(&mut self.counts.protected_since, mark.flatten());
            self.node.clone_from(&node.metadata.name);
        } else {
            return false;
        }
        true
    }
}

fn keep_oldest(oldest: &mut Option<Timestamp>, time: Option<Timestamp>) {
    *oldest = oldest.iter().chain(&time).min().copied();
}
