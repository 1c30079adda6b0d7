//! Where volumes are attached, and for which pods.

use berth_model::{Claim, CsiDriver, Pod, Volume, VolumeAttachment, is_read_write_once};

use crate::Cluster;
use crate::index::Query;

/// Kubernetes' own provisioners, each with the CSI driver that now does its work.
const MIGRATED: [(&str, &str); 7] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

impl Cluster {
    pub fn attachments_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a VolumeAttachment> + use<'a> {
        self.query(&Query::AttachmentsOnNode(node))
    }

    /// The attachments of the claim's volume.
    pub fn attachments_of<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a VolumeAttachment> {
        // An inline volume's attachment names no volume, and neither does an unbound claim.
        self.query(&Query::AttachmentsOfVolume(&claim.spec.volume_name)).filter(|_| !claim.spec.volume_name.is_empty())
    }

    /// The attachment of the claim's volume to this node.
    pub fn attachment_to<'a>(&'a self, claim: &'a Claim, node: &str) -> Option<&'a VolumeAttachment> {
        self.attachments_of(claim).find(|attachment| attachment.spec.node_name == node)
    }

    /// The attachments that nothing needs, now that this pod has finished or is gone.
    pub fn attachments_left_by<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a VolumeAttachment> {
        let node = &pod.spec.node_name;
        let is_unused = |claim: &&Claim| self.placed_pods_using(claim).all(|other| other.spec.node_name != *node);
        let all = self.claims_of(pod).filter(is_unused).flat_map(|claim| self.attachments_of(claim));
        all.filter(|attachment| attachment.spec.node_name == *node)
    }

    /// The pods that have the claim in use, and can be expected to go on.
    pub fn users_of<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Pod> {
        let is_active = |pod: &&Pod| self.get("", &pod.spec.node_name).is_some_and(|node| pod.is_active_on(node));
        self.placed_pods_using(claim).filter(is_active)
    }

    /// The pod for which the claim's ReadWriteOnce volume is attached to a node. No other node can mount it meanwhile.
    pub fn holder_of<'a>(&'a self, claim: &'a Claim) -> Option<&'a Pod> {
        self.get::<Volume>("", &claim.spec.volume_name).filter(|it| is_read_write_once(&it.spec.access_modes))?;
        self.users_of(claim).find(|pod| {
            let own = self.attachment_to(claim, &pod.spec.node_name);
            // Files often leave the attachments out.
            let is_running = pod.status.phase == "Running";
            own.map_or(is_running && self.needs_attachment(claim), |it| {
                !it.metadata.is_being_deleted() && (it.status.attached || is_running)
            })
        })
    }

    /// The name of the claim's CSI driver, if it has one. Of an unbound claim, that may be any provisioner's.
    pub fn driver_of<'a>(&'a self, claim: &Claim) -> Option<&'a str> {
        let provisioner = self.class_of(claim).map(|class| class.provisioner.as_str());
        let migrated = MIGRATED.iter().find(|(name, _)| provisioner == Some(name)).map(|(_, driver)| *driver);
        match self.get::<Volume>("", &claim.spec.volume_name) {
            Some(volume) => volume.spec.csi.as_ref().map(|csi| csi.driver.as_str()).or(migrated),
            None => migrated.or(provisioner),
        }
    }

    /// Whether the claim's CSIDriver says that its volumes are attached before they are mounted.
    pub fn needs_attachment(&self, claim: &Claim) -> bool {
        let driver = self.driver_of(claim).and_then(|name| self.get::<CsiDriver>("", name));
        driver.is_some_and(|driver| driver.spec.attach_required != Some(false))
    }
}
