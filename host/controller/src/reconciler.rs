//! The main loop: takes in changes, decides, and has one repair's request under way at a time.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Kind;
use berth_repair::{Decision, Settings, Subject, Timestamp, Write, decide};
use futures::future::{BoxFuture, FutureExt, OptionFuture};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use crate::cache::Cache;
use crate::census::Census;
use crate::events::Letter;
use crate::lease::Leadership;
use crate::lifter::Lifter;
use crate::metrics::Metrics;
use crate::recheck::Premises;
use crate::watch::Update;
use crate::webhook::Question;
use crate::writer::{Job, Outcome, Writer};
use crate::{Options, backoff};

const RETRY_FIRST: Duration = Duration::from_secs(1);
const RETRY_MOST: Duration = Duration::from_secs(60);
/// The longest sleep, which bounds how late a change of leader or a step of the clock is noticed.
const TICK: Duration = Duration::from_millis(500);
const SHUTDOWN: Duration = Duration::from_secs(10);

pub(crate) struct Reconciler {
    cache: Cache,
    lifter: Lifter,
    settings: Settings,
    dry_run: bool,
    writer: Writer,
    metrics: Arc<Metrics>,
    on_synced: Option<oneshot::Sender<()>>,
    is_leader: bool,
    job: Option<BoxFuture<'static, Outcome>>,
    outbox: VecDeque<Letter>,
    write_interval: Duration,
    next_write: Instant,
    /// Writes that the cache does not show yet. Deciding without them could reserve a second volume.
    unseen: Vec<(Subject, Write)>,
    failures: HashMap<Subject, u32>,
    /// What a dry run last logged.
    announced: HashMap<Subject, &'static str>,
}

impl Reconciler {
    pub(crate) fn new(
        cache: Cache,
        options: &Options,
        writer: Writer,
        lifter: Lifter,
        metrics: Arc<Metrics>,
        on_synced: oneshot::Sender<()>,
    ) -> Self {
        Self {
            cache,
            lifter,
            settings: options.settings.clone(),
            dry_run: options.dry_run,
            writer,
            metrics,
            on_synced: Some(on_synced),
            is_leader: false,
            job: None,
            outbox: VecDeque::new(),
            write_interval: options.write_interval,
            next_write: Instant::now(),
            unseen: Vec::new(),
            failures: HashMap::new(),
            announced: HashMap::new(),
        }
    }

