//! DeviceClasses, as far as they stand in for a node's extended resources.

use crate::Metadata;

fields! {
    pub struct DeviceClass {
        pub metadata: Metadata,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub extended_resource_name: String,
    }
}

impl DeviceClass {
    /// Whether a pod's request for this resource can be met with the class's devices.
    pub fn supplies(&self, resource: &str) -> bool {
        resource == self.spec.extended_resource_name
            || resource.strip_prefix("deviceclass.resource.kubernetes.io/") == Some(&self.metadata.name)
    }
}
