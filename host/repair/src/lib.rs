//! Decides, with no side effect, how to repair stuck claims.
//!
//! [`decide`] is the pure function: it judges one [`Subject`]. A host that follows a changing cluster
//! calls it through a [`WorkQueue`], which knows what a change calls for and when to look again.

mod advice;
mod attempts;
mod case;
mod copying;
mod decision;
mod diagnosis;
mod elsewhere;
mod failure;
mod helper;
mod history;
mod marks;
mod memory;
mod outlook;
mod pin;
mod protect;
mod provision;
mod reach;
mod redirect;
mod reject;
mod release;
mod release_reason;
mod remember;
mod retry;
mod time;
mod unfilled;
mod wake;
mod work_queue;

use std::sync::Arc;

use berth_cluster::Cluster;
use berth_core::{Guest, Repair, Settings, Timestamp};
use berth_model::Claim;

pub use advice::{EMPTY_WITHOUT_SOURCE, hand_over, without_fitting_volume};
pub use decision::{Decision, MAX_NAME, Recheck, Subject, Write};
pub use diagnosis::{Diagnoser, Diagnosis};
pub use failure::{Failure, Meaning};
pub use helper::helper_claim_names;
pub use marks::{protected_since, unmarking};
pub use memory::Memory;
pub use outlook::advice_on_blind_copy;
pub use protect::{Protection, needed_nodes};
pub use unfilled::unfilled;
pub use work_queue::{WorkQueue, Worker};

/// What the controller does about one object at the time `now`, or why it does nothing.
pub fn decide(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    settings: &Settings,
    memory: &Memory,
    now: Timestamp,
    subject: &Subject,
) -> Decision {
    let mut decision = Decision::default();
    match subject {
        Subject::Content { name } => remember::decide(cluster, guest, settings, name, &mut decision),
        Subject::Claim { namespace, name } => {
            if let Some(claim) = cluster.get(namespace, name) {
                case::Case::new(cluster, guest, settings, memory, now, claim).decide(&mut decision);
            }
        }
    }
    decision
}

/// The node to give an `Immediate` copy that is about to be created, if it needs one. Its provisioner would choose
/// blindly.
pub fn node_for_new_claim(cluster: &Arc<Cluster>, guest: &dyn Guest, claim: &Claim, now: Timestamp) -> Option<String> {
    let (settings, memory) = (Settings { redirect: true, ..Settings::default() }, Memory::new(now));
    let case = case::Case::new(cluster, guest, &settings, &memory, now, claim);
    let lacks_node = case.is_pending() && claim.selected_node().is_none();
    if !lacks_node || case.waits_for_consumer() || !redirect::applies(&case) {
        return None;
    }
    redirect::target(&case, "", &mut Decision::default()).ok()?
}
