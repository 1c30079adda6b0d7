//! Checks an object against the shape of its kind, and writes it as compact JSON with sorted keys.

use berth_model::{Quantity, excerpt};

use crate::error::Problem;
use crate::mistake::{mismatch, nearest};
use crate::recognise::Identity;
use crate::schema::{METADATA, shape_of};
use crate::shape::Shape;
use crate::tree::{Entry, Node, Step, Type, field_name};

/// Told of each thing that deserves a warning: a key that is the same for others like it, and its description.
pub(crate) type OnWarning<'a> = &'a mut dyn FnMut(String, &dyn Fn() -> Problem);

/// Appends the object to `json`, under the given identity and without its `managedFields`.
pub(crate) fn write_object(
    root: Node,
    identity: &Identity,
    json: &mut Vec<u8>,
    on_warning: OnWarning,
) -> Result<(), Problem> {
    let mut writer = Writer { json, path: Vec::with_capacity(16), on_warning };
    writer.json.push(b'{');
    writer.text_entry("apiVersion", &identity.kind.api_version());
    writer.text_entry("kind", &identity.kind.name);
    writer.key("metadata");
    writer.metadata(root.get("metadata"), identity)?;
    writer.entries(root, shape_of(identity.kind), &["apiVersion", "kind", "metadata"])?;
    writer.json.push(b'}');
    Ok(())
}

struct Writer<'a, 'tree> {
    json: &'a mut Vec<u8>,
    path: Vec<Step<'tree>>,
    on_warning: OnWarning<'a>,
}

