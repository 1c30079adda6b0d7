//! What can go wrong with a guest.

use std::fmt;
use std::time::Duration;

/// A function that the guest exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Configure,
    PreFilter,
    Filter,
    Score,
    NodeHint,
    ObjectHint,
    Locate,
}

impl Hook {
    /// Its name in the WIT.
    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::PreFilter => "pre-filter",
            Self::Filter => "filter",
            Self::Score => "score",
            Self::NodeHint => "node-hint",
            Self::ObjectHint => "object-hint",
            Self::Locate => "locate",
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it trapped: {0}")]
    Trap(String),
    #[error("it ran past its deadline of {0:?}")]
    Deadline(Duration),
    #[error("it used up the {0:?} that one pod's attempt may take, on all nodes together")]
    Budget(Duration),
    #[error("it needed more than its {} MiB of memory", .0 >> 20)]
    Memory(usize),
    #[error("its answer is invalid: {0}")]
    Nonsense(String),
    /// The guest is healthy and gave an error, such as for a resource that cannot be read.
    #[error("{0}")]
    Reported(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the guest failed in {hook}: {fault}")]
pub struct CallError {
    pub hook: Hook,
    pub fault: Fault,
}
