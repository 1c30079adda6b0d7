//! The actors that change the simulated cluster. They know of each other only through its objects.

mod attachments;
pub(crate) mod binder;
mod binding;
pub(crate) mod controller;
mod gate;
pub(crate) mod kubelet;
pub(crate) mod provisioner;
mod queue;
mod refusal;
pub(crate) mod scheduler;
pub(crate) mod steps;
mod storage;

use crate::Time;
use crate::error::Stop;
use crate::world::{Change, World};

pub(crate) trait Acts {
    /// Hears of a change, its own included. It may add to the timeline, but writes no object.
    fn observe(&mut self, _world: &mut World, _change: &Change) {}

    /// When it next has something to do. A time that has passed means at once.
    fn due(&self) -> Option<Time>;

    /// Does one thing that is due.
    fn act(&mut self, world: &mut World) -> Result<(), Stop>;
}
