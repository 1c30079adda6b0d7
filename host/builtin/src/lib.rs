//! Berth's own guest. Only the programs and tests depend on this crate, so a changed rule rebuilds no other host.

/// The component that is built from `plugin/`.
pub static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/berth.wasm"));
