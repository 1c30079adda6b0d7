//! Tells what a document is, before its fields are looked at.

use std::borrow::Cow;
use std::fmt;

use berth_cluster::Kind;
use berth_model::{is_from_server, qualified_name};

use crate::error::Problem;
use crate::limits::NAME_BYTES;
use crate::mistake::{describe, is_near_miss, mismatch};
use crate::shape::Shape;
use crate::split::{Implied, is_list};
use crate::tree::{Node, Type};

pub(crate) enum Document<'a> {
    Object(Identity<'a>),
    List,
    /// Empty, or of a kind that is not read.
    Skipped,
    /// Skipped, which its author is unlikely to have meant.
    Suspect(Problem),
    Unjudged(Unjudged),
}

/// An object that is skipped, though its controller would make pods or claims.
pub(crate) struct Unjudged {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub from_server: bool,
}

pub(crate) struct Identity<'a> {
    pub kind: &'a Kind,
    /// Empty for a cluster-scoped kind.
    pub namespace: &'a str,
    /// Empty if it is still to be generated.
    pub name: Cow<'a, str>,
    pub generate_name: &'a str,
    pub from_server: bool,
    /// Set if it is read in spite of its `apiVersion`.
    pub warning: Option<Problem>,
}

impl fmt::Display for Identity<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.name, qualified_name(self.namespace, &self.name))
    }
}

pub(crate) fn recognise<'a>(
    root: Node<'a>,
    implied: Option<&'a Implied>,
    kinds: &[&'a Kind],
    default_namespace: &'a str,
) -> Result<Document<'a>, Problem> {
    match root.of() {
        Type::Null => return Ok(Document::Skipped),
        Type::List => return Ok(Document::List),
        Type::Mapping => check_header(root)?,
        _ => {
            return Err(Problem::new(
                root.line(),
                "",
                format!("expected a Kubernetes object, found {}", describe(root)),
            ));
        }
    }
    if is_list(root) {
        // kubectl prints a list's kind after its items, and YAML that stops short is often still valid.
        if root.get("apiVersion").is_some() && root.get("kind").is_none() {
            return Err(Problem::new(root.line(), "kind", "missing from this list; was the file cut short?"));
        }
        return Ok(Document::List);
    }
    let stated = |key| Some(root.text_of(key)).filter(|text| !text.is_empty());
    let name = stated("kind").or(implied.map(|implied| &*implied.kind)).unwrap_or("");
    let api_version = stated("apiVersion").or(implied.map(|implied| &*implied.api_version)).unwrap_or("");
    let written = root.get("metadata");
    let metadata = |key: &str| written.map_or("", |written| written.text_of(key));
    let from_server = is_from_server(metadata("uid"), metadata("resourceVersion"));

    let Some(&kind) = kinds.iter().find(|kind| !api_version.is_empty() && kind.describes(api_version, name)) else {
        if name.is_empty() && implied.is_some() {
            return Ok(Document::Suspect(Problem::new(
                root.line(),
                "",
                "skipped, since neither it nor its list has a kind",
            )));
        }
        return unknown(root, api_version, name, kinds, default_namespace);
    };
    if let Some(found) = written.filter(|found| !matches!(found.of(), Type::Mapping | Type::Null)) {
        return Err(Problem::new(found.line(), "metadata", mismatch(found, &Shape::Fields(Vec::new()))));
    }
    if let Some(key) = ["name", "generateName", "namespace"].iter().find(|key| metadata(key).len() > NAME_BYTES) {
        let field = format!("metadata.{key}");
        return Err(Problem::new(root.line_of(&field), field, format!("longer than the limit of {NAME_BYTES} bytes")));
    }
    let namespace = match metadata("namespace") {
        _ if !kind.namespaced => "",
        "" => default_namespace,
        namespace => namespace,
    };
    // Other groups have had other versions, but the core group never has.
    let warning = (kind.group().is_empty() && api_version != kind.version).then(|| {
        let cause = format!("read as {}, though the API server would refuse {api_version}", kind.version);
        Problem::new(root.line_of("apiVersion"), "apiVersion", cause)
    });
    let (name, generate_name) = (metadata("name").into(), metadata("generateName"));
    Ok(Document::Object(Identity { kind, namespace, name, generate_name, from_server, warning }))
}

