//! The cluster as the watches report it, and the agenda that follows from it.

use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_model::{Claim, Event, Node, Pod, StorageClass, Volume};
use berth_repair::{Agenda, Timestamp};

use crate::metrics::Metrics;
use crate::watch::{Key, Update};

/// Without one of these, hardly any claim can be repaired.
const ESSENTIAL: [&Kind; 6] = [Node::KIND, Pod::KIND, Claim::KIND, Volume::KIND, Event::KIND, StorageClass::KIND];

pub(crate) struct Cache {
    pub(crate) cluster: Arc<Cluster>,
    /// Absent until the essential resources have been read, and every other one at least tried.
    pub(crate) agenda: Option<Agenda>,
    untried: HashSet<Kind>,
    /// A first list shows what was there all along, not changes.
    listed: HashSet<Kind>,
    metrics: Arc<Metrics>,
}

impl Cache {
    pub(crate) fn new(mut cluster: Cluster, metrics: Arc<Metrics>) -> Self {
        let untried: HashSet<Kind> = cluster.kinds().iter().cloned().collect();
        for Kind { resource, .. } in &untried {
            cluster.set_unreadable(resource, Some(format!("{resource} have not been read yet")));
            metrics.set_readable(resource, false);
        }
        Self { cluster: Arc::new(cluster), agenda: None, untried, listed: HashSet::new(), metrics }
    }

    pub(crate) fn apply(&mut self, kind: &Kind, update: Update) {
        match update {
            Update::Put(object) => self.put(object),
            Update::Remove(key) => self.remove(kind, &key),
            Update::Listed(kept) => {
                let key = |object: &Arc<Object>| (object.metadata().namespace.clone(), object.metadata().name.clone());
                let gone: Vec<Key> =
                    self.cluster.objects(&kind.resource).map(key).filter(|key| !kept.contains(key)).collect();
                gone.iter().for_each(|key| self.remove(kind, key));
                self.listed.insert(kind.clone());
            }
            Update::Health(health) => self.set_health(kind, health),
        }
    }

    pub(crate) fn review_all(&mut self) {
        if let Some(agenda) = &mut self.agenda {
            agenda.review_all(&self.cluster, Timestamp::now());
        }
    }

    fn put(&mut self, object: Object) {
        let object = Arc::new(object);
        let before = Arc::make_mut(&mut self.cluster).insert(object.clone());
        let version = &object.metadata().resource_version;
        // A new list repeats every object.
        if version.is_empty() || before.as_ref().is_none_or(|before| before.metadata().resource_version != *version) {
            self.observe(object.kind(), before.as_deref(), Some(&object));
        }
    }

    fn remove(&mut self, kind: &Kind, (namespace, name): &Key) {
        let before = Arc::make_mut(&mut self.cluster).remove(&kind.resource, namespace, name);
        self.observe(kind, before.as_deref(), None);
    }

    fn observe(&mut self, kind: &Kind, before: Option<&Object>, after: Option<&Object>) {
        if let Some(agenda) = self.agenda.as_mut().filter(|_| self.listed.contains(kind)) {
            agenda.observe(&self.cluster, before, after, Timestamp::now());
        }
    }

    fn set_health(&mut self, kind: &Kind, health: Result<(), String>) {
        let resource = &*kind.resource;
        if self.cluster.check_readable(resource) == health {
            return;
        }
        let is_first = self.untried.remove(kind);
        self.metrics.set_readable(resource, health.is_ok());
        Arc::make_mut(&mut self.cluster).set_unreadable(resource, health.clone().err());
        match health {
            Err(reason) => tracing::warn!("repairs that need {resource} wait: {reason}"),
            Ok(()) if is_first => tracing::debug!("read {resource}"),
            Ok(()) => {
                tracing::info!("{resource} can be read again");
                self.review_all();
            }
        }
        let is_ready =
            self.untried.is_empty() && ESSENTIAL.iter().all(|kind| self.cluster.check_readable(&kind.resource).is_ok());
        self.metrics.ready.set(is_ready.into());
        if is_ready && self.agenda.is_none() {
            let [nodes, pods, claims] =
                [Node::KIND, Pod::KIND, Claim::KIND].map(|kind| self.cluster.objects(&kind.resource).count());
            tracing::info!(nodes, pods, claims, "read the cluster");
            self.agenda = Some(Agenda::new(&self.cluster, Timestamp::now()));
        }
    }
}
