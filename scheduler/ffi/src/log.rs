//! Sends `tracing` events to the scheduler's log.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::abi::{Bytes, shown};

type Log = unsafe extern "C" fn(level: u32, message: Bytes);

struct Forward(Log);

impl<S: Subscriber> Layer<S> for Forward {
    /// The details that HTTP and registry libraries log may hold credentials.
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let most = if metadata.target().starts_with("berth") { Level::DEBUG } else { Level::WARN };
        metadata.is_event() && *metadata.level() <= most
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            match field.name() {
                "message" => write!(line, "{value:?} "),
                name => write!(line, "{name}={value:?} "),
            }
            .ok();
        });
        let level = match *event.metadata().level() {
            Level::ERROR | Level::WARN => 0,
            Level::INFO => 1,
            _ => 2,
        };
        let line = shown(line.trim_end());
        // SAFETY: `line` outlives the call, and the function is the scheduler's for as long as it runs.
        unsafe { self.0(level, Bytes::of(line.as_bytes())) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn berth_set_log(log: Log) {
    let set = || tracing::subscriber::set_global_default(Registry::default().with(Forward(log))).ok();
    std::panic::catch_unwind(set).ok();
}
