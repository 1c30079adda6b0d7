//! Builds trees from a parser's values, and hands on each item of a list as soon as it is complete.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;

use crate::error::Problem;
use crate::limits;
use crate::tree::{Node, Step, Tree, Type, field_name};

/// A document, or an item of a list.
pub(crate) struct Item {
    pub tree: Tree,
    pub implied: Option<Arc<Implied>>,
}

/// What a typed list, such as a `PodList`, says of items that do not say it themselves.
pub(crate) struct Implied {
    pub api_version: String,
    pub kind: String,
}

impl Implied {
    pub fn by(list: Node) -> Option<Self> {
        // Support bundles hold lists as a client decoded them, with no kind anywhere.
        if list.get("kind").or(list.get("apiVersion")).is_none() && list.get("metadata").is_some() {
            return Some(Self { api_version: String::new(), kind: String::new() });
        }
        let kind = list.text_of("kind").strip_suffix("List").filter(|kind| !kind.is_empty())?;
        let api_version = list.text_of("apiVersion");
        let is_plausible = kind.len().max(api_version.len()) <= limits::NAME_BYTES;
        is_plausible.then(|| Self { api_version: api_version.into(), kind: kind.into() })
    }
}

/// How much of the limits has been used, over all files.
#[derive(Default)]
pub(crate) struct Usage {
    pub objects: Cell<usize>,
    /// Text read since an object last ended.
    pub object_bytes: Cell<usize>,
}

pub(crate) struct Splitter<'a> {
    emit: &'a mut dyn FnMut(Item) -> Result<(), Problem>,
    usage: &'a Usage,
    tree: Tree,
    /// The mappings and lists that have not ended, outermost first.
    open: Vec<Open>,
    /// Set while the items of a list are being read.
    list: Option<List>,
    /// In a list whose kind comes last, the items from the first one that does not state its own.
    held: Vec<Tree>,
}

struct Open {
    position: usize,
    mapping: bool,
    children: usize,
}

/// The document round the items, put aside.
struct List {
    tree: Tree,
    open: Vec<Open>,
    implied: Option<Arc<Implied>>,
}

impl<'a> Splitter<'a> {
    pub fn new(usage: &'a Usage, emit: &'a mut dyn FnMut(Item) -> Result<(), Problem>) -> Self {
        Self { emit, usage, tree: Tree::default(), open: Vec::new(), list: None, held: Vec::new() }
    }

    #[inline]
    pub fn scalar(&mut self, of: Type, text: &str, line: u32) -> Result<(), Problem> {
        self.push(of, text, line)?;
        if self.open.is_empty() { self.end_tree() } else { Ok(()) }
    }

    /// Starts a mapping or a list.
    pub fn open(&mut self, of: Type, line: u32) -> Result<(), Problem> {
        if self.open.last().is_some_and(|parent| parent.mapping && parent.children % 2 == 0) {
            return Err(self.problem(line, "a key must be text; if this is a template, render it first"));
        }
        if self.open.len() >= limits::DEPTH {
            return Err(Problem::new(line, "", limits::too_deep()));
        }
        let holds_items = of == Type::List && self.list.is_none() && self.is_at_items();
        let position = self.push(of, "", line)?;
        self.open.push(Open { position, mapping: of == Type::Mapping, children: 0 });
        if holds_items {
            let implied = Implied::by(self.tree.root()).filter(|implied| !implied.api_version.is_empty());
            let (tree, open) = (mem::take(&mut self.tree), mem::take(&mut self.open));
            self.list = Some(List { tree, open, implied: implied.map(Arc::new) });
        }
        Ok(())
    }

    /// Ends the innermost mapping or list.
    pub fn close(&mut self) -> Result<(), Problem> {
        if self.open.is_empty()
            && let Some(list) = self.list.take()
        {
            (self.tree, self.open) = (list.tree, list.open);
        }
        let Some(closed) = self.open.pop() else { return Ok(()) };
        self.tree.close(closed.position);
        if self.open.is_empty() { self.end_tree() } else { Ok(()) }
    }

