//! Makes the writes to nodes: the labels for rules, and the marks of `protect`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Kind, NewEvent, Patch};
use berth_core::{Repair, Timestamp};
use berth_gate::UpdateFailure;
use berth_live::Api;
use berth_repair::Write;
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::FuturesUnordered;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::events::PendingEvent;
use crate::gate_writer::{failure_of, result_of};
use crate::metrics::Metrics;
use crate::pacing::{RETRY_FIRST, SLICE};
use crate::recorder::Recorder;
use crate::state::State;
use crate::writer::WRITE_TIMEOUT;

const MAX_IN_FLIGHT: usize = 16;
const ASK_AGAIN: Duration = Duration::from_secs(30);
const ACCESS_REVIEW: &Kind = &Kind {
    resource: Cow::Borrowed("selfsubjectaccessreviews.authorization.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("SelfSubjectAccessReview"),
    namespaced: false,
};

pub(crate) enum Done {
    /// Whether the controller may patch nodes, unless the API server did not say.
    Asked(Option<bool>),
    /// The Event tells a mark from a label.
    Patched(Box<Patch>, Option<NewEvent>, Option<UpdateFailure>),
}

pub(crate) struct NodeWriter {
    api: Api,
    recorder: Recorder,
    metrics: Arc<Metrics>,
    dry_run: bool,
    may_patch: Option<bool>,
    in_flight: FuturesUnordered<BoxFuture<'static, Done>>,
}

impl NodeWriter {
    pub(crate) fn new(api: &Api, recorder: Recorder, metrics: Arc<Metrics>, dry_run: bool) -> Self {
        let api = api.with_timeout(WRITE_TIMEOUT);
        // A rule that no node fails yet needs no write, so a missing permission would show too late.
        let in_flight = (!dry_run).then(|| ask(api.clone(), Duration::ZERO).boxed()).into_iter().collect();
        Self { api, recorder, metrics, dry_run, may_patch: dry_run.then_some(false), in_flight }
    }

    /// Starts what is due, and says when more will be.
    pub(crate) fn advance(&mut self, state: &mut State) -> Option<Timestamp> {
        let State { cache, guest, settings, gate: Some(gate), protection: Some(protection), .. } = state else {
            return None;
        };
        let may_patch = self.may_patch?;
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
            for warning in warnings {
                self.metrics.report(&warning);
                (!self.dry_run).then(|| self.recorder.record(PendingEvent::standing(warning)));
            }
        }
        None
    }

    pub(crate) async fn finished(&mut self) -> Option<Done> {
        self.in_flight.next().await
    }

    pub(crate) fn conclude(&mut self, state: &mut State, done: Done) {
        match done {
            Done::Asked(answer) => {
                if answer == Some(false) && self.may_patch != answer {
                    tracing::warn!(
                        "the controller may not patch nodes, so it protects none from autoscalers, and the gate lists the nodes that meet a rule"
                    );
                }
                self.may_patch = answer.or(self.may_patch);
                self.in_flight
                    .push(ask(self.api.clone(), if answer.is_some() { ASK_AGAIN } else { RETRY_FIRST }).boxed());
            }
            // The next pass makes up for a mark that failed.
            Done::Patched(patch, Some(event), failure) => {
                self.metrics.count_write(Repair::Protect, result_of(failure.as_ref()));
                if failure.is_none() {
                    self.metrics.report(&event);
                    self.recorder.record(PendingEvent::of_write(event, &patch));
                }
            }
            Done::Patched(patch, None, failure) => {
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
    Done::Patched(patch.into(), event, failure)
}

async fn ask(api: Api, wait: Duration) -> Done {
    sleep(wait).await;
    let spec = json!({"resourceAttributes": {"verb": "patch", "resource": "nodes"}});
    let review = json!({"apiVersion": ACCESS_REVIEW.api_version(), "kind": ACCESS_REVIEW.name, "spec": spec});
    Done::Asked(api.create(ACCESS_REVIEW, "", &review).await.ok().map(|answer| answer["status"]["allowed"] == true))
}
