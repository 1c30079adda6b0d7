//! Runs a WebAssembly component as a [`Guest`](berth_core::Guest), within limits.

mod bindings;
mod cache;
mod component;
mod engine;
mod error;
mod guest;
mod instance;
mod lookup;

pub use component::{INTERFACE_VERSION, to_component};
pub use error::LoadError;
pub use guest::{Limits, Options, WasmGuest};
