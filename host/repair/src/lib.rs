//! Decides, with no side effect, how to repair stuck claims.
//!
//! [`decide`] is the pure function: it judges one [`Subject`]. A host that follows a changing cluster
//! calls it through a [`WorkQueue`], which knows what a change calls for and when to look again.

mod advice;
mod attempts;
mod case;
mod decision;
mod diagnosis;
mod elsewhere;
mod failure;
mod helper;
mod history;
mod memory;
mod pin;
mod provision;
mod reach;
mod redirect;
mod reject;
mod release;
mod release_reason;
mod remember;
mod retry;
mod settings;
mod time;
mod view;
mod wake;
mod work_queue;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use berth_cluster::Cluster;
use berth_model::Claim;
use berth_runtime::Plugin;
pub use jiff::Timestamp;

pub use attempts::{WRITTEN_AT, is_provisioning_event};
pub use decision::{Decision, MAX_NAME, Notice, Subject, Write};
pub use diagnosis::{Diagnoser, Diagnosis, advice_on_populated, existing_volume};
pub use helper::helper_claim_names;
pub use memory::Memory;
pub use reach::pod_with;
pub use settings::{Repair, Settings};
pub use time::after;
pub use view::Overlay;
pub use work_queue::{REPEAT_WARNINGS, WorkQueue, Worker};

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
        Subject::Content { name } => remember::decide(cluster, plugin, settings, name, &mut decision),
        Subject::Claim { namespace, name } => {
            if let Some(claim) = cluster.get(namespace, name) {
                case::Case::new(cluster, plugin, settings, memory, now, claim).decide(&mut decision);
            }
        }
    }
    decision
}

/// The node to give an `Immediate` copy that is about to be created, if it needs one. Its provisioner would choose blindly.
pub fn node_for_new_claim(cluster: &Arc<Cluster>, plugin: &Plugin, claim: &Claim, now: Timestamp) -> Option<String> {
    let (settings, memory) = (Settings { redirect: true, ..Settings::default() }, Memory::new(now));
    let case = case::Case::new(cluster, plugin, &settings, &memory, now, claim);
    let is_free = case.is_pending() && claim.selected_node().is_none() && !helper::has_helper_name(claim);
    if !is_free || case.is_delayed() || !redirect::applies(&case) {
        return None;
    }
    redirect::target(&case, "", &mut Decision::default()).ok()?
}

/// Puts names in an order that depends on `seed`, and is the same in every replica.
pub fn shuffled(seed: &str, name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, name))
}
