//! The objects read so far, on top of the cluster that they are meant for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Object, ObjectError, Typed};
use berth_model::{Claim, Pod, printable, qualified_name};
use serde_json::Value;

use crate::check;
use crate::error::{Origin, Problem};
use crate::mistake::mismatch;
use crate::recognise::{Document, Identity, Unjudged, recognise};
use crate::shape::Shape;
use crate::split::{Implied, Item};
use crate::template::check_templates;
use crate::tree::{Node, Type};
use crate::warnings::Warnings;
use crate::{Error, Options, limits, workload};

pub(crate) struct Batch<'a> {
    pub cluster: &'a Cluster,
    pub warnings: Warnings,
    /// In the order of the input, with the workloads among them.
    pub objects: Vec<(Object, Origin)>,
    unjudged: Vec<(Unjudged, Origin)>,
    positions: HashMap<String, usize>,
    pub kinds: Arc<[&'a Kind]>,
    namespace: &'a str,
    replaces: bool,
    generated_names: usize,
    generated_bytes: usize,
    /// Reused for each object's JSON.
    buffer: Vec<u8>,
}

impl<'a> Batch<'a> {
    pub fn new(cluster: &'a Cluster, Options { namespace, replaces, .. }: &'a Options) -> Self {
        Self {
            cluster,
            warnings: Warnings::default(),
            objects: Vec::new(),
            unjudged: Vec::new(),
            positions: HashMap::new(),
            kinds: cluster.kinds().iter().chain(&workload::KINDS).collect(),
            namespace: if namespace.is_empty() { "default" } else { namespace },
            replaces: *replaces,
            generated_names: 0,
            generated_bytes: 0,
            buffer: Vec::new(),
        }
    }

    pub fn receive(&mut self, file: &Arc<str>, item: &Item) -> Result<(), Error> {
        self.receive_node(file, item.tree.root(), item.implied.as_deref())
    }

