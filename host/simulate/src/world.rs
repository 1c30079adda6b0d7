//! The simulated API server, with the clock and the timeline.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use berth_cluster::cache::{Cache, trim};
use berth_cluster::{Cluster, Kind, Object, ObjectError, Typed};
use berth_core::{Declarations, ResourceType};
use berth_model::{Event, Metadata};
use serde_json::{Value, json};

use crate::{Actor, Entry, Time, Tone};

pub(crate) const DEFAULT_NAMESPACE: &str = "default";

/// Other names of kinds. The first for a kind is the one that is shown.
const SHORT_NAMES: [(&str, &[&str]); 7] = [
    ("PersistentVolumeClaim", &["pvc", "claim"]),
    ("PersistentVolume", &["pv", "volume"]),
    ("StorageClass", &["sc", "class"]),
    ("VolumeSnapshot", &["snapshot", "vs"]),
    ("VolumeSnapshotContent", &["content", "vsc"]),
    ("Node", &["node", "no"]),
    ("Pod", &["pod", "po"]),
];

/// Names an object, whether or not it exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub(crate) fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self { kind: kind.clone(), namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(object: &Object) -> Self {
        Self::new(object.kind(), &object.metadata().namespace, &object.metadata().name)
    }

    pub(crate) fn typed<T: Typed>(metadata: &Metadata) -> Self {
        Self::new(T::KIND, &metadata.namespace, &metadata.name)
    }

    /// Reads `name` or `namespace/name`.
    pub(crate) fn named(kind: &Kind, text: &str) -> Self {
        let (namespace, name) =
            if kind.namespaced { text.split_once('/').unwrap_or((DEFAULT_NAMESPACE, text)) } else { ("", text) };
        Self::new(kind, namespace, name)
    }

    /// Reads `kind/name` or `kind/namespace/name`.
    pub(crate) fn parse(cluster: &Cluster, text: &str) -> Result<Self, String> {
        let (word, rest) = text.split_once('/').ok_or_else(|| format!("{text:?} is not of the form kind/name"))?;
        let is_called = |kind: &&Kind| {
            let mut names = [&kind.name, &kind.resource, kind.plural()].into_iter().chain(short_names(kind));
            names.any(|name| name.eq_ignore_ascii_case(word))
        };
        let kind = cluster.kinds().iter().find(is_called).ok_or_else(|| {
            let known: Vec<String> = cluster.kinds().iter().map(shown_name).collect();
            format!("unknown kind {word:?}; expected one of {}", known.join(", "))
        })?;
        Ok(Self::named(kind, rest))
    }
}

fn short_names<'a>(kind: &Kind) -> impl Iterator<Item = &'a str> {
    SHORT_NAMES.iter().filter(|(name, _)| *name == kind.name).flat_map(|(_, short)| *short).map(|short| &**short)
}

fn shown_name(kind: &Kind) -> String {
    short_names(kind).next().map_or_else(|| kind.name.to_lowercase(), str::to_owned)
}

impl fmt::Display for Key {
    /// As a scenario would write it.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let namespace = if self.namespace == DEFAULT_NAMESPACE { "" } else { &self.namespace };
        write!(formatter, "{}/{}", shown_name(&self.kind), berth_model::qualified_name(namespace, &self.name))
    }
}

#[derive(Clone)]
pub(crate) struct Change {
    pub key: Key,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
    /// As the controller sees it.
    pub cached: berth_cluster::cache::Change,
}

impl Change {
    pub(crate) fn is<T: Typed>(&self) -> bool {
        self.key.kind.resource == T::KIND.resource
    }

    /// The object as the change left it.
    pub(crate) fn result<T: Typed>(&self) -> Option<&T> {
        self.after.as_ref()?.as_typed()
    }
}

pub(crate) struct World {
    pub cluster: Arc<Cluster>,
    /// What the controller keeps of the cluster. It is left empty if there is no controller.
    pub cache: Cache,
    controller: Option<Declarations>,
    pub now: Time,
    /// What the actors have yet to hear of.
    pub changes: VecDeque<Change>,
    pub timeline: Vec<Entry>,
    pub warnings: Vec<String>,
    /// Every object that has existed.
    pub known: HashSet<Key>,
    /// A rough measure of the computing done, which bounds a run the same way on every machine.
    pub work: usize,
    version: u64,
    /// By object, reason and message: the Event that further ones are merged into.
    events: HashMap<(String, String, String), Key>,
}

impl World {
    /// `controller` has the declarations of the controller's guest, if there is a controller.
    pub(crate) fn new(resources: &[ResourceType], controller: Option<&Declarations>) -> Self {
        let (changes, timeline, warnings, known, events) = Default::default();
        Self {
            cluster: Arc::new(Cluster::new(resources)),
            cache: Cache::new(resources),
            controller: controller.cloned(),
            now: Time::ZERO,
            changes,
            timeline,
            warnings,
            known,
            work: 0,
            version: 0,
            events,
        }
    }

