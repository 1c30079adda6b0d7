//! The main loop. It takes in changes, and leads each repair through these steps:
//!
//! 1. A worker that is idle decides on the subject that has been due longest.
//! 2. A pin is confirmed by a fresh read at once, and a release in the next batch. Other writes need no such read.
//! 3. What was confirmed is decided again, since the watches went on meanwhile.
//! 4. The patch is written, and then its Event.
//!
//! One task owns all this state, so there are no locks. The watches and the webhook reach it through channels.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Kind;
use berth_core::{Settings, Timestamp, after};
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
use crate::pacing::{FailedWrites, RETRY_FIRST, RateLimit, UnseenWrites};
use crate::recheck::Preconditions;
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

pub(crate) struct Reconciler {
    state: State,
    gate_writer: GateWriter,
    settings: Settings,
    dry_run: bool,
    writer: Writer,
    metrics: Arc<Metrics>,
    on_synced: Option<oneshot::Sender<()>>,
    is_leader: bool,
    jobs: FuturesUnordered<BoxFuture<'static, (Lane, Outcome)>>,
    is_busy: [bool; Worker::ALL.len()],
    turns: [Worker; Worker::ALL.len()],
    releases: Releases,
    release_reads: FuturesUnordered<BoxFuture<'static, Vec<Outcome>>>,
    outbox: VecDeque<PendingEvent>,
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
        writer: Writer,
        gate_writer: GateWriter,
        metrics: Arc<Metrics>,
        on_synced: oneshot::Sender<()>,
    ) -> Self {
        Self {
            state,
            gate_writer,
            settings: options.settings.clone(),
            dry_run: options.dry_run,
            writer,
            metrics,
            on_synced: Some(on_synced),
            is_leader: false,
            jobs: FuturesUnordered::new(),
            is_busy: Default::default(),
            turns: Worker::ALL,
            releases: Releases::new(),
            release_reads: FuturesUnordered::new(),
            outbox: VecDeque::new(),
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
            self.set_leader(leadership.is_held());
            let gate_due = self.gate_writer.advance(&mut self.state, self.is_leader);
            let pause = self.advance().min(self.advance_releases());
            let pause = pause.min(gate_due.map_or(TICK, until)).min(collector.advance(&self.state, &self.metrics));
            let rest = async { if pause.is_zero() { tokio::task::yield_now().await } else { sleep(pause).await } };
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some((lane, outcome)) = self.jobs.next() => self.conclude(lane, outcome),
                Some(outcomes) = self.release_reads.next() => self.releases.end_reads(outcomes),
                Some(done) = self.gate_writer.finished() => self.gate_writer.conclude(&mut self.state, done),
                Some(question) = questions.recv() => question.answer(&self.state),
                _ = counts.tick() => self.gate_writer.count(&self.state),
                1.. = updates.recv_many(&mut batch, crate::BACKLOG) => {
                    batch.drain(..).for_each(|(kind, update)| self.state.apply(&kind, update));
                }
                () = rest => {}
            }
        }
        timeout(SHUTDOWN, self.finish()).await.ok();
    }

    /// Sees the writes in hand through to their Events, and starts no other.
    async fn finish(&mut self) {
        while let Some((lane, outcome)) = self.jobs.next().await {
            if let Outcome::Written(..) | Outcome::Unrecorded(_) = outcome {
                self.conclude(lane, outcome);
            }
        }
        while self.gate_writer.finished().await.is_some() {}
        for event in self.outbox.drain(..).filter(PendingEvent::is_of_write) {
            self.writer.clone().perform(Job::Record(event)).await;
        }
    }

    fn set_leader(&mut self, is_leader: bool) {
        if is_leader != self.is_leader {
            self.is_leader = is_leader;
            self.metrics.leader.set(is_leader.into());
            self.outbox.retain(PendingEvent::is_of_write);
            self.releases.drop_waiting();
            // A leader that could not renew was frozen or cut off. A standby has been watching all along.
            if !is_leader {
                self.state.restart_grace();
            }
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
        if worker == Worker::Others
            && let Some(event) = self.outbox.pop_front()
        {
            self.start(Lane::Worker(worker), Job::Record(event));
            return Duration::ZERO;
        }
        if worker == Worker::Others && self.releases.is_full() {
            return TICK;
        }
        let State { work_queue: Some(work_queue), cache, guest, .. } = &mut self.state else { return TICK };
        let Some((subject, decision)) =
            work_queue.next_for(worker, &cache.cluster, &**guest, &self.settings, Timestamp::now())
        else {
            return work_queue.next_due_for(worker).map_or(TICK, until);
        };
        self.metrics.decisions.inc();
        // A standby decides too, and drops the result: that keeps its work queue from growing.
        if self.is_leader {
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
            self.release_reads.push(self.writer.clone().recheck_all(batch).boxed());
        }
        wait
    }

    fn act(&mut self, worker: Worker, subject: Subject, Decision { write, events, summary, .. }: Decision) {
        if !summary.is_empty() {
            tracing::debug!("{subject}: {summary}");
        }
        for event in events {
            self.metrics.report(&event);
            self.outbox.extend((!self.dry_run).then(|| PendingEvent::standing(event)));
        }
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
            Some(write) => match write.recheck {
                Recheck::Nothing => self.start(Lane::Worker(worker), Job::Patch(subject, write)),
                Recheck::Pin(_) => {
                    if let Some(preconditions) = Preconditions::of(cluster, &subject, &write.recheck) {
                        self.start(Lane::Worker(worker), Job::Recheck(subject, preconditions));
                    }
                }
                Recheck::Release(_) => {
                    self.rate_limit.take_turn();
                    self.releases.add(subject, write.recheck);
                }
            },
        }
    }

    fn start(&mut self, lane: Lane, job: Job) {
        match lane {
            Lane::Worker(worker) => {
                self.rate_limit.take_turn();
                self.is_busy[worker as usize] = true;
            }
            Lane::Releases => self.releases.requests += 1,
        }
        self.jobs.push(self.writer.clone().perform(job).map(move |outcome| (lane, outcome)).boxed());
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
                self.start(lane, Job::Record(PendingEvent::of_write(event, &patch)));
                self.failures.forget(&subject);
                self.unseen.add(subject, patch);
            }
            Outcome::Outdated(subject) => self.postpone(subject, RETRY_FIRST),
            Outcome::Failed(subject) => {
                let wait = self.failures.back_off(&subject);
                self.postpone(subject, wait);
            }
            Outcome::Recorded => {}
            Outcome::Unrecorded(event) => {
                self.rate_limit.pause(RETRY_FIRST);
                self.outbox.push_back(event);
            }
        }
    }

    /// The watches went on during the recheck, and may have brought news that it missed.
    fn write_if_unchanged(&self, subject: &Subject, confirmed: &Preconditions) -> Option<Write> {
        let (cluster, memory) = (&self.state.cache.cluster, self.state.work_queue.as_ref()?.memory());
        let write = decide(cluster, &*self.state.guest, &self.settings, memory, Timestamp::now(), subject).write?;
        let preconditions = Preconditions::of(cluster, subject, &write.recheck)?;
        (preconditions == *confirmed).then_some(write)
    }

    fn postpone(&mut self, subject: Subject, wait: Duration) {
        if let Some(work_queue) = &mut self.state.work_queue {
            work_queue.schedule(&self.state.cache.cluster, subject, after(Timestamp::now(), wait));
        }
    }
}

fn until(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default().min(TICK)
}
