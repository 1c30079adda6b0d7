//! Reads a live cluster, and saves what it read.
//!
//! [`read`], [`save`] and [`restore`] block. [`Api`] is the asynchronous client beneath them.

mod allowed;
mod api;
mod connection;
mod dump;
mod error;
mod installed;
mod list;
mod read;

pub use api::{Api, Scope};
pub use connection::Connection;
pub use dump::{restore, save};
pub use error::Error;
pub use installed::{LEASE, publish};
pub use list::Listing;
pub use read::{Progress, read};
