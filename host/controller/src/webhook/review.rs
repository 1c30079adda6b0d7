//! Answers an AdmissionReview. Nothing is ever denied.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_cluster::Typed;
use berth_gate::admission::{self, NewPod};
use berth_live::Api;
use berth_model::Claim;
use berth_repair::{Settings, Timestamp};
use berth_runtime::Plugin;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::metrics::Metrics;
use crate::state::State;

/// Well within the webhook's own timeout. A pod that cannot be judged by then is gated, and the gate judges it.
const PATIENCE: Duration = Duration::from_secs(1);
/// Likewise a pod with more claims than this.
const MAX_READS: usize = 32;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(default)]
    namespace: String,
    operation: String,
    #[serde(default)]
    object: Value,
}

/// What needs the reconciler's cache.
pub(crate) enum Question {
    NeedsGate(Arc<NewPod>, Vec<Value>, oneshot::Sender<bool>),
    ClaimPatch(Value, oneshot::Sender<Vec<Value>>),
}

impl Question {
    /// One that nobody waits for any more costs nothing.
    pub(crate) fn answer(self, State { cache, plugin, .. }: &State) {
        let cluster = &cache.cluster;
        match self {
            Self::NeedsGate(pod, claims, reply) if !reply.is_closed() => {
                reply.send(pod.needs_gate(cluster, plugin, claims)).ok();
            }
            Self::ClaimPatch(claim, reply) if !reply.is_closed() => {
                reply.send(admission::claim_patch(cluster, plugin, &claim, Timestamp::now())).ok();
            }
            _ => {}
        }
    }
}

pub(crate) struct Reviewer {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) settings: Settings,
    pub(crate) questions: mpsc::Sender<Question>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Reviewer {
    /// Absent if the body is no AdmissionReview.
    pub(crate) async fn review(&self, api: &Api, body: &[u8]) -> Option<String> {
        let Request { uid, namespace, operation, mut object } = serde_json::from_slice::<Review>(body).ok()?.request;
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("namespace".into(), namespace.into());
        }
        let patch = match (operation.as_str(), object["kind"].as_str()) {
            ("CREATE", Some("Pod")) => self.pod_patch(api, object).await,
            ("CREATE", Some("PersistentVolumeClaim")) if admission::is_copy(&object) => {
                timeout(PATIENCE, self.ask(|reply| Question::ClaimPatch(object, reply))).await.ok().flatten()
            }
            _ => None,
        };
        let mut response = json!({"uid": uid, "allowed": true});
        let patch = patch.filter(|patch| !patch.is_empty());
        self.metrics.count_admission(if patch.is_some() { "changed" } else { "unchanged" });
        if let Some(patch) = patch {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(json!(patch).to_string()).into();
        }
        Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
    }

    async fn pod_patch(&self, api: &Api, object: Value) -> Option<Vec<Value>> {
        let pod = Arc::new(NewPod::review(object, &self.plugin, &self.settings)?);
        let needs_gate = timeout(PATIENCE, self.needs_gate(api, &pod)).await.ok().flatten();
        Some(pod.patch(needs_gate.unwrap_or(true)))
    }

    /// Absent if it cannot be told, or a claim is missing.
    async fn needs_gate(&self, api: &Api, pod: &Arc<NewPod>) -> Option<bool> {
        let names = Some(pod.claims_to_read()).filter(|names| names.len() <= MAX_READS)?;
        let claims = try_join_all(names.iter().map(|name| api.get(Claim::KIND, pod.namespace(), name))).await.ok()?;
        match pod.needs_gate_plainly(&self.plugin, &claims) {
            None => self.ask(|reply| Question::NeedsGate(pod.clone(), claims, reply)).await,
            answer => answer,
        }
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.questions.send(question(reply)).await.ok()?;
        answer.await.ok()
    }
}
