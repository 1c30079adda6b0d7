//! What /metrics reports.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use berth_audit::Restorability;
use berth_cluster::{EventType, NewEvent};
use berth_core::{Health, Repair, Timestamp};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::collector::Counts;
use crate::threads::Pulse;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) ready: Gauge,
    /// For /readyz only.
    pub(crate) lacks_certificate: Gauge,
    pub(crate) leader: Gauge,
    pub(crate) pending: Gauge,
    pub(crate) decisions: Counter,
    pub(crate) pins_withheld: Counter,
    pub(crate) releases_withheld: Counter,
    pub(crate) events_lost: Counter,
    /// For /healthz and the Lease only.
    pub(crate) pulse: Pulse,
    /// For the Lease. The flag says whether the permissions have been checked yet.
    health: Mutex<(Health, bool)>,
    /// It has no series until the first check.
    webhook_reachable: Family<Labels<0>, Gauge>,
    webhook_checks: Family<Labels<1>, Counter>,
    gated_pods: Gauge,
    rule_labels: Gauge,
    oldest_gated_pod: Gauge,
    oldest_waiting_restore: Gauge,
    protected_nodes: Gauge,
    oldest_protected_node: Gauge,
    label_updates: Family<Labels<1>, Counter>,
    stuck_claims: Gauge,
    unreachable_claims: Gauge,
    snapshots: Family<Labels<1>, Gauge>,
    gate_updates: Family<Labels<1>, Counter>,
    admissions: Family<Labels<1>, Counter>,
    readable: Family<Labels<1>, Gauge>,
    writes: Family<Labels<2>, Counter>,
    warnings: Family<Labels<1>, Counter>,
    registry: Registry,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self { registry: Registry::with_prefix("berth_controller"), ..Self::default() };
        let registry = &mut metrics.registry;
        registry.register("ready", "1 while the essential resources can be read", metrics.ready.clone());
        registry.register("leader", "1 while this replica acts", metrics.leader.clone());
        registry.register("resource_readable", "1 while the resource's cache is current", metrics.readable.clone());
        registry.register("pending_objects", "Objects that will be looked at again", metrics.pending.clone());
        registry.register("decisions", "Times that an object was looked at", metrics.decisions.clone());
        registry.register("writes", "Writes, by repair and result", metrics.writes.clone());
        registry.register("warnings", "Warnings, by the reason of their Event", metrics.warnings.clone());
        registry.register("pins_withheld", "Pins that a fresh read did not confirm", metrics.pins_withheld.clone());
        registry.register(
            "releases_withheld",
            "Releases that a fresh read did not confirm",
            metrics.releases_withheld.clone(),
        );
        registry.register("events_lost", "Events that could not be recorded", metrics.events_lost.clone());
        registry.register("gated_pods", "Pods that have the gate", metrics.gated_pods.clone());
        registry.register(
            "oldest_gated_pod_age_seconds",
            "The age of the oldest of them",
            metrics.oldest_gated_pod.clone(),
        );
        registry.register(
            "oldest_waiting_restore_age_seconds",
            "The age of the oldest pod without a gate that has found no node for its copy",
            metrics.oldest_waiting_restore.clone(),
        );
        registry.register("rule_labels", "Node labels that stand for rules", metrics.rule_labels.clone());
        registry.register(
            "label_updates",
            "Updates of such labels on a node, by result",
            metrics.label_updates.clone(),
        );
        registry.register(
            "protected_nodes",
            "Nodes that Berth has marked against autoscalers",
            metrics.protected_nodes.clone(),
        );
        registry.register(
            "oldest_protected_node_age_seconds",
            "The age of the oldest mark that is not for a snapshot",
            metrics.oldest_protected_node.clone(),
        );
        registry.register(
            "gate_updates",
            "Updates that select a node or lift a gate, by result",
            metrics.gate_updates.clone(),
        );
        registry.register(
            "webhook_reachable",
            "1 if the API server reached the webhook at the last check",
            metrics.webhook_reachable.clone(),
        );
        registry.register(
            "webhook_checks",
            "Dry runs of a pod through the webhook, by result",
            metrics.webhook_checks.clone(),
        );
        registry.register("admissions", "Requests to the webhook, by result", metrics.admissions.clone());
        registry.register("snapshots", "Snapshots, by the verdict of berth audit", metrics.snapshots.clone());
        registry.register(
            "unreachable_claims",
            "Bound claims whose volume no node reaches",
            metrics.unreachable_claims.clone(),
        );
        registry.register("stuck_claims", "Claims that will not bind as things stand", metrics.stuck_claims.clone());
        // A series that starts at zero shows its first increase.
        for repair in Repair::ALL {
            ["done", "conflict", "error"].into_iter().for_each(|result| drop(metrics.writes_of(repair, result)));
        }
        for reason in ["GateFailed", "BerthIgnored", "BoundWithoutSource"] {
            drop(metrics.warnings.get_or_create(&[("reason", reason.into())]));
        }
        metrics
    }

    pub(crate) fn set_readable(&self, resource: &str, is_readable: bool) {
        self.readable.get_or_create(&[("resource", resource.into())]).set(is_readable.into());
        let unreadable = &mut self.lock_health().0.unreadable;
        if is_readable {
            unreadable.remove(resource)
        } else {
            unreadable.insert(resource.into())
        };
    }

    /// Returns the permissions that were missing before.
    pub(crate) fn set_denied(&self, denied: BTreeSet<String>) -> BTreeSet<String> {
        let (health, is_checked) = &mut *self.lock_health();
        *is_checked = true;
        std::mem::replace(&mut health.denied, denied)
    }

    pub(crate) fn health(&self) -> Option<Health> {
        let (health, is_checked) = &*self.lock_health();
        is_checked.then(|| health.clone())
    }

    pub(crate) fn may_patch_nodes(&self) -> Option<bool> {
        let (health, is_checked) = &*self.lock_health();
        is_checked.then(|| !health.denied.contains(Health::PATCH_NODES))
    }

    fn lock_health(&self) -> MutexGuard<'_, (Health, bool)> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` is for a check that could not be made.
    pub(crate) fn count_webhook_check(&self, was_reached: Option<bool>) {
        let result = was_reached.map_or("error", |was_reached| if was_reached { "ok" } else { "missed" });
        self.webhook_checks.get_or_create(&[("result", result.into())]).inc();
        was_reached.map(|was_reached| self.webhook_reachable.get_or_create(&[]).set(was_reached.into()));
    }

    pub(crate) fn set_counts(&self, counts: &Counts) {
        for (verdict, count) in Restorability::ALL.into_iter().zip(counts.snapshots) {
            self.snapshots.get_or_create(&[("verdict", verdict.name().into())]).set(count);
        }
        self.unreachable_claims.set(counts.unreachable_claims);
        self.stuck_claims.set(counts.stuck_claims);
        self.protected_nodes.set(counts.protected_nodes);
        let age =
            |since: Option<Timestamp>| since.map_or(0, |since| Timestamp::now().duration_since(since).as_secs().max(0));
        self.oldest_gated_pod.set(age(counts.gated_since));
        self.oldest_waiting_restore.set(age(counts.waiting_since));
        self.oldest_protected_node.set(age(counts.protected_since));
    }

    pub(crate) fn set_gate_counts(&self, (pods, labels): (usize, usize)) {
        self.gated_pods.set(pods.try_into().unwrap_or(i64::MAX));
        self.rule_labels.set(labels.try_into().unwrap_or(i64::MAX));
    }

    pub(crate) fn count_label_update(&self, result: &str) {
        self.label_updates.get_or_create(&[("result", result.into())]).inc();
    }

    pub(crate) fn count_write(&self, repair: Repair, result: &str) {
        self.writes_of(repair, result).inc();
    }

    pub(crate) fn count_gate_update(&self, result: &str) {
        self.gate_updates.get_or_create(&[("result", result.into())]).inc();
    }

    pub(crate) fn count_admission(&self, result: &str) {
        self.admissions.get_or_create(&[("result", result.into())]).inc();
    }

    /// Logs an Event, and counts it if it is a Warning.
    pub(crate) fn report(&self, event: &NewEvent) {
        if event.r#type == EventType::Normal {
            return tracing::info!("{event}");
        }
        tracing::warn!("{event}");
        self.warnings.get_or_create(&[("reason", event.reason.into())]).inc();
    }

    /// In the OpenMetrics text format.
    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).ok();
        text
    }

    fn writes_of(&self, repair: Repair, result: &str) -> Counter {
        self.writes.get_or_create(&[("repair", repair.name().into()), ("result", result.into())]).clone()
    }
}
