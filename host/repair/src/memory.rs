//! What the controller saw happen, which no object shows. Losing it only makes the controller wait longer.

use std::collections::HashMap;

use berth_cluster::{Cluster, Object, Typed};
use berth_model::{Claim, Event, Node, StorageClass};
use jiff::Timestamp;

use crate::failure::{Failure, Meaning};
use crate::history::History;
use crate::{Subject, reject};

/// It belongs to one cluster, and must be told of each change to that.
#[derive(Clone, Debug)]
pub struct Memory {
    started: Timestamp,
    /// The claims that have no volume yet.
    claims: HashMap<Subject, Seen>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    /// Since when the claim and its node have been as they are. Any update of a claim starts an attempt.
    pub(crate) quiet_since: Timestamp,
    /// The last change of node, or `None` if the claim already had its node when it was first seen.
    pub(crate) selection: Option<NodeChoice>,
    /// Nodes that were taken away and are not yet listed as rejected, and when.
    pub(crate) handed_back: Vec<(String, Timestamp)>,
    /// Whether a lack of room was reported while the claim was followed, so that no hand-back can have been missed.
    pub(crate) heard_exhausted: bool,
    pub(crate) class_changed: bool,
    node: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeChoice {
    pub(crate) at: Timestamp,
    /// The resourceVersion of each Event from before, by name. Order of arrival needs no agreement of clocks.
    pub(crate) earlier_events: HashMap<String, String>,
}

impl Memory {
    /// The memory of a controller that first saw the cluster at `started`.
    pub fn new(started: Timestamp) -> Self {
        Self { started, claims: HashMap::new() }
    }

    pub(crate) fn recall(&self, claim: &Claim) -> Seen {
        let seen = self.claims.get(&Subject::of_claim(&claim.metadata));
        seen.cloned().unwrap_or_else(|| Seen { quiet_since: self.started, ..Seen::default() })
    }

    /// Follows a claim from now on, whatever became of it unobserved.
    pub(crate) fn meet(&mut self, claim: &Claim, now: Timestamp) {
        if claim.spec.volume_name.is_empty() {
            self.entry(claim).quiet_since = now;
        }
    }

    pub(crate) fn claims_selecting<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Subject> {
        self.claims.iter().filter(move |(_, seen)| seen.node.as_deref() == Some(node)).map(|(subject, _)| subject)
    }

    /// Notes a change that `cluster` already shows.
    pub(crate) fn observe(
        &mut self,
        cluster: &Cluster,
        before: Option<&Object>,
        after: Option<&Object>,
        now: Timestamp,
    ) {
        let Some(object) = after.or(before) else { return };
        if object.as_typed::<Claim>().is_some() {
            self.observe_claim(cluster, before.and_then(Object::as_typed), after.and_then(Object::as_typed), now);
        } else if let Some(class) = after.and_then(Object::as_typed::<StorageClass>) {
            for claim in cluster.unbound_claims(&class.metadata.name) {
                self.entry(claim).class_changed = true;
            }
        } else if let Some(event) = after.and_then(Object::as_typed::<Event>) {
            let about = &event.involved_object;
            if let Some(seen) = self.claims.get_mut(&Subject::claim(&about.namespace, &about.name)) {
                seen.heard_exhausted |= Failure::read("", &event.message).meaning == Meaning::Exhausted;
            }
        } else if object.as_typed::<Node>().is_some() && moves_node(before, after) {
            let name = Some(object.metadata().name.as_str());
            for seen in self.claims.values_mut().filter(|seen| seen.node.as_deref() == name) {
                seen.quiet_since = now;
            }
        }
    }

    fn observe_claim(&mut self, cluster: &Cluster, before: Option<&Claim>, after: Option<&Claim>, now: Timestamp) {
        let after = after.filter(|claim| claim.spec.volume_name.is_empty());
        let same_claim = before.filter(|old| after.is_some_and(|new| new.metadata.uid == old.metadata.uid));
        if let (Some(old), None) = (before, same_claim) {
            self.claims.remove(&Subject::of_claim(&old.metadata));
        }
        let Some(claim) = after else { return };
        let seen = self.entry(claim);
        seen.quiet_since = now;
        seen.node = claim.selected_node().map(Into::into);

        if let Some(old) = same_claim.filter(|old| old.selected_node() != claim.selected_node()) {
            let events = cluster.events_about(&Claim::KIND.name, &claim.metadata).map(|event| &event.metadata);
            let earlier_events = events.map(|event| (event.name.clone(), event.resource_version.clone())).collect();
            seen.selection = Some(NodeChoice { at: now, earlier_events });

            let by_controller = History::of(old).releases != History::of(claim).releases;
            if let (Some(node), None, false) = (old.selected_node(), claim.selected_node(), by_controller) {
                seen.handed_back.retain(|(other, _)| other != node);
                seen.handed_back.push((node.into(), now));
            }
        }
        let rejected = reject::listed(claim).unwrap_or_default();
        seen.handed_back.retain(|(node, _)| !rejected.iter().any(|entry| entry.node == *node));
    }

    fn entry(&mut self, claim: &Claim) -> &mut Seen {
        self.claims.entry(Subject::of_claim(&claim.metadata)).or_insert_with(|| Seen {
            quiet_since: self.started,
            node: claim.selected_node().map(Into::into),
            ..Seen::default()
        })
    }
}

/// Whether a node came, went, was replaced or may now reach other storage.
pub(crate) fn moves_node(before: Option<&Object>, after: Option<&Object>) -> bool {
    let [before, after] = [before, after].map(|node| node.map(Object::metadata).map(|node| (&node.uid, &node.labels)));
    before != after
}
