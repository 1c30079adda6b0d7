//! Makes the gate's writes. Pods are waiting, so unlike repairs these writes go side by side and have no rate limit.

use std::collections::HashMap;
use std::sync::Arc;

use berth_cluster::{Patch, Typed};
use berth_core::Timestamp;
use berth_gate::{Step, Update, UpdateFailure};
use berth_live::{Api, Error};
use berth_model::{Claim, printable, qualified_name};
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt, try_join_all};
use futures::stream::FuturesUnordered;
use tokio::time::Instant;

use crate::events::PendingEvent;
use crate::metrics::Metrics;
use crate::pacing::SLICE;
use crate::recorder::Recorder;
use crate::state::State;
use crate::writer::WRITE_TIMEOUT;

const MAX_IN_FLIGHT: usize = 64;
/// One namespace's updates may all be slow, as behind a webhook of its own.
const MAX_OF_A_NAMESPACE: usize = 16;

/// An update, and why it failed if it did.
pub(crate) type Done = (Update, Option<UpdateFailure>);

pub(crate) struct GateWriter {
    api: Api,
    recorder: Recorder,
    metrics: Arc<Metrics>,
    dry_run: bool,
    in_flight: FuturesUnordered<BoxFuture<'static, Done>>,
    by_namespace: HashMap<String, usize>,
}

impl GateWriter {
    pub(crate) fn new(api: &Api, recorder: Recorder, metrics: Arc<Metrics>, dry_run: bool) -> Self {
        let (in_flight, by_namespace) = Default::default();
        Self { api: api.with_timeout(WRITE_TIMEOUT), recorder, metrics, dry_run, in_flight, by_namespace }
    }

    /// Starts what is due, and says when more will be.
    pub(crate) fn advance(&mut self, state: &mut State) -> Option<Timestamp> {
        let (gate, began) = (state.gate.as_mut()?, Instant::now());
        while began.elapsed() < SLICE {
            match gate
                .next(&mut state.cache.cluster, &*state.guest, Timestamp::now(), |namespace| self.has_slot(namespace))
            {
                None => break,
                Some(Step::Wait) => {}
                Some(Step::Report(event)) => self.recorder.report(event),
                Some(Step::Update(update)) if self.dry_run => {
                    update.events.iter().for_each(|event| tracing::info!("dry run: {event}"))
                }
                Some(Step::Update(update)) => {
                    *self.by_namespace.entry(update.pod.namespace.clone()).or_default() += 1;
                    self.in_flight.push(perform(self.api.clone(), self.metrics.clone(), update).boxed());
                }
            }
        }
        gate.next_due(|namespace| self.has_slot(namespace))
    }

    /// Waits for an update to end. `None` if there is none under way.
    pub(crate) async fn finished(&mut self) -> Option<Done> {
        self.in_flight.next().await
    }

    pub(crate) fn conclude(&mut self, state: &mut State, (update, failure): Done) {
        self.by_namespace.entry(update.pod.namespace.clone()).and_modify(|count| *count -= 1);
        self.by_namespace.retain(|_, count| *count > 0);
        let Some(failure) = failure else {
            for (event, patch) in update.events.into_iter().zip(update.patches.last().into_iter().cycle()) {
                self.metrics.report(&event);
                self.recorder.record(PendingEvent::of_write(event, patch));
            }
            return;
        };
        let warning = state
            .gate
            .as_mut()
            .and_then(|gate| gate.retry(&mut state.cache.cluster, &update, failure, Timestamp::now()));
        warning.into_iter().for_each(|warning| self.recorder.report(warning));
    }

    fn has_slot(&self, namespace: &str) -> bool {
        self.in_flight.len() < MAX_IN_FLIGHT
            && self.by_namespace.get(namespace).is_none_or(|count| *count < MAX_OF_A_NAMESPACE)
    }
}

async fn perform(api: Api, metrics: Arc<Metrics>, update: Update) -> Done {
    let failure = match patch_if_current(&api, &update).await {
        Ok(is_current) => (!is_current).then_some(UpdateFailure::Conflict),
        Err(error) => {
            Some(failure_of(&format!("Pod {}", qualified_name(&update.pod.namespace, &update.pod.name)), &error))
        }
    };
    metrics.count_gate_update(result_of(failure.as_ref()));
    (update, failure)
}

/// Tells why a patch of the object failed, and logs that unless it was a conflict.
pub(crate) fn failure_of(object: &str, error: &Error) -> UpdateFailure {
    if matches!(error.code(), Some(404 | 409)) {
        return UpdateFailure::Conflict;
    }
    tracing::warn!("{}: {error}", printable(object));
    let is_refusal = matches!(error.code(), Some(400 | 403 | 413 | 422));
    (if is_refusal { UpdateFailure::Refusal } else { UpdateFailure::Error })(error.to_string())
}

/// The value of the metrics' label `result`.
pub(crate) fn result_of(failure: Option<&UpdateFailure>) -> &'static str {
    match failure {
        None => "done",
        Some(UpdateFailure::Conflict) => "conflict",
        Some(_) => "error",
    }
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