/// Two objects with no `---` between them parse as one, and the first would be lost without a word.
fn check_header(root: Node) -> Result<(), Problem> {
    let entries = root.entries();
    // kubectl's lists may be appended to one another, since their items are taken as they come.
    let only_lists = entries.iter().filter(|entry| entry.key == "kind").all(|entry| entry.value.text() == "List");
    for key in ["apiVersion", "kind", "metadata"] {
        let mut found = entries.iter().filter(|entry| entry.key == key && !entry.merged);
        let Some(first) = found.next() else { continue };
        if let Some(second) = found.next().filter(|_| !(only_lists && root.get("items").is_some())) {
            let cause = format!("already set on line {}; is a `---` missing between two objects?", first.line);
            return Err(Problem::new(second.line, key, cause));
        }
        if key != "metadata" && !matches!(first.value.of(), Type::Text | Type::Null) && root.get("metadata").is_some() {
            return Err(Problem::new(first.value.line(), key, mismatch(first.value, &Shape::Text)));
        }
    }
    Ok(())
}

fn unknown<'a>(
    root: Node,
    api_version: &str,
    name: &str,
    kinds: &[&Kind],
    namespace: &str,
) -> Result<Document<'a>, Problem> {
    let suspect = |field, cause: String| Ok(Document::Suspect(Problem::new(root.line_of(field), field, cause)));
    if name.is_empty() {
        return match root.children().next() {
            None => Ok(Document::Skipped),
            Some(_) if root.get("metadata").or(root.get("spec")).is_some() => {
                Err(Problem::new(root.line(), "kind", "missing; every object needs one"))
            }
            // Folders hold other files too, such as a chart's values.
            Some(_) => suspect("", "skipped, since it has no kind".into()),
        };
    }
    if name == "List" {
        return suspect("items", "missing, so this List is empty".into());
    }
    // A custom resource may share a kind's name, as Longhorn's Node does, and Events are served by two groups.
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_foreign = group.contains('.') && !group.ends_with(".k8s.io") || group == "events.k8s.io";
    let is_meant = |kind: &&&Kind| match kind.group() {
        own if own == group => is_near_miss(&kind.name, name),
        own => kind.name.eq_ignore_ascii_case(name) && (!is_foreign || is_near_miss(own, group)),
    };
    match kinds.iter().find(is_meant) {
        Some(meant) => {
            let field = if meant.name == name { "apiVersion" } else { "kind" };
            let found = if api_version.is_empty() { "no apiVersion" } else { api_version };
            suspect(
                field,
                format!("skipped this {name} ({found}); did you mean {} ({})?", meant.name, meant.api_version()),
            )
        }
        None if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => {
            suspect("kind", format!("skipped, since no kind can be called \"{name}\""))
        }
        None if makes_pods_or_claims(root, name, is_foreign) => {
            let stated =
                |key| root.get("metadata").map(|metadata| metadata.text_of(key)).filter(|text| !text.is_empty());
            Ok(Document::Unjudged(Unjudged {
                kind: name.into(),
                namespace: stated("namespace").unwrap_or(namespace).into(),
                name: stated("name").unwrap_or_default().into(),
                from_server: stated("uid").and(stated("resourceVersion")).is_some(),
            }))
        }
        None => {
            tracing::debug!(kind = ?name, ?api_version, line = root.line(), "skipping a kind that is not read");
            Ok(Document::Skipped)
        }
    }
}

fn makes_pods_or_claims(root: Node, kind: &str, is_custom: bool) -> bool {
    let at = |path: &[&str]| path.iter().try_fold(root, |node, key| node.get(key)).is_some();
    let moves_data = ["Backup", "Restore", "Clone"].iter().any(|end| kind.ends_with(end));
    let runs_servers =
        at(&["spec", "instances"]) || at(&["spec", "members"]) || at(&["spec", "template", "spec", "domain"]);
    // A server's DaemonSet is judged by its pods.
    at(&["spec", "template", "spec", "containers"]) && (is_custom || !at(&["metadata", "uid"]))
        || is_custom && (moves_data || runs_servers || root.get("spec").is_some_and(names_storage))
}

/// Whether it has, at any depth, a key by which operators describe a claim. The reader bounds the depth.
fn names_storage(node: Node) -> bool {
    const WORDS: [&str; 6] = ["storage", "volumeclaim", "datavolume", "pvc", "volumesnapshot", "claimname"];
    match node.of() {
        Type::List => node.children().any(names_storage),
        Type::Mapping => node.entries().iter().any(|entry| {
            let key = entry.key.to_ascii_lowercase();
            WORDS.iter().any(|word| key.contains(word))
                || key == "volume" && entry.value.get("size").is_some()
                || names_storage(entry.value)
        }),
        _ => false,
    }
}
