//! What a person can safely do about a stuck claim. Someone will follow it to the letter, so each piece keeps the
//! data, or says first what is lost.

use berth_cluster::Cluster;
use berth_model::annotations::{BOUND_BY_CONTROLLER, SELECTED_NODE};
use berth_model::{Claim, Snapshot, SourceKind, Volume};
use serde_json::json;

/// Goes with any advice to create a claim.
pub const EMPTY_WITHOUT_SOURCE: &str =
    "A new claim starts empty, unless it has a dataSource or the volumeName of a volume that holds the data";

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
    pub(crate) fn text(self, cluster: &Cluster, claim: &Claim) -> String {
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
                "Keep selected-node, and fix the driver so that its CreateVolume call returns. If it cannot \
                 without the node, restart the provisioner. Then look for {volume} in the storage that the lost \
                 node used, and delete it if no PersistentVolume refers to it"
            ),
            Self::RestartProvisioner => "Restart the provisioner, and keep selected-node".into(),
            Self::CorrectClaim => format!(
                "No other node would help. {}Correct the claim, its source or its StorageClass. The claim holds no data \
                 yet; if you recreate it, keep any dataSource, selector or volumeName, or it starts empty",
                keep_source(cluster, claim)
            ),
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
                    "A populator chooses a node only once. Delete the {what}, which holds no data yet, and the \
                     pods that wait for it. Then create it anew with the same source"
                )
            }
        }
    }
}

/// The sentence to put before advice to recreate a copy. A pending copy may be all that holds off its source's deletion.
pub(crate) fn keep_source(cluster: &Cluster, claim: &Claim) -> String {
    let setting = claim.source().and_then(|source| match source.kind {
        SourceKind::Snapshot => {
            let snapshot =
                cluster.get::<Snapshot>(source.namespace, source.name).filter(|it| it.metadata.is_being_deleted())?;
            Some(format!(
                "deletionPolicy: Retain on VolumeSnapshotContent {}",
                snapshot.status.bound_volume_snapshot_content_name
            ))
        }
        SourceKind::Claim => {
            let origin =
                cluster.get::<Claim>(source.namespace, source.name).filter(|it| it.metadata.is_being_deleted())?;
            Some(format!("persistentVolumeReclaimPolicy: Retain on PersistentVolume {}", origin.spec.volume_name))
        }
    });
    let warn = |setting| {
        format!(
            "The source is being deleted, and its data may be lost as soon as you delete this claim. So first set \
             {setting}, and import that data as a new source. "
        )
    };
    setting.map(warn).unwrap_or_default()
}

/// The command that reserves a volume, with its data, for whichever claim has this one's name.
pub fn hand_over(volume: &str, Claim { metadata: claim, .. }: &Claim) -> String {
    let claim_ref = json!({"namespace": claim.namespace, "name": claim.name, "uid": null, "resourceVersion": null});
    let spec = json!({"persistentVolumeReclaimPolicy": "Retain", "claimRef": claim_ref});
    let patch = json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": spec});
    format!("`kubectl patch pv {volume} --type=merge -p '{patch}'`")
}

/// For a claim that can only be bound to an existing volume, and is offered none. `add` says which volume would fit.
pub fn without_fitting_volume(cluster: &Cluster, claim: &Claim, add: &str) -> String {
    const HAS_ITS_NODE: &str = "Kubernetes offers no Available volume to a claim that has its node";
    if let Some(retained) = cluster.volumes_naming(claim).find(|volume| !volume.is_reserved_for(claim)) {
        let name = &retained.metadata.name;
        format!(
            "The volume {name} has the data of an earlier claim of this name. To give it to this claim, run {}",
            hand_over(name, claim)
        )
    } else if cluster.needs_source(claim) {
        format!(
            "A volume that you add would have none of the source's data. {}Recreate the claim, which holds no data yet, \
             with the same source in a class of the source's driver",
            keep_source(cluster, claim)
        )
    } else if claim.selected_node().is_none() {
        add.into()
    } else if let Some(Volume { metadata, .. }) = cluster.available_volume(claim) {
        let (name, command) = (&metadata.name, hand_over(&metadata.name, claim));
        format!("{HAS_ITS_NODE}. If {name} holds the data that you want, give it to this claim with {command}")
    } else {
        let add = add.trim_end_matches('.');
        format!("{add}. {HAS_ITS_NODE}, so give the volume a claimRef with the claim's namespace and name")
    }
}
