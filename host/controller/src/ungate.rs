//! Lifts every gate and adds no affinity: the way out when the controller is gone, or going.

use std::time::Duration;

use berth_cluster::{Patch, Typed};
use berth_live::{Api, Connection, Scope, WEBHOOK_CONFIGURATION};
use berth_model::{GATE, Pod, qualified_name};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, clean_nodes};

/// Longer than the chart's timeout for the webhook, so that the pods that it was still gating have been stored.
const SETTLE: Duration = Duration::from_secs(5);
pub(crate) const MAX_IN_FLIGHT: usize = 16;
pub(crate) const MAX_PASSES: usize = 20;

pub struct Ungate {
    pub connection: Connection,
    /// The pods' namespace: `None` for the context's, and the empty string for all.
    pub namespace: Option<String>,
    /// The pods' names. Without any, it is every pod.
    pub names: Vec<String>,
    /// A MutatingWebhookConfiguration to delete first.
    pub webhook: Option<String>,
    /// Whether to take Berth's marks and labels off the nodes afterwards.
    pub cleans_nodes: bool,
}

impl Ungate {
    /// Calls `say` with a line for each thing that it does. One object's failure does not stop the others.
    pub fn run(self, mut say: impl FnMut(String)) -> Result<(), Error> {
        berth_live::block_on(async {
            let api = Api::connect(&self.connection, true).await?;
            let lifted = self.lift_all(&api, &mut say).await;
            lifted.and(if self.cleans_nodes { clean_nodes::run(&api, &mut say).await } else { Ok(()) })
        })
    }

    async fn lift_all(&self, api: &Api, say: &mut impl FnMut(String)) -> Result<(), Error> {
        if let Some(name) = &self.webhook {
            match api.delete(WEBHOOK_CONFIGURATION, "", name).await {
                Err(error) if error.code() != Some(404) => return Err(error.into()),
                _ => tokio::time::sleep(SETTLE).await,
            }
        }
        let namespace = self.namespace.clone().unwrap_or_else(|| api.default_namespace().into());
        // A name that is wrong must not pass for a pod that has no gate.
        for name in &self.names {
            if !Pod::deserialize(api.get(Pod::KIND, &namespace, name).await?).is_ok_and(|pod| pod.has_gate()) {
                say(format!("The pod {} does not have the gate.", qualified_name(&namespace, name)));
            }
        }
        let scope = Scope { namespace, fields: "spec.nodeName=".into(), ..Scope::all(Pod::KIND) };
        for pass in 0..MAX_PASSES {
            let mut pods = gated_pods(api, &scope).await?;
            pods.retain(|pod| self.names.is_empty() || self.names.contains(&pod.name));
            if pods.is_empty() {
                (pass == 0 && self.names.is_empty()).then(|| say("No pod has the gate.".into()));
                return Ok(());
            }
            let lift = async |Patch { namespace, name, body, .. }| {
                let answer = api.patch(Pod::KIND, &namespace, &name, &body).await;
                (qualified_name(&namespace, &name), answer)
            };
            let (mut answers, mut failure) = (futures::stream::iter(pods).map(lift).buffered(MAX_IN_FLIGHT), None);
            while let Some((pod, answer)) = answers.next().await {
                match answer {
                    Ok(_) => say(format!("Lifted the gate of {pod}")),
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
