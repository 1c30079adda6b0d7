//! The process's one engine, and the clock of its deadlines.

use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use wasmtime::{Config, Engine};

use crate::LoadError;

/// Coarse, because every tick wakes a thread, whether or not a guest runs.
const TICK: Duration = Duration::from_millis(100);
/// A memory that outgrows this is moved.
const RESERVED: u64 = 4 << 20;
const GUARD: u64 = 64 << 10;

pub(crate) fn engine() -> Result<&'static Engine, LoadError> {
    static ENGINE: LazyLock<wasmtime::Result<Engine>> = LazyLock::new(start);
    ENGINE.as_ref().map_err(|error| LoadError::Engine(format!("{error:#}")))
}

fn start() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None);
    // By default each instance takes 4 GB of address space, to spare its code the checks of bounds.
    config.memory_reservation(RESERVED).memory_reservation_for_growth(RESERVED).memory_guard_size(GUARD);
    let engine = Engine::new(&config)?;
    let ticking = engine.clone();
    thread::Builder::new().name("berth-deadlines".into()).spawn(move || {
        loop {
            thread::sleep(TICK);
            ticking.increment_epoch();
        }
    })?;
    Ok(engine)
}
