//! Attaches a volume when its pod starts, and detaches it when the last pod on that node has gone.

use berth_cluster::Typed;
use berth_model::{Claim, Pod, VolumeAttachment};
use serde_json::json;

use crate::world::{Key, World};

pub(super) fn attach(world: &mut World, pod: &Pod) {
    let (cluster, node) = (&world.cluster, &pod.spec.node_name);
    let is_due = |claim: &&Claim| cluster.needs_attachment(claim) && cluster.attachment_to(claim, node).is_none();
    let attachment = |claim: &Claim| {
        let (volume, name) = (&claim.spec.volume_name, format!("{}-{node}", claim.spec.volume_name));
        let spec =
            json!({"attacher": cluster.driver_of(claim), "nodeName": node, "source": {"persistentVolumeName": volume}});
        (
            Key::named(VolumeAttachment::KIND, &name),
            json!({"metadata": {"name": name}, "spec": spec, "status": {"attached": true}}),
        )
    };
    for (key, value) in Vec::from_iter(cluster.claims_of(pod).filter(is_due).map(attachment)) {
        if let Err(error) = world.put(&key, value) {
            world.warn(format!("cannot create {key}: {error}"));
        }
    }
}

/// For a pod that has finished or is gone.
pub(super) fn detach(world: &mut World, pod: &Pod) {
    let here = world.cluster.attachments_left_by(pod);
    for key in Vec::from_iter(here.map(|attachment| Key::typed::<VolumeAttachment>(&attachment.metadata))) {
        world.delete(&key);
    }
}
