//! The operator's configuration, which all of a guest's rules share.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Result, Rule, yaml};

/// A YAML or JSON mapping. A field that no rule takes is an error.
pub struct Config {
    fields: Map<String, Value>,
    taken: Vec<&'static str>,
}

impl Config {
    /// A top-level field, or the default if it is absent. As in [`crate::from_yaml`], numbers and booleans are strings.
    pub fn take<T: DeserializeOwned + Default>(&mut self, field: &'static str) -> Result<T> {
        if self.taken.contains(&field) {
            return Err(format!("two rules take the field `{field}`"));
        }
        self.taken.push(field);
        let Some(value) = self.fields.remove(field).filter(|value| !value.is_null()) else { return Ok(T::default()) };
        serde_path_to_error::deserialize(value).map_err(|error| locate(field, &error))
    }
}

fn locate(field: &str, error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    match error.path().to_string().as_str() {
        "." => format!("{field}: {}", error.inner()),
        path if path.starts_with('[') => format!("{field}{error}"),
        _ => format!("{field}.{error}"),
    }
}

pub(crate) fn configured<R: Rule>(text: &str) -> Result<R> {
    let configure = || {
        let fields = match yaml::document(text)? {
            Value::Null => Map::new(),
            Value::Object(fields) => fields,
            _ => return Err("expected a mapping".to_owned()),
        };
        let (mut rule, mut config) = (R::default(), Config { fields, taken: Vec::new() });
        rule.configure(&mut config)?;
        match config.fields.keys().next() {
            None => Ok(rule),
            Some(field) if config.taken.is_empty() => Err(format!("unknown field `{field}`, there are no fields")),
            Some(field) => Err(format!("unknown field `{field}`, expected one of `{}`", config.taken.join("`, `"))),
        }
    };
    configure().map_err(|fault| format!("bad configuration: {fault}"))
}
