//! Loads files through the public interface.

#![allow(clippy::unwrap_used, reason = "clippy's exemption for tests does not reach their helpers")]

mod defaults;
mod errors;
mod formats;
mod limits;
mod properties;
mod support;
mod warnings;
mod workloads;