    /// Looks in the input first, then in the cluster.
    pub fn find(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Object> {
        match self.positions.get(&key(kind, namespace, name)) {
            Some(&position) => Some(&self.objects[position].0),
            None if self.replaces && [Pod::KIND, Claim::KIND].contains(&kind) => None,
            None => self.cluster.object(&kind.resource, namespace, name).map(Arc::as_ref),
        }
    }

    /// The objects of this kind that the input itself has.
    pub fn all<T: Typed>(&self) -> impl Iterator<Item = &T> {
        self.objects.iter().filter_map(|(object, _)| object.as_typed())
    }

    /// Adds what a controller would make from a template in `parent`, unless something has that name already.
    pub fn generate(&mut self, kind: &Kind, value: &Value, parent: &str, origin: &Origin) -> Result<(), Error> {
        let object = Object::parse(kind, value.to_string()).map_err(|error| origin.error(parent, error))?;
        self.generated_bytes += object.json().len();
        if self.generated_bytes > limits::GENERATED_BYTES {
            let limit = limits::GENERATED_BYTES >> 20;
            return Err(
                origin.error(parent, format_args!("templates make more than the limit of {limit} MiB of objects"))
            );
        }
        if self.find(kind, &object.metadata().namespace, &object.metadata().name).is_none() {
            self.insert(object, origin.clone());
        }
        Ok(())
    }

    /// Warns of the objects whose pods are unknown, and names them. One from a server has its pods, if any were dumped.
    pub fn name_unjudged(&mut self) -> Vec<String> {
        let mut unjudged = std::mem::take(&mut self.unjudged);
        if unjudged.iter().any(|(object, _)| object.from_server) {
            let dumped = self.all::<Pod>().filter(|pod| pod.metadata.is_from_server());
            let namespaces: HashSet<_> = dumped.map(|pod| &pod.metadata.namespace).collect();
            unjudged.retain(|(object, _)| !(object.from_server && namespaces.contains(&object.namespace)));
        }
        let name = |(Unjudged { kind, namespace, name, .. }, origin): (Unjudged, Origin)| {
            let object = printable(&format!("{kind} {}", qualified_name(&namespace, &name))).into_owned();
            let cause = format!(
                "the pods of a {kind} are not judged, nor its claims, since only its controller knows what it makes. \
                 Apply it, and run `berth explain` on the cluster. To rehearse it first, write a claim with the same \
                 source, class and size, and a pod that mounts it"
            );
            self.warnings.add(cause.clone(), || origin.describe(&object, cause));
            object
        };
        unjudged.into_iter().map(name).collect()
    }

    pub fn finish(self) -> (Vec<Object>, Vec<String>) {
        let objects = self.objects.into_iter().map(|(object, _)| object);
        // Workloads have done their part, unless the guest reads them.
        let is_kept = |object: &Object| self.cluster.kinds().iter().any(|kind| kind.resource == object.kind().resource);
        (objects.filter(is_kept).collect(), self.warnings.into_lines())
    }

    fn receive_node(&mut self, file: &Arc<str>, root: Node, implied: Option<&Implied>) -> Result<(), Error> {
        let kinds = self.kinds.clone();
        match recognise(root, implied, &kinds, self.namespace).map_err(|problem| problem.into_error(file, ""))? {
            Document::Object(identity) => self.receive_object(file, root, identity)?,
            Document::List => self.receive_list(file, root)?,
            Document::Suspect(problem) => self.warnings.add(problem.cause.clone(), || problem.describe(file, "")),
            Document::Unjudged(object) => {
                self.unjudged.push((object, Origin { file: file.clone(), line: root.line() }))
            }
            Document::Skipped => {}
        }
        Ok(())
    }

    /// Only a list within a list still has its items here. The others' came one by one.
    fn receive_list(&mut self, file: &Arc<str>, list: Node) -> Result<(), Error> {
        let items = list.get("items").unwrap_or(list);
        if !matches!(items.of(), Type::List | Type::Null) {
            let cause = mismatch(items, &Shape::list(Shape::Any));
            return Err(Problem::new(items.line(), "items", cause).into_error(file, ""));
        }
        if list.get("metadata").is_some_and(|metadata| !metadata.text_of("continue").is_empty()) {
            let field = "metadata.continue";
            let problem = Problem::new(list.line_of(field), field, "this is one page of a longer list");
            self.warnings.add(field.into(), || problem.describe(file, ""));
        }
        let implied = Implied::by(list);
        items.children().try_for_each(|item| self.receive_node(file, item, implied.as_ref()))
    }

    fn receive_object(&mut self, file: &Arc<str>, root: Node, mut identity: Identity) -> Result<(), Error> {
        if identity.name.is_empty() && !identity.generate_name.is_empty() {
            identity.name = self.generate_name(&identity).into();
        }
        let label = || if identity.name.is_empty() { String::new() } else { identity.to_string() };
        let mut warn = |topic: String, problem: &dyn Fn() -> Problem| {
            let group = format!("{} {topic}", identity.kind.name);
            self.warnings.add_about(identity.from_server, group, || problem().describe(file, &label()));
        };
        if let Some(problem) = &identity.warning {
            warn(problem.cause.clone(), &|| problem.clone());
        }
        self.buffer.clear();
        let written = check::write_object(root, &identity, &mut self.buffer, &mut warn);
        written.map_err(|problem| problem.into_error(file, &label()))?;

        let locate =
            |ObjectError { field, cause }| Problem::new(root.line_of(&field), field, cause).into_error(file, &label());
        let json = str::from_utf8(&self.buffer).map_err(|error| Error::in_file(file, error))?;
        let object = Object::parse(identity.kind, json).map_err(locate)?;
        check_templates(&object).map_err(locate)?;
        self.insert(object, Origin { file: file.clone(), line: root.line() });
        Ok(())
    }

    /// Counts where the API server picks at random, so that the same input gives the same answer.
    fn generate_name(&mut self, identity: &Identity) -> String {
        loop {
            self.generated_names += 1;
            let name = format!("{}{:05}", identity.generate_name, self.generated_names);
            if self.find(identity.kind, identity.namespace, &name).is_none() {
                return name;
            }
        }
    }

    fn insert(&mut self, object: Object, origin: Origin) {
        let key = key(object.kind(), &object.metadata().namespace, &object.metadata().name);
        let position = *self.positions.entry(key).or_insert(self.objects.len());
        let Some(earlier) = self.objects.get_mut(position) else { return self.objects.push((object, origin)) };
        if earlier.0.json() != object.json() {
            let text = || origin.describe(&object, format!("replaces the different one at {}", earlier.1));
            self.warnings.add(format!("replaced {} {}", object.kind().name, origin.file), text);
        }
        *earlier = (object, origin);
    }
}

fn key(kind: &Kind, namespace: &str, name: &str) -> String {
    [&kind.resource, "\0", namespace, "\0", name].concat()
}
