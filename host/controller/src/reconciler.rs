//! The main loop. It takes in changes, and leads each repair through these steps:
//!
//! 1. A worker that is idle decides on the subject of the namespace whose turn it is.
//! 2. A pin is confirmed by a fresh read at once, and a release in the next batch. Other writes need no such read.
//! 3. What was confirmed is decided again, since the watches went on meanwhile.
//! 4. The patch is written, and its Event is left to a recorder.
//!
//! One task owns all this state, so there are no locks. The watches and the webhook reach it through channels.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Kind;
use berth_core::{Repair, Timestamp, after};
use berth_repair::{Decision, Recheck, Subject, Worker, Write, decide};
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::Options;
use crate::collector::Collector;
use crate::events::PendingEvent;
use crate::gate_writer::GateWriter;
use crate::lease::Leadership;
use crate::metrics::Metrics;
use crate::node_writer::NodeWriter;
use crate::pacing::{FailedWrites, RETRY_FIRST, RateLimit, UnseenWrites, until};
use crate::recheck::Preconditions;
use crate::recorder::Recorder;
use crate::releases::Releases;
use crate::state::State;
use crate::watch::Update;
use crate::webhook::WebhookQuery;
use crate::writer::{Job, Outcome, Writer};

/// The longest sleep, which bounds how late a change of leader or a step of the clock is noticed.
const TICK: Duration = Duration::from_millis(500);
const SHUTDOWN: Duration = Duration::from_secs(10);

/// What a request is made for. A worker has one under way at a time, and a batch of releases any number.
#[derive(Clone, Copy)]
enum Lane {
    Worker(Worker),
    Releases,
}

/// Everything through which the reconciler changes the cluster.
pub(crate) struct Outputs {
    pub(crate) repairs: Writer,
    pub(crate) gate: GateWriter,
    pub(crate) nodes: NodeWriter,
    /// For the Events of writes.
    pub(crate) events: Recorder,
    /// For the repairs' other Events, which are paced.
    pub(crate) warnings: Recorder,
}

pub(crate) struct Reconciler {
    state: State,
    outputs: Outputs,
    dry_run: bool,
    metrics: Arc<Metrics>,
    on_synced: Option<oneshot::Sender<()>>,
    /// The number of the term in which this replica leads.
    term: Option<u64>,
    jobs: FuturesUnordered<BoxFuture<'static, (Lane, Outcome)>>,
    is_busy: [bool; Worker::ALL.len()],
    turns: [Worker; Worker::ALL.len()],
    releases: Releases,
    release_reads: FuturesUnordered<BoxFuture<'static, Vec<Outcome>>>,
    rate_limit: RateLimit,
    unseen: UnseenWrites,
    failures: FailedWrites,
    /// What a dry run last logged.
    announced: HashMap<Subject, &'static str>,
}

impl Reconciler {
    pub(crate) fn new(
        state: State,
        options: &Options,
        outputs: Outputs,
        metrics: Arc<Metrics>,
        on_synced: oneshot::Sender<()>,
    ) -> Self {
        Self {
            state,
            outputs,
            dry_run: options.dry_run,
            metrics,
            on_synced: Some(on_synced),
            term: None,
            jobs: FuturesUnordered::new(),
            is_busy: Default::default(),
            turns: Worker::ALL,
            releases: Releases::new(),
            release_reads: FuturesUnordered::new(),
            rate_limit: RateLimit::new(options.write_interval),
            unseen: UnseenWrites::default(),
            failures: FailedWrites::default(),
            announced: HashMap::new(),
        }
    }

