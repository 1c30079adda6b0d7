//! The shape of each kind that is read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use berth_cluster::Kind;
use k8s_openapi::api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core, resource, storage::v1 as storage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::shape::Shape::{self, Boolean, Int64, Quantity, Text};

pub(crate) static METADATA: LazyLock<Shape> = LazyLock::new(Shape::of::<ObjectMeta>);

/// `Any` for a kind that only the guest knows.
pub(crate) fn shape_of(kind: &Kind) -> &'static Shape {
    macro_rules! once {
        ($make:expr) => {{
            static SHAPE: LazyLock<Shape> = LazyLock::new($make);
            &SHAPE
        }};
    }
    match &*kind.resource {
        "nodes" => once!(Shape::of::<core::Node>),
        "pods" => once!(Shape::of::<core::Pod>),
        "persistentvolumeclaims" => once!(Shape::of::<core::PersistentVolumeClaim>),
        "persistentvolumes" => once!(Shape::of::<core::PersistentVolume>),
        "events" => once!(Shape::of::<core::Event>),
        "storageclasses.storage.k8s.io" => once!(Shape::of::<storage::StorageClass>),
        "csidrivers.storage.k8s.io" => once!(Shape::of::<storage::CSIDriver>),
        "csistoragecapacities.storage.k8s.io" => once!(Shape::of::<storage::CSIStorageCapacity>),
        "csinodes.storage.k8s.io" => once!(Shape::of::<storage::CSINode>),
        "volumeattachments.storage.k8s.io" => once!(Shape::of::<storage::VolumeAttachment>),
        "deviceclasses.resource.k8s.io" => once!(Shape::of::<resource::v1::DeviceClass>),
        "namespaces" => once!(Shape::of::<core::Namespace>),
        "replicationcontrollers" => once!(Shape::of::<core::ReplicationController>),
        "deployments.apps" => once!(Shape::of::<apps::Deployment>),
        "replicasets.apps" => once!(Shape::of::<apps::ReplicaSet>),
        "statefulsets.apps" => once!(Shape::of::<apps::StatefulSet>),
        "jobs.batch" => once!(Shape::of::<batch::Job>),
        "cronjobs.batch" => once!(Shape::of::<batch::CronJob>),
        "volumesnapshots.snapshot.storage.k8s.io" => once!(snapshot),
        "volumesnapshotcontents.snapshot.storage.k8s.io" => once!(snapshot_content),
        "volumesnapshotclasses.snapshot.storage.k8s.io" => once!(snapshot_class),
        // Its fields differ between API versions.
        "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io" => {
            once!(|| resource([("spec", Shape::Any), ("status", Shape::Any)]))
        }
        "referencegrants.gateway.networking.k8s.io" => once!(reference_grant),
        _ => &Shape::Any,
    }
}

fn snapshot() -> Shape {
    let source = record(&["persistentVolumeClaimName", "volumeSnapshotContentName"], []);
    let spec = record(&["volumeSnapshotClassName"], [("source", source)]);
    let status = record(
        &["boundVolumeSnapshotContentName", "creationTime", "volumeGroupSnapshotName"],
        [("readyToUse", Boolean), ("restoreSize", Quantity), ("error", snapshot_error())],
    );
    resource([("spec", spec), ("status", status)])
}

fn snapshot_content() -> Shape {
    let spec = record(
        &["deletionPolicy", "driver", "sourceVolumeMode", "volumeSnapshotClassName"],
        [
            ("source", record(&["snapshotHandle", "volumeHandle"], [])),
            ("volumeSnapshotRef", Shape::of::<core::ObjectReference>()),
            ("nodeAffinity", Shape::of::<Vec<core::TopologySelectorTerm>>()),
        ],
    );
    let status = record(
        &["snapshotHandle", "volumeGroupSnapshotHandle"],
        [("creationTime", Int64), ("readyToUse", Boolean), ("restoreSize", Int64), ("error", snapshot_error())],
    );
    resource([("spec", spec), ("status", status)])
}

fn snapshot_class() -> Shape {
    let parameters = Shape::of::<BTreeMap<String, String>>();
    resource([("driver", Text), ("deletionPolicy", Text), ("parameters", parameters)])
}

fn snapshot_error() -> Shape {
    record(&["message", "time"], [])
}

fn reference_grant() -> Shape {
    let from = Shape::list(record(&["group", "kind", "namespace"], []));
    let to = Shape::list(record(&["group", "kind", "name"], []));
    resource([("spec", record(&[], [("from", from), ("to", to)]))])
}

fn resource(fields: impl IntoIterator<Item = (&'static str, Shape)>) -> Shape {
    record(&["apiVersion", "kind"], fields.into_iter().chain([("metadata", METADATA.clone())]))
}

fn record(texts: &[&'static str], others: impl IntoIterator<Item = (&'static str, Shape)>) -> Shape {
    Shape::fields(texts.iter().map(|&name| (name, Text)).chain(others))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_kind_has_a_shape_with_metadata() {
        for kind in berth_cluster::Cluster::new(&[]).kinds().iter().chain(&crate::workload::KINDS) {
            let Shape::Fields(fields) = shape_of(kind) else { panic!("{} has no shape", kind.name) };
            assert!(fields.contains(&("metadata".into(), METADATA.clone())), "{}", kind.name);
        }
    }
}
