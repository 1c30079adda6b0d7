//! Delivers Events in the background, so that an API server that throttles them holds up no decision.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::NewEvent;
use berth_core::{FairQueue, Timestamp, after};
use berth_live::Api;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep;

use crate::events::PendingEvent;
use crate::lease::Leadership;
use crate::metrics::Metrics;
use crate::pacing::{RETRY_FIRST, RateLimit, until};

const MAX_IN_FLIGHT: usize = 4;
const MAX_WAITING: usize = 100_000;
const MAX_FAILURES: u32 = 20;

#[derive(Clone)]
pub(crate) struct Recorder {
    sender: UnboundedSender<PendingEvent>,
    metrics: Arc<Metrics>,
    dry_run: bool,
}

impl Recorder {
    /// Logs and counts an Event about how things stand, and records it unless this is a dry run.
    pub(crate) fn report(&self, event: NewEvent) {
        self.metrics.report(&event);
        if !self.dry_run {
            self.record(PendingEvent::standing(event));
        }
    }

    pub(crate) fn record(&self, event: PendingEvent) {
        // The receiver goes only when the service stops.
        self.sender.send(event).ok();
    }
}

#[derive(Clone)]
pub(crate) struct Courier {
    pub(crate) api: Api,
    pub(crate) identity: String,
    pub(crate) leadership: Leadership,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) dry_run: bool,
}

impl Courier {
    /// Gives a recorder, and the task that delivers its Events at least `interval` apart. Once the recorder is
    /// dropped, the task delivers the Events of writes and ends.
    pub(crate) fn start(self, interval: Duration) -> (Recorder, impl Future<Output = ()> + Send) {
        let (sender, receiver) = unbounded_channel();
        let recorder = Recorder { sender, metrics: self.metrics.clone(), dry_run: self.dry_run };
        (recorder, self.run(receiver, RateLimit::new(interval)))
    }

    async fn run(self, mut receiver: UnboundedReceiver<PendingEvent>, mut rate_limit: RateLimit) {
        let (mut queue, mut waiting, mut in_flight) = (FairQueue::default(), HashMap::new(), FuturesUnordered::new());
        let (mut count, mut is_open) = (0_u64, true);
        while is_open || !waiting.is_empty() || !in_flight.is_empty() {
            let has_slot = in_flight.len() < MAX_IN_FLIGHT;
            let pause = queue.next_due(|_| true).filter(|_| has_slot).map(|due| until(due).max(rate_limit.wait()));
            let (event, wait) = tokio::select! {
                Some(failed) = in_flight.next() => (failed, RETRY_FIRST),
                event = receiver.recv(), if is_open => {
                    is_open = event.is_some();
                    (event, Duration::ZERO)
                }
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {
                    // A new leader gives the standing Events again.
                    let is_wanted = |event: &PendingEvent| event.is_of_write() || is_open && self.leadership.is_held();
                    if let Some(event) = queue.pop(Timestamp::now(), |_| true).and_then(|(_, number)| waiting.remove(&number)).filter(is_wanted) {
                        rate_limit.take_turn();
                        in_flight.push(self.deliver(event));
                    }
                    continue;
                }
            };
            match event {
                Some(event) if waiting.len() >= MAX_WAITING => self.lose(&event, "too many are waiting"),
                Some(event) => {
                    count += 1;
                    queue.schedule((event.event.namespace.clone(), count), after(Timestamp::now(), wait));
                    waiting.insert(count, event);
                }
                None => {}
            }
        }
    }

    /// Gives the Event back if another try may help.
    async fn deliver(&self, mut event: PendingEvent) -> Option<PendingEvent> {
        let error = event.record(&self.api, &self.identity).await.err()?;
        event.failures += 1;
        if event.failures <= MAX_FAILURES && error.code().is_none_or(|code| code == 429 || code >= 500) {
            return Some(event);
        }
        self.lose(&event, &error.to_string());
        None
    }

    fn lose(&self, event: &PendingEvent, why: &str) {
        tracing::warn!("lost the Event {:?}: {why}", event.event.message);
        self.metrics.events_lost.inc();
    }
}
