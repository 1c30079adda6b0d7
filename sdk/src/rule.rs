//! What the author of a guest implements.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Cluster, Config, Finding, Node, NodeKeys, Pod, Pods, Requirement, Resource, Result};

/// One reason to hold a pod, or to require or prefer some nodes for it. A pair of rules is a rule too.
///
/// Its answers must depend only on its configuration, its arguments and its look-ups: hosts run many instances, and
/// give nodes that look alike one verdict.
pub trait Rule: Default + 'static {
    /// All that [`Self::filter`] needs to know of a pod. A waiting pod is tried again when its limits change.
    type Limit: Clone + PartialEq + Serialize + DeserializeOwned;

    /// What applies to a pod. It is called once for each attempt, and again when something that it read changes.
    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding<Self::Limit>>>;

    /// The parts of a node that [`Self::filter`] reads. Any other may be missing from the node that it is given.
    fn node_keys(limit: &Self::Limit) -> NodeKeys;

    /// Why the node does not satisfy the limit, if it does not. The scheduler counts the nodes with each reason.
    fn filter(limit: &Self::Limit, node: &Node) -> Option<&'static str>;

    /// Takes the rule's own fields from the guest's configuration.
    fn configure(&mut self, _config: &mut Config) -> Result<()> {
        Ok(())
    }

    /// The pods that it is asked about. Those that no rule asks for cost the scheduler nothing.
    fn pods(&self) -> Pods {
        Pods::all()
    }

    /// The resources that it looks up. Hosts watch them.
    fn resources(&self) -> Vec<Resource> {
        Vec::new()
    }

    /// A short list that holds every node that satisfies the limit, so that the scheduler need look at no other.
    fn candidates(_limit: &Self::Limit, _cluster: &Cluster) -> Option<BTreeSet<String>> {
        None
    }

    /// The limit as a node affinity. Without it, the scheduling gate lists the nodes that satisfy it by name.
    fn affinity(_limit: &Self::Limit) -> Option<Affinity> {
        None
    }

    /// Whether every node that satisfies `limit` satisfies `other`. A wrong `false` only costs a needless attempt.
    fn implies(limit: &Self::Limit, other: &Self::Limit) -> bool {
        limit == other
    }

    /// Makes `limit` require `other` too, where that keeps the state smaller, and says whether it did.
    fn merge(_limit: &mut Self::Limit, _other: &Self::Limit) -> bool {
        false
    }
}

/// A limit in a form that the scheduling gate can write into a pod.
#[non_exhaustive]
pub enum Affinity {
    /// The nodes whose labels meet every requirement of any one term. Autoscalers understand this.
    Labels(Vec<Box<[Requirement]>>),
    /// Any node but these.
    Except {
        /// They are ruled out.
        permanent: Vec<String>,
        /// They are only avoided, since a pod's affinity cannot be taken back.
        temporary: Vec<String>,
    },
}
