//! How a pod mounts its claims. Few questions need this, so it is not part of [`Pod`](crate::Pod).

use std::collections::BTreeMap;

use crate::{Named, PodVolume};

fields! {
    /// A pod, for its mounts alone.
    pub struct Mounts {
        pub spec: MountsSpec,
    }

    pub struct MountsSpec {
        pub volumes: Box<[PodVolume]>,
        pub containers: Box<[ContainerMounts]>,
        pub init_containers: Box<[ContainerMounts]>,
    }

    pub struct ContainerMounts {
        pub volume_mounts: Box<[VolumeMount]>,
        pub volume_devices: Box<[Named]>,
    }

    pub struct VolumeMount {
        pub name: String,
        pub read_only: bool,
    }
}

impl Mounts {
    /// The fields that this type has, and [`Pod`](crate::Pod) lacks.
    pub const FIELDS: [&str; 6] = [
        "spec.containers.volumeMounts.name",
        "spec.containers.volumeMounts.readOnly",
        "spec.containers.volumeDevices.name",
        "spec.initContainers.volumeMounts.name",
        "spec.initContainers.volumeMounts.readOnly",
        "spec.initContainers.volumeDevices.name",
    ];

    /// The names of the claims that the pod cannot write to: its volume is read-only, or each of its mounts is.
    pub fn read_only_claims(&self) -> Vec<&str> {
        let mut by_volume = BTreeMap::new();
        for container in self.spec.containers.iter().chain(&self.spec.init_containers) {
            let mounts = container.volume_mounts.iter().map(|mount| (&mount.name, mount.read_only));
            for (name, is_read_only) in
                mounts.chain(container.volume_devices.iter().map(|device| (&device.name, false)))
            {
                *by_volume.entry(name).or_insert(true) &= is_read_only;
            }
        }
        let mut by_claim = BTreeMap::new();
        for volume in &self.spec.volumes {
            if let Some(source) = &volume.persistent_volume_claim {
                let is_read_only = source.read_only || by_volume.get(&volume.name) == Some(&true);
                *by_claim.entry(source.claim_name.as_str()).or_insert(true) &= is_read_only;
            }
        }
        by_claim.into_iter().filter_map(|(name, is_read_only)| is_read_only.then_some(name)).collect()
    }
}

/// Whether these access modes let several pods share a volume, but only on one node.
pub fn is_read_write_once(modes: &[String]) -> bool {
    !modes.is_empty() && modes.iter().all(|mode| mode == "ReadWriteOnce")
}
