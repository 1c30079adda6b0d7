//! What a provisioner means by the message of a `ProvisioningFailed` Event.

use std::time::Duration;

use Meaning::{AboutClaim, AboutNode, Conflict, Exhausted, Final, MayBeRunning, NoAttempt, VolumeExists};
use Pattern::{Any, Code, Holds, Starts};

/// From least to most reason to leave the claim alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// It is kube-controller-manager's, which knows nothing of the provisioner's calls.
    NoAttempt,
    /// The driver was not called, and would be for another node.
    AboutNode,
    /// The driver was not called, and would not be for any node.
    AboutClaim,
    /// The driver was not called, and will be at the next attempt.
    Conflict,
    /// The call is over, and made no volume.
    Final,
    /// The call is over, and made no volume for lack of room. If the driver has topology, the provisioner hands the claim back.
    Exhausted,
    MayBeRunning,
    /// There is a volume that no PersistentVolume names.
    VolumeExists,
}

impl Meaning {
    pub(crate) fn precedes_call(self) -> bool {
        matches!(self, AboutNode | AboutClaim | Conflict)
    }
}

enum Pattern {
    Any,
    /// The call's gRPC code.
    Code(&'static str),
    /// The provisioner's own words. A driver's description may quote the same, but never comes first.
    Starts(&'static str),
    /// Words of the provisioner's that come before any gRPC code.
    Holds(&'static str),
}

const ALL: &[&str] = &[];
const AZURE: &[&str] = &["disk.csi.azure.com", "kubernetes.io/azure-disk"];
const EBS: &[&str] = &["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs"];
const LOCAL_PATH: &[&str] = &["rancher.io/local-path"];

/// The first row that matches decides. What none matches may be running, as after `DeadlineExceeded` or `Aborted`.
const TABLE: &[(&[&str], Pattern, Meaning)] = &[
    (ALL, Starts("storageclass.storage.k8s.io"), NoAttempt),
    (ALL, Starts("no volume plugin matched"), NoAttempt),
    (ALL, Starts("error getting CSI name for In tree plugin"), NoAttempt),
    (ALL, Starts("Error saving claim"), NoAttempt),
    // The code that follows is that of the failed delete.
    (ALL, Holds("volume is orphaned"), VolumeExists),
    (ALL, Code("AlreadyExists"), VolumeExists),
    (ALL, Starts("error generating accessibility requirements"), AboutNode),
    (ALL, Starts("failed to get target node"), AboutNode),
    (ALL, Starts("failed to get selected CSINode"), AboutNode),
    (ALL, Starts("Operation cannot be fulfilled on"), Conflict),
    (ALL, Starts("error getting handle for DataSource"), AboutClaim),
    (ALL, Starts("failed to strip CSI Parameters"), AboutClaim),
    (ALL, Starts("failed to translate storage class"), AboutClaim),
    (ALL, Starts("fstype specified in parameters with both"), AboutClaim),
    (ALL, Starts("claim Selector is not supported"), AboutClaim),
    (ALL, Starts("the PVC source "), AboutClaim),
    (ALL, Starts("dataSourceRef namespace specified"), AboutClaim),
    (ALL, Starts("CSI driver does not support"), AboutClaim),
    (ALL, Starts("failed to get name and namespace template"), AboutClaim),
    (ALL, Starts("failed to get default name and namespace template"), AboutClaim),
    (ALL, Starts("error resolving value"), AboutClaim),
    (ALL, Starts("error getting secret"), AboutClaim),
    (ALL, Starts("volumeattributesclasses.storage.k8s.io"), AboutClaim),
    (ALL, Holds("referenced in PVC is for driver"), AboutClaim),
    (ALL, Holds("does not support block volume provisioning"), AboutClaim),
    // It is no CSI driver, and cleans up before it reports.
    (LOCAL_PATH, Any, Final),
    // It may have failed to poll a disk that is being made.
    (AZURE, Code("Internal"), MayBeRunning),
    (ALL, Code("ResourceExhausted"), Exhausted),
    (ALL, Code("DataLoss"), Final),
    (ALL, Code("FailedPrecondition"), Final),
    (ALL, Code("Internal"), Final),
    (ALL, Code(INFEASIBLE), Final),
    (ALL, Code("NotFound"), Final),
    (ALL, Code("OutOfRange"), Final),
    (ALL, Code("PermissionDenied"), Final),
    (ALL, Code("Unauthenticated"), Final),
    (ALL, Code("Unimplemented"), Final),
    (ALL, Code("Unknown"), Final),
];

/// After this code, a provisioner from 6.0 skips the claim for its [`longest_pause`].
pub(crate) const INFEASIBLE: &str = "InvalidArgument";

/// The `--retry-interval-max` that a provisioner is usually installed with.
pub(crate) fn longest_pause(provisioner: &str) -> Duration {
    Duration::from_mins(if [AZURE, EBS].iter().any(|names| names.contains(&provisioner)) { 30 } else { 5 })
}

/// How long a provisioner must have been silent for that to mean anything.
pub(crate) fn patience(provisioner: &str) -> Duration {
    longest_pause(provisioner) + Duration::from_mins(5)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure<'a> {
    pub meaning: Meaning,
    pub(crate) code: Option<&'a str>,
    /// The error, without what the provisioner's version puts before it.
    pub error: &'a str,
}

impl<'a> Failure<'a> {
    pub fn read(provisioner: &str, message: &'a str) -> Self {
        let error = unwrapped(message);
        // The first code is the call's own. A driver's description may quote others.
        let (own_words, rest) = error.split_once("rpc error: code = ").unwrap_or((error, ""));
        let code = rest.split_whitespace().next();
        let row = TABLE.iter().find(|(provisioners, pattern, _)| {
            (provisioners.is_empty() || provisioners.contains(&provisioner))
                && match *pattern {
                    Any => true,
                    Code(wanted) => code == Some(wanted),
                    Starts(words) => own_words.starts_with(words),
                    Holds(words) => own_words.contains(words),
                }
        });
        Self { meaning: row.map_or(MayBeRunning, |(_, _, meaning)| *meaning), code, error }
    }

    /// Whether the provisioner may now skip the claim for many minutes.
    pub fn is_infeasible(&self) -> bool {
        self.code == Some(INFEASIBLE)
    }
}

fn unwrapped(message: &str) -> &str {
    let message = message.strip_prefix("(combined from similar events): ").unwrap_or(message);
    // Up to 5.x. The class's name follows, in which there is no colon.
    let wrapped = message.strip_prefix("failed to provision volume").and_then(|rest| rest.split_once(": "));
    wrapped.map_or(message, |(_, error)| error)
}
