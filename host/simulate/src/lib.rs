//! Plays scenarios through the scheduling queue in virtual time. `docs/scenarios.md` has the format.

mod actors;
mod describe;
mod error;
mod expect;
mod junit;
mod outcome;
mod play;
mod scenario;
mod timers;
mod watchers;
mod work;
mod world;

pub use error::Error;
pub use junit::junit;
pub use outcome::{Actor, Check, Entry, Outcome, PodOutcome, Tone};
pub use play::play;
pub use scenario::{Scenario, Time, load};
