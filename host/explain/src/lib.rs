//! Decides, with no side effect, where each pending pod can go, why a pod or claim is stuck, and what to do about it.
//!
//! [`Subjects`] are what the user asks about, and a [`Judge`] gives a report on each.

mod advice;
mod applied;
mod claims;
mod conflict;
mod evidence;
mod flaws;
mod gated;
mod judge;
mod kubelet;
mod observed;
mod obstacles;
mod pinned;
mod protection;
mod rehearsal;
mod replaced;
mod replicas;
mod report;
mod subjects;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use applied::{Added, apply, bind_manifests};
use berth_cluster::{Cluster, StandIn};
use berth_core::{Guest, Installed, Origin, Settings, Timestamp};
use berth_model::Metadata;
pub use judge::Judge;
pub use replaced::replace_claims;
pub use report::{ClaimReport, ClaimVerdict, FindingReport, NodeReport, PodReport, PodVerdict, effect_name};
pub use subjects::{Name, Subjects};

/// The cluster to answer about, and the guest to ask.
pub struct Input {
    pub cluster: Arc<Cluster>,
    pub guest: Arc<dyn Guest>,
    /// The namespace to answer about, or `None` for all.
    pub namespace: Option<String>,
    /// Set for a live cluster, and for a dump that was saved from one.
    pub origin: Option<Origin>,
    /// When the cluster was read, or else the present.
    pub time: Timestamp,
    /// The workload that each pod from a template stands for, by the pod's namespace and name.
    pub stand_ins: BTreeMap<(String, String), StandIn>,
    /// The objects of the files whose pods and claims are unknown.
    pub unjudged: Vec<String>,
}

impl Input {
    pub fn covers(&self, object: &Metadata) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == object.namespace)
    }

    pub fn controller(&self) -> Option<&Installed> {
        self.origin.as_ref()?.controller.as_ref()
    }

    /// The settings of the controller, if it is known to run.
    fn running(&self) -> Option<Settings> {
        self.controller().filter(|installed| !installed.has_stopped).map(Installed::settings)
    }

    /// The namespace and name of the Lease whose settings apply.
    pub fn installation(&self) -> Option<&str> {
        self.controller().map(|installed| installed.lease.as_str()).filter(|lease| !lease.is_empty())
    }

    /// Whole seconds from the object's creation to the reading, if the time of both is known.
    fn age(&self, object: &Metadata) -> Option<i64> {
        let created: Timestamp = object.creation_timestamp.as_deref()?.parse().ok()?;
        Some(self.origin.as_ref()?.read_at.duration_since(created).as_secs())
    }
}
