//! The cluster as the watches report it, and the agenda that follows from it.

use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_gate::FailurePolicy;
use berth_model::{Claim, Event, Node, Pod, StorageClass, Volume};
use berth_repair::{Agenda, Timestamp};
use berth_runtime::Plugin;

use crate::metrics::Metrics;
use crate::room::{Rooms, Share};
use crate::trim::{Trimmed, encode};
use crate::watch::{Id, Update};

/// Without one of these, hardly any claim can be repaired.
const ESSENTIAL: [&Kind; 6] = [Node::KIND, Pod::KIND, Claim::KIND, Volume::KIND, Event::KIND, StorageClass::KIND];

pub(crate) struct Cache {
    pub(crate) cluster: Arc<Cluster>,
    /// Absent until the essential resources have been read, and every other one at least tried.
    pub(crate) agenda: Option<Agenda>,
    /// Absent until then too, and for good without `--gate`.
    pub(crate) gate: Option<berth_gate::Agenda>,
    pub(crate) plugin: Arc<Plugin>,
    gate_policy: Option<FailurePolicy>,
    rooms: Rooms,
    untried: HashSet<Kind>,
    /// A first list shows what was there all along, not changes.
    listed: HashSet<Kind>,
    metrics: Arc<Metrics>,
}

impl Cache {
    pub(crate) fn new(
        mut cluster: Cluster,
        plugin: Arc<Plugin>,
        gate_policy: Option<FailurePolicy>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let untried: HashSet<Kind> = cluster.kinds().iter().cloned().collect();
        for Kind { resource, .. } in &untried {
            cluster.set_unreadable(resource, Some(format!("{resource} have not been read yet")));
            metrics.set_readable(resource, false);
        }
        Self {
            cluster: Arc::new(cluster),
            agenda: None,
            gate: None,
            plugin,
            gate_policy,
            rooms: Rooms::default(),
            untried,
            listed: HashSet::new(),
            metrics,
        }
    }

    pub(crate) fn apply(&mut self, kind: &Kind, update: Update) {
        match update {
            Update::Set { namespace, name, kept } => self.set(kind, &namespace, &name, kept),
            Update::Listed(listed) => {
                let is_gone = |object: &&Arc<Object>| {
                    !listed.contains(&Id::new(&object.metadata().namespace, &object.metadata().name))
                };
                for gone in self.cluster.objects(&kind.resource).filter(is_gone).cloned().collect::<Vec<_>>() {
                    self.set(kind, &gone.metadata().namespace, &gone.metadata().name, Trimmed::default());
                }
                if kind == Pod::KIND {
                    let gone: Vec<Id> = self.rooms.pods().filter(|pod| !listed.contains(pod)).collect();
                    gone.into_iter().for_each(|pod| self.set_share(pod, None));
                }
                self.listed.insert(kind.clone());
            }
            Update::Health(health) => self.set_health(kind, health),
        }
    }

    pub(crate) fn review_all(&mut self) {
        if let Some(agenda) = &mut self.agenda {
            agenda.review_all(&self.cluster, Timestamp::now());
            self.start_gate();
        }
    }

    fn start_gate(&mut self) {
        self.gate = self.gate_policy.map(|policy| berth_gate::Agenda::new(&self.cluster, policy, Timestamp::now()));
    }

    fn set(&mut self, kind: &Kind, namespace: &str, name: &str, Trimmed { object, share }: Trimmed) {
        let (after, cluster) = (object.map(Arc::new), Arc::make_mut(&mut self.cluster));
        let before = match &after {
            Some(after) => cluster.insert(after.clone()),
            None => cluster.remove(&kind.resource, namespace, name),
        };
        if kind == Pod::KIND {
            self.set_share(Id::new(namespace, name), share);
        } else if kind == Node::KIND {
            self.rooms.set_allocatable(name, self.cluster.get("", name).map(|node: &Node| node.allocatable().clone()));
            self.show_room(name);
        }
        // A new list repeats every object.
        let [old, new] =
            [&before, &after].map(|object| object.as_ref().map(|object| &object.metadata().resource_version));
        let is_news = self.listed.contains(kind) && (old != new || new.is_some_and(String::is_empty));
        if let Some(agenda) = self.agenda.as_mut().filter(|_| is_news) {
            agenda.observe(&self.cluster, before.as_deref(), after.as_deref(), Timestamp::now());
        }
        if let Some(gate) = self.gate.as_mut().filter(|_| is_news) {
            gate.observe(&self.cluster, &self.plugin, before.as_deref(), after.as_deref(), Timestamp::now());
        }
    }

    fn set_share(&mut self, pod: Id, share: Option<Share>) {
        self.rooms.set_share(pod, share).for_each(|node| self.show_room(&node));
    }

    /// Only the decoded node changes. The guest, should it look nodes up, still gets the JSON as it came.
    fn show_room(&mut self, name: &str) {
        let Some(object) = self.cluster.object(&Node::KIND.resource, "", name) else { return };
        let Some(node) = object.as_typed::<Node>() else { return };
        let deducted = self.rooms.deduct(node.clone());
        if deducted != *node
            && let Ok(changed) = encode(Node::KIND, &deducted)
        {
            let changed = changed.with_json(object.json());
            Arc::make_mut(&mut self.cluster).insert(changed);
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
            let [nodes, claims] = [Node::KIND, Claim::KIND].map(|kind| self.cluster.objects(&kind.resource).count());
            tracing::info!(nodes, running_pods = self.rooms.pods().count(), claims, "read the cluster");
            self.agenda = Some(Agenda::new(&self.cluster, Timestamp::now()));
            self.start_gate();
        }
    }
}
