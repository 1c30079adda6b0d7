//! Threads for the work that must go on however busy the reconciler is, and the sign that the reconciler still runs.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};

use crate::Error;

/// Far longer than any one step of the reconciler takes.
const STALL: Duration = Duration::from_secs(60);

/// A runtime on a thread of its own, which ends with the process.
pub(crate) fn start(name: &str) -> Result<Handle, Error> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name(name.into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map_err(Error::Start)?;
    Ok(handle)
}

/// A replica whose reconciler hangs must fail its probe, and give up the Lease.
#[derive(Default)]
pub(crate) struct Pulse(Mutex<Option<Instant>>);

impl Pulse {
    pub(crate) fn beat(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    pub(crate) fn has_stalled(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|last| last.elapsed() > STALL)
    }
}
