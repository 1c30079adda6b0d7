//! Makes the writes to nodes: the labels for rules, and the marks of `protect`.

use std::sync::Arc;

use berth_cluster::{NewEvent, Patch};
use berth_core::{Repair, Timestamp};
use berth_gate::UpdateFailure;
use berth_live::Api;
use berth_repair::Write;
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::FuturesUnordered;
use tokio::time::Instant;

use crate::events::PendingEvent;
use crate::gate_writer::{failure_of, result_of};
use crate::metrics::Metrics;
use crate::pacing::SLICE;
use crate::recorder::Recorder;
use crate::state::State;
use crate::writer::WRITE_TIMEOUT;

const MAX_IN_FLIGHT: usize = 16;

/// A patch, its Event if it is a mark's and not a label's, and why it failed if it did.
pub(crate) type Done = (Patch, Option<NewEvent>, Option<UpdateFailure>);

pub(crate) struct NodeWriter {
    api: Api,
    recorder: Recorder,
    metrics: Arc<Metrics>,
    dry_run: bool,
    in_flight: FuturesUnordered<BoxFuture<'static, Done>>,
}

impl NodeWriter {
    pub(crate) fn new(api: &Api, recorder: Recorder, metrics: Arc<Metrics>, dry_run: bool) -> Self {
        Self { api: api.with_timeout(WRITE_TIMEOUT), recorder, metrics, dry_run, in_flight: FuturesUnordered::new() }
    }

    /// Starts what is due, and says when more will be.
    pub(crate) fn advance(&mut self, state: &mut State) -> Option<Timestamp> {
        let State { cache, guest, settings, gate: Some(gate), protection: Some(protection), .. } = state else {
            return None;
        };
        // A rule that no node fails yet needs no write, so a refusal would come too late.
        let may_patch = !self.dry_run && self.metrics.may_patch_nodes()?;
        gate.set_may_patch_nodes(may_patch, Timestamp::now());
        let began = Instant::now();
        while self.in_flight.len() < MAX_IN_FLIGHT {
            let (now, protection_due) = (Timestamp::now(), protection.next_due().filter(|_| may_patch || self.dry_run));
            let due = gate.labels_due().into_iter().chain(protection_due).min()?;
            if now < due || began.elapsed() > SLICE {
                return Some(due);
            }
            if let Some(patch) = gate.next_label(&cache.cluster, &**guest, now) {
                self.in_flight.push(perform(self.api.clone(), patch, None).boxed());
            }
            let (write, warnings) =
                protection_due.map(|_| protection.next(&cache.cluster, &**guest, settings, now)).unwrap_or_default();
            match write {
                Some(Write { event, .. }) if self.dry_run => tracing::debug!("dry run: {event}"),
                Some(Write { patch, event, .. }) => {
                    self.in_flight.push(perform(self.api.clone(), patch, Some(event)).boxed())
                }
                None => {}
            }
            warnings.into_iter().for_each(|warning| self.recorder.report(warning));
        }
        None
    }

    pub(crate) async fn finished(&mut self) -> Option<Done> {
        self.in_flight.next().await
    }

    pub(crate) fn conclude(&mut self, state: &mut State, done: Done) {
        match done {
            // The next pass makes up for a mark that failed.
            (patch, Some(event), failure) => {
                self.metrics.count_write(Repair::Protect, result_of(failure.as_ref()));
                if failure.is_none() {
                    self.metrics.report(&event);
                    self.recorder.record(PendingEvent::of_write(event, &patch));
                }
            }
            (patch, None, failure) => {
                self.metrics.count_label_update(result_of(failure.as_ref()));
                if let Some((gate, failure)) = state.gate.as_mut().zip(failure) {
                    gate.retry_label(&patch.name, failure, Timestamp::now());
                }
            }
        }
    }
}

async fn perform(api: Api, patch: Patch, event: Option<NewEvent>) -> Done {
    let error = api.patch(patch.kind, "", &patch.name, &patch.body).await.err();
    let failure = error.map(|error| failure_of(&format!("Node {}", patch.name), &error));
    (patch, event, failure)
}
