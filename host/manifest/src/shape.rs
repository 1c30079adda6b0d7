//! The fields that a kind has, and their types, from its OpenAPI schema.
//!
//! Decoding every object into a `k8s-openapi` type would check the same, but slowly and without lines.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    Any,
    Text,
    Boolean,
    Int32,
    Int64,
    Quantity,
    List(Box<Shape>),
    /// Any keys, such as labels.
    Map(Box<Shape>),
    Fields(Vec<(String, Shape)>),
}

impl Shape {
    /// `T` must not contain itself.
    pub fn of<T: JsonSchema>() -> Self {
        let mut generator = SchemaGenerator::default();
        Self::from_schema("", generator.subschema_for::<T>().as_value(), generator.definitions())
    }

    /// `name` is empty for a type that has none.
    fn from_schema(name: &str, schema: &Value, definitions: &Map<String, Value>) -> Self {
        let inner = |schema| Self::from_schema("", schema, definitions);
        if let Some(target) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            let name = target.rsplit('.').next().unwrap_or(target);
            return definitions.get(target).map_or(Self::Any, |schema| Self::from_schema(name, schema, definitions));
        }
        match (schema["type"].as_str(), schema["properties"].as_object(), schema.get("additionalProperties")) {
            _ if name == "Quantity" => Self::Quantity,
            (Some("string"), ..) => Self::Text,
            (Some("boolean"), ..) => Self::Boolean,
            (Some("integer"), ..) if schema["format"] == "int32" => Self::Int32,
            (Some("integer"), ..) => Self::Int64,
            (Some("array"), ..) => Self::list(inner(&schema["items"])),
            (_, Some(fields), _) => {
                let newer = NEWER_FIELDS.iter().filter(|(of, _)| *of == name).flat_map(|(_, fields)| *fields);
                let known = fields.iter().map(|(field, schema)| (field.as_str(), inner(schema)));
                Self::fields(known.chain(newer.map(|&field| (field, Self::Any))))
            }
            (_, _, Some(member)) => Self::Map(inner(member).into()),
            _ => Self::Any,
        }
    }

    pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Shape)>) -> Self {
        Self::Fields(fields.into_iter().map(|(name, shape)| (name.into(), shape)).collect())
    }

    pub fn list(item: Shape) -> Self {
        Self::List(item.into())
    }
}

/// The fields that Kubernetes 1.35 to 1.37 add, by struct. Their types are not checked.
const NEWER_FIELDS: [(&str, &[&str]); 24] = [
    ("CSIDriverSpec", &["preventPodSchedulingIfMissing", "serviceAccountTokenInSecrets"]),
    ("CSINode", &["status"]),
    ("ClusterTrustBundleProjection", &["user"]),
    ("ConfigMapVolumeSource", &["defaultUser"]),
    ("DownwardAPIVolumeFile", &["user"]),
    ("DownwardAPIVolumeSource", &["defaultUser"]),
    ("EmptyDirVolumeSource", &["mode"]),
    ("GRPCAction", &["mode"]),
    ("HTTPGetAction", &["protocol"]),
    ("JobSpec", &["scheduling"]),
    ("KeyToPath", &["user"]),
    ("NodeSpec", &["podPreemptionPolicy"]),
    ("NodeStatus", &["declaredFeatures"]),
    ("NodeSystemInfo", &["runningInUserNamespace"]),
    ("PersistentVolumeClaimStatus", &["healthStatus"]),
    ("PodCertificateProjection", &["user", "userAnnotations"]),
    ("PodSpec", &["evictionResponders", "schedulingGroup", "workloadRef"]),
    ("PodStatus", &["allocatedResources", "nodeAllocatableResourceClaimStatuses", "resources", "volumeHealth"]),
    ("ProjectedVolumeSource", &["defaultUser"]),
    ("ResourceHealth", &["message"]),
    ("SecretVolumeSource", &["defaultUser"]),
    ("ServiceAccountTokenProjection", &["user"]),
    ("VolumeMount", &["bindMountOptions"]),
    ("VolumeMountStatus", &["volumeStatus"]),
];
