//! Asks the API server from time to time whether the controller may make its writes, so that a missing permission
//! shows before a restore needs it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Kind, Typed};
use berth_core::Health;
use berth_live::Api;
use berth_model::{Claim, Event, Node, Pod, SnapshotContent, Volume};
use serde_json::json;

use crate::metrics::Metrics;
use crate::pacing::RETRY_FIRST;

const ASK_AGAIN: Duration = Duration::from_secs(30);
const ACCESS_REVIEW: &Kind = &Kind {
    resource: Cow::Borrowed("selfsubjectaccessreviews.authorization.k8s.io"),
    version: Cow::Borrowed("v1"),
    name: Cow::Borrowed("SelfSubjectAccessReview"),
    namespaced: false,
};
const FOR_REPAIRS: [(&str, &Kind); 5] = [
    ("patch", Claim::KIND),
    ("patch", Volume::KIND),
    ("patch", SnapshotContent::KIND),
    ("patch", Node::KIND),
    ("create", Event::KIND),
];
const FOR_GATE: [(&str, &Kind); 2] = [("patch", Pod::KIND), ("get", Claim::KIND)];

pub(crate) async fn keep_checking(api: Api, has_gate: bool, metrics: Arc<Metrics>) {
    loop {
        let Ok(denied) = denied(&api, has_gate).await else {
            tokio::time::sleep(RETRY_FIRST).await;
            continue;
        };
        let known = metrics.set_denied(denied.clone());
        for permission in denied.difference(&known) {
            match permission.as_str() {
                Health::PATCH_NODES => tracing::warn!(
                    "the controller may not patch nodes, so it protects none from autoscalers, and the gate lists the nodes that meet a rule"
                ),
                _ => tracing::warn!("the controller lacks the permission to {permission}"),
            }
        }
        tokio::time::sleep(ASK_AGAIN).await;
    }
}

async fn denied(api: &Api, has_gate: bool) -> Result<BTreeSet<String>, berth_live::Error> {
    let mut denied = BTreeSet::new();
    for (verb, kind) in [&FOR_REPAIRS[..], if has_gate { &FOR_GATE } else { &[] }].concat() {
        let spec = json!({"resourceAttributes": {"verb": verb, "group": kind.group(), "resource": kind.plural()}});
        let review = json!({"apiVersion": ACCESS_REVIEW.api_version(), "kind": ACCESS_REVIEW.name, "spec": spec});
        if api.create(ACCESS_REVIEW, "", &review).await?["status"]["allowed"] != true {
            denied.insert(format!("{verb} {}", kind.resource));
        }
    }
    Ok(denied)
}
