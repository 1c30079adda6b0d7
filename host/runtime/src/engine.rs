//! The process's one engine, and the clock of its deadlines.

use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use wasmtime::{Config, Engine};

use crate::LoadError;

/// Coarse, because every tick wakes a thread, whether or not a guest runs.
const TICK: Duration = Duration::from_millis(100);

pub(crate) fn engine() -> Result<&'static Engine, LoadError> {
    static ENGINE: LazyLock<wasmtime::Result<Engine>> = LazyLock::new(start);
    ENGINE.as_ref().map_err(|error| LoadError::Engine(format!("{error:#}")))
}

fn start() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None);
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
