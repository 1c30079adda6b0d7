//! What can go wrong with a guest.

use std::fmt;
use std::time::Duration;

use crate::INTERFACE_VERSION;

/// A function that the guest exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Configure,
    Resources,
    Events,
    Pods,
    PreFilter,
    Filter,
    Score,
    NodeHint,
    ObjectHint,
    Explain,
    Limits,
    Indexes,
    Split,
}

impl Hook {
    /// Its name in the WIT.
    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Resources => "resources",
            Self::Events => "events",
            Self::Pods => "pods",
            Self::PreFilter => "pre-filter",
            Self::Filter => "filter",
            Self::Score => "score",
            Self::NodeHint => "node-hint",
            Self::ObjectHint => "object-hint",
            Self::Explain => "explain",
            Self::Limits => "limits",
            Self::Indexes => "indexes",
            Self::Split => "split",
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

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("not a WebAssembly file")]
    NotWasm,
    #[error(
        "cannot make a component of this core module; build it for wasm32-unknown-unknown with the WIT's bindings: {0}"
    )]
    CoreModule(String),
    #[error("not a valid WebAssembly component: {0}")]
    Invalid(String),
    #[error("not a Berth guest: it does not export berth:scheduler/hooks@{INTERFACE_VERSION}")]
    NoInterface,
    #[error("built for version {0} of berth:scheduler, but this host runs version {INTERFACE_VERSION}")]
    OtherVersion(String),
    #[error("does not fit berth:scheduler@{INTERFACE_VERSION}: {0}")]
    Mismatch(String),
    #[error("cannot start the WebAssembly engine: {0}")]
    Engine(String),
    #[error(transparent)]
    Call(#[from] CallError),
}
