//! Pods.

use crate::{LabelSelector, Labels, Metadata, Node, NodeSelector, NodeSelectorTerm, Quantities};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// The scheduling gate that the controller lifts.
pub const GATE: &str = "berth.sched/placement";

fields! {
    pub struct Pod {
        pub metadata: Metadata,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodSpec {
        pub node_name: String,
        pub scheduler_name: String,
        pub priority: i32,
        pub host_network: bool,
        pub node_selector: Labels,
        pub affinity: Option<Box<Affinity>>,
        pub tolerations: Box<[Toleration]>,
        pub containers: Box<[Container]>,
        pub init_containers: Box<[Container]>,
        pub overhead: Quantities,
        pub resources: Resources,
        pub volumes: Box<[PodVolume]>,
        pub scheduling_gates: Box<[Named]>,
        pub topology_spread_constraints: Box<[SpreadConstraint]>,
        pub resource_claims: Box<[Present]>,
        pub scheduling_group: Option<Present>,
    }

    pub struct PodStatus {
        pub phase: String,
 pub reason: Box<str>,
 pub message: Box<str>,
        pub start_time: Option<Box<str>>,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Box<[PreferredTerm]>,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Box<[PodAffinityTerm]>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Box<[Present]>,
    }

    pub struct PodAffinityTerm {
        pub label_selector: Option<LabelSelector>,
        pub match_label_keys: Box<[String]>,
        pub mismatch_label_keys: Box<[String]>,
        pub namespaces: Box<[String]>,
        pub namespace_selector: Option<Box<LabelSelector>>,
        pub topology_key: String,
    }

    pub struct SpreadConstraint {
        pub max_skew: i32,
        pub topology_key: String,
        pub when_unsatisfiable: Box<str>,
        pub label_selector: Option<LabelSelector>,
        pub match_label_keys: Box<[String]>,
        pub min_domains: i32,
        pub node_affinity_policy: Box<str>,
        pub node_taints_policy: Box<str>,
    }

    pub struct PreferredTerm {
        pub weight: i32,
        pub preference: NodeSelectorTerm,
    }

    pub struct Toleration {
        pub key: Box<str>,
        pub operator: Box<str>,
        pub value: Box<str>,
        pub effect: Box<str>,
    }

    pub struct Container {
        pub resources: Resources,
        pub restart_policy: Box<str>,
        pub restart_policy_rules: Box<[RestartRule]>,
        pub ports: Box<[ContainerPort]>,
    }

    pub struct RestartRule {
        pub action: Box<str>,
    }

    pub struct ContainerPort {
        pub host_port: i32,
        #[serde(rename = "hostIP")]
        pub host_ip: Box<str>,
        pub protocol: Box<str>,
    }

    pub struct Resources {
        pub requests: Quantities,
        pub limits: Quantities,
    }

    pub struct PodVolume {
        pub name: String,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub ephemeral: Option<Present>,
    }

    pub struct ClaimSource {
        pub claim_name: String,
 pub read_only: bool,
    }

    pub struct Named {
        pub name: String,
    }

    /// A mapping of which only the presence matters.
    pub struct Present {}
}

/// A claim that a pod mounts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MountedClaim {
    pub name: String,
    /// Such a claim counts only if the pod controls it.
    pub ephemeral: bool,
}

/// A pod that has a claim in use on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimUser {
    /// The pod's name.
    pub pod: String,
    pub node: String,
}

impl MountedClaim {
    /// Whether the claim of this name is the pod's to use.
    pub fn belongs_to(&self, pod: &Metadata, claim: &Metadata) -> bool {
        !self.ephemeral || claim.is_controlled_by("Pod", pod)
    }
}

impl PodVolume {
    pub fn claim(&self, pod_name: &str) -> Option<MountedClaim> {
        match (&self.persistent_volume_claim, &self.ephemeral) {
            (Some(source), _) => Some(MountedClaim { name: source.claim_name.clone(), ephemeral: false }),
            (None, Some(_)) => Some(MountedClaim { name: format!("{pod_name}-{}", self.name), ephemeral: true }),
            (None, None) => None,
        }
    }
}

impl Pod {
    pub fn claims(&self) -> impl Iterator<Item = MountedClaim> {
        self.spec.volumes.iter().filter_map(|volume| volume.claim(&self.metadata.name))
    }

    /// Whether it mounts this claim of its namespace.
    pub fn uses(&self, claim: &Metadata) -> bool {
        self.claims().any(|mounted| mounted.name == claim.name && mounted.belongs_to(&self.metadata, claim))
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether it has neither finished nor is being deleted.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.metadata.is_being_deleted()
    }

    /// Whether it uses a node's resources.
    pub fn is_on_a_node(&self) -> bool {
        !self.spec.node_name.is_empty() && !self.is_finished()
    }

    /// Whether it can be expected to stay on `node`, which is its own.
    pub fn is_active_on(&self, node: &Node) -> bool {
        self.is_active() && !node.is_unreachable()
    }

    /// Whether it has a node whose kubelet has yet to admit or refuse it.
    pub fn awaits_admission(&self) -> bool {
        self.is_on_a_node() && self.status.start_time.is_none() && self.status.phase != "Running"
    }

    /// Whether its kubelet has refused to admit it. Kubelets before 1.26 show that only in the reason.
    pub fn is_refused(&self) -> bool {
        let PodStatus { phase, reason, message, .. } = &self.status;
        phase == "Failed"
            && (message.starts_with("Pod was rejected")
                || reason.starts_with("OutOf")
                || ["NodeAffinity", "NodePorts", "UnexpectedAdmissionError"].contains(&&**reason))
    }

    /// Whether a scheduler still has to place it.
    pub fn is_pending(&self) -> bool {
        self.spec.node_name.is_empty() && self.is_active()
    }

    pub fn required_anti_affinity(&self) -> &[PodAffinityTerm] {
        self.spec.affinity.as_ref().map_or(&[], |affinity| &affinity.pod_anti_affinity.required)
    }

    /// The ports that it holds on its node for as long as it runs.
    pub fn host_ports(&self) -> impl Iterator<Item = &ContainerPort> {
        let sidecars = self.spec.init_containers.iter().filter(|container| &*container.restart_policy == "Always");
        sidecars.chain(&self.spec.containers).flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
    }

    /// A scheduling gate of someone else's.
    pub fn other_gate(&self) -> Option<&str> {
        self.spec.scheduling_gates.iter().map(|gate| gate.name.as_str()).find(|name| *name != GATE)
    }

    pub fn has_gate(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name == GATE)
    }

    pub fn scheduler_name(&self) -> &str {
        if self.spec.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &self.spec.scheduler_name }
    }
}
