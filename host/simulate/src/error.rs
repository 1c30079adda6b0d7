//! Why a scenario cannot be played.

use std::fmt::Display;
use std::path::Path;

use berth_cluster::ObjectError;
use berth_model::{excerpt, first_few, printable};

/// Displays as `file:line: cause`, and is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// `line` is 0 if there is none.
    pub(crate) fn at(file: &Path, line: u64, cause: impl Display) -> Self {
        Self(located(file, line, cause))
    }

    /// Adds the warnings that came before it. One may be its cause, as when a misspelt kind was skipped.
    pub(crate) fn after(self, warnings: &[String]) -> Self {
        if warnings.is_empty() { self } else { Self(format!("{self}; warned earlier: {}", first_few(warnings, 3))) }
    }
}

impl From<berth_manifest::Error> for Error {
    fn from(error: berth_manifest::Error) -> Self {
        Self(error.to_string())
    }
}

pub(crate) fn located(file: &Path, line: u64, text: impl Display) -> String {
    let line = if line == 0 { String::new() } else { format!(":{line}") };
    format!("{}{line}: {}", printable(&file.to_string_lossy()), excerpt(&text.to_string(), 600))
}

/// What ends a run early.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    /// It says where it is.
    #[error(transparent)]
    Located(#[from] Error),
    #[error(transparent)]
    Object(#[from] ObjectError),
    #[error("{0}")]
    Other(String),
}

impl Stop {
    pub(crate) fn at(self, file: &Path, line: u64) -> Error {
        match self {
            Self::Located(error) => error,
            cause => Error::at(file, line, cause),
        }
    }
}
