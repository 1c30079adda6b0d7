//! Why a guest cannot be loaded.

use berth_core::CallError;

use crate::INTERFACE_VERSION;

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
    #[error(
        "built for version {0} of berth:scheduler, but this host runs version {INTERFACE_VERSION}; rebuild the guest \
         against the SDK of this release"
    )]
    OtherVersion(String),
    #[error("does not fit berth:scheduler@{INTERFACE_VERSION}: {0}")]
    Mismatch(String),
    #[error("cannot start the WebAssembly engine: {0}")]
    Engine(String),
    #[error(transparent)]
    Call(#[from] CallError),
}
