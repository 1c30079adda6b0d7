//! Look-ups of objects whose shape only a row knows, and of annotations that may be bad.

use berth_model::{excerpt, qualified_name};
use berth_sdk::{Cluster, Object, Result};
use serde_json::Value;

pub trait Lookups {
    /// Sorted by namespace and name, so that every host gives the same decision.
    fn find_any(&self, resource: &str, index: &str, key: &str) -> Result<Vec<Value>>;

    fn warn_of(&mut self, object: &str, key: &str, fault: &str);

    /// An annotation's value. A bad one counts as absent and leaves a warning.
    fn annotation<T, E: ToString>(
        &mut self,
        object: &impl Object,
        key: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Option<T> {
        let parsed = parse(object.metadata().annotations.get(key)?);
        parsed.map_err(|fault| self.warn_of(&name_of(object), key, &fault.to_string())).ok()
    }
}

impl Lookups for Cluster<'_> {
    fn find_any(&self, resource: &str, index: &str, key: &str) -> Result<Vec<Value>> {
        let mut found = self.find_in(resource, index, &[key])?.collect::<Result<Vec<Value>>>()?;
        found.sort_by_cached_key(|object| qualified_name(identity(object).0, identity(object).1));
        Ok(found)
    }

    fn warn_of(&mut self, object: &str, key: &str, fault: &str) {
        self.warn(format!("{object}: ignoring {key}: {}", excerpt(fault, 200)));
    }
}

/// Empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object's namespace and name.
pub fn identity(object: &Value) -> (&str, &str) {
    (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// Such as `VolumeSnapshot default/nightly`.
pub fn describe<T: Object>(namespace: &str, name: &str) -> String {
    format!("{} {}", T::KIND, qualified_name(namespace, name))
}

fn name_of<T: Object>(object: &T) -> String {
    describe::<T>(&object.metadata().namespace, &object.metadata().name)
}
