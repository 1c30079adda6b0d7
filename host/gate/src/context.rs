//! One gated pod, and the guest's answer about it.

use std::cell::OnceCell;
use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_core::{Attempt, Finding, Guest};
use berth_model::{Node, Pod};
use berth_scheduling::{Fit, Fits, Hold, Premises};

use crate::Kept;

pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) guest: &'a dyn Guest,
    pub(crate) attempt: &'a Attempt,
    pub(crate) pod: &'a Pod,
    pub(crate) object: &'a Object,
    pub(crate) is_served: bool,
    fits: OnceCell<Result<Fits<'a>, Hold>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        cluster: &'a Arc<Cluster>,
        guest: &'a dyn Guest,
        attempt: &'a Attempt,
        object: &'a Object,
        pod: &'a Pod,
        is_served: bool,
    ) -> Self {
        Self { cluster, guest, attempt, pod, object, is_served, fits: OnceCell::new() }
    }

    /// The findings that the gate acts on. A scheduler that runs Berth applies all but the places of copies itself.
    pub(crate) fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        self.attempt
            .findings
            .iter()
            .filter(|finding| !self.is_served || finding.is_copy && finding.required().is_some())
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster.all()
    }

    /// How well the node suits this pod by the stock plugins.
    pub(crate) fn fit(&self, node: &'a Node) -> Fit {
        self.fits().as_ref().map_or(Fit::Never, |fits| fits.of(node))
    }

    /// Until an Immediate claim is bound, for one, any node that is left out may turn out to be the only one.
    pub(crate) fn check_fit_is_known(&self) -> Result<(), Kept> {
        let unknown = |hold: &Hold| {
            Kept::Object(format!(
                "too many nodes match to list them all, and the best ones cannot be chosen yet: {}",
                hold.reason
            ))
        };
        self.fits().as_ref().map(drop).map_err(unknown)
    }

    /// The reason for when the constraints leave no node.
    pub(crate) fn no_node(&self) -> Kept {
        let summary =
            self.attempt.plan().map(|plan| plan.summary.trim_end_matches('.')).filter(|text| !text.is_empty());
        let detail = summary.map(|text| format!(": {text}")).unwrap_or_default();
        Kept::Node(format!("none of the nodes that the pod may use meets Berth's constraints{detail}"))
    }

    fn fits(&self) -> &Result<Fits<'a>, Hold> {
        let copies = || Vec::from_iter(self.attempt.copies());
        self.fits.get_or_init(|| Fits::new(self.cluster, self.object, self.pod, &copies(), Premises::default()))
    }
}
