//! Lifts every gate and adds no affinity: the way out when the controller is gone, or going.

use std::time::Duration;

use berth_cluster::{Patch, Typed};
use berth_live::{Api, Connection, Scope};
use berth_model::{GATE, Pod, qualified_name};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::webhook::CONFIGURATION;

/// Longer than the chart's timeout for the webhook, so that the pods that it was still gating have been stored.
const SETTLE: Duration = Duration::from_secs(5);
const MAX_IN_FLIGHT: usize = 16;
const MAX_PASSES: usize = 20;

pub struct Ungate {
    pub connection: Connection,
    /// The pods' namespace: `None` for the context's, and the empty string for all.
    pub namespace: Option<String>,
    /// A MutatingWebhookConfiguration to delete first.
    pub webhook: Option<String>,
}

impl Ungate {
    /// Calls `lifted` with each pod's namespace and name. One pod's failure does not stop the others.
    pub fn run(self, lifted: impl FnMut(&str)) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
        runtime.block_on(self.lift_all(lifted))
    }

    async fn lift_all(self, mut lifted: impl FnMut(&str)) -> Result<(), Error> {
        let api = Api::connect(&self.connection, true).await?;
        if let Some(name) = &self.webhook {
            match api.delete(CONFIGURATION, "", name).await {
                Err(error) if error.code() != Some(404) => return Err(error.into()),
                _ => tokio::time::sleep(SETTLE).await,
            }
        }
        let namespace = self.namespace.unwrap_or_else(|| api.default_namespace().into());
        let scope = Scope { namespace, fields: "spec.nodeName=".into(), ..Scope::all(Pod::KIND) };
        for _ in 0..MAX_PASSES {
            let pods = gated_pods(&api, &scope).await?;
            if pods.is_empty() {
                return Ok(());
            }
            let lift = async |Patch { namespace, name, body, .. }| {
                let answer = api.patch(Pod::KIND, &namespace, &name, &body).await;
                (qualified_name(&namespace, &name), answer)
            };
            let (mut answers, mut failure) = (futures::stream::iter(pods).map(lift).buffered(MAX_IN_FLIGHT), None);
            while let Some((pod, answer)) = answers.next().await {
                match answer {
                    Ok(_) => lifted(&pod),
                    Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                    Err(cause) => failure = Some(Error::Ungate { pod, cause }),
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        Err(Error::StillGating)
    }
}

async fn gated_pods(api: &Api, scope: &Scope) -> Result<Vec<Patch>, Error> {
    let mut pods = Vec::new();
    let mut take = |json: &str| {
        let value: Value = json.contains(GATE).then(|| serde_json::from_str(json).ok())??;
        pods.push(berth_gate::lift(&Pod::deserialize(&value).ok().filter(Pod::has_gate)?, &value));
        Some(())
    };
    if let Some(mut listing) = api.list(scope).await? {
        while listing.next_page(|json| _ = take(json)).await? {}
    }
    Ok(pods)
}
