//! What can go wrong on the way to or from a guest. No message holds a credential.

use std::io;
use std::path::PathBuf;

use berth_model::printable;

use crate::digest::Digest;
use crate::redact;

/// Names the reference, without its credentials, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {reference}: {}", printable(&.cause.to_string()))]
pub struct Error {
    verb: &'static str,
    reference: String,
    cause: Cause,
}

impl Error {
    pub(crate) fn new(verb: &'static str, reference: &str, cause: Cause) -> Self {
        Self { verb, reference: redact(reference), cause }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Reference(&'static str),
    #[error("{0}")]
    File(io::Error),
    #[error("there is no such file; to pull from a registry, write {0}")]
    MissingScheme(String),
    #[error("cannot use the CA file {}: {why}", path.display())]
    CaFile { path: PathBuf, why: String },
    #[error("cannot start an HTTP client: {0}")]
    Client(String),
    #[error("{0}")]
    Credentials(String),
    /// Only this and the next are worth another try.
    #[error("{0}")]
    Unavailable(String),
    #[error("{why}, and asks to wait {} s", wait.as_secs())]
    Throttled { why: String, wait: std::time::Duration },
    #[error("{0}")]
    Refused(String),
    #[error("{what} is larger than the limit of {limit} bytes")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("{what} has the digest {found}, but should have {expected}")]
    Digest { what: &'static str, expected: Digest, found: Digest },
    #[error("the layer has {found} bytes, but its manifest says {expected}")]
    Size { expected: u64, found: u64 },
    #[error("not a WebAssembly artifact: {0}")]
    Layout(String),
}
