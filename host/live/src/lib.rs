//! Reads a live cluster, and saves what it read.
//!
//! [`read`], [`survey`], [`save`] and [`restore`] block. [`Api`] is the asynchronous client beneath them.

mod allowed;
mod api;
mod connection;
mod dump;
mod error;
mod exec;
mod installed;
mod list;
mod read;
mod session;
mod survey;

pub use api::{Api, Scope};
pub use connection::Connection;
pub use dump::{restore, save};
pub use error::Error;
pub use installed::{LEASE, publish};
pub use list::Listing;
pub use read::{Progress, read};
pub use session::SharedCredential;
pub use survey::{WEBHOOK_CONFIGURATION, has_webhook_configuration, passes_webhook, survey};

/// Runs a command's requests to their end.
pub fn block_on<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not hold up the error.
    runtime.shutdown_background();
    result
}
