//! What a person can do about an unschedulable pod. Following all of it gets the pod onto one node.

use berth_cluster::Cluster;
use berth_core::Effect;
use berth_model::{Claim, Node, Pod, Volume};
use berth_repair::Diagnoser;
use berth_scheduling::{Evaluator, Hold, Obstacle};

use crate::report::{FindingReport, copies};
use crate::{claims, conflict, obstacles};

/// `more` is the number of its fellow replicas that have no node either.
pub fn for_unplaceable(
    diagnoser: Diagnoser,
    evaluator: &Evaluator,
    pod: &Pod,
    findings: &[FindingReport],
    more: usize,
) -> Vec<String> {
    let held = || findings.iter().filter(|evidence| evidence.effect == Effect::Held);
    let required = findings.iter().filter(|evidence| matches!(evidence.effect, Effect::Required(_)));
    let mut advice: Vec<_> = held().map(|evidence| evidence.advice.clone()).collect();
    let gates: Vec<_> = pod
        .spec
        .scheduling_gates
        .iter()
        .map(|gate| gate.name.as_str())
        .filter(|gate| *gate != berth_model::GATE)
        .collect();
    if !gates.is_empty() {
        advice.push(format!(
            "The pod has the scheduling gate {}. The controller or person that added it has to remove it.",
            berth_model::first_few(&gates, 3)
        ));
    }
    match evaluator.obstacles(pod, &copies(findings)) {
        Err(hold) => advice.extend(on_hold(diagnoser.cluster, pod, &hold)),
        // Until the source is there, it is unknown which nodes are worth clearing.
        Ok(_) if held().next().is_some() => {}
        Ok(nodes) => advice.extend(on_nodes(diagnoser, pod, nodes, &Vec::from_iter(required), more)),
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
                "Create the PersistentVolume {volume} again for the storage that holds the data, or add it to the \
                 input."
            ))
        } else {
            None
        }
    };
    pod.claims().filter_map(on_claim).collect()
}

fn on_nodes(
    diagnoser @ Diagnoser { cluster, .. }: Diagnoser,
    pod: &Pod,
    mut nodes: Vec<(&Node, Vec<Obstacle>)>,
    required: &[&FindingReport],
    more: usize,
) -> Vec<String> {
    let unmet = required.iter().filter(|evidence| evidence.nodes.as_ref().is_some_and(Vec::is_empty));
    let unmet: Vec<_> = unmet.map(|evidence| on_unmet(evidence)).collect();
    if !unmet.is_empty() {
        return unmet;
    }
    let lists: Vec<&Vec<String>> = required.iter().filter_map(|evidence| evidence.nodes.as_ref()).collect();
    nodes.retain(|(node, _)| lists.iter().all(|list| list.binary_search(&node.metadata.name).is_ok()));
    let is_about_reach = |obstacle: &Obstacle| matches!(obstacle, Obstacle::OutOfReach(_) | Obstacle::OtherZone(_));
    let otherwise_fit = nodes.iter().filter(|(_, found)| found.iter().all(is_about_reach)).map(|(node, _)| *node);
    let mut advice = Vec::from_iter(conflict::on_cache(cluster, pod, otherwise_fit));
    nodes.retain(|(_, found)| !found.iter().any(is_about_reach));
    if nodes.is_empty() {
        return [advice, conflict::advice(cluster, pod, required)].concat();
    }
    let is_tied =
        |(_, found): &(&Node, Vec<Obstacle>)| found.iter().any(|it| matches!(it, Obstacle::SelectedElsewhere(_)));
    let cost = |entry @ (node, found): &(&Node, Vec<Obstacle>)| {
        (is_tied(entry), node.is_unreachable(), found.iter().map(obstacles::cost).sum::<usize>())
    };
    let Some((node, found)) = nodes.iter().min_by_key(|entry| cost(entry)) else { return Vec::new() };
    let on_obstacle = |obstacle| obstacles::advice(diagnoser, pod, node, obstacle, more);
    advice.extend(found.iter().filter_map(on_obstacle));
    if found
        .iter()
        .any(|it| matches!(it, Obstacle::Label { .. } | Obstacle::NodeAffinity(_) | Obstacle::PodAffinity(_)))
    {
        advice.extend(conflict::on_binding_mode(cluster, pod));
    }
    // A node that failed the claim may be the better choice again.
    advice.extend(required.iter().filter(|_| !found.is_empty()).map(|evidence| evidence.advice.clone()));
    advice
}

fn on_unmet(evidence: &FindingReport) -> String {
    format!("No node matches {}. {}", evidence.place, evidence.advice)
}
