//! SHA-256 digests that are known to be well formed, and so are safe in paths and URLs.

use std::fmt;

use crate::error::Cause;

const PREFIX: &str = "sha256:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(berth_core::digest(bytes))
    }

    /// As OCI writes it.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let hex = text.strip_prefix(PREFIX)?;
        let well_formed = hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        well_formed.then(|| Self(text.to_owned()))
    }

    /// In either case, and with or without the prefix.
    pub(crate) fn from_user(text: &str) -> Result<Self, Cause> {
        let text = text.trim().to_ascii_lowercase();
        Self::parse(&format!("{PREFIX}{}", text.strip_prefix(PREFIX).unwrap_or(&text)))
            .ok_or(Cause::Reference("the expected SHA-256 digest must be 64 hexadecimal digits"))
    }

    pub(crate) fn verify(&self, what: &'static str, bytes: &[u8]) -> Result<(), Cause> {
        let found = Self::of(bytes);
        if found == *self { Ok(()) } else { Err(Cause::Digest { what, expected: self.clone(), found }) }
    }

    pub(crate) fn file_name(&self) -> String {
        self.0.replace(':', "-")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
