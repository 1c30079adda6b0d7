//! One claim under review, and the order in which the repairs see it.

use std::sync::Arc;

use berth_cluster::{Cluster, NewEvent, Object, Patch, Typed};
use berth_core::{Guest, Unreadable};
use berth_model::annotations::TEST_CLASS;
use berth_model::{Claim, Node, Pod, StorageClass};
use jiff::Timestamp;
use serde_json::Value;

use crate::history::{HISTORY, History};
use crate::memory::Seen;
use crate::time::{self, POLL};
use crate::{
    Decision, Memory, Recheck, Repair, Settings, Write, copying, helper, pin, provision, redirect, reject, release,
    retry, unfilled, wake,
};

pub(crate) struct Case<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) guest: &'a dyn Guest,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
    pub(crate) claim: &'a Claim,
    pub(crate) seen: Seen,
    pub(crate) history: History,
    memory: &'a Memory,
}

impl<'a> Case<'a> {
    pub(crate) fn new(
        cluster: &'a Arc<Cluster>,
        guest: &'a dyn Guest,
        settings: &'a Settings,
        memory: &'a Memory,
        now: Timestamp,
        claim: &'a Claim,
    ) -> Self {
        Self { cluster, guest, settings, now, claim, seen: memory.recall(claim), history: History::of(claim), memory }
    }

    /// The same claim, before a controller with other settings.
    pub(crate) fn under(&self, settings: &'a Settings) -> Self {
        Self::new(self.cluster, self.guest, settings, self.memory, self.now, self.claim)
    }

    /// Another claim, before the same controller.
    pub(crate) fn of<'b>(&self, claim: &'b Claim) -> Case<'b>
    where
        'a: 'b,
    {
        Case::new(self.cluster, self.guest, self.settings, self.memory, self.now, claim)
    }

    pub(crate) fn decide(&self, decision: &mut Decision) {
        if self.is_a_trial() {
            return decision.say("leaves the claim alone, since it belongs to `berth test-class`");
        }
        if let Err(reason) = self.require::<Claim>().and(self.require::<Node>()).and(self.require::<StorageClass>()) {
            return self.cannot_tell(&reason, decision);
        }
        reject::decide(self, decision);
        unfilled::decide(self, decision);
        if self.is_pending() {
            // A touch starts a new attempt, so it goes before a release, which then waits for the result.
            retry::decide(self, decision);
            release::decide(self, decision);
            redirect::decide(self, decision);
            pin::decide(self, decision);
            wake::decide(self, decision);
            provision::decide(self, decision);
            copying::warn_of_failure(self, decision);
            helper::warn_of_pinned_pod(self, decision);
        }
    }

    /// Whether the claim is meant to show what its driver does on a wrong node.
    pub(crate) fn is_a_trial(&self) -> bool {
        self.claim.metadata.annotations.get(TEST_CLASS).is_some()
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.claim.spec.volume_name.is_empty() && !self.claim.metadata.is_being_deleted()
    }

    pub(crate) fn after_grace(&self) -> Timestamp {
        time::after(self.seen.quiet_since, self.settings.grace)
    }

    /// When the claim last got or lost a node, as far as is known.
    pub(crate) fn moved_at(&self) -> Option<Timestamp> {
        self.seen.selection.as_ref().map(|selection| selection.at).max(self.history.freed_at)
    }

    pub(crate) fn class(&self) -> Option<&'a StorageClass> {
        self.cluster.class_of(self.claim)
    }

    /// The class's provisioner, or the empty string if the class is gone.
    pub(crate) fn provisioner(&self) -> &'a str {
        self.class().map_or("", |class| &class.provisioner)
    }

    /// Whether only a pod's node can give the claim a volume.
    pub(crate) fn waits_for_consumer(&self) -> bool {
        self.cluster.waits_for_consumer(self.claim)
    }

    /// Whether nothing has been chosen for such a claim yet.
    pub(crate) fn awaits_node(&self) -> bool {
        self.waits_for_consumer()
            && self.claim.selected_node().is_none()
            && self.cluster.volumes_reserved_for(self.claim).next().is_none()
    }

    /// The whole of a pod that has no node yet.
    pub(crate) fn object_of(&self, pod: &Pod) -> Option<&'a Arc<Object>> {
        self.cluster.object(&Pod::KIND.resource, &pod.metadata.namespace, &pod.metadata.name)
    }

    pub(crate) fn node(&self, name: &str) -> Option<&'a Node> {
        self.cluster.get("", name)
    }

    /// The pods that still want the claim.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.cluster.pods_using(self.claim).filter(|pod| pod.is_active())
    }

    /// The pods that wait for the claim's data: its own, and for a helper those of the claim that it fills.
    pub(crate) fn users(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods()
            .chain(helper::helped_by(self.cluster, self.claim).into_iter().flat_map(|helped| self.of(helped).pods()))
    }

    /// The pod's other claims that have no volume yet.
    pub(crate) fn siblings(&self, pod: &'a Pod) -> impl Iterator<Item = Self> {
        self.cluster
            .claims_of(pod)
            .filter(|claim| claim.metadata.name != self.claim.metadata.name)
            .map(|claim| self.of(claim))
            .filter(Self::is_pending)
    }

    pub(crate) fn require<T: Typed>(&self) -> Result<(), Unreadable> {
        self.cluster.check_readable(&T::KIND.resource)
    }

    pub(crate) fn cannot_tell(&self, reason: &str, decision: &mut Decision) {
        decision.say(&format!("cannot tell what to do, and so would change nothing: {reason}"));
        decision.refusal = Some(reason.into());
        self.poll(decision);
    }

    pub(crate) fn poll(&self, decision: &mut Decision) {
        decision.wake_at(time::after(self.now, POLL));
    }

    pub(crate) fn event(&self, reason: &'static str, message: &str) -> NewEvent {
        NewEvent::normal::<Claim>(&self.claim.metadata, reason, message)
    }

    pub(crate) fn warning(&self, reason: &'static str, message: &str) -> NewEvent {
        NewEvent::warning::<Claim>(&self.claim.metadata, reason, message)
    }

    /// Changes the claim's annotations, and its history with them.
    pub(crate) fn write(&self, repair: Repair, mut annotations: Value, history: &History, event: NewEvent) -> Write {
        if *history != self.history {
            annotations[HISTORY] = history.to_annotation();
        }
        Write {
            repair,
            patch: Patch::annotate::<Claim>(&self.claim.metadata, annotations),
            recheck: Recheck::Nothing,
            event,
        }
    }
}
