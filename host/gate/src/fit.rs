//! How well a node suits a pod by the stock plugins. It decides which nodes stay when not all can be written.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Object};
use berth_model::Node;
use berth_scheduling::Cycle;
use serde_json::{Value, json};

use crate::Kept;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Now,
    /// If it were empty and uncordoned.
    WithRoom,
    /// If it had no taints either. What is left, such as where the pod's volumes are, will not change.
    WithoutTaints,
}

impl Fit {
    /// Best first.
    pub(crate) const ALL: [Self; 3] = [Self::Now, Self::WithRoom, Self::WithoutTaints];
}

/// Judges every node, once for each [`Fit`] that is asked about.
pub(crate) struct Fits<'a> {
    cluster: &'a Arc<Cluster>,
    pod: &'a Object,
    judged: [OnceCell<(HashSet<String>, Option<String>)>; 3],
}

impl<'a> Fits<'a> {
    pub(crate) fn new(cluster: &'a Arc<Cluster>, pod: &'a Object) -> Self {
        Self { cluster, pod, judged: Default::default() }
    }

    pub(crate) fn holds(&self, fit: Fit, node: &Node) -> bool {
        self.judged(fit).0.contains(&node.metadata.name)
    }

    /// Until an Immediate claim is bound, for one, any node that is left out may turn out to be the only one.
    pub(crate) fn check_known(&self) -> Result<(), Kept> {
        let unknown = |why| Kept::Object(format!("not all nodes can be listed, and which to keep is unknown: {why}"));
        self.judged(Fit::Now).1.as_ref().map(unknown).map_or(Ok(()), Err)
    }

    /// The feasible nodes, and why the stock plugins hold the pod, if they do.
    fn judged(&self, fit: Fit) -> &(HashSet<String>, Option<String>) {
        self.judged[fit as usize].get_or_init(|| {
            let cycle = self.evaluate(fit).unwrap_or_default();
            (cycle.feasible().map(String::from).collect(), cycle.held.map(|hold| hold.reason))
        })
    }

    fn evaluate(&self, fit: Fit) -> Option<Cycle> {
        let edit = |pod: &mut Value| {
            pod["spec"]["schedulingGates"] = Value::Null;
            if fit == Fit::WithoutTaints {
                pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
            }
        };
        let evaluate = if fit == Fit::Now { berth_scheduling::evaluate } else { berth_scheduling::evaluate_with_room };
        evaluate(self.cluster, None, &self.pod.edited(edit).ok()?).ok()
    }
}
