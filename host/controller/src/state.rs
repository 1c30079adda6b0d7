//! The cluster as the watches report it, and the work queues that follow from it.

use std::collections::HashSet;
use std::sync::Arc;

use berth_cluster::cache::{Cache, Change, Id};
use berth_cluster::{Kind, Object, Typed};
use berth_core::{Guest, Settings, Timestamp};
use berth_gate::FailurePolicy;
use berth_model::{Claim, Event, Node, Pod, StorageClass, Volume};
use berth_repair::{Protection, WorkQueue};

use crate::metrics::Metrics;
use crate::watch::Update;

/// Without one of these, hardly any claim can be repaired.
const ESSENTIAL: [&Kind; 6] = [Node::KIND, Pod::KIND, Claim::KIND, Volume::KIND, Event::KIND, StorageClass::KIND];

pub(crate) struct State {
    pub(crate) cache: Cache,
    /// The repairs' queue. It is `None` until the essential resources have been read, and every other one at least tried.
    pub(crate) work_queue: Option<WorkQueue>,
    /// The gate's queue, which starts with the repairs' queue. Without `--gate` it only looks after rules' labels.
    pub(crate) gate: Option<berth_gate::WorkQueue>,
    pub(crate) protection: Option<Protection>,
    pub(crate) settings: Settings,
    pub(crate) guest: Arc<dyn Guest>,
    gate_policy: Option<FailurePolicy>,
    untried: HashSet<Kind>,
    /// A first list shows what was there all along, not changes.
    listed: HashSet<Kind>,
    metrics: Arc<Metrics>,
}

impl State {
    pub(crate) fn new(
        guest: Arc<dyn Guest>,
        settings: Settings,
        gate_policy: Option<FailurePolicy>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let mut cache = Cache::new(&guest.declarations().resources);
        let cluster = Arc::make_mut(&mut cache.cluster);
        let untried: HashSet<Kind> = cluster.kinds().iter().cloned().collect();
        for Kind { resource, .. } in &untried {
            cluster.set_unreadable(resource, Some(format!("{resource} have not been read yet")));
            metrics.set_readable(resource, false);
        }
        Self {
            cache,
            work_queue: None,
            gate: None,
            protection: None,
            settings,
            guest,
            gate_policy,
            untried,
            listed: HashSet::new(),
            metrics,
        }
    }

    pub(crate) fn apply(&mut self, kind: &Kind, update: Update) {
        match update {
            Update::Set { namespace, name, kept } => self.set(kind, &namespace, &name, kept),
            Update::Listed { listed, is_served } => {
                Arc::make_mut(&mut self.cache.cluster).set_served(&kind.resource, is_served);
                let is_gone = |object: &&Arc<Object>| {
                    !listed.contains(&Id::new(&object.metadata().namespace, &object.metadata().name))
                };
                for gone in self.cache.cluster.objects(&kind.resource).filter(is_gone).cloned().collect::<Vec<_>>() {
                    self.set(kind, &gone.metadata().namespace, &gone.metadata().name, None);
                }
                self.listed.insert(kind.clone());
            }
            Update::Health(health) => self.set_health(kind, health),
        }
    }

    pub(crate) fn restart_grace(&mut self) {
        if let Some(work_queue) = &mut self.work_queue {
            work_queue.restart_grace(&self.cache.cluster, Timestamp::now());
        }
    }

    pub(crate) fn review_all(&mut self) {
        let now = Timestamp::now();
        self.work_queue.iter_mut().for_each(|work_queue| work_queue.review_all(&self.cache.cluster, now));
        self.gate.iter_mut().for_each(|gate| gate.review_all(now));
    }

    /// Forgets what another leader may have changed the meaning of.
    pub(crate) fn start_afresh(&mut self) {
        if self.work_queue.is_some() {
            let now = Timestamp::now();
            self.gate = Some(berth_gate::WorkQueue::new(&self.cache.cluster, self.gate_policy, &self.settings, now));
            self.protection = Some(Protection::new(now));
        }
    }

    fn set(&mut self, kind: &Kind, namespace: &str, name: &str, kept: Option<Object>) {
        let Change { before, after } = self.cache.set(kind, namespace, name, kept);
        // A new list repeats every object.
        let [old, new] =
            [&before, &after].map(|object| object.as_ref().map(|object| &object.metadata().resource_version));
        let is_news = self.listed.contains(kind) && (old != new || new.is_some_and(String::is_empty));
        if let Some(work_queue) = self.work_queue.as_mut().filter(|_| is_news) {
            work_queue.observe(&self.cache.cluster, before.as_deref(), after.as_deref(), Timestamp::now());
        }
        if let Some(gate) = self.gate.as_mut().filter(|_| is_news) {
            gate.observe(&self.cache.cluster, before.as_deref(), after.as_deref(), Timestamp::now());
        }
        if let Some((protection, changed)) = self.protection.as_mut().filter(|_| is_news).zip(after.or(before)) {
            protection.observe(&changed, Timestamp::now());
        }
    }

    fn set_health(&mut self, kind: &Kind, health: Result<(), String>) {
        let resource = &*kind.resource;
        if self.cache.cluster.check_readable(resource) == health {
            return;
        }
        let is_first = self.untried.remove(kind);
        self.metrics.set_readable(resource, health.is_ok());
        Arc::make_mut(&mut self.cache.cluster).set_unreadable(resource, health.clone().err());
        match health {
            Err(reason) => tracing::warn!("repairs that need {resource} wait: {reason}"),
            Ok(()) if is_first => tracing::debug!("read {resource}"),
            Ok(()) => {
                tracing::info!("{resource} can be read again");
                self.restart_grace();
                self.review_all();
            }
        }
        let is_ready = self.untried.is_empty()
            && ESSENTIAL.iter().all(|kind| self.cache.cluster.check_readable(&kind.resource).is_ok());
        self.metrics.ready.set(is_ready.into());
        if is_ready && self.work_queue.is_none() {
            let [nodes, claims] =
                [Node::KIND, Claim::KIND].map(|kind| self.cache.cluster.objects(&kind.resource).count());
            let running_pods = self.cache.cluster.all::<Pod>().filter(|pod| pod.is_on_a_node()).count();
            tracing::info!(nodes, running_pods, claims, "read the cluster");
            self.work_queue = Some(WorkQueue::new(&self.cache.cluster, Timestamp::now()));
            self.start_afresh();
        }
    }
}
