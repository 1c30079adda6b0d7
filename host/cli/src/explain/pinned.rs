//! Pods that have their node, and wait there for a claim.

use berth_cluster::Cluster;
use berth_model::{Claim, Node, Pod, topology_allows};
use berth_runtime::Effect;

use super::claims::{check_readable, delayed, unbound};
use super::report::{Evidence, PodReport, Verdict};

const RUN_THE_CONTROLLER: &str = "Run `berth controller`, or replace the pod's nodeName with a node affinity.";
const MOVE_THE_POD: &str = "Recreate the pod without nodeName, or with that of a node where its claims can be made.";

pub fn is_waiting(cluster: &Cluster, pod: &Pod) -> bool {
    let is_live = pod.is_on_a_node() && !pod.metadata.is_being_deleted();
    // A running pod has its volumes, whatever the input leaves out.
    let may_wait = || {
        let lacks_class = |claim: &Claim| claim.spec.volume_name.is_empty() && cluster.class_of(claim).is_none();
        check_readable(cluster, pod).is_err()
            || missing_claim(cluster, pod).is_some()
            || unbound(cluster, pod).any(|claim| lacks_class(claim) && !claim.class_name().is_empty())
    };
    is_live && (delayed(cluster, pod).next().is_some() || pod.status.phase != "Running" && may_wait())
}

/// For any pod that no scheduler will place.
pub fn judge(cluster: &Cluster, pod: &Pod, evidence: &[Evidence]) -> PodReport {
    if let Some((message, advice)) = obstacle(cluster, pod, evidence).filter(|_| is_waiting(cluster, pod)) {
        return PodReport { verdict: Verdict::Stuck, message, advice: vec![advice], ..PodReport::default() };
    }
    let selected = Some(pod.spec.node_name.clone()).filter(|node| !node.is_empty());
    PodReport { verdict: Verdict::Placed, feasible: Vec::from_iter(selected.clone()), selected, ..PodReport::default() }
}

fn missing_claim(cluster: &Cluster, pod: &Pod) -> Option<String> {
    pod.claims().map(|claim| claim.name).find(|name| cluster.get::<Claim>(&pod.metadata.namespace, name).is_none())
}

/// The first thing that keeps a claim from its volume, and what to do about it.
fn obstacle(cluster: &Cluster, pod: &Pod, evidence: &[Evidence]) -> Option<(String, String)> {
    let name = &pod.spec.node_name;
    let Some(node) = cluster.get::<Node>("", name) else {
        return Some((
            format!("its claims will never be provisioned: its node {name} does not exist"),
            MOVE_THE_POD.into(),
        ));
    };
    if let Some(claim) = missing_claim(cluster, pod) {
        return Some((format!("claim {claim} does not exist"), "Create the claim, or add it to the input.".into()));
    }
    let unserved =
        |claim: &&Claim| claim.spec.volume_name.is_empty() && cluster.volumes_reserved_for(claim).next().is_none();
    let mut waiting = unbound(cluster, pod).filter(unserved).filter(|claim| !claim.class_name().is_empty());
    waiting.find_map(|claim| {
        let (why, advice) = claims_obstacle(cluster, claim, node, evidence)?;
        Some((
            format!("claim {} will never be provisioned on {name} as things stand: {why}", claim.metadata.name),
            advice,
        ))
    })
}

fn claims_obstacle(cluster: &Cluster, claim: &Claim, node: &Node, evidence: &[Evidence]) -> Option<(String, String)> {
    let (name, class_name) = (&node.metadata.name, claim.class_name());
    let Some(class) = cluster.class_of(claim) else {
        return Some((
            format!("class {class_name} does not exist"),
            "Create the class, or add it to the input.".into(),
        ));
    };
    if !claim.is_delayed(class) {
        return None;
    }
    let is_about_claim = |found: &&Evidence| found.chain.get(1).is_some_and(|link| link.name == claim.metadata.name);
    for found in evidence.iter().filter(is_about_claim) {
        let excludes = found.nodes.as_ref().is_some_and(|nodes| !nodes.contains(name));
        match found.effect {
            Effect::Held => return Some((found.rule.clone(), found.advice.clone())),
            Effect::Required if excludes => return Some((format!("it needs {}", found.place), MOVE_THE_POD.into())),
            _ => {}
        }
    }
    let why = match claim.selected_node() {
        Some(selected) if selected == name => return None,
        _ if class.can_provision() && !topology_allows(&class.allowed_topologies, &node.metadata.labels) => {
            return Some((format!("the allowedTopologies of class {class_name} leave it out"), MOVE_THE_POD.into()));
        }
        None | Some("") => "it waits for a scheduler to select a node, and none sees a pod that sets nodeName".into(),
        Some(selected) => format!("its selected node is {selected}"),
    };
    let can_be_served = class.can_provision() || berth_harness::matching_volume(cluster, claim, node, &[]).is_some();
    Some((why, if can_be_served { RUN_THE_CONTROLLER } else { MOVE_THE_POD }.into()))
}