    pub(crate) async fn run(
        mut self,
        mut updates: mpsc::Receiver<(Arc<Kind>, Update)>,
        mut questions: mpsc::Receiver<Question>,
        leadership: Leadership,
        mut stop: impl Future<Output = ()> + Unpin,
    ) {
        let (mut batch, mut counts, mut census) = (Vec::new(), interval(TICK), Census::new());
        counts.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.set_leader(leadership.is_held());
            let gate_due = self.lifter.advance(&mut self.cache, self.is_leader);
            let pause =
                self.advance().min(gate_due.map_or(TICK, until)).min(census.advance(&self.cache, &self.metrics));
            let rest = async { if pause.is_zero() { tokio::task::yield_now().await } else { sleep(pause).await } };
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(outcome) = OptionFuture::from(self.job.as_mut()) => self.conclude(outcome),
                Some(missed) = self.lifter.finished() => self.lifter.conclude(&mut self.cache, missed),
                Some(question) = questions.recv() => question.answer(&self.cache),
                _ = counts.tick() => self.lifter.count(&self.cache),
                1.. = updates.recv_many(&mut batch, crate::BACKLOG) => {
                    batch.drain(..).for_each(|(kind, update)| self.cache.apply(&kind, update));
                }
                () = rest => {}
            }
        }
        timeout(SHUTDOWN, self.finish()).await.ok();
    }

    /// Sees the write in hand through to its Event, and starts no other.
    async fn finish(&mut self) {
        if let Some(outcome @ (Outcome::Written(..) | Outcome::Unrecorded(_))) =
            OptionFuture::from(self.job.take()).await
        {
            self.conclude(outcome);
        }
        OptionFuture::from(self.job.take()).await;
        while self.lifter.finished().await.is_some() {}
        for letter in self.outbox.drain(..).filter(|letter| letter.write.is_some()) {
            self.writer.clone().perform(Job::Record(letter)).await;
        }
    }

    fn set_leader(&mut self, is_leader: bool) {
        if is_leader != self.is_leader {
            self.is_leader = is_leader;
            self.metrics.leader.set(is_leader.into());
            self.outbox.retain(|letter| letter.write.is_some());
            self.cache.review_all();
        }
    }

    /// Takes one step, and says how long there will be no other to take.
    fn advance(&mut self) -> Duration {
        let Some(agenda) = &mut self.cache.agenda else { return TICK };
        self.on_synced.take().map(|synced| synced.send(()));
        self.metrics.pending.set(agenda.pending().try_into().unwrap_or(i64::MAX));
        // The wait for the rate limit comes before the decision, so that the decision is fresh.
        let held_back = self.next_write.saturating_duration_since(Instant::now());
        if self.job.is_some() || !held_back.is_zero() {
            return if self.job.is_some() { TICK } else { held_back.min(TICK) };
        }
        if let Some(letter) = self.outbox.pop_front() {
            self.start(Job::Record(letter));
            return TICK;
        }
        let now = Timestamp::now();
        let Some((subject, decision)) = agenda.next(&self.cache.cluster, &self.cache.plugin, &self.settings, now)
        else {
            return agenda.next_due().map_or(TICK, until);
        };
        self.metrics.decisions.inc();
        // A standby decides too, and drops the result: that keeps its agenda from growing.
        if self.is_leader {
            self.act(subject, decision);
        }
        Duration::ZERO
    }

    fn act(&mut self, subject: Subject, Decision { write, warnings, summary, .. }: Decision) {
        if !summary.is_empty() {
            tracing::debug!("{subject}: {summary}");
        }
        for notice in warnings {
            let about = berth_model::qualified_name(&notice.namespace, &notice.name);
            tracing::warn!("{} {}: {}", notice.kind.name, berth_model::printable(&about), notice.message);
            self.metrics.count_warning(notice.reason);
            self.outbox.extend((!self.dry_run).then_some(Letter { notice, write: None, failures: 0 }));
        }
        let cluster = &self.cache.cluster;
        self.unseen.retain(|(_, Write { kind, namespace, name, resource_version, .. })| {
            let cached = cluster.object(&kind.resource, namespace, name);
            cached.is_some_and(|object| object.metadata().resource_version == *resource_version)
        });
        match write {
            None => {
                self.failures.remove(&subject);
                self.announced.remove(&subject);
            }
            Some(write) if self.dry_run => {
                if self.announced.insert(subject.clone(), write.event.reason) != Some(write.event.reason) {
                    tracing::info!(repair = %write.repair, "dry run: {subject}: {summary}");
                    self.metrics.count_write(write.repair, "dry-run");
                }
            }
            Some(_) if self.unseen.iter().any(|(other, _)| *other == subject) => self.postpone(subject, RETRY_FIRST),
            Some(Write { repair, node: Some(node), .. }) => {
                if let Some(premises) = Premises::of(&self.cache.cluster, &subject, repair, &node) {
                    self.start(Job::Recheck(subject, premises));
                }
            }
            Some(write) => self.start(Job::Patch(subject, write)),
        }
    }

    fn start(&mut self, job: Job) {
        self.next_write = Instant::now() + self.write_interval;
        self.job = Some(self.writer.clone().perform(job).boxed());
    }

    fn conclude(&mut self, outcome: Outcome) {
        self.job = None;
        match outcome {
            Outcome::Confirmed(subject, premises) => match self.write_if_unchanged(&subject, &premises) {
                Some(write) => self.start(Job::Patch(subject, write)),
                None => self.postpone(subject, Duration::ZERO),
            },
            Outcome::Written(subject, write) => {
                let (notice, version) = (write.event.clone(), write.resource_version.clone());
                self.start(Job::Record(Letter { notice, write: Some(version), failures: 0 }));
                self.failures.remove(&subject);
                self.unseen.push((subject, write));
            }
            Outcome::Outdated(subject) => self.postpone(subject, RETRY_FIRST),
            Outcome::Failed(subject) => {
                let failures = self.failures.entry(subject.clone()).or_default();
                let wait = backoff(RETRY_FIRST, RETRY_MOST, *failures);
                *failures = failures.saturating_add(1);
                self.postpone(subject, wait);
            }
            Outcome::Recorded => {}
            Outcome::Unrecorded(letter) => {
                self.next_write = self.next_write.max(Instant::now() + RETRY_FIRST);
                self.outbox.push_back(letter);
            }
        }
    }

    /// The watches went on during the recheck, and may have brought news that it missed.
    fn write_if_unchanged(&self, subject: &Subject, confirmed: &Premises) -> Option<Write> {
        let (cluster, memory) = (&self.cache.cluster, self.cache.agenda.as_ref()?.memory());
        let write = decide(cluster, &self.cache.plugin, &self.settings, memory, Timestamp::now(), subject).write?;
        let premises = Premises::of(cluster, subject, write.repair, write.node.as_ref()?)?;
        (premises == *confirmed).then_some(write)
    }

    fn postpone(&mut self, subject: Subject, wait: Duration) {
        if let Some(agenda) = &mut self.cache.agenda {
            agenda.schedule(subject, Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX));
        }
    }
}

fn until(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default().min(TICK)
}
