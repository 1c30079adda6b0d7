//! The resources and indexes that the claims' rule reads.

use berth_model::{Claim, ReferenceGrant, Snapshot, SnapshotClass, SnapshotContent, StorageClass, Volume};
use berth_sdk::{Resource, group};

use crate::config::Config;
use crate::free::FreeVolume;
use crate::rows::Scope;

pub const BY_VOLUME_HANDLE: &str = "volume-handle";
pub const BY_CLAIM: &str = "claim";
/// With an empty claim name, this finds a class's Available volumes and none of its many bound ones.
pub const BY_CLASS: &str = "class";
/// The same, as [`FreeVolume`]s.
pub const GROUPED_BY_CLASS: &str = "class-grouped";
pub const BY_TAKEN_HANDLE: &str = "taken-handle";
pub const BY_IMPORTED_HANDLE: &str = "imported-handle";
pub const BY_DRIVER: &str = "driver";
/// With the empty key, this finds every object of a cluster-scoped resource.
pub const BY_NAMESPACE: &str = "namespace";

pub const CDIS: &str = "cdis.cdi.kubevirt.io";
pub const CDI_KIND: &str = "CDI";
pub const STORAGE_PROFILES: &str = "storageprofiles.cdi.kubevirt.io";
pub const STORAGE_PROFILE_KIND: &str = "StorageProfile";

/// A record's index is named after its field.
pub fn resources(config: &Config) -> Vec<Resource> {
    let by_namespace = |resource: Resource| resource.with_index(BY_NAMESPACE, &["metadata.namespace"]);
    let by_class = ["spec.storageClassName", "status.phase", "spec.claimRef.name"];
    let volumes = Resource::of::<Volume>()
        .with_index(BY_VOLUME_HANDLE, &["spec.csi.driver", "spec.csi.volumeHandle"])
        .with_index(BY_CLAIM, &["spec.claimRef.namespace", "spec.claimRef.name"])
        .with_index(BY_CLASS, &by_class);
    let mut all = vec![
        Resource::of::<Claim>(),
        group::with_index::<FreeVolume>(volumes, GROUPED_BY_CLASS, &by_class),
        Resource::of::<StorageClass>(),
        Resource::of::<Snapshot>(),
        Resource::of::<SnapshotContent>()
            .with_index(BY_TAKEN_HANDLE, &["spec.driver", "status.snapshotHandle"])
            .with_index(BY_IMPORTED_HANDLE, &["spec.driver", "spec.source.snapshotHandle"]),
        Resource::of::<SnapshotClass>().with_index(BY_DRIVER, &["driver"]),
        by_namespace(Resource::of::<ReferenceGrant>()),
        by_namespace(Resource::new(CDIS, "v1beta1", CDI_KIND, false)),
        Resource::new(STORAGE_PROFILES, "v1beta1", STORAGE_PROFILE_KIND, false),
    ];
    for row in &config.populators {
        all.push(Resource::new(&row.resource.0, &row.version.0, &row.kind.0, true));
    }
    for row in &config.records {
        let resource = Resource::new(&row.resource.0, &row.version.0, &row.kind.0, row.scope == Scope::Namespaced);
        all.push(resource.with_index(&row.handle.0, &[&row.handle.0]));
    }
    all
}
