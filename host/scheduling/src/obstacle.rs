//! What keeps a pod off a node, with the objects that are to blame.

use berth_model::{
    Claim, ContainerPort, Pod, PodAffinityTerm, Quantity, Requirement, SpreadConstraint, StorageClass, Taint, Volume,
};

use crate::stock::{
    affinity, binding, exclusive, features, pod_affinity, ports, resources, spread, taints, volume_limits, zone,
};

/// The reason against every node but a claim's selected one, among others.
pub const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";

#[derive(Clone, Debug)]
pub enum Obstacle<'a> {
    Cordon,
    Taint(&'a Taint),
    /// An entry of the pod's `nodeSelector`.
    Label {
        key: &'a str,
        value: &'a str,
    },
    /// A requirement of the affinity term that the node comes closest to, or `None` if every term is empty.
    NodeAffinity(Option<&'a Requirement>),
    Port {
        port: &'a ContainerPort,
        holder: &'a Pod,
    },
    TooManyPods {
        limit: i64,
    },
    Shortage {
        resource: &'a str,
        asked: Quantity,
        free: Quantity,
        allocatable: Quantity,
    },
    ClaimInUse {
        claim: &'a Claim,
        user: &'a Pod,
    },
    VolumeLimit {
        driver: &'a str,
        limit: i32,
        attached: usize,
        more: usize,
    },
    DriverMissing(&'a str),
    OutOfReach(&'a Volume),
    VolumeMissing(&'a Claim),
    SelectedElsewhere(&'a Claim),
    /// No Available volume fits, and the class has no provisioner.
    NoVolume(&'a Claim),
    OutsideTopologies(&'a StorageClass),
    NoSpace(&'a Claim),
    OtherZone(&'a Volume),
    SpreadLabelMissing(&'a SpreadConstraint),
    Skew {
        constraint: &'a SpreadConstraint,
        skew: usize,
    },
    PodAffinity(&'a PodAffinityTerm),
    /// The pod's own term rules out the place of `other`.
    PodAntiAffinity {
        key: &'a str,
        other: &'a Pod,
    },
    /// A term of `other` rules the pod out.
    Repelled {
        key: &'a str,
        other: &'a Pod,
    },
    FeatureMissing(&'static str),
}

impl Obstacle<'_> {
    /// The stock plugin that finds it, and the reason that it gives.
    pub(crate) fn as_reported(&self) -> (&'static str, String) {
        let (plugin, reason) = match self {
            Self::Cordon => (taints::CORDON_NAME, "node(s) were unschedulable"),
            Self::Taint(_) => (taints::NAME, "node(s) had untolerated taint(s)"),
            Self::Label { .. } | Self::NodeAffinity(_) => (affinity::NAME, affinity::REASON),
            Self::Port { .. } => (ports::NAME, "node(s) didn't have free ports for the requested pod ports"),
            Self::TooManyPods { .. } => (resources::NAME, "Too many pods"),
            Self::Shortage { resource, .. } => return (resources::NAME, format!("Insufficient {resource}")),
            Self::ClaimInUse { .. } => (
                exclusive::NAME,
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by \
                 another pod",
            ),
            Self::VolumeLimit { .. } => (volume_limits::NAME, "node(s) exceed max volume count"),
            Self::DriverMissing(driver) => {
                return (volume_limits::NAME, format!("{driver} CSI driver is not installed on the node"));
            }
            Self::OutOfReach(_) => (binding::NAME, "node(s) didn't match PersistentVolume's node affinity"),
            Self::VolumeMissing(_) => {
                (binding::NAME, "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")
            }
            Self::SelectedElsewhere(_) | Self::NoVolume(_) | Self::OutsideTopologies(_) => (binding::NAME, NO_VOLUME),
            Self::NoSpace(_) => (binding::NAME, "node(s) did not have enough free storage"),
            Self::OtherZone(_) => (zone::NAME, "node(s) had no available volume zone"),
            Self::SpreadLabelMissing(_) => {
                (spread::NAME, "node(s) didn't match pod topology spread constraints (missing required label)")
            }
            Self::Skew { .. } => (spread::NAME, "node(s) didn't match pod topology spread constraints"),
            Self::PodAffinity(_) => (pod_affinity::NAME, "node(s) didn't match pod affinity rules"),
            Self::PodAntiAffinity { .. } => (pod_affinity::NAME, "node(s) didn't match pod anti-affinity rules"),
            Self::Repelled { .. } => (pod_affinity::NAME, "node(s) didn't satisfy existing pods anti-affinity rules"),
            Self::FeatureMissing(_) => (features::NAME, "node(s) didn't match Pod's required features"),
        };
        (plugin, reason.into())
    }
}
