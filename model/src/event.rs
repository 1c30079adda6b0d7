//! Core Events. Times are RFC 3339, and empty when absent.

use crate::{Metadata, ObjectReference};

fields! {
    pub struct Event {
        pub metadata: Metadata,
        pub involved_object: ObjectReference,
        pub reason: String,
        pub message: String,
        pub count: i32,
        pub first_timestamp: String,
        pub last_timestamp: String,
        pub event_time: String,
        pub series: Option<EventSeries>,
    }

    pub struct EventSeries {
        pub count: i32,
        pub last_observed_time: String,
    }
}

impl Event {
    pub const FAILED_ATTACH: &str = "FailedAttachVolume";
    pub const PROVISIONING: &str = "Provisioning";
    pub const PROVISIONING_FAILED: &str = "ProvisioningFailed";
    pub const PROVISIONING_SUCCEEDED: &str = "ProvisioningSucceeded";

    /// Whether it is a provisioner's report on a claim.
    pub fn is_about_provisioning(&self) -> bool {
        self.involved_object.kind == "PersistentVolumeClaim"
            && [Self::PROVISIONING, Self::PROVISIONING_FAILED, Self::PROVISIONING_SUCCEEDED].contains(&&*self.reason)
    }

    /// Whether it says that a pod's volume cannot be attached or mounted.
    pub fn is_about_mounting(&self) -> bool {
        self.involved_object.kind == "Pod"
            && [Self::FAILED_ATTACH, "FailedMount", "FailedMapVolume"].contains(&&*self.reason)
    }

    pub fn last_seen(&self) -> &str {
        let series = self.series.as_ref().map_or("", |series| &series.last_observed_time);
        series.max(&self.last_timestamp).max(&self.event_time)
    }
}
