//! The kinds that hosts understand, and those that only a guest does.

use std::borrow::Cow;

use berth_core::ResourceType;
use berth_model::{
    Claim, CsiDriver, CsiNode, DeviceClass, Event, GroupContent, Metadata, Namespace, Node, Pod, ReferenceGrant,
    Snapshot, SnapshotContent, StorageCapacity, StorageClass, Volume, VolumeAttachment,
};
use serde::de::DeserializeOwned;

use crate::object::{Object, ObjectError, decode};

/// A kind of object, and the resource that serves it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    /// As kubectl writes it, such as `storageclasses.storage.k8s.io`.
    pub resource: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub namespaced: bool,
}

impl Kind {
    /// The API group, empty for the core one.
    pub fn group(&self) -> &str {
        self.resource.split_once('.').map_or("", |(_, group)| group)
    }

    pub fn plural(&self) -> &str {
        self.resource.split_once('.').map_or(&self.resource, |(plural, _)| plural)
    }

    pub fn api_version(&self) -> String {
        berth_model::qualified_name(self.group(), &self.version)
    }

    /// Whether an answer can do without it.
    pub fn is_optional(&self) -> bool {
        [CsiNode::KIND, VolumeAttachment::KIND, Namespace::KIND, DeviceClass::KIND, GroupContent::KIND].contains(&self)
    }

    /// Whether an object with these two fields is of this kind, in any version.
    pub fn describes(&self, api_version: &str, kind: &str) -> bool {
        self.name == kind && self.group() == api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl From<&ResourceType> for Kind {
    fn from(declared: &ResourceType) -> Self {
        Self {
            resource: declared.name.clone().into(),
            version: declared.version.clone().into(),
            name: declared.kind.clone().into(),
            namespaced: declared.namespaced,
        }
    }
}

/// A type of `berth_model` that a [`Cluster`](crate::Cluster) keeps decoded.
pub trait Typed: DeserializeOwned + 'static {
    const KIND: &'static Kind;

    fn of(object: &Object) -> Option<&Self>;
}

#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub(crate) struct Other {
    #[serde(default)]
    metadata: Metadata,
}

macro_rules! kinds {
    ($($type:ident: $name:literal, $resource:literal, $version:literal, $namespaced:literal;)*) => {
        #[derive(Debug)]
        pub(crate) enum Body {
            $($type(Box<$type>),)*
            Other(Box<(Kind, Other)>),
        }

        impl Body {
            pub(crate) fn decode(kind: &Kind, json: &str) -> Result<Self, ObjectError> {
                Ok(match &*kind.resource {
                    $($resource => Self::$type(decode(json)?),)*
                    _ => Self::Other(Box::new((kind.clone(), decode(json)?))),
                })
            }

            pub(crate) fn to_value(&self) -> serde_json::Value {
                match self {
                    $(Self::$type(body) => serde_json::json!(body),)*
                    Self::Other(other) => serde_json::json!(other.1),
                }
            }

            pub(crate) fn kind(&self) -> &Kind {
                match self {
                    $(Self::$type(_) => $type::KIND,)*
                    Self::Other(other) => &other.0,
                }
            }

            pub(crate) fn metadata(&self) -> &Metadata {
                match self {
                    $(Self::$type(body) => &body.metadata,)*
                    Self::Other(other) => &other.1.metadata,
                }
            }
        }

        pub(crate) const BUILT_IN: &[&Kind] = &[$($type::KIND),*];

        $(impl Typed for $type {
            const KIND: &'static Kind = &Kind {
                resource: Cow::Borrowed($resource),
                version: Cow::Borrowed($version),
                name: Cow::Borrowed($name),
                namespaced: $namespaced,
            };

            fn of(object: &Object) -> Option<&Self> {
                match &object.body {
                    Body::$type(body) => Some(body),
                    _ => None,
                }
            }
        })*
    };
}

kinds! {
    Node: "Node", "nodes", "v1", false;
    Pod: "Pod", "pods", "v1", true;
    Claim: "PersistentVolumeClaim", "persistentvolumeclaims", "v1", true;
    Volume: "PersistentVolume", "persistentvolumes", "v1", false;
    Event: "Event", "events", "v1", true;
    StorageClass: "StorageClass", "storageclasses.storage.k8s.io", "v1", false;
    CsiDriver: "CSIDriver", "csidrivers.storage.k8s.io", "v1", false;
    StorageCapacity: "CSIStorageCapacity", "csistoragecapacities.storage.k8s.io", "v1", true;
    Snapshot: "VolumeSnapshot", "volumesnapshots.snapshot.storage.k8s.io", "v1", true;
    SnapshotContent: "VolumeSnapshotContent", "volumesnapshotcontents.snapshot.storage.k8s.io", "v1", false;
    GroupContent: "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io", "v1beta2", false;
    ReferenceGrant: "ReferenceGrant", "referencegrants.gateway.networking.k8s.io", "v1beta1", true;
    CsiNode: "CSINode", "csinodes.storage.k8s.io", "v1", false;
    VolumeAttachment: "VolumeAttachment", "volumeattachments.storage.k8s.io", "v1", false;
    Namespace: "Namespace", "namespaces", "v1", false;
    DeviceClass: "DeviceClass", "deviceclasses.resource.k8s.io", "v1", false;
}
