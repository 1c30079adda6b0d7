//! Asks a live cluster about an installation, beyond the objects that place pods. It stores nothing.

use std::borrow::Cow;

use berth_cluster::{Kind, Typed};
use berth_core::{Installed, Survey};
use berth_model::annotations::WEBHOOK_CHECK;
use berth_model::{Event, Pod, qualified_name};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Api, Connection, Error, Scope, block_on};

pub const WEBHOOK_CONFIGURATION: &Kind = &Kind {
    resource: Cow::Borrowed("mutatingwebhookconfigurations.admissionregistration.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("MutatingWebhookConfiguration"),
    namespaced: false,
};
const DEPLOYMENT: &Kind = &Kind {
    resource: Cow::Borrowed("deployments.apps"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("Deployment"),
    namespaced: true,
};
const CHECK_POD: &str = "berth-webhook-check";

/// What the user may not list is left out.
pub fn survey(connection: &Connection, installed: Option<&Installed>) -> Result<Survey, Error> {
    block_on(async {
        let api = Api::connect(connection, true).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let list = async |scope| api.list_all(&scope).await.ok().flatten().unwrap_or_default();
        let labels = "app.kubernetes.io/name=berth,app.kubernetes.io/component=controller".into();
        let deployments = list(Scope { labels, ..Scope::all(DEPLOYMENT) }).await;
        let mut events = list(Scope { fields: "reason=GuestLoaded".into(), ..Scope::all(Event::KIND) }).await;
        events.sort_by_cached_key(|event| text(&event["eventTime"]));
        let about = |event: &Value| {
            (
                text(&event["involvedObject"]["namespace"]),
                text(&event["involvedObject"]["name"]),
                text(&event["action"]),
            )
        };
        let mut survey = Survey {
            version: text(&api.discover("/version").await?.unwrap_or_default()["gitVersion"]),
            controllers: deployments
                .iter()
                .map(|it| qualified_name(&text(&it["metadata"]["namespace"]), &text(&it["metadata"]["name"])))
                .collect(),
            schedulers: events.iter().map(about).collect(),
            ..Survey::default()
        };
        if let Some(Installed { webhook: Some(name), lease, .. }) = installed {
            let namespace = lease.split('/').next().unwrap_or_default();
            survey.webhook = Some(passes_webhook(&api, namespace).await.map_err(|error| error.to_string()));
            survey.has_webhook_configuration = has_webhook_configuration(&api, name).await;
        }
        Ok(survey)
    })
}

/// Whether a pod with a missing claim comes back gated from a dry run. It meets the `restricted` Pod Security level.
pub async fn passes_webhook(api: &Api, namespace: &str) -> Result<bool, Error> {
    let amounts = json!({"cpu": "10m", "memory": "16Mi"});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": CHECK_POD, "labels": {WEBHOOK_CHECK: "true"}},
        "spec": {
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "check",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"requests": amounts, "limits": amounts},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": CHECK_POD}}],
        },
    });
    Ok(Pod::deserialize(api.dry_run(Pod::KIND, namespace, &pod).await?).is_ok_and(|pod| pod.has_gate()))
}

/// `None` if that cannot be read.
pub async fn has_webhook_configuration(api: &Api, name: &str) -> Option<bool> {
    match api.get(WEBHOOK_CONFIGURATION, "", name).await {
        Ok(_) => Some(true),
        Err(error) => (error.code() == Some(404)).then_some(false),
    }
}
