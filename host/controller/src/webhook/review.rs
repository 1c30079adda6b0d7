//! Answers an AdmissionReview. Nothing is ever denied.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Typed;
use berth_core::{Guest, Settings, Timestamp};
use berth_gate::admission::{self, NewPod};
use berth_live::Api;
use berth_model::Claim;
use futures::future::try_join_all;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::metrics::Metrics;
use crate::state::State;

/// Well within the webhook's own timeout. A pod that cannot be judged by then is gated, and the gate judges it.
const PATIENCE: Duration = Duration::from_secs(1);
/// A pod with more claims than this is gated without a look at them.
const MAX_READS: usize = 32;

/// What needs the reconciler's cache.
pub(crate) enum WebhookQuery {
    NeedsGate(Arc<NewPod>, Vec<Value>, oneshot::Sender<bool>),
    /// The answer is the node to give a new copy, and a warning for whoever creates it.
    NewCopy(Box<Claim>, oneshot::Sender<(Option<String>, Option<String>)>),
}

impl WebhookQuery {
    /// One that nobody waits for any more costs nothing.
    pub(crate) fn answer(self, State { cache, guest, .. }: &State) {
        let (cluster, guest) = (&cache.cluster, &**guest);
        match self {
            Self::NeedsGate(pod, claims, reply) if !reply.is_closed() => {
                reply.send(pod.needs_gate(cluster, guest, claims)).ok();
            }
            Self::NewCopy(claim, reply) if !reply.is_closed() => {
                let warning = berth_repair::unfilled(cluster, &claim).map(|found| format!("the claim {}", found.cause));
                reply.send((berth_repair::node_for_new_claim(cluster, guest, &claim, Timestamp::now()), warning)).ok();
            }
            _ => {}
        }
    }
}

pub(crate) struct Reviewer {
    pub(crate) guest: Arc<dyn Guest>,
    pub(crate) settings: Settings,
    pub(crate) questions: mpsc::Sender<WebhookQuery>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Reviewer {
    /// `None` if the body is no AdmissionReview.
    pub(crate) async fn review(&self, api: &Api, body: &[u8]) -> Option<String> {
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body).ok()?;
        let mut request: AdmissionRequest<_> = review.try_into().ok()?;
        let mut response = AdmissionResponse::from(&request);
        let created = request.object.take().filter(|_| request.operation == Operation::Create);
        let created = created.map(|object| json!(object.within(request.namespace.as_deref().unwrap_or_default())));
        let patch = match (request.kind.kind.as_str(), created) {
            ("Pod", Some(pod)) => self.pod_patch(api, pod).await,
            ("PersistentVolumeClaim", Some(claim)) => self.claim_patch(&claim, &mut response).await,
            _ => None,
        };
        let patch = patch.filter(|patch| !patch.is_empty());
        self.metrics.count_admission(if patch.is_some() { "changed" } else { "unchanged" });
        if let Some(patch) = patch {
            response = response.with_patch(serde_json::from_value(patch.into()).ok()?).ok()?;
        }
        serde_json::to_string(&response.into_review()).ok()
    }

    async fn claim_patch(&self, object: &Value, response: &mut AdmissionResponse) -> Option<Vec<Value>> {
        let claim = Claim::deserialize(object).ok().filter(|claim| claim.data_source().is_some())?;
        let (node, warning) =
            timeout(PATIENCE, self.ask(|reply| WebhookQuery::NewCopy(claim.into(), reply))).await.ok()??;
        response.warnings = warning.map(|warning| vec![warning]);
        Some(vec![admission::select_node(object, &node?)])
    }

    async fn pod_patch(&self, api: &Api, object: Value) -> Option<Vec<Value>> {
        let pod = Arc::new(NewPod::review(object, &*self.guest, &self.settings)?);
        let needs_gate = timeout(PATIENCE, self.needs_gate(api, &pod)).await.ok().flatten();
        Some(pod.patch(needs_gate.unwrap_or(true)))
    }

    /// Whether the pod needs the gate. `None` if that cannot be told, or a claim is missing.
    async fn needs_gate(&self, api: &Api, pod: &Arc<NewPod>) -> Option<bool> {
        let names = Some(pod.claims_to_read()).filter(|names| names.len() <= MAX_READS)?;
        let claims = try_join_all(names.iter().map(|name| api.get(Claim::KIND, pod.namespace(), name))).await.ok()?;
        match pod.needs_gate_plainly(&*self.guest, &claims) {
            None => self.ask(|reply| WebhookQuery::NeedsGate(pod.clone(), claims, reply)).await,
            answer => answer,
        }
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> WebhookQuery) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.questions.send(question(reply)).await.ok()?;
        answer.await.ok()
    }
}
