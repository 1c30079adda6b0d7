//! How to clear each thing that keeps a pod off a node.

use berth_cluster::Cluster;
use berth_model::{
    Claim, Node, Operator, Pod, PodAffinityTerm, Requirement, Taint, Volume, is_node_label, qualified_name,
};
use berth_repair::{Diagnoser, without_fitting_volume};
use berth_scheduling::{CORDON_TAINT, Obstacle, largest_volume, reaches_volume, term_selects};

use crate::claims::on_exclusive;

/// Taints with these starts report the node's state. Whoever set one puts it back, and a pod that tolerates one still
/// finds no working node.
const STATE_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
];

const LOSES_EPHEMERAL: &str = "Moving that pod would lose its ephemeral volumes.";

/// Roughly how much it takes to clear, for choosing among nodes.
pub fn cost(obstacle: &Obstacle) -> usize {
    match obstacle {
        Obstacle::Taint(taint) if taint.key == CORDON_TAINT => 0,
        Obstacle::Taint(taint) if reports_state(taint) => 8,
        Obstacle::Shortage { asked, allocatable, .. } if asked > allocatable => 8,
        Obstacle::Label { .. } | Obstacle::NodeAffinity(_) => 4,
        Obstacle::DriverMissing(_) | Obstacle::FeatureMissing(_) => 4,
        Obstacle::Taint(_) => 2,
        _ => 1,
    }
}

/// `more` is the number of the pod's fellow replicas that must follow it.
pub fn advice(diagnoser: Diagnoser, pod: &Pod, node: &Node, obstacle: &Obstacle, more: usize) -> Option<String> {
    let (cluster, name) = (diagnoser.cluster, &node.metadata.name);
    let see_pods = format!("see `kubectl get pods -A --field-selector spec.nodeName={name}`");
    Some(match *obstacle {
        Obstacle::Cordon => format!("Node {name} is cordoned. Once it may take pods again: `kubectl uncordon {name}`."),
        Obstacle::Taint(taint) if taint.key == CORDON_TAINT && node.spec.unschedulable => return None,
        Obstacle::Taint(taint) if reports_state(taint) => {
            format!("Node {name} has the taint {taint}, which reports its state. Fix the node, and the taint goes.")
        }
        Obstacle::Taint(taint @ Taint { key, effect, .. }) => format!(
            "Node {name} has the taint {taint}. Let the pod tolerate it, or lift it: `kubectl taint node {name} \
             {key}:{effect}-`."
        ),
        Obstacle::Label { key, value } => on_label(
            node,
            &Requirement { key: key.into(), operator: None, values: [value.into()].into() },
            "nodeSelector",
        ),
        Obstacle::NodeAffinity(Some(wanted)) => on_label(node, wanted, "node affinity"),
        Obstacle::NodeAffinity(None) => {
            "An empty term of node affinity matches no node. Recreate the pod without it.".into()
        }
        Obstacle::Port { port, holder } => format!(
            "Pod {} holds host port {} on node {name}. Recreate this one with another port. {}",
            name_of(holder),
            port.host_port,
            or_move(cluster, node, holder)
        ),
        Obstacle::TooManyPods { limit: 0 } => {
            format!("Node {name} has no status.allocatable.pods, so it takes no pod. Add that field to the node.")
        }
        Obstacle::TooManyPods { limit } => {
            format!("Node {name} has reached its limit of {limit} pods. Move one to another node; {see_pods}.")
        }
        Obstacle::Shortage { resource, asked, allocatable, .. } if asked > allocatable => format!(
            "The pod asks for {asked} of {resource}, and node {name} has {allocatable} in all. Recreate the pod with a \
             lower request."
        ),
        Obstacle::Shortage { resource, asked, free, allocatable } => format!(
            "The pod asks for {asked} of {resource}, and node {name} has {free} free of {allocatable}. Recreate the \
             pod with a lower request, or move others off; {see_pods}."
        ),
        Obstacle::ClaimInUse { claim, user } => {
            format!(
                "Claim {} is ReadWriteOncePod, and pod {} uses it. {}",
                claim.metadata.name,
                name_of(user),
                on_exclusive(user)
            )
        }
        Obstacle::VolumeLimit { driver, limit, attached, more } => format!(
            "Node {name} can attach {limit} volumes of {driver}. It has {attached}, and would need {more} more. \
             Stop a pod there that has such a volume; {see_pods}."
        ),
        Obstacle::DriverMissing(driver) => format!(
            "The CSI driver {driver} is not registered on node {name}, and its CSIDriver sets \
             preventPodSchedulingIfMissing. Start the driver's node plugin there; see `kubectl get csinode {name} -o \
             yaml`."
        ),
        Obstacle::FeatureMissing(feature) => format!(
            "The kubelet of node {name} does not declare the feature {feature}. Upgrade it, or recreate the pod \
             without the restartPolicyRules that need it."
        ),
        Obstacle::SelectedElsewhere(claim) => format!(
            "Claim {} is tied to node \"{}\", where the pod cannot go. {}",
            claim.metadata.name,
            claim.selected_node()?,
            diagnoser.advice_on_node(claim)
        ),
        Obstacle::NoVolume(claim) => {
            let add = format!(
                "Add a PersistentVolume of class {} and at least {} there",
                claim.class_name(),
                claim.requested_size()
            );
            format!(
                "No Available volume on node {name} fits claim {}. {}.",
                claim.metadata.name,
                without_fitting_volume(cluster, claim, &add)
            )
        }
        Obstacle::OutsideTopologies(class) => format!(
            "The allowedTopologies of class {0} leave out node {name}. Add its zone or label to them: `kubectl \
             edit storageclass {0}`.",
            class.metadata.name
        ),
        Obstacle::NoSpace(claim) => on_space(cluster, node, claim),
        Obstacle::SpreadLabelMissing(constraint) => format!(
            "Node {name} lacks the label {}, over which the pod is spread. Label the node, or recreate the pod without \
             that constraint.",
            constraint.topology_key
        ),
        Obstacle::Skew { constraint, skew } => format!(
            "On node {name} the pod's spread over {} would have a skew of {skew}, and maxSkew is {}. Recreate the pod \
             with maxSkew: {}, or with whenUnsatisfiable: ScheduleAnyway.",
            constraint.topology_key,
            constraint.max_skew,
            skew + more
        ),
        Obstacle::PodAffinity(term) => on_pod_affinity(cluster, pod, node, term),
        Obstacle::PodAntiAffinity { key, other } => format!(
            "The pod's anti-affinity keeps it off node {name}, which shares its {key} with pod {}. Recreate this one \
             without that term, or use data that is elsewhere. {}",
            name_of(other),
            or_move(cluster, node, other)
        ),
        Obstacle::Repelled { key, other } => format!(
            "The anti-affinity of pod {} keeps this one off node {name}, which shares its {key}. Give this pod \
             labels that the other does not avoid, or use data that is elsewhere. {}",
            name_of(other),
            or_move(cluster, node, other)
        ),
        // Such a node is never the one to clear.
        Obstacle::OutOfReach(_) | Obstacle::OtherZone(_) | Obstacle::VolumeMissing(_) => return None,
    })
}