impl<'tree> Writer<'_, 'tree> {
    fn metadata(&mut self, metadata: Option<Node<'tree>>, identity: &Identity) -> Result<(), Problem> {
        self.json.push(b'{');
        self.path.push(Step::Key("metadata"));
        self.text_entry("name", &identity.name);
        if !identity.namespace.is_empty() {
            self.text_entry("namespace", identity.namespace);
        }
        if let Some(metadata) = metadata {
            // These two are written already, but their types still need checking.
            let length = self.json.len();
            for key in ["name", "namespace"] {
                metadata.get(key).map_or(Ok(()), |value| self.step(Step::Key(key), value, &Shape::Text))?;
            }
            self.json.truncate(length);
            self.entries(metadata, &METADATA, &["name", "namespace", "managedFields"])?;
        }
        self.path.pop();
        self.json.push(b'}');
        Ok(())
    }

    fn step(&mut self, step: Step<'tree>, node: Node<'tree>, shape: &Shape) -> Result<(), Problem> {
        self.path.push(step);
        self.value(node, shape)?;
        self.path.pop();
        Ok(())
    }

    fn value(&mut self, node: Node<'tree>, shape: &Shape) -> Result<(), Problem> {
        match (node.of(), shape) {
            (Type::Text | Type::Merge, Shape::Text | Shape::Any) => self.text(node.text()),
            (Type::Mapping, Shape::Fields(_) | Shape::Map(_) | Shape::Any) => {
                self.json.push(b'{');
                self.entries(node, shape, &[])?;
                self.json.push(b'}');
            }
            (Type::List, Shape::List(item)) => self.items(node, item)?,
            (Type::List, Shape::Any) => self.items(node, shape)?,
            (Type::Null, _) => self.json.extend_from_slice(zero_value(shape).as_bytes()),
            (Type::Unquoted, Shape::Text) => {
                let text = excerpt(node.text(), 40);
                let cause = || format!("read as the text \"{text}\", but kubectl needs it in quotes");
                self.warn("unquoted", node.line(), cause);
                self.text(node.text());
            }
            (Type::Text | Type::Literal | Type::Unquoted, Shape::Quantity) => {
                let literal = node.literal().filter(|literal| !is_boolean(literal));
                let text = literal.as_deref().unwrap_or(node.text().trim());
                text.parse::<Quantity>().map_err(|error| self.problem(node.line(), error.to_string()))?;
                self.text(text);
            }
            _ => self.literal(node, shape).ok_or_else(|| self.problem(node.line(), mismatch(node, shape)))?,
        }
        Ok(())
    }

    fn literal(&mut self, node: Node, shape: &Shape) -> Option<()> {
        let literal = node.literal()?;
        let written = match shape {
            Shape::Any => literal,
            Shape::Boolean if is_boolean(&literal) => literal,
            Shape::Int32 => i32::try_from(whole_number(&literal)?).ok()?.to_string().into(),
            Shape::Int64 => whole_number(&literal)?.to_string().into(),
            _ => return None,
        };
        self.json.extend_from_slice(written.as_bytes());
        Some(())
    }

    fn items(&mut self, list: Node<'tree>, shape: &Shape) -> Result<(), Problem> {
        self.json.push(b'[');
        for (index, item) in list.children().enumerate() {
            if index > 0 {
                self.json.push(b',');
            }
            self.step(Step::Index(index), item, shape)?;
        }
        self.json.push(b']');
        Ok(())
    }

    fn entries(&mut self, mapping: Node<'tree>, shape: &Shape, left_out: &[&str]) -> Result<(), Problem> {
        let mut entries = mapping.entries();
        if !entries.is_sorted_by(|a, b| a.key < b.key) {
            self.sort_and_drop_repeats(&mut entries);
        }
        for Entry { key, line, value, .. } in entries.into_iter().filter(|entry| !left_out.contains(&entry.key)) {
            self.path.push(Step::Key(key));
            // `serde_json` gives such keys a meaning of its own, so the object could not be read back.
            if key.starts_with("$serde_json::") {
                return Err(self.problem(line, "this key is not allowed".into()));
            }
            let member = match shape {
                Shape::Fields(fields) => self.field(fields, key, line),
                Shape::Map(member) => member,
                _ => &Shape::Any,
            };
            // A null field is an absent one, but a null label is an empty one.
            if value.of() != Type::Null || !matches!(shape, Shape::Fields(_)) {
                self.key(key);
                self.value(value, member)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    /// An unknown field is kept, since a newer guest may read it.
    fn field<'s>(&mut self, fields: &'s [(String, Shape)], key: &str, line: u32) -> &'s Shape {
        if let Some((_, shape)) = fields.iter().find(|(name, _)| name == key) {
            return shape;
        }
        self.warn("unknown", line, || match nearest(fields.iter().map(|(name, _)| name.as_str()), key) {
            Some(name) => format!("unknown field; did you mean {name}?"),
            None => "unknown field".into(),
        });
        &Shape::Any
    }

    fn sort_and_drop_repeats(&mut self, entries: &mut Vec<Entry<'tree>>) {
        entries.sort_by_key(|entry| entry.key);
        entries.dedup_by(|later, earlier| {
            let repeated = later.key == earlier.key;
            if repeated {
                if !earlier.merged {
                    self.path.push(Step::Key(later.key));
                    self.warn("repeated", later.line, || format!("overrides the same key on line {}", earlier.line));
                    self.path.pop();
                }
                *earlier = *later;
            }
            repeated
        });
    }

    fn text_entry(&mut self, key: &str, text: &str) {
        self.key(key);
        self.text(text);
    }

    fn key(&mut self, key: &str) {
        if self.json.last() != Some(&b'{') {
            self.json.push(b',');
        }
        self.text(key);
        self.json.push(b':');
    }

    fn text(&mut self, text: &str) {
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut *self.json, text);
    }

    fn warn(&mut self, topic: &str, line: u32, cause: impl Fn() -> String) {
        let keys = self.path.iter().copied().filter(|step| matches!(step, Step::Key(_)));
        let describe = || Problem::new(line, field_name(self.path.iter().copied()), cause());
        (self.on_warning)(format!("{topic} {}", field_name(keys)), &describe);
    }

    fn problem(&self, line: u32, cause: String) -> Problem {
        Problem::new(line, field_name(self.path.iter().copied()), cause)
    }
}

/// What Go makes of a null in a list or a map.
fn zero_value(shape: &Shape) -> &'static str {
    match shape {
        Shape::Any => "null",
        Shape::Text => "\"\"",
        Shape::Boolean => "false",
        Shape::Int32 | Shape::Int64 => "0",
        Shape::Quantity => "\"0\"",
        Shape::List(_) => "[]",
        Shape::Map(_) | Shape::Fields(_) => "{}",
    }
}

fn is_boolean(literal: &str) -> bool {
    matches!(literal, "true" | "false")
}

/// `3.0` and `1e3` count, as they do once kubectl has been through them.
fn whole_number(literal: &str) -> Option<i64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    literal.parse().ok().or_else(|| literal.parse().ok().filter(is_whole).map(|number| number as i64))
}
