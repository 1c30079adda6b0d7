//! Runs a kubeconfig's exec plugin as kubectl does: once, and again when its credential ends.
//!
//! kube runs it three times for each client, which makes a plugin that prompts do so thrice, and never renews a
//! certificate that it gives.

use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_model::excerpt;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use crate::Error;

/// So that a credential does not end on its way to the server.
const MARGIN: SignedDuration = SignedDuration::from_secs(2);

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Credential {
    pub(crate) fn has_ended(&self) -> bool {
        self.expiration_timestamp.is_some_and(|end| end.duration_since(Timestamp::now()) < MARGIN)
    }

    /// The user with this credential in place of the plugin.
    pub(crate) fn apply(&self, user: &mut AuthInfo) {
        user.exec = None;
        user.token = user.token.take().or(self.token.clone().map(Into::into));
        if let Some((certificate, key)) = self.client_certificate_data.as_ref().zip(self.client_key_data.as_ref()) {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}

pub(crate) fn run(plugin: &ExecConfig) -> Result<Credential, Error> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |why: String| Error::Config(format!("its exec plugin {} {why}", excerpt(program, 200)));
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::IsTerminal::is_terminal(&std::io::stdin());
    let mut spec = json!({"interactive": interactive});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(plugin.cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env(
            "KUBERNETES_EXEC_INFO",
            json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).to_string(),
        )
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            failed(format!(
                "cannot be run: {error}. {}",
                excerpt(plugin.install_hint.as_deref().unwrap_or_default(), 500)
            ))
        })?;
    if !output.status.success() {
        return Err(failed(format!("ended with {}", output.status)));
    }
    // The parser's error could quote the credential.
    let answer: Answer =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("printed no ExecCredential in JSON".into()))?;
    Ok(answer.status)
}