fn on_pod_affinity(cluster: &Cluster, pod: &Pod, node: &Node, term: &PodAffinityTerm) -> String {
    let (name, key, selector) =
        (&node.metadata.name, &term.topology_key, term.label_selector.clone().unwrap_or_default());
    let wanted =
        format!("The pod must share its {key} with a pod that matches \"{selector}\", and node {name} does not.");
    let is_meant =
        |other: &&Pod| !std::ptr::eq(*other, pod) && !other.is_finished() && term_selects(cluster, pod, term, other);
    let Some(other) = cluster.all::<Pod>().filter(is_meant).min_by_key(|other| other.spec.node_name.is_empty()) else {
        return format!("{wanted} Start one there, or recreate the pod without that affinity.");
    };
    let mut volumes = cluster.claims_of(other).filter_map(|claim| cluster.get::<Volume>("", &claim.spec.volume_name));
    let (place, step) = match other.spec.node_name.as_str() {
        "" => ("has no node either".into(), format!("Or get that pod onto node {name}.")),
        place if volumes.any(|volume| !reaches_volume(node, volume)) => (
            format!("is on node {place}"),
            format!("That pod cannot come to node {name}, which does not reach its volume."),
        ),
        place if other.claims().any(|mounted| mounted.ephemeral) => {
            (format!("is on node {place}"), LOSES_EPHEMERAL.into())
        }
        place => (format!("is on node {place}"), format!("Or move that pod to node {name}.")),
    };
    format!("{wanted} Pod {} matches, and {place}. Recreate this one without that affinity. {step}", name_of(other))
}

/// Evicting a pod whose data is on the node would only leave that one stuck, or hand its node to another.
fn or_move(cluster: &Cluster, node: &Node, other: &Pod) -> &'static str {
    let mut volumes = cluster.claims_of(other).filter_map(|claim| cluster.get::<Volume>("", &claim.spec.volume_name));
    let others = || cluster.all::<Node>().filter(|other| other.metadata.name != node.metadata.name);
    match volumes.any(|volume| !others().any(|other| reaches_volume(other, volume))) {
        _ if other.is_pending() => "",
        true => "That pod cannot leave, since its own volume is there.",
        false if other.claims().any(|mounted| mounted.ephemeral) => LOSES_EPHEMERAL,
        false => "Or move that pod.",
    }
}

fn reports_state(taint: &Taint) -> bool {
    STATE_TAINTS.iter().any(|start| taint.key.starts_with(start))
}

/// A label that says what or where a node is would only become a lie.
fn on_label(node: &Node, wanted: &Requirement, field: &str) -> String {
    let (name, key) = (&node.metadata.name, &wanted.key);
    let actual = if key == "metadata.name" { Some(name.as_str()) } else { node.metadata.labels.get(key) };
    let has = actual.map_or(format!("lacks the label {key}"), |value| format!("has {key}={value}"));
    let is_fact = is_node_label(key) || ["kubernetes.io/", "k8s.io/", "topology"].iter().any(|part| key.contains(part));
    let value = match wanted.operator() {
        _ if is_fact || actual.is_some() => None,
        Operator::In => wanted.values.first().map(String::as_str),
        Operator::Exists => Some(""),
        _ => None,
    };
    let label = value.map(|value| {
        format!(". Or, if the label is true of the node, add it: `kubectl label node {name} {key}={value}`")
    });
    format!(
        "The pod's {field} asks for {wanted}, and node {name} {has}. Recreate the pod without that{}.",
        label.unwrap_or_default()
    )
}

fn on_space(cluster: &Cluster, node: &Node, claim: &Claim) -> String {
    let (name, class) = (&node.metadata.name, claim.class_name());
    match cluster.pools_at(class, node).filter_map(largest_volume).max() {
        Some(room) => format!(
            "Claim {} asks for {}, and class {class} has {room} free on node {name}. Free storage there.",
            claim.metadata.name,
            claim.requested_size()
        ),
        None => format!(
            "No CSIStorageCapacity covers class {class} on node {name}. Its driver publishes one once it runs there."
        ),
    }
}

fn name_of(pod: &Pod) -> String {
    qualified_name(&pod.metadata.namespace, &pod.metadata.name)
}
