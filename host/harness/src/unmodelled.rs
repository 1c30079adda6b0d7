//! Says what the real scheduler would also weigh for a pod, so that nobody takes silence for a promise.

use std::sync::OnceLock;

use berth_cluster::{Cluster, Object, Typed};
use berth_model::{
    Affinity, Claim, CsiDriver, LabelSelector, Pod, PodAffinity, StorageCapacity, first_few, qualified_name,
};
use serde::Deserialize;

use crate::Cycle;
use crate::stock::{NodeInfo, resources};

pub(crate) struct Unmodelled<'a> {
    cluster: &'a Cluster,
    /// The running pods that have required anti-affinity, with its terms.
    averse: OnceLock<Vec<(&'a Pod, Vec<AntiAffinityTerm>)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AntiAffinityTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Option<Vec<String>>,
    namespace_selector: Option<LabelSelector>,
}

impl AntiAffinityTerm {
    /// Namespaces' labels are not read, so a selector over them may match any.
    fn may_repel(&self, owner: &Pod, pod: &Pod) -> bool {
        let namespace = &pod.metadata.namespace;
        let in_scope = match self.namespaces.as_deref().unwrap_or_default() {
            _ if self.namespace_selector.is_some() => true,
            [] => owner.metadata.namespace == *namespace,
            listed => listed.contains(namespace),
        };
        in_scope && self.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }
}

impl<'a> Unmodelled<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, averse: OnceLock::new() }
    }

    pub(crate) fn list(&self, object: &Object, pod: &Pod, cycle: &Cycle, nodes: &[NodeInfo]) -> Vec<String> {
        let spec = &pod.spec;
        let has = |side: fn(&Affinity) -> &PodAffinity| {
            spec.affinity.as_deref().map(side).is_some_and(|terms| *terms != PodAffinity::default())
        };
        let mut ports = spec.containers.iter().chain(&spec.init_containers).flat_map(|container| &container.ports);
        let own = [
            (has(|affinity| &affinity.pod_affinity), "inter-pod affinity"),
            (has(|affinity| &affinity.pod_anti_affinity), "inter-pod anti-affinity"),
            (!spec.topology_spread_constraints.is_empty(), "topology spread constraints"),
            (ports.any(|port| port.host_port != 0 || spec.host_network), "host ports"),
            (!spec.resource_claims.is_empty(), "resource claims"),
            (could_preempt(object, pod, cycle, nodes), "preemption of pods with a lower priority"),
        ];
        let own = own.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.to_owned());
        own.chain(self.repelled(pod)).chain(self.exclusive_claims(pod)).chain(self.unread(pod)).collect()
    }

    fn repelled(&self, pod: &Pod) -> Option<String> {
        let averse = self.averse.get_or_init(|| self.cluster.averse_pods().filter_map(anti_affinity).collect());
        let repelling = averse.iter().filter(|(owner, terms)| terms.iter().any(|term| term.may_repel(owner, pod)));
        let names: Vec<String> = repelling.map(|(owner, _)| name_of(owner)).collect();
        (!names.is_empty()).then(|| format!("the anti-affinity of other pods ({})", first_few(&names, 3)))
    }

    fn exclusive_claims(&self, pod: &Pod) -> impl Iterator<Item = String> {
        let claims = pod.claims().filter_map(|each| self.cluster.get::<Claim>(&pod.metadata.namespace, &each.name));
        let exclusive = claims.filter(|claim| claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"));
        exclusive.filter_map(|claim| {
            let user = name_of(self.cluster.placed_pods_using(claim).next()?);
            Some(format!("the ReadWriteOncePod claim {}, which pod {user} is using", claim.metadata.name))
        })
    }

    fn unread(&self, pod: &Pod) -> impl Iterator<Item = String> {
        let unreadable = |resource: &str| self.cluster.check_readable(resource).err();
        let capacity = pod.claims().next().and_then(|_| {
            unreadable(&CsiDriver::KIND.resource).or_else(|| unreadable(&StorageCapacity::KIND.resource))
        });
        let usage = unreadable(&Pod::KIND.resource).map(|why| format!("what other pods use ({why})"));
        capacity.map(|why| format!("storage capacity ({why})")).into_iter().chain(usage)
    }
}

fn anti_affinity(object: &Object) -> Option<(&Pod, Vec<AntiAffinityTerm>)> {
    let path = "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    Some((object.as_typed()?, Vec::deserialize(object.to_value().pointer(path)?).ok()?))
}

/// Whether the pod fits nowhere, yet evicting lesser pods might make room.
fn could_preempt(object: &Object, pod: &Pod, cycle: &Cycle, nodes: &[NodeInfo]) -> bool {
    if cycle.selected.is_some() || !cycle.rejectors.contains(resources::NAME) {
        return false;
    }
    let spec = &object.to_value()["spec"];
    // In a manifest, the class has not been turned into a number yet.
    let unknown = spec["priority"].is_null() && spec["priorityClassName"].is_string();
    let requests = resources::Requests::of(pod);
    let mut full = nodes.iter().zip(&cycle.nodes).filter(|(_, result)| result.rejected_by == Some(resources::NAME));
    spec["preemptionPolicy"] != "Never"
        && full.any(|(info, _)| {
            requests.fits_when_empty(info.node)
                && info.load().lowest_priority().is_some_and(|lowest| unknown || lowest < pod.spec.priority)
        })
}

fn name_of(pod: &Pod) -> String {
    qualified_name(&pod.metadata.namespace, &pod.metadata.name)
}
