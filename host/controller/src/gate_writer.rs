//! Lifts gates. Pods are waiting, so unlike repairs these writes go side by side and have no rate limit.

use std::collections::VecDeque;
use std::sync::Arc;

use berth_cluster::Typed;
use berth_gate::{Lift, LiftFailure, Step};
use berth_live::{Api, Error};
use berth_model::{Claim, Pod, printable, qualified_name};
use berth_repair::{Notice, Timestamp};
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

/// The pod whose gate was not lifted, and why.
type FailedLift = Option<(Notice, LiftFailure)>;

enum Done {
    Lifted(PendingEvent),
    Failed(Notice, LiftFailure),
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
            match gate.next(&state.cache.cluster, &state.plugin, Timestamp::now()) {
                None => break,
                Some(Step::Wait) => {}
                Some(Step::Warn(notice)) => self.warn(notice),
                Some(Step::Lift(lift)) if self.dry_run => tracing::info!("dry run: {}", describe(&lift.event)),
                Some(Step::Lift(lift)) => {
                    self.in_flight.push(perform(self.api.clone(), self.metrics.clone(), lift).boxed());
                }
            }
        }
        gate.next_due()
    }

    /// Absent if nothing is under way.
    pub(crate) async fn finished(&mut self) -> Option<FailedLift> {
        while (self.in_flight.len() < BUSY || self.unrecorded.len() > MAX_WAITING_EVENTS)
            && let Some(event) = self.unrecorded.pop_front()
        {
            self.record(event);
        }
        match self.in_flight.next().await? {
            Done::Lifted(event) => self.unrecorded.push_back(event),
            Done::Failed(pod, failure) => return Some(Some((pod, failure))),
            Done::Recorded => {}
        }
        Some(None)
    }

    pub(crate) fn conclude(&mut self, state: &mut State, failed: FailedLift) {
        let retried = state.gate.as_mut().zip(failed);
        if let Some(warning) = retried.and_then(|(gate, (pod, failure))| gate.retry(pod, failure, Timestamp::now())) {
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

    fn warn(&mut self, notice: Notice) {
        tracing::warn!("{}", describe(&notice));
        self.metrics.count_warning(notice.reason);
        if !self.dry_run {
            self.record(PendingEvent { notice, write: None, failures: 0 });
        }
    }

    fn record(&mut self, event: PendingEvent) {
        self.in_flight.push(self.writer.clone().deliver(event).map(|()| Done::Recorded).boxed());
    }
}

async fn perform(api: Api, metrics: Arc<Metrics>, lift: Lift) -> Done {
    let Lift { event, is_fallback, .. } = &lift;
    let (result, failure) = match patch_if_current(&api, &lift).await {
        Ok(true) => {
            tracing::info!("{}", describe(event));
            metrics.count_gate_update("done");
            is_fallback.then(|| metrics.count_warning(event.reason));
            let write = (!is_fallback).then(String::new);
            return Done::Lifted(PendingEvent { notice: lift.event, write, failures: 0 });
        }
        Ok(false) => ("conflict", LiftFailure::Conflict),
        Err(error) if matches!(error.code(), Some(404 | 409)) => ("conflict", LiftFailure::Conflict),
        Err(error) => {
            tracing::warn!("Pod {}: {error}", printable(&qualified_name(&event.namespace, &event.name)));
            let is_refusal = matches!(error.code(), Some(400 | 403 | 413 | 422));
            ("error", if is_refusal { LiftFailure::Refusal } else { LiftFailure::Error }(error.to_string()))
        }
    };
    metrics.count_gate_update(result);
    Done::Failed(lift.event, failure)
}

/// A restore reuses names, so a claim in the cache may be an earlier one.
async fn patch_if_current(api: &Api, Lift { patch, event: pod, claims, .. }: &Lift) -> Result<bool, Error> {
    let stored = try_join_all(claims.iter().map(|(name, _)| api.get(Claim::KIND, &pod.namespace, name))).await?;
    if stored.iter().zip(claims).any(|(claim, (_, uid))| claim["metadata"]["uid"] != *uid) {
        return Ok(false);
    }
    api.patch(Pod::KIND, &pod.namespace, &pod.name, patch).await.map(|_| true)
}

fn describe(notice: &Notice) -> String {
    format!("Pod {}: {}", printable(&qualified_name(&notice.namespace, &notice.name)), notice.message)
}
