//! What a person can do about an unschedulable pod. Following all of it gets the pod onto one node.

use berth_cluster::Cluster;
use berth_core::Effect;
use berth_model::{Claim, Node, Pod, Volume};
use berth_scheduling::{Evaluator, Hold, Obstacle, reaches_volume, topology_of_volume};

use crate::claims::{self, waiting_for_consumer};
use crate::obstacles;
use crate::report::{FindingReport, PodReport};

pub fn for_unplaceable(cluster: &Cluster, evaluator: &Evaluator, pod: &Pod, report: &PodReport) -> Vec<String> {
    let held = || report.evidence.iter().filter(|evidence| evidence.effect == Effect::Held);
    let required = report.evidence.iter().filter(|evidence| matches!(evidence.effect, Effect::Required(_)));
    let mut advice: Vec<_> = held().map(|evidence| evidence.advice.clone()).collect();
    let gates: Vec<_> = pod
        .spec
        .scheduling_gates
        .iter()
        .map(|gate| gate.name.as_str())
        .filter(|gate| *gate != berth_model::GATE)
        .collect();
    if !gates.is_empty() {
        advice.push(format!("Have whatever set the scheduling gate {} remove it.", berth_model::first_few(&gates, 3)));
    }
    match evaluator.obstacles(pod, &report.copies()) {
        Err(hold) => advice.extend(on_hold(cluster, pod, &hold)),
        // Until the source is there, it is unknown which nodes are worth clearing.
        Ok(_) if held().next().is_some() => {}
        Ok(nodes) => advice.extend(on_nodes(cluster, pod, nodes, &Vec::from_iter(required))),
    }
    advice
}

/// What is wrong with an unbound claim comes with advice of its own.
fn on_hold(cluster: &Cluster, pod: &Pod, hold: &Hold) -> Vec<String> {
    if hold.plugin == "NodeAffinity" {
        return vec!["Recreate the pod with a node affinity whose matchFields can all hold.".into()];
    }
    let on_claim = |mounted: berth_model::MountedClaim| {
        let name = &mounted.name;
        let Some(claim) = cluster.get::<Claim>(&pod.metadata.namespace, name) else {
            return Some(claims::create(name));
        };
        let volume = &claim.spec.volume_name;
        if claim.metadata.is_being_deleted() {
            Some(claims::recreate(claim))
        } else if !mounted.belongs_to(&pod.metadata, &claim.metadata) {
            Some(format!("Claim {name} is not this pod's own. Recreate the pod under another name."))
        } else if !volume.is_empty() && cluster.get::<Volume>("", volume).is_none() {
            Some(format!(
                "Create the PersistentVolume {volume} again for the storage that holds the data, or add it to the input."
            ))
        } else {
            None
        }
    };
    pod.claims().filter_map(on_claim).collect()
}

fn on_nodes(
    cluster: &Cluster,
    pod: &Pod,
    mut nodes: Vec<(&Node, Vec<Obstacle>)>,
    required: &[&FindingReport],
) -> Vec<String> {
    let unmet = required.iter().filter(|evidence| evidence.nodes.as_ref().is_some_and(Vec::is_empty));
    let unmet: Vec<_> = unmet.map(|evidence| on_unmet(evidence)).collect();
    if !unmet.is_empty() {
        return unmet;
    }
    let lists: Vec<&Vec<String>> = required.iter().filter_map(|evidence| evidence.nodes.as_ref()).collect();
    nodes.retain(|(node, found)| {
        lists.iter().all(|list| list.binary_search(&node.metadata.name).is_ok())
            && !found.iter().any(|obstacle| matches!(obstacle, Obstacle::OutOfReach(_) | Obstacle::OtherZone(_)))
    });
    if nodes.is_empty() {
        return on_conflict(cluster, pod, required);
    }
    let is_tied =
        |(_, found): &(&Node, Vec<Obstacle>)| found.iter().any(|it| matches!(it, Obstacle::SelectedElsewhere(_)));
    let cost = |entry @ (node, found): &(&Node, Vec<Obstacle>)| {
        (is_tied(entry), node.is_unreachable(), found.iter().map(obstacles::cost).sum::<usize>())
    };
    let Some((node, found)) = nodes.iter().min_by_key(|entry| cost(entry)) else { return Vec::new() };
    let mut advice: Vec<_> = found.iter().filter_map(|obstacle| obstacles::advice(cluster, node, obstacle)).collect();
    // A node that failed the claim may be the better choice again.
    advice.extend(required.iter().filter(|_| !found.is_empty()).map(|evidence| evidence.advice.clone()));
    advice
}

fn on_unmet(evidence: &FindingReport) -> String {
    format!("No node matches {}. {}", evidence.place, evidence.advice)
}

/// No node has all of the pod's data.
fn on_conflict(cluster: &Cluster, pod: &Pod, required: &[&FindingReport]) -> Vec<String> {
    let bound =
        cluster.claims_of(pod).filter_map(|claim| Some((claim, cluster.get::<Volume>("", &claim.spec.volume_name)?)));
    let (mut places, mut advice) = (Vec::new(), Vec::new());
    for (claim, volume) in bound {
        let Some(place) = topology_of_volume(volume) else { continue };
        let what = format!("the volume {} of claim {} is at {place}", volume.metadata.name, claim.metadata.name);
        if !cluster.all::<Node>().any(|node| reaches_volume(node, volume)) {
            advice.push(format!(
                "No node is left where {what}. Bring one back there, and keep the claim meanwhile. A new claim from a snapshot lacks what was written since; `berth audit` lists those that can be restored."
            ));
        }
        places.push(what);
    }
    if advice.is_empty() {
        let mut claims = places.len();
        for evidence in required {
            let claim = evidence.claim.as_ref();
            claims += usize::from(claim.is_some());
            let who = claim.map_or("the pod".to_owned(), |claim| format!("claim {claim}"));
            places.push(format!("{who} needs {}", evidence.place));
        }
        let step = if waiting_for_consumer(cluster, pod).next().is_some() {
            "use a source in the same place"
        } else {
            "copy one volume over"
        };
        let cure = if claims > 1 { format!(" Split the pod, or {step}.") } else { String::new() };
        advice.push(format!("No node meets all at once: {}.{cure}", places.join("; ")));
        advice.extend(required.iter().map(|evidence| evidence.advice.clone()));
    }
    advice
}
