//! Reads the small YAML or JSON documents that people write for a guest.
//!
//! This builds on the parser under `serde-saphyr`, which itself would double the guest's size.

use std::collections::BTreeMap;

use granit_parser::{Event, Parser, ScalarStyle, ScanError};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 16;
/// In bytes, with aliases expanded.
const MAX_SIZE: usize = 256 << 10;

/// Reads a small YAML or JSON document, such as an annotation's value. An empty one gives the default.
///
/// Every scalar but a null stays the string that was written, so that `1.10` and `yes` match those very annotations.
pub fn from_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, String> {
    match document(text)? {
        Value::Null => Ok(T::default()),
        document => serde_path_to_error::deserialize(document).map_err(|error| error.to_string()),
    }
}

/// Not generic, so that a guest holds one copy of the parser.
pub(crate) fn document(text: &str) -> Result<Value, String> {
    let mut events = Parser::new_from_str(text.trim_start_matches('\u{feff}'))
        .map(|event| event.map(|(event, span)| (event, span.start.line())));
    let mut tree = Tree { events: &mut events, anchors: BTreeMap::new(), size: 0, line: 1 };
    let mut document = Value::Null;
    while let Some(value) = tree.value(0)? {
        if !document.is_null() && !value.is_null() {
            return Err(tree.fault("expected one document only"));
        }
        if !value.is_null() {
            document = value;
        }
    }
    Ok(document)
}

struct Tree<'a, 'text> {
    events: &'a mut dyn Iterator<Item = Result<(Event<'text>, usize), ScanError>>,
    /// Each with its size.
    anchors: BTreeMap<usize, (Value, usize)>,
    size: usize,
    line: usize,
}

impl Tree<'_, '_> {
    /// `None` at the end of the enclosing list, mapping or stream.
    fn value(&mut self, depth: usize) -> Result<Option<Value>, String> {
        if depth > MAX_DEPTH {
            return Err(self.fault("it nests too deeply"));
        }
        let size_before = self.size;
        let (value, anchor) = loop {
            let Some(event) = self.events.next() else { return Ok(None) };
            let (event, line) = event.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
            self.line = line;
            break match event {
                Event::Scalar { value, style, anchor_id, .. } => {
                    self.spend(value.len())?;
                    let is_null = matches!(style, ScalarStyle::Plain { .. }) && matches!(&*value, "" | "~" | "null");
                    (if is_null { Value::Null } else { value.into() }, anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let found = self.anchors.get(&anchor_id).cloned();
                    let (value, size) = found.ok_or_else(|| self.fault("an alias is inside its own anchor"))?;
                    self.spend(size)?;
                    (value, 0)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
        };
        self.spend(size_of::<Value>())?;
        if anchor != 0 {
            if depth_of(&value) > MAX_DEPTH {
                return Err(self.fault("it nests too deeply"));
            }
            self.anchors.insert(anchor, (value.clone(), self.size - size_before));
        }
        Ok(Some(value))
    }

    fn list(&mut self, depth: usize) -> Result<Value, String> {
        std::iter::from_fn(|| self.value(depth).transpose()).collect::<Result<Vec<_>, _>>().map(Value::Array)
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, String> {
        let mut entries = Map::new();
        while let Some(key) = self.value(depth)? {
            let Value::String(key) = key else { return Err(self.fault("a key is not text")) };
            if entries.contains_key(&key) {
                return Err(self.fault(&format!("the key {key} appears twice")));
            }
            entries.insert(key, self.value(depth)?.unwrap_or_default());
        }
        Ok(Value::Object(entries))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.size += bytes;
        if self.size > MAX_SIZE { Err(self.fault("it is too large")) } else { Ok(()) }
    }

    fn fault(&self, cause: &str) -> String {
        format!("line {}: {cause}", self.line)
    }
}

/// Aliases can stack values deeper than the text nests.
fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keeps_scalars_as_text_and_follows_aliases() {
        let parsed: Value = from_yaml("\u{feff}---\r\na: &x [1.10, yes, 'null', ~]\r\nb: *x\r\n---\r\n").unwrap();
        assert_eq!(parsed, json!({"a": ["1.10", "yes", "null", null], "b": ["1.10", "yes", "null", null]}));
    }

    #[test]
    fn refuses_what_is_ambiguous_or_unbounded() {
        let doubling: String = (1..40).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        let stacking: String = (1..40).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for (text, fault) in [
            ("a: 1\na: 2".to_owned(), "line 2: the key a appears twice"),
            ("a: 1\n---\nb: 2".to_owned(), "one document only"),
            ("a: 1\nb: [".to_owned(), "line 2"),
            ("[a]: 1".to_owned(), "a key is not text"),
            ("&a [*a]".to_owned(), "inside its own anchor"),
            ("- ".repeat(5_000), "nests too deeply"),
            (format!("k: &a0 x\n{stacking}"), "nests too deeply"),
            (format!("k: &a0 x\n{doubling}"), "too large"),
        ] {
            let error = from_yaml::<Value>(&text).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }
}
