//! The resources, indexes and fields that the claims' rule reads.

use berth_model::{Claim, ReferenceGrant, Snapshot, SnapshotClass, SnapshotContent, StorageClass, Volume};
use berth_sdk::Resource;

use crate::config::Config;
use crate::rows::Scope;
use crate::source::{CDI_CLAIM_ANNOTATIONS, CDI_OWNED_BY, PROVISIONED_BY};

pub const BY_VOLUME_HANDLE: &str = "volume-handle";
pub const BY_CLAIM: &str = "claim";
pub const BY_TAKEN_HANDLE: &str = "taken-handle";
pub const BY_IMPORTED_HANDLE: &str = "imported-handle";
pub const BY_DRIVER: &str = "driver";
/// With the empty key, this finds every object of a cluster-scoped resource.
pub const BY_NAMESPACE: &str = "namespace";

pub const CDIS: &str = "cdis.cdi.kubevirt.io";
pub const CDI_KIND: &str = "CDI";
pub const STORAGE_PROFILES: &str = "storageprofiles.cdi.kubevirt.io";
pub const STORAGE_PROFILE_KIND: &str = "StorageProfile";

const ANNOTATIONS: &str = "metadata.annotations";

/// A record's index is named after its field. Hosts read the fields of `berth_model` themselves, so those are not
/// listed.
pub fn resources(config: &Config) -> Vec<Resource> {
    let by_namespace = |resource: Resource| resource.with_index(BY_NAMESPACE, &["metadata.namespace"]);
    let parameters = config.table.parameter_names();
    let mut all = vec![
        Resource::of::<Claim>().with_fields(&["status.capacity"]).with_keys(ANNOTATIONS, &CDI_CLAIM_ANNOTATIONS),
        Resource::of::<Volume>()
            .with_index(BY_VOLUME_HANDLE, &["spec.csi.driver", "spec.csi.volumeHandle"])
            .with_index(BY_CLAIM, &["spec.claimRef.namespace", "spec.claimRef.name"])
            .with_keys(ANNOTATIONS, &[PROVISIONED_BY])
            .with_keys("spec.csi.volumeAttributes", &config.table.attribute_names()),
        Resource::of::<StorageClass>()
            .with_index(BY_DRIVER, &["provisioner"])
            .with_fields(&["allowVolumeExpansion"])
            .with_keys("parameters", &parameters),
        Resource::of::<Snapshot>().with_fields(&["metadata.finalizers"]),
        Resource::of::<SnapshotContent>()
            .with_index(BY_TAKEN_HANDLE, &["spec.driver", "status.snapshotHandle"])
            .with_index(BY_IMPORTED_HANDLE, &["spec.driver", "spec.source.snapshotHandle"])
            .with_fields(&[]),
        Resource::of::<SnapshotClass>().with_index(BY_DRIVER, &["driver"]).with_keys("parameters", &parameters),
        by_namespace(Resource::of::<ReferenceGrant>()).with_fields(&[]),
        by_namespace(Resource::new(CDIS, "v1beta1", CDI_KIND, false))
            .with_fields(&["spec.cloneStrategyOverride", "status.phase"]),
        Resource::new(STORAGE_PROFILES, "v1beta1", STORAGE_PROFILE_KIND, false).with_fields(&["status.cloneStrategy"]),
    ];
    for row in &config.populators {
        let resource = Resource::new(&row.resource.0, &row.version.0, &row.kind.0, true);
        all.push(resource.with_fields(&[&row.source.0]).with_keys(ANNOTATIONS, &[CDI_OWNED_BY]));
    }
    for row in &config.records {
        let resource = Resource::new(&row.resource.0, &row.version.0, &row.kind.0, row.scope == Scope::Namespaced);
        all.push(resource.with_index(&row.handle.0, &[&row.handle.0]).with_fields(&[&row.nodes.0]));
    }
    all
}