    /// A problem in the field that is being read.
    pub fn problem(&self, line: u32, cause: impl Into<String>) -> Problem {
        let steps = self.open.iter().enumerate().filter_map(|(depth, open)| {
            // An outer level has already counted the child that is being read.
            let current = open.children - usize::from(depth + 1 < self.open.len());
            match open.mapping {
                true if current % 2 == 0 => None,
                true => Some(Step::Key(self.tree.node(open.position).children().nth(current - 1)?.text())),
                false => Some(Step::Index(current)),
            }
        });
        Problem::new(line, field_name(steps), cause)
    }

    /// Takes back the last scalars of the innermost mapping or list.
    pub fn forget_scalars(&mut self, count: usize) {
        if let Some(parent) = self.open.last_mut() {
            parent.children -= count;
            self.tree.truncate(self.tree.values() - count);
        }
    }

    /// YAML that opens what is open here, and closes an inner list if `has_closed`; and how many events that makes.
    pub fn yaml_prefix(&self, has_closed: bool) -> (String, usize) {
        let mut events = Vec::new();
        for open in self.list.iter().flat_map(|list| &list.open).chain(&self.open) {
            events.extend(if open.mapping { &["{", "key: "][..] } else { &["["] });
        }
        match events.last() {
            Some(_) if has_closed => events.extend(["[", "]"]),
            Some(&"key: ") => drop(events.pop()),
            _ => {}
        }
        (events.concat(), events.len())
    }

    /// Whether the next value is a whole document, or a document's `items`.
    fn is_at_items(&self) -> bool {
        match self.open[..] {
            [] => true,
            [Open { mapping: true, .. }] => self.tree.node(self.tree.values() - 1).text() == "items",
            _ => false,
        }
    }

    #[inline]
    fn push(&mut self, of: Type, text: &str, line: u32) -> Result<usize, Problem> {
        if self.tree.values() >= limits::OBJECT_VALUES || self.tree.bytes() + text.len() > limits::OBJECT_BYTES {
            return Err(self.too_large(line));
        }
        if let Some(parent) = self.open.last_mut() {
            parent.children += 1;
        }
        Ok(self.tree.push(of, text, line))
    }

    #[cold]
    fn too_large(&self, line: u32) -> Problem {
        if self.tree.values() < limits::OBJECT_VALUES {
            return self.problem(line, limits::object_too_large());
        }
        self.problem(line, format!("this object has more than the limit of {} values", limits::OBJECT_VALUES))
    }

    fn end_tree(&mut self) -> Result<(), Problem> {
        let tree = self.tree.take();
        let root = tree.root();
        self.usage.object_bytes.set(0);
        self.usage.objects.update(|objects| objects + 1);
        if self.usage.objects.get() > limits::OBJECTS {
            let cause = format!("the input has more than the limit of {} objects", limits::OBJECTS);
            return Err(Problem::new(root.line(), "", cause));
        }
        let Some(list) = &self.list else { return self.end_document(tree) };
        let lacks = |key| root.text_of(key).is_empty();
        if list.implied.is_none() && (!self.held.is_empty() || lacks("kind") || lacks("apiVersion")) {
            self.held.push(tree);
            return Ok(());
        }
        (self.emit)(Item { tree, implied: list.implied.clone() })
    }

    fn end_document(&mut self, document: Tree) -> Result<(), Problem> {
        let held = mem::take(&mut self.held);
        // Otherwise `items` was a field like any other, in a kind that is not a list.
        if is_list(document.root()) {
            let implied = Implied::by(document.root()).map(Arc::new);
            for tree in held {
                (self.emit)(Item { tree, implied: implied.clone() })?;
            }
        }
        (self.emit)(Item { tree: document, implied: None })
    }
}

/// Whether this is a list of objects: a bare one, or `items` in a mapping whose kind allows that.
pub(crate) fn is_list(node: Node) -> bool {
    let kind = node.text_of("kind");
    node.of() == Type::List || (node.get("items").is_some() && (kind.is_empty() || kind.ends_with("List")))
}