    pub(crate) fn object(&self, key: &Key) -> Option<&Arc<Object>> {
        self.cluster.object(&key.kind.resource, &key.namespace, &key.name)
    }

    pub(crate) fn get<T: Typed>(&self, key: &Key) -> Option<&T> {
        self.object(key)?.as_typed()
    }

    /// Creates or replaces an object. Nothing happens if it is as it was.
    pub(crate) fn put(&mut self, key: &Key, mut value: Value) -> Result<(), ObjectError> {
        let before = self.object(key).cloned();
        if before.as_ref().is_some_and(|before| before.to_value() == value) {
            return Ok(());
        }
        let given = |field: &str| value["metadata"][field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let given_version = given("resourceVersion").and_then(|text| text.parse::<u32>().ok()).map(u64::from);
        self.version = self.version.max(given_version.unwrap_or(0)) + 1;
        let stamps = json!({"metadata": {
            "uid": given("uid").unwrap_or_else(|| format!("uid-{}", self.version)),
            "creationTimestamp": given("creationTimestamp").unwrap_or_else(|| self.now.rfc3339()),
            "resourceVersion": given_version.filter(|_| before.is_none()).unwrap_or(self.version).to_string(),
        }});
        json_patch::merge(&mut value, &stamps);

        let object = Arc::new(Object::parse(&key.kind, value.to_string())?);
        if Key::of(&object) != *key {
            return Err(ObjectError { field: "metadata".into(), cause: "the name and namespace cannot change".into() });
        }
        self.work += 50 + object.json().len() / 8;
        let mut cached = berth_cluster::cache::Change::default();
        if self.controller.is_some() && self.cache.cluster.kinds().contains(&key.kind) {
            let kept = trim(&key.kind, self.controller.as_ref(), object.json())?;
            cached = self.cache.set(&key.kind, &key.namespace, &key.name, kept);
        }
        self.known.insert(key.clone());
        Arc::make_mut(&mut self.cluster).insert(object.clone());
        self.changes.push_back(Change { key: key.clone(), before, after: Some(object), cached });
        Ok(())
    }

    /// Applies a JSON merge patch, if the object exists.
    pub(crate) fn patch(&mut self, key: &Key, patch: &Value) -> Result<(), ObjectError> {
        let Some(mut value) = self.object(key).map(|object| object.to_value()) else { return Ok(()) };
        json_patch::merge(&mut value, patch);
        self.put(key, value)
    }

    /// Sets an annotation, or with `None` deletes it.
    pub(crate) fn annotate(&mut self, key: &Key, annotation: &str, text: Option<&str>) -> Result<(), ObjectError> {
        self.patch(key, &json!({"metadata": {"annotations": {annotation: text}}}))
    }

    pub(crate) fn delete(&mut self, key: &Key) {
        if let Some(gone) = Arc::make_mut(&mut self.cluster).remove(&key.kind.resource, &key.namespace, &key.name) {
            let cached = self.cache.set(&key.kind, &key.namespace, &key.name, None);
            self.changes.push_back(Change { key: key.clone(), before: Some(gone), after: None, cached });
        }
    }

    /// Leaves an Event on an object. Equal ones are merged, as a client's recorder does.
    pub(crate) fn event(&mut self, about: &Key, kind: &str, reason: &str, message: &str) -> Result<(), ObjectError> {
        let Some(uid) = self.object(about).map(|object| object.metadata().uid.clone()) else { return Ok(()) };
        let (now, identity) = (self.now.rfc3339(), (uid.clone(), reason.to_owned(), message.to_owned()));
        if let Some(key) = self.events.get(&identity).cloned()
            && let Some(Event { count, .. }) = self.get(&key)
        {
            return self.patch(&key, &json!({"count": count.saturating_add(1), "lastTimestamp": now}));
        }
        let namespace = if about.kind.namespaced { &about.namespace } else { DEFAULT_NAMESPACE };
        let key = Key::new(Event::KIND, namespace, &format!("{}.{}", about.name, self.version));
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": key.namespace, "name": key.name},
            "involvedObject": {"kind": about.kind.name, "namespace": about.namespace, "name": about.name, "uid": uid},
            "type": kind, "reason": reason, "message": message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        self.put(&key, event)?;
        self.events.insert(identity, key);
        Ok(())
    }

    /// Adds a line to the timeline.
    pub(crate) fn note(
        &mut self,
        actor: Actor,
        tone: Tone,
        object: impl ToString,
        text: impl Into<String>,
    ) -> &mut Entry {
        let entry = Entry { time: self.now, actor, object: object.to_string(), attempt: None, text: text.into(), tone };
        self.work += entry.text.len() / 8;
        self.timeline.push_mut(entry)
    }

    pub(crate) fn warn(&mut self, warning: String) {
        // A repeated step may have something new to say each time.
        if self.warnings.len() < 100 && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
