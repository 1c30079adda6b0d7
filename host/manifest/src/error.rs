//! What is wrong with the input, and where.

use std::fmt;
use std::sync::Arc;

use berth_model::{excerpt, printable};

/// Displays as `file:line: object: field: cause`, less the parts that do not apply. It is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// An error or a warning, from code that does not know which file it is reading.
#[derive(Clone, Debug, Default)]
pub(crate) struct Problem {
    /// 0 if there is none.
    pub line: u32,
    pub field: String,
    pub cause: String,
}

impl Problem {
    pub fn new(line: u32, field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { line, field: field.into(), cause: cause.into() }
    }

    pub fn is_syntax(&self) -> bool {
        self.cause.starts_with("invalid YAML") || self.cause.starts_with("invalid JSON")
    }

    /// `object` is empty if the problem is not about one.
    pub fn describe(&self, file: &str, object: &str) -> String {
        let parts =
            [place(file, self.line), excerpt(object, 300), excerpt(&self.field, 300), excerpt(&self.cause, 500)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    pub fn into_error(self, file: &str, object: &str) -> Error {
        Error(self.describe(file, object))
    }
}

impl Error {
    pub(crate) fn in_file(file: &str, cause: impl fmt::Display) -> Self {
        Problem::new(0, "", cause.to_string()).into_error(file, "")
    }
}

/// Where an object starts.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub file: Arc<str>,
    pub line: u32,
}

impl Origin {
    pub fn describe(&self, object: impl fmt::Display, cause: impl Into<String>) -> String {
        Problem::new(self.line, "", cause).describe(&self.file, &object.to_string())
    }

    pub fn error(&self, object: impl fmt::Display, cause: impl fmt::Display) -> Error {
        Error(self.describe(object, cause.to_string()))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&place(&self.file, self.line))
    }
}

fn place(file: &str, line: u32) -> String {
    if line == 0 { printable(file).into_owned() } else { format!("{}:{line}", printable(file)) }
}
