//! What a pod takes of its node. Amounts of CPU are in thousandths.

use std::collections::BTreeMap;

use crate::{Container, Pod, PodSpec, Quantity};

impl Pod {
    /// The amount of each resource that the pod mentions.
    pub fn requests(&self) -> BTreeMap<&str, i64> {
        let spec = &self.spec;
        let containers = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
        let lists = containers.chain([&spec.resources]).flat_map(|stated| [&stated.requests, &stated.limits]);
        let mut amounts = BTreeMap::new();
        for (name, _) in lists.chain([&spec.overhead]).flat_map(|list| list.entries()) {
            amounts.entry(name).or_insert_with(|| pod_request(spec, name, None));
        }
        amounts
    }
}

/// A quantity of the resource of this name, as the scheduler counts it.
pub fn scaled(name: &str, quantity: Quantity) -> i64 {
    if name == "cpu" { quantity.millis() } else { quantity.units() }.max(0)
}

/// The pod's amount of one resource. A container that does not mention it counts as `unstated`.
/// Manifests have not been through the API server, so limits stand in for requests here as they do there.
pub fn pod_request(spec: &PodSpec, name: &str, unstated: Option<Quantity>) -> i64 {
    let own = &spec.resources;
    let limit = own.limits.value(name).copied();
    let by_default = match name {
        "cpu" | "memory" if own.limits.is_empty() => Some(None),
        "cpu" | "memory" => Some(containers_request(spec, name, None).or(limit)),
        _ if name.starts_with("hugepages-") => Some(limit),
        // No other resource can be set for the pod as a whole.
        _ => None,
    };
    let pod_level = by_default.and_then(|by_default| own.requests.value(name).copied().or(by_default));
    let request = pod_level.or_else(|| containers_request(spec, name, unstated));
    scaled(name, sum(request, spec.overhead.value(name).copied()).unwrap_or_default())
}

/// The most that the containers need at any one time. None if none of them mentions the resource.
fn containers_request(spec: &PodSpec, name: &str, unstated: Option<Quantity>) -> Option<Quantity> {
    let request = |Container { resources, .. }: &Container| {
        resources.requests.value(name).or(resources.limits.value(name)).copied().or(unstated)
    };
    let (mut sidecars, mut peak) = (None, None);
    for container in &spec.init_containers {
        let running = sum(sidecars, request(container));
        if &*container.restart_policy == "Always" {
            sidecars = running;
        }
        peak = peak.max(running);
    }
    spec.containers.iter().map(request).fold(sidecars, sum).max(peak)
}

fn sum(a: Option<Quantity>, b: Option<Quantity>) -> Option<Quantity> {
    a.into_iter().chain(b).reduce(Quantity::saturating_add)
}
