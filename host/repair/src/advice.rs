//! What a person can safely do about a claim that keeps its node. Someone will follow it to the letter.

use berth_model::Claim;
use berth_model::annotations::SELECTED_NODE;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Advice {
    /// A call may be running on a node that exists.
    FixDriver,
    /// No attempt on the node has been reported.
    StartProvisioner,
    /// Calls go on for a node that is gone.
    EndCalls,
    /// The provisioner's own state is in the way.
    RestartProvisioner,
    CorrectClaim,
    MakeRoom,
    DeleteVolume,
    /// The driver has since failed in another way, which it may well do once the volume is deleted.
    DeleteVolumeAndRelease,
    RecreateClaim,
}

impl Advice {
    pub(crate) fn text(self, claim: &Claim) -> String {
        let (namespace, name, uid) = (&claim.metadata.namespace, &claim.metadata.name, &claim.metadata.uid);
        let command = format!("kubectl annotate pvc -n {namespace} {name} {SELECTED_NODE}-");
        let volume = format!("the claim's volume (usually pvc-{uid})");
        match self {
            Self::FixDriver => "Keep selected-node: a stalled driver can run its calls much later, and their volume \
                 would leak. Fix the driver for that node, and restart it with its provisioner. The next attempt \
                 then succeeds, or fails for good and frees the claim"
                .into(),
            Self::StartProvisioner => format!(
                "Start or restart the driver and its provisioner for that node, and keep selected-node. Only if \
                 they have never run there is it safe to release the claim: {command}"
            ),
            Self::EndCalls => format!(
                "Keep selected-node, and fix the driver so that a call ends. If none can without the node, restart \
                 the provisioner, which then gives the node up; afterwards delete {volume} in the old place"
            ),
            Self::RestartProvisioner => "Restart the provisioner, and keep selected-node".into(),
            Self::CorrectClaim => "No other node would help. Correct the claim, its source or its StorageClass".into(),
            Self::MakeRoom => "No other node would help. Make room in the storage system".into(),
            Self::DeleteVolume => format!(
                "Keep selected-node, and delete {volume} in the storage system. The provisioner then tries again"
            ),
            Self::DeleteVolumeAndRelease => {
                format!("Delete {volume} in the storage system. Once it is gone, release the claim: {command}")
            }
            Self::RecreateClaim => {
                // CDI looks after a DataVolume's claim, and its helpers, only as a whole.
                let owner = claim.metadata.owner_references.iter().find(|owner| owner.kind == "DataVolume");
                let what = owner.map_or(format!("claim {name}"), |owner| format!("DataVolume {}", owner.name));
                format!(
                    "A populator never chooses again. Delete the {what}, which holds no data yet, with the pods that wait for it, and create it anew"
                )
            }
        }
    }
}
