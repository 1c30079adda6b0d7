//! One object: its JSON for the guest, and its decoded fields for the host.

use berth_model::{Metadata, qualified_name};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::kind::{Body, Kind, Typed};

#[derive(Debug)]
pub struct Object {
    pub(crate) body: Body,
    json: Box<str>,
}

/// A field whose value is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct ObjectError {
    /// Such as `spec.containers[0].resources.requests.cpu`.
    pub field: String,
    pub cause: String,
}

impl Object {
    /// Decodes an object as the API server would serve it: nothing is defaulted here.
    pub fn parse(kind: &Kind, json: impl Into<Box<str>>) -> Result<Self, ObjectError> {
        let json = json.into();
        let body = Body::decode(kind, &json)?;
        if body.metadata().name.is_empty() {
            return Err(ObjectError { field: "metadata.name".into(), cause: format!("a {} needs a name", kind.name) });
        }
        Ok(Self { body, json })
    }

    /// A copy with its JSON changed.
    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Result<Self, ObjectError> {
        let mut value = self.to_value();
        edit(&mut value);
        Self::parse(self.kind(), value.to_string())
    }

    /// Keeps the decoded fields and swaps the text, so that a host can hold less of either.
    #[must_use]
    pub fn with_json(self, json: impl Into<Box<str>>) -> Self {
        Self { body: self.body, json: json.into() }
    }

    pub fn kind(&self) -> &Kind {
        self.body.kind()
    }

    pub fn metadata(&self) -> &Metadata {
        self.body.metadata()
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// Null only if the JSON nests deeper than `serde_json` follows.
    pub fn to_value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Only the fields that hosts decode.
    pub fn decoded_fields(&self) -> Value {
        self.body.to_value()
    }

    pub fn as_typed<T: Typed>(&self) -> Option<&T> {
        T::of(self)
    }
}

impl std::fmt::Display for Object {
    /// Such as `Pod default/app`.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Metadata { namespace, name, .. } = self.metadata();
        write!(formatter, "{} {}", self.kind().name, qualified_name(namespace, name))
    }
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, ObjectError> {
    // Tracking the path is slow, so it is done only on the second pass of a failure.
    serde_json::from_str(json).map_err(|error| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let field = tracked.err().map(|tracked| tracked.path().to_string()).unwrap_or_default();
        let position = format!(" at line {} column {}", error.line(), error.column());
        ObjectError { field, cause: error.to_string().trim_end_matches(&position).to_owned() }
    })
}

/// What a pod that was made from a workload's template stands for.
#[derive(Clone, Debug)]
pub struct StandIn {
    /// Such as `Deployment default/web`.
    pub workload: String,
    /// How many equal pods must run at once, this one included.
    pub replicas: usize,
    /// Whether the workload's earlier pods stop before this one starts.
    pub recreates: bool,
}
