//! The fields that a kind has, and their types.
//!
//! Decoding every object into a `k8s-openapi` type would check the same, but slowly and without lines. So each type is
//! decoded once, from a deserializer that takes note of what it is asked for.

use serde::de::value::{Error, StrDeserializer, UnitDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Shape {
    #[default]
    Any,
    Text,
    Boolean,
    Int32,
    Int64,
    Quantity,
    List(Box<Shape>),
    /// Any keys, such as labels.
    Map(Box<Shape>),
    /// Sorted by name.
    Fields(Vec<(&'static str, Shape)>),
}

impl Shape {
    /// `T` must not contain itself.
    pub fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::Any;
        T::deserialize(Probe(&mut shape)).map_or(Self::Any, |_| shape)
    }

    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Shape)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_by_key(|(name, _)| *name);
        Self::Fields(fields)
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
    ("PodSpec", &["evictionResponders", "schedulingGroup"]),
    ("PodStatus", &["allocatedResources", "nodeAllocatableResourceClaimStatuses", "resources", "volumeHealth"]),
    ("ProjectedVolumeSource", &["defaultUser"]),
    ("ResourceHealth", &["message"]),
    ("SecretVolumeSource", &["defaultUser"]),
    ("ServiceAccountTokenProjection", &["user"]),
    ("VolumeMount", &["bindMountOptions"]),
    ("VolumeMountStatus", &["volumeStatus"]),
];

struct Probe<'a>(&'a mut Shape);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    /// Only `IntOrString` asks for this.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.0 = Shape::Boolean;
        visitor.visit_bool(false)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.0 = Shape::Int32;
        visitor.visit_i32(0)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.0 = Shape::Int64;
        visitor.visit_i64(0)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        *self.0 = Shape::Text;
        visitor.visit_str("")
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        match name {
            "Quantity" => {
                *self.0 = Shape::Quantity;
                visitor.visit_str("0")
            }
            "Time" | "MicroTime" => {
                *self.0 = Shape::Text;
                visitor.visit_newtype_struct(StrDeserializer::new("1970-01-01T00:00:00Z"))
            }
            _ => visitor.visit_newtype_struct(UnitDeserializer::new()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut item = Shape::Any;
        let value = visitor.visit_seq(OneItem(Some(&mut item)))?;
        *self.0 = Shape::list(item);
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut members = Members { keys: vec![""], found: Vec::new() };
        let value = visitor.visit_map(&mut members)?;
        *self.0 = Shape::Map(members.found.pop().unwrap_or_default().1.into());
        Ok(value)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // A resource refuses any value for these two but its own, so they are not offered.
        let (fixed, keys): (Vec<_>, _) = fields.iter().partition(|&&field| matches!(field, "apiVersion" | "kind"));
        let mut members = Members { keys, found: fixed.into_iter().map(|field| (field, Shape::Text)).collect() };
        let value = visitor.visit_map(&mut members)?;
        let newer = NEWER_FIELDS.iter().filter(|(of, _)| *of == name).flat_map(|(_, fields)| *fields);
        *self.0 = Shape::fields(members.found.into_iter().chain(newer.map(|&field| (field, Shape::Any))));
        Ok(value)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct enum
        identifier ignored_any
    }
}

struct OneItem<'a>(Option<&'a mut Shape>);

impl<'de> SeqAccess<'de> for OneItem<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.take().map(|shape| seed.deserialize(Probe(shape))).transpose()
    }
}

struct Members {
    /// Those still to be offered.
    keys: Vec<&'static str>,
    found: Vec<(&'static str, Shape)>,
}

impl<'de> MapAccess<'de> for Members {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.keys.last().map(|key| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let mut shape = Shape::Any;
        let value = seed.deserialize(Probe(&mut shape))?;
        self.found.extend(self.keys.pop().map(|key| (key, shape)));
        Ok(value)
    }
}
