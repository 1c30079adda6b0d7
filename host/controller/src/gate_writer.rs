//! Makes the gate's writes. Pods are waiting, so unlike repairs these writes go side by side and have no rate limit.

use std::collections::VecDeque;
use std::sync::Arc;

use berth_cluster::{NewEvent, Patch, Typed};
use berth_core::Timestamp;
use berth_gate::{Step, Update, UpdateFailure};
use berth_live::{Api, Error};
use berth_model::{Claim, Metadata, printable, qualified_name};
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt, try_join_all};
use futures::stream::FuturesUnordered;

use crate::events::PendingEvent;
use crate::metrics::Metrics;
use crate::state::State;
use crate::writer::{WRITE_TIMEOUT, Writer};

const MAX_IN_FLIGHT: usize = 64;
/// With this many requests under way the API server is behind, and the Events of lifted gates make way for the pods.
const BUSY: usize = 4;
const MAX_WAITING_EVENTS: usize = 10_000;
/// So that the watches and the webhook get their turn.
const MAX_DECISIONS_IN_A_ROW: usize = 8;

/// How a request ended.
pub(crate) enum Done {
    /// With the Events that are still to be recorded.
    Updated(Vec<PendingEvent>),
    Failed(Box<Metadata>, UpdateFailure),
    Recorded,
}

pub(crate) struct GateWriter {
    api: Api,
    writer: Writer,
    metrics: Arc<Metrics>,
    dry_run: bool,
    in_flight: FuturesUnordered<BoxFuture<'static, Done>>,
    unrecorded: VecDeque<PendingEvent>,
}

impl GateWriter {
    pub(crate) fn new(api: &Api, writer: Writer, metrics: Arc<Metrics>, dry_run: bool) -> Self {
        let (in_flight, unrecorded) = Default::default();
        Self { api: api.with_timeout(WRITE_TIMEOUT), writer, metrics, dry_run, in_flight, unrecorded }
    }

    /// Starts what is due, and says when more will be. A standby only keeps count; a new leader starts afresh.
    pub(crate) fn advance(&mut self, state: &mut State, is_leader: bool) -> Option<Timestamp> {
        let gate = state.gate.as_mut().filter(|_| is_leader)?;
        for _ in 0..MAX_DECISIONS_IN_A_ROW {
            if self.in_flight.len() >= MAX_IN_FLIGHT {
                return None;
            }
            match gate.next(&state.cache.cluster, &*state.guest, Timestamp::now()) {
                None => break,
                Some(Step::Wait) => {}
                Some(Step::Warn(warning)) => self.warn(warning),
                Some(Step::Update(update)) if self.dry_run => {
                    update.events.iter().for_each(|event| tracing::info!("dry run: {event}"))
                }
                Some(Step::Update(update)) => {
                    self.in_flight.push(perform(self.api.clone(), self.metrics.clone(), update).boxed());
                }
            }
        }
        gate.next_due()
    }

    /// Waits for a request to end. `None` if there is none under way.
    pub(crate) async fn finished(&mut self) -> Option<Done> {
        while (self.in_flight.len() < BUSY || self.unrecorded.len() > MAX_WAITING_EVENTS)
            && let Some(event) = self.unrecorded.pop_front()
        {
            self.record(event);
        }
        let mut done = self.in_flight.next().await?;
        if let Done::Updated(events) = &mut done {
            self.unrecorded.extend(events.drain(..));
        }
        Some(done)
    }

    pub(crate) fn conclude(&mut self, state: &mut State, done: Done) {
        if let (Some(gate), Done::Failed(pod, failure)) = (&mut state.gate, done)
            && let Some(warning) = gate.retry(&pod, failure, Timestamp::now())
        {
            self.warn(warning);
        }
    }

    pub(crate) fn count(&self, state: &State) {
        let (count, oldest) = state.gate.as_ref().map(berth_gate::WorkQueue::gated).unwrap_or_default();
        self.metrics.gated_pods.set(count.try_into().unwrap_or(i64::MAX));
        self.metrics
            .oldest_gated_pod
            .set(oldest.map_or(0, |since| Timestamp::now().duration_since(since).as_secs().max(0)));
    }

    fn warn(&mut self, warning: NewEvent) {
        self.metrics.report(&warning);
        if !self.dry_run {
            self.record(PendingEvent::standing(warning));
        }
    }

    fn record(&mut self, event: PendingEvent) {
        self.in_flight.push(self.writer.clone().deliver(event).map(|()| Done::Recorded).boxed());
    }
}

async fn perform(api: Api, metrics: Arc<Metrics>, update: Update) -> Done {
    let (result, failure) = match patch_if_current(&api, &update).await {
        Ok(true) => {
            metrics.count_gate_update("done");
            update.events.iter().for_each(|event| metrics.report(event));
            let pending = |event| Some(PendingEvent::of_write(event, update.patches.last()?));
            return Done::Updated(update.events.into_iter().filter_map(pending).collect());
        }
        Ok(false) => ("conflict", UpdateFailure::Conflict),
        Err(error) if matches!(error.code(), Some(404 | 409)) => ("conflict", UpdateFailure::Conflict),
        Err(error) => {
            tracing::warn!("Pod {}: {error}", printable(&qualified_name(&update.pod.namespace, &update.pod.name)));
            let is_refusal = matches!(error.code(), Some(400 | 403 | 413 | 422));
            ("error", if is_refusal { UpdateFailure::Refusal } else { UpdateFailure::Error }(error.to_string()))
        }
    };
    metrics.count_gate_update(result);
    Done::Failed(update.pod.into(), failure)
}

/// A restore reuses names, so a claim in the cache may be an earlier one.
async fn patch_if_current(api: &Api, Update { pod, patches, claims, .. }: &Update) -> Result<bool, Error> {
    let stored = try_join_all(claims.iter().map(|(name, _)| api.get(Claim::KIND, &pod.namespace, name))).await?;
    if stored.iter().zip(claims).any(|(claim, (_, uid))| claim["metadata"]["uid"] != *uid) {
        return Ok(false);
    }
    for Patch { kind, namespace, name, body, .. } in patches {
        api.patch(kind, namespace, name, body).await?;
    }
    Ok(true)
}
