//! What a person can do when no node has all of a pod's data.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Pod, Volume};
use berth_scheduling::{reaches_volume, topology_of_volume};

use crate::claims::retain;
use crate::report::FindingReport;

const COPY_FILES: &str = "Create an empty claim, and mount it in a second helper pod on the node where your pod is to \
    run. While nothing writes, copy the files from one helper to the other, for instance with tar through kubectl \
    exec. Then recreate the pod with the new claim, and keep the old one until you have checked the data";

const DELETE_CACHE: &str = "If a bound claim is only a cache or was never used, you may delete and recreate it \
    instead. That loses all that is on it.";

/// The pod's claims whose volume is in some place, with that in words.
fn located<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a Claim, &'a Volume, String)> {
    cluster.claims_of(pod).filter_map(|claim| {
        let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
        Some((claim, volume, topology_of_volume(volume)?))
    })
}

pub fn advice(cluster: &Cluster, pod: &Pod, required: &[&FindingReport]) -> Vec<String> {
    let (mut places, mut advice, mut claims) = (Vec::new(), Vec::new(), Vec::new());
    for (claim, volume, place) in located(cluster, pod) {
        let name = &volume.metadata.name;
        if !cluster.all::<Node>().any(|node| reaches_volume(node, volume)) {
            advice.push(format!(
                "No node is left at {place}, where the volume {name} of claim {} is. Bring one back there, and keep \
                 the claim meanwhile. A new claim from a snapshot lacks what was written since; `berth audit` lists \
                 those that can be restored.",
                claim.metadata.name
            ));
            advice.extend(on_renamed_node(claim, volume));
        }
        places.push(format!("the volume {name} of claim {} is at {place}", claim.metadata.name));
        claims.push(claim);
    }
    if !advice.is_empty() {
        return advice;
    }
    for evidence in required {
        let who = evidence.claim.as_ref().map_or("the pod".to_owned(), |claim| format!("claim {claim}"));
        places.push(format!("{who} needs {}", evidence.place));
        let claim = evidence.claim.as_ref().and_then(|name| cluster.get::<Claim>(&pod.metadata.namespace, name));
        claims.extend(claim.filter(|claim| evidence.is_copy && !claims.contains(claim)));
    }
    advice.push(format!("No node meets all at once: {}.", places.join("; ")));
    if let Some(smallest) = claims.iter().rev().min_by_key(|claim| claim.requested_size()).filter(|_| claims.len() > 1)
    {
        let name = &smallest.metadata.name;
        // That comes first, or the new claim could land in a wrong place too.
        advice.extend(on_binding_mode(cluster, pod));
        advice.push(match smallest.spec.volume_name.is_empty() {
            true => format!(
                "Bring the data together. First restore claim {name} at its source, with a helper pod that mounts only \
                 that claim. {COPY_FILES}."
            ),
            false => format!("Bring the data together. First mount claim {name} alone in a helper pod. {COPY_FILES}."),
        });
        if claims.iter().any(|claim| !claim.spec.volume_name.is_empty()) {
            advice.push(DELETE_CACHE.into());
        }
        if pod.metadata.controllers().any(|(kind, _)| kind == "StatefulSet") {
            advice.push(format!(
                "The StatefulSet needs a claim with the name {name}. Deleting that claim loses all that is on it, \
                 so check the copy first. Then create claim {name} again with no source, and copy the files back \
                 into it."
            ));
        }
    }
    advice.extend(required.iter().map(|evidence| evidence.advice.clone()));
    advice
}

/// A volume's node affinity cannot be changed, so only a new object can name the node anew.
fn on_renamed_node(claim: &Claim, volume: &Volume) -> Option<String> {
    let terms = &volume.spec.node_affinity.required.as_ref()?.node_selector_terms;
    terms.iter().flat_map(|term| &term.match_expressions).find(|wanted| wanted.lists_nodes())?;
    let (claim, volume) = (&claim.metadata.name, &volume.metadata.name);
    Some(format!(
        "If the node was only renamed, and still has the data, make a new volume object. First run {}, or the next \
         steps delete the data. Save the manifests of the volume and of claim {claim}, stop the workload, and delete \
         both. Create the volume again, with the new name in its nodeAffinity and no uid in its claimRef. Then create \
         the claim again, with volumeName: {volume}. Correct the name in the driver's own record of the volume too, if \
         it has one.",
        retain(volume)
    ))
}

/// For a pod whose volumes were placed with no regard for it.
pub fn on_binding_mode(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let mut classes = located(cluster, pod).filter_map(|(claim, ..)| cluster.class_of(claim));
    let class = &classes.find(|class| class.can_provision() && !class.waits_for_first_consumer())?.metadata.name;
    Some(format!(
        "Class {class} binds at once, so its driver placed each volume without knowing the pod. Before you make a new \
         claim, delete the class and create it again with volumeBindingMode: WaitForFirstConsumer. Existing volumes \
         stay as they are."
    ))
}

/// For a pod that only a claim which seems to be a cache keeps off one of these nodes.
pub fn on_cache<'a>(cluster: &Cluster, pod: &Pod, nodes: impl IntoIterator<Item = &'a Node>) -> Option<String> {
    let (caches, others): (Vec<_>, Vec<_>) =
        located(cluster, pod).partition(|(claim, ..)| seems_cache(cluster, pod, claim));
    caches.first()?;
    let node = nodes.into_iter().find(|node| others.iter().all(|(_, volume, _)| reaches_volume(node, volume)))?;
    let (claim, _, place) = caches.iter().find(|(_, volume, _)| !reaches_volume(node, volume))?;
    let (namespace, name, node) = (&claim.metadata.namespace, &claim.metadata.name, &node.metadata.name);
    Some(format!(
        "Claim {name} is at {place}, and keeps the pod off node {node}. Deleting the claim loses all that is on \
         it, and Berth has only its name to suggest that it is a cache. If you know that it is one, run `kubectl \
         delete pvc -n {namespace} {name} --wait=false`, and delete the pod. Then create both again, unless their \
         owner does."
    ))
}

/// A word within the name is usually the workload's, as in `data-redis-cache-0`. A pod's largest claim is its data.
fn seems_cache(cluster: &Cluster, pod: &Pod, claim: &Claim) -> bool {
    let (name, size) = (&claim.metadata.name, claim.requested_size());
    let is_named_so = [name.split('-').next(), name.rsplit('-').next()]
        .iter()
        .flatten()
        .any(|word| ["cache", "scratch"].contains(word));
    is_named_so
        && !name.ends_with("data")
        && claim.data_source().is_none()
        && cluster.claims_of(pod).any(|other| other.metadata.name != *name && other.requested_size() >= size)
}

/// For a pod that must leave its node. `otherwise` is the advice if some node reaches all of its volumes.
pub fn on_leaving(cluster: &Cluster, pod: &Pod, otherwise: String) -> String {
    let reaches_all = |node: &Node| located(cluster, pod).all(|(_, volume, _)| reaches_volume(node, volume));
    match cluster.all().any(reaches_all) || located(cluster, pod).next().is_none() {
        true => [otherwise].into_iter().chain(on_binding_mode(cluster, pod)).collect::<Vec<_>>().join(" "),
        false => advice(cluster, pod, &[]).join(" "),
    }
}
