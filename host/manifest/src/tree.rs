//! One object as it was written, with the line of every value. JSON and YAML both end up as this.

use std::borrow::Cow;

use crate::scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null,
    Text,
    /// A JSON number or boolean.
    Literal,
    /// A YAML number or boolean, as it was spelled. Its author may have meant text.
    Unquoted,
    /// YAML's `<<`.
    Merge,
    Mapping,
    List,
}

/// Two flat buffers, since a large dump has tens of millions of values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    /// In the order of the document. A mapping is followed by its keys and values, in turn.
    slots: Vec<Slot>,
    text: String,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    of: Type,
    line: u32,
    text_start: u32,
    text_end: u32,
    /// The slot after this value and all that is in it. `OPEN` until that is known.
    next: u32,
}

const OPEN: u32 = u32::MAX;

impl Tree {
    /// The limits on an object's size keep every position within 32 bits.
    #[inline]
    pub fn push(&mut self, of: Type, text: &str, line: u32) -> usize {
        let (position, text_start) = (self.slots.len(), self.text.len() as u32);
        self.text.push_str(text);
        let next = if matches!(of, Type::Mapping | Type::List) { OPEN } else { position as u32 + 1 };
        self.slots.push(Slot { of, line, text_start, text_end: self.text.len() as u32, next });
        position
    }

    pub fn close(&mut self, position: usize) {
        self.slots[position].next = self.slots.len() as u32;
    }

    pub fn truncate(&mut self, values: usize) {
        self.slots.truncate(values);
    }

    /// Moves the content out, and keeps the buffers for the next object.
    pub fn take(&mut self) -> Self {
        let taken = self.clone();
        self.slots.clear();
        self.text.clear();
        taken
    }

    pub fn values(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The tree must not be empty.
    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }

    pub fn node(&self, position: usize) -> Node<'_> {
        Node { tree: self, position }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree,
    position: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: &'a str,
    pub line: u32,
    pub value: Node<'a>,
    /// Brought in by `<<`, and so meant to be overridden.
    pub merged: bool,
}

impl<'a> Node<'a> {
    fn slot(self) -> &'a Slot {
        &self.tree.slots[self.position]
    }

    pub fn of(self) -> Type {
        self.slot().of
    }

    pub fn line(self) -> u32 {
        self.slot().line
    }

    /// Empty for a null, a mapping or a list.
    pub fn text(self) -> &'a str {
        &self.tree.text[self.slot().text_start as usize..self.slot().text_end as usize]
    }

    /// A number or a boolean, spelled as JSON.
    pub fn literal(self) -> Option<Cow<'a, str>> {
        match self.of() {
            Type::Literal => Some(self.text().into()),
            Type::Unquoted => scalar::literal(self.text()),
            _ => None,
        }
    }

    /// A list's items, or a mapping's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        let end = self.tree.slots.len().min(self.slot().next as usize);
        let at = move |position: usize| (position < end).then(|| self.tree.node(position));
        std::iter::successors(at(self.position + 1), move |child| at(child.slot().next as usize))
    }

    /// A mapping's entries, those merged in too. As in kubectl, the last of equal keys is the one that counts.
    pub fn entries(self) -> Vec<Entry<'a>> {
        let mut entries = Vec::with_capacity(12);
        self.for_each_entry(false, &mut |entry| entries.push(entry));
        entries
    }

    fn for_each_entry(self, merged: bool, visit: &mut impl FnMut(Entry<'a>)) {
        if self.of() != Type::Mapping {
            return;
        }
        let mut children = self.children();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            match (key.of(), value.of()) {
                (Type::Merge, Type::Mapping) => value.for_each_entry(true, visit),
                (Type::Merge, Type::List) if value.children().all(|item| item.of() == Type::Mapping) => {
                    // Of several merged mappings, the first wins.
                    for mapping in value.children().collect::<Vec<_>>().into_iter().rev() {
                        mapping.for_each_entry(true, visit);
                    }
                }
                _ => visit(Entry { key: key.text(), line: key.line(), value, merged }),
            }
        }
    }

    pub fn get(self, key: &str) -> Option<Node<'a>> {
        let mut found = None;
        self.for_each_entry(false, &mut |entry| {
            if entry.key == key {
                found = Some(entry.value);
            }
        });
        found
    }

    /// Empty if there is no such key.
    pub fn text_of(self, key: &str) -> &'a str {
        self.get(key).map_or("", Node::text)
    }

    /// The line of a field such as `spec.volumes[0].name`, or of as much of that path as exists.
    pub fn line_of(self, field: &str) -> u32 {
        let field = field.trim_start_matches('.');
        let item = || {
            let (index, rest) = field.strip_prefix('[')?.split_once(']')?;
            Some((self.children().nth(index.parse().ok()?)?, rest))
        };
        // Keys may hold dots, so the path cannot simply be split.
        let entry = || {
            let steps =
                self.entries().into_iter().filter_map(|entry| Some((entry.value, field.strip_prefix(entry.key)?)));
            steps
                .rev()
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|step| step.1.len())
        };
        item().or_else(entry).map_or(self.line(), |(child, rest)| child.line_of(rest))
    }
}

/// One step of the way to a field.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Enough for any valid label's key. A longer one would make each warning beneath it slow.
const KEY_SHOWN: usize = 320;

/// Such as `spec.volumes[0].name`.
pub(crate) fn field_name<'a>(steps: impl IntoIterator<Item = Step<'a>>) -> String {
    let mut name = String::new();
    for step in steps {
        match step {
            Step::Key(key) => {
                name.extend([if name.is_empty() { "" } else { "." }, &key[..key.floor_char_boundary(KEY_SHOWN)]])
            }
            Step::Index(index) => name.push_str(&format!("[{index}]")),
        }
    }
    name
}
