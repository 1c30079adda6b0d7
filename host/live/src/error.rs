//! What can go wrong with a cluster.

use std::path::PathBuf;
use std::time::Duration;

use berth_model::excerpt;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Config(String),
    #[error("no cluster to talk to: give --kubeconfig, set KUBECONFIG or create ~/.kube/config")]
    NoConfig,
    #[error("cannot reach the API server at {server}: {cause}")]
    Connect { server: String, cause: String },
    #[error("the API server at {server} did not answer within {timeout:?}")]
    Timeout { server: String, timeout: Duration },
    #[error("missing permission to {action}: {message}")]
    Forbidden { action: String, message: String },
    #[error("cannot {action}: {message} (HTTP {code})")]
    Refused { action: String, code: u16, message: String },
    #[error("cannot decode {what}: {cause}")]
    Decode { what: String, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    Save { path: PathBuf, cause: std::io::Error },
    #[error("cannot use the saved cluster: {0}")]
    Dump(String),
    #[error("the controllers with the Leases {0} have different settings; choose one with --controller-namespace")]
    Installations(String),
    #[error("--controller-namespace: no controller has a Lease in {0}")]
    NoInstallation(String),
    #[error("cannot start the I/O runtime: {0}")]
    Runtime(std::io::Error),
}

impl Error {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Forbidden { .. } => Some(403),
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn decode(what: impl Into<String>, cause: impl ToString) -> Self {
        Self::Decode { what: what.into(), cause: excerpt(&cause.to_string(), 300) }
    }
}

/// An error with its causes, which libraries often repeat in their own text.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    excerpt(text.trim_start_matches("ServiceError: "), 500)
}
