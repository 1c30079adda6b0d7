//! What the author of a guest implements.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Affinity, Cluster, Config, Finding, Node, NodeKeys, Pod, Pods, Resource, Result, Subject};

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

    /// Where data is, or can be copied to. Implement it only for a rule about that: the controller takes a node that
    /// the answer rules out for one that cannot reach the data, and may release a claim from it.
    fn locate(&self, _subject: &Subject, _cluster: &mut Cluster) -> Result<Vec<Finding<Self::Limit>>> {
        Ok(Vec::new())
    }

    /// A short list that holds every node that satisfies the limit, so that the scheduler need look at no other.
    fn candidates(_limit: &Self::Limit, _cluster: &Cluster) -> Option<BTreeSet<String>> {
        None
    }

    /// The limit as a node affinity, which must hold just the nodes that [`Self::filter`] accepts. Without it,
    /// the scheduling gate lists the nodes that satisfy it by name.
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
