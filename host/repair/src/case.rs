//! One claim under review, and the order in which the repairs see it.

use std::sync::Arc;

use berth_cluster::{Cluster, Object, Typed};
use berth_model::{Claim, Node, Pod, StorageClass};
use berth_runtime::{Plugin, Unreadable};
use jiff::Timestamp;
use serde_json::Value;

use crate::history::{HISTORY, History};
use crate::memory::Seen;
use crate::time::{self, POLL};
use crate::{
    Decision, Memory, Notice, Repair, Settings, Write, pin, provision, redirect, reject, release, retry, wake,
};

pub(crate) struct Case<'a> {
    pub(crate) cluster: &'a Arc<Cluster>,
    pub(crate) plugin: &'a Plugin,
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
        plugin: &'a Plugin,
        settings: &'a Settings,
        memory: &'a Memory,
        now: Timestamp,
        claim: &'a Claim,
    ) -> Self {
        Self { cluster, plugin, settings, now, claim, seen: memory.recall(claim), history: History::of(claim), memory }
    }

    pub(crate) fn decide(&self, decision: &mut Decision) {
        if let Err(reason) = self.require::<Claim>().and(self.require::<Node>()).and(self.require::<StorageClass>()) {
            return self.cannot_tell(&reason, decision);
        }
        reject::decide(self, decision);
        if self.is_pending() {
            // A touch starts a new attempt, so it goes before a release, which then waits for the result.
            retry::decide(self, decision);
            release::decide(self, decision);
            redirect::decide(self, decision);
            pin::decide(self, decision);
            wake::decide(self, decision);
            provision::decide(self, decision);
        }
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

    /// Empty if the class is gone.
    pub(crate) fn provisioner(&self) -> &'a str {
        self.class().map_or("", |class| &class.provisioner)
    }

    /// Whether only a pod's node can give the claim a volume.
    pub(crate) fn is_delayed(&self) -> bool {
        self.class().is_some_and(|class| self.claim.is_delayed(class))
    }

    /// Whether nothing has been chosen for such a claim yet.
    pub(crate) fn awaits_node(&self) -> bool {
        self.is_delayed()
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
        self.cluster.pods_using(self.claim).filter(|pod| !pod.is_finished() && !pod.metadata.is_being_deleted())
    }

    /// The pod's other claims that have no volume yet.
    pub(crate) fn siblings(&self, pod: &'a Pod) -> impl Iterator<Item = Self> {
        let own = move |mounted: berth_model::MountedClaim| {
            let claim: &Claim = self.cluster.get(&pod.metadata.namespace, &mounted.name)?;
            (mounted.name != self.claim.metadata.name && mounted.belongs_to(&pod.metadata, &claim.metadata))
                .then_some(claim)
        };
        let case = |claim| Self::new(self.cluster, self.plugin, self.settings, self.memory, self.now, claim);
        pod.claims().filter_map(own).map(case).filter(Self::is_pending)
    }

    pub(crate) fn require<T: Typed>(&self) -> Result<(), Unreadable> {
        self.cluster.check_readable(&T::KIND.resource)
    }

    pub(crate) fn cannot_tell(&self, reason: &str, decision: &mut Decision) {
        decision.say(&format!("cannot tell what to do, and so would change nothing: {reason}"));
        self.poll(decision);
    }

    pub(crate) fn poll(&self, decision: &mut Decision) {
        decision.wake_at(time::after(self.now, POLL));
    }

    pub(crate) fn notice(&self, reason: &'static str, message: &str) -> Notice {
        Notice::about::<Claim>(&self.claim.metadata, reason, message)
    }

    /// Changes the claim's annotations, and its history with them.
    pub(crate) fn write(&self, repair: Repair, mut annotations: Value, history: &History, event: Notice) -> Write {
        if *history != self.history {
            annotations[HISTORY] = history.to_annotation();
        }
        Write::annotate::<Claim>(repair, &self.claim.metadata, annotations, event)
    }
}