    pub(crate) async fn run(
        mut self,
        mut updates: mpsc::Receiver<(Arc<Kind>, Update)>,
        mut questions: mpsc::Receiver<WebhookQuery>,
        leadership: Leadership,
        mut stop: impl Future<Output = ()> + Unpin,
    ) {
        let (mut batch, mut counts, mut collector) = (Vec::new(), interval(TICK), Collector::new());
        counts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.metrics.pulse.beat();
            self.set_term(leadership.term());
            // A standby only keeps count of gated pods.
            let due = self
                .term
                .map(|_| [self.outputs.nodes.advance(&mut self.state), self.outputs.gate.advance(&mut self.state)]);
            let pause = self.advance().min(self.advance_releases()).min(collector.advance(&self.state, &self.metrics));
            let pause = due.into_iter().flatten().flatten().map(until).fold(pause.min(TICK), Duration::min);
            let rest = async { if pause.is_zero() { tokio::task::yield_now().await } else { sleep(pause).await } };
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some((lane, outcome)) = self.jobs.next() => self.conclude(lane, outcome),
                Some(outcomes) = self.release_reads.next() => self.releases.end_reads(outcomes),
                Some(done) = self.outputs.gate.finished() => self.outputs.gate.conclude(&mut self.state, done),
                Some(done) = self.outputs.nodes.finished() => self.outputs.nodes.conclude(&mut self.state, done),
                Some(question) = questions.recv() => question.answer(&self.state),
                _ = counts.tick() => self.state.gate.iter().for_each(|gate| self.metrics.set_gate_counts(gate.counts())),
                1.. = updates.recv_many(&mut batch, crate::BACKLOG) => {}
                () = rest => {}
            }
            // News is taken in on every turn, so that a stream of finished writes cannot hold it up.
            batch.extend(std::iter::from_fn(|| updates.try_recv().ok()).take(crate::BACKLOG));
            batch.drain(..).for_each(|(kind, update)| self.state.apply(&kind, update));
        }
        timeout(SHUTDOWN, self.finish()).await.ok();
    }

    /// Sees the writes in hand through, and starts no other.
    async fn finish(&mut self) {
        while let Some((lane, outcome)) = self.jobs.next().await {
            if let Outcome::Written(..) = outcome {
                self.conclude(lane, outcome);
            }
        }
        while let Some(done) = self.outputs.gate.finished().await {
            self.outputs.gate.conclude(&mut self.state, done);
        }
    }

    fn set_term(&mut self, term: Option<u64>) {
        if term != self.term {
            // A leader that could not renew was frozen or cut off. A standby has been watching all along.
            if std::mem::replace(&mut self.term, term).is_some() {
                self.state.restart_grace();
            }
            self.metrics.leader.set(term.is_some().into());
            self.releases.drop_waiting();
            self.state.start_afresh();
            self.state.review_all();
        }
    }

    /// Takes one step, and says how long there will be no other to take.
    fn advance(&mut self) -> Duration {
        let Some(work_queue) = &mut self.state.work_queue else { return TICK };
        self.on_synced.take().map(|synced| synced.send(()));
        self.metrics.pending.set(work_queue.pending().try_into().unwrap_or(i64::MAX));
        // The wait for the rate limit comes before the decision, so that the decision is fresh.
        let held_back = self.rate_limit.wait();
        if !held_back.is_zero() {
            return held_back.min(TICK);
        }
        let mut pause = TICK;
        // They share the rate limit, and pins that keep failing must not use it all.
        self.turns.rotate_left(1);
        for worker in self.turns {
            if !pause.is_zero() && !self.is_busy[worker as usize] {
                pause = pause.min(self.advance_worker(worker));
            }
        }
        pause
    }

    fn advance_worker(&mut self, worker: Worker) -> Duration {
        if worker == Worker::Others && self.releases.is_full() {
            return TICK;
        }
        let State { work_queue: Some(work_queue), cache, guest, settings, .. } = &mut self.state else { return TICK };
        let Some((subject, decision)) =
            work_queue.next_for(worker, &cache.cluster, &**guest, settings, Timestamp::now())
        else {
            return work_queue.next_due_for(worker).map_or(TICK, until);
        };
        self.metrics.decisions.inc();
        // A standby decides too, and drops the result: that keeps its work queue from growing.
        if self.term.is_some() {
            self.act(worker, subject, decision);
        }
        Duration::ZERO
    }

    /// One write at a time, so that each is decided on the latest news and the webhook is answered in between.
    fn advance_releases(&mut self) -> Duration {
        if let Some(outcome) = self.releases.rechecked.pop_front() {
            self.follow_up(Lane::Releases, outcome);
            return Duration::ZERO;
        }
        let wait = self.releases.wait().map_or(TICK, |wait| wait.min(TICK));
        if wait.is_zero() {
            let batch = self.releases.start_batch(&self.state.cache.cluster);
            self.release_reads.push(self.outputs.repairs.clone().recheck_all(batch).boxed());
        }
        wait
    }

    fn act(&mut self, worker: Worker, subject: Subject, Decision { write, events, summary, .. }: Decision) {
        if !summary.is_empty() {
            tracing::debug!("{subject}: {summary}");
        }
        events.into_iter().for_each(|event| self.outputs.warnings.report(event));
        let cluster = &self.state.cache.cluster;
        let is_under_way = self.unseen.has(cluster, &subject) || self.releases.has(&subject);
        match write {
            None => {
                self.failures.forget(&subject);
                self.announced.remove(&subject);
            }
            Some(write) if self.dry_run => {
                if self.announced.insert(subject.clone(), write.event.reason) != Some(write.event.reason) {
                    tracing::info!(repair = %write.repair, "dry run: {subject}: {summary}");
                    self.metrics.count_write(write.repair, "dry-run");
                }
            }
            Some(_) if is_under_way => self.postpone(subject, RETRY_FIRST),
            Some(write) => {
                // A touch completes a release that has had its turn, and there are at most four for each.
                if write.repair != Repair::Wake {
                    self.rate_limit.take_turn();
                }
                self.begin(worker, subject, write);
            }
        }
    }

    fn begin(&mut self, worker: Worker, subject: Subject, write: Write) {
        match write.recheck {
            Recheck::Nothing => self.start(Lane::Worker(worker), Job::Patch(subject, write)),
            Recheck::Pin(_) => {
                if let Some(preconditions) = Preconditions::of(&self.state.cache.cluster, &subject, &write.recheck) {
                    self.start(Lane::Worker(worker), Job::Recheck(subject, preconditions));
                }
            }
            Recheck::Release(_) => self.releases.add(subject, write.recheck),
        }
    }

    fn start(&mut self, lane: Lane, job: Job) {
        match lane {
            Lane::Worker(worker) => self.is_busy[worker as usize] = true,
            Lane::Releases => self.releases.requests += 1,
        }
        if let Job::Patch(_, write) = &job {
            Arc::make_mut(&mut self.state.cache.cluster).assume(&write.patch);
        }
        self.jobs.push(self.outputs.repairs.clone().perform(job).map(move |outcome| (lane, outcome)).boxed());
    }

    fn conclude(&mut self, lane: Lane, outcome: Outcome) {
        match lane {
            Lane::Worker(worker) => self.is_busy[worker as usize] = false,
            Lane::Releases => self.releases.requests -= 1,
        }
        self.follow_up(lane, outcome);
    }

    fn follow_up(&mut self, lane: Lane, outcome: Outcome) {
        match outcome {
            Outcome::Confirmed(subject, preconditions) => match self.write_if_unchanged(&subject, &preconditions) {
                Some(write) => self.start(lane, Job::Patch(subject, write)),
                None => self.postpone(subject, Duration::ZERO),
            },
            Outcome::Written(subject, Write { patch, event, .. }) => {
                self.outputs.events.record(PendingEvent::of_write(event, &patch));
                self.failures.forget(&subject);
                self.unseen.add(subject, patch);
            }
            Outcome::Outdated(subject, patch) => {
                Arc::make_mut(&mut self.state.cache.cluster).forget_assumed(&patch);
                self.postpone(subject, RETRY_FIRST);
            }
            Outcome::Failed(subject, patch) => {
                patch.inspect(|patch| Arc::make_mut(&mut self.state.cache.cluster).forget_assumed(patch));
                let wait = self.failures.back_off(&subject);
                self.postpone(subject, wait);
            }
        }
    }

    /// The watches went on during the recheck, and may have brought news that it missed.
    fn write_if_unchanged(&self, subject: &Subject, confirmed: &Preconditions) -> Option<Write> {
        let (cluster, memory) = (&self.state.cache.cluster, self.state.work_queue.as_ref()?.memory());
        let write =
            decide(cluster, &*self.state.guest, &self.state.settings, memory, Timestamp::now(), subject).write?;
        let preconditions = Preconditions::of(cluster, subject, &write.recheck)?;
        (preconditions == *confirmed).then_some(write)
    }

    fn postpone(&mut self, subject: Subject, wait: Duration) {
        if let Some(work_queue) = &mut self.state.work_queue {
            work_queue.schedule(&self.state.cache.cluster, subject, after(Timestamp::now(), wait));
        }
    }
}
