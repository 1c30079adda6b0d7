//! Decides, with no side effect, how to repair stuck claims.
//!
//! [`decide`] is the pure function: it judges one [`Subject`]. A host that follows a changing cluster
//! calls it through an [`Agenda`], which knows what a change calls for and when to look again.

mod advice;
mod agenda;
mod attempts;
mod case;
mod decision;
mod elsewhere;
mod failure;
mod grounds;
mod helper;
mod history;
mod memory;
mod pin;
mod provision;
mod reach;
mod reject;
mod release;
mod remember;
mod retry;
mod settings;
mod time;
mod wake;

use std::sync::Arc;

use berth_cluster::Cluster;
use berth_runtime::Plugin;
pub use jiff::Timestamp;

pub use agenda::Agenda;
pub use attempts::{WRITTEN_AT, is_provisioning_event};
pub use decision::{Decision, MAX_NAME, Notice, Subject, Write};
pub use helper::helper_claim_names;
pub use memory::Memory;
pub use settings::{Repair, Settings};

/// What the controller does about one object at the time `now`, or why it does nothing.
pub fn decide(
    cluster: &Arc<Cluster>,
    plugin: &Plugin,
    settings: &Settings,
    memory: &Memory,
    now: Timestamp,
    subject: &Subject,
) -> Decision {
    let mut decision = Decision::default();
    match subject {
        Subject::Content { name } => remember::decide(cluster, settings, name, &mut decision),
        Subject::Claim { namespace, name } => {
            if let Some(claim) = cluster.get(namespace, name) {
                case::Case::new(cluster, plugin, settings, memory, now, claim).decide(&mut decision);
            }
        }
    }
    decision
}
