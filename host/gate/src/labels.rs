//! Keeps a label on the nodes for each [`NodeRule`] that pods' affinity stands on.
//!
//! Nothing is stored apart from the pods and the labels. After a restart, a label's rule is learnt again from a pod
//! that names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::rule_labels::{FAILS, PASSES, PREFIX, named_by};
use berth_cluster::{Cluster, Object, Patch, Typed};
use berth_core::{Detail, Guest, NodeRule, Timestamp, after};
use berth_model::{Node, Operator, Pod};
use serde_json::{Map, Value, json};

use crate::work_queue::Key;

/// How many labels there are. cluster-autoscaler's `--balancing-ignore-label` has to name each.
pub const LABELS: usize = 32;
const LABELS_OF_A_NAMESPACE: usize = 8;
/// How many nodes are judged before other work gets a turn.
const SLICE: usize = 256;
const RETRY: Duration = Duration::from_secs(1);
const RETRY_REFUSED: Duration = Duration::from_secs(60);

/// What there is for a pod's rule.
pub enum Label {
    /// The label of this key is right on every node.
    Ready(String),
    /// For a host that writes nothing, and applies the rule itself.
    Assumed,
    Pending,
    /// The pod must do without one, for this reason.
    Unavailable(String),
    /// The guest failed to judge the nodes.
    Failed(String),
}

pub(crate) struct RuleLabels {
    slots: Vec<Slot>,
    /// `None` until the host knows.
    pub(crate) may_patch: Option<bool>,
    /// The slot that was last served, so that each gets its turn.
    turn: usize,
}

/// One of the labels.
#[derive(Default)]
struct Slot {
    key: String,
    meaning: Meaning,
    /// The gated pods that are going to name it, and whether each waits for it to be ready.
    holders: BTreeMap<Key, bool>,
    /// The nodes whose label may be wrong.
    unchecked: BTreeSet<String>,
    /// The value that each node with a wrong label should have.
    unwritten: BTreeMap<String, Option<&'static str>>,
    /// The nodes that have been patched, until the watch shows that.
    unseen: BTreeSet<String>,
    /// The nodes whose label must stay wrong, for the pods on them.
    frozen: BTreeSet<String>,
    /// Whether a label has changed since the holders were last woken.
    has_changed: bool,
    trouble: Option<Trouble>,
    due: Option<Timestamp>,
}

#[derive(Default)]
enum Meaning {
    /// No pod names it, so no node should have it.
    #[default]
    Unused,
    /// Pods name it, and the guest has yet to be asked for their rule.
    Unlearnt,
    /// Pods name it, but they no longer have a rule. The nodes keep what they have.
    Unknown,
    /// With whether the nodes that fail the rule get the label, and not those that pass.
    Rule(NodeRule, bool),
}

enum Trouble {
    Guest(String),
    Refusal(String),
}

impl RuleLabels {
    pub(crate) fn new(cluster: &Cluster, now: Timestamp) -> Self {
        let new = |number| {
            let mut slot = Slot { key: format!("{PREFIX}{number}"), due: Some(now), ..Slot::default() };
            slot.mean(cluster, if slot.is_named(cluster) { Meaning::Unlearnt } else { Meaning::Unused });
            slot
        };
        Self { slots: (0..LABELS).map(new).collect(), may_patch: None, turn: 0 }
    }

    /// The label for a gated pod's rule. It stays until [`Self::release`] is called for the pod, and no pod names it.
    pub(crate) fn hold(
        &mut self,
        cluster: &Cluster,
        pod: &Key,
        rule: &NodeRule,
        marks_failing: bool,
        now: Timestamp,
    ) -> Label {
        if self.may_patch == Some(false) {
            return Label::Unavailable("the controller may not patch nodes".into());
        } else if self.may_patch.is_none()
            || self.slots.iter().any(|slot| matches!(slot.meaning, Meaning::Unlearnt) && slot.trouble.is_none())
        {
            return Label::Pending;
        }
        let is_it = |slot: &Slot| {
            slot.frozen.is_empty()
                && matches!(&slot.meaning, Meaning::Rule(own, marks) if own.id == rule.id && *marks == marks_failing)
        };
        let position = match self.slots.iter().position(is_it) {
            Some(position) => position,
            None if self.slots.iter().filter(|slot| slot.is_used_in(cluster, &pod.0)).count()
                >= LABELS_OF_A_NAMESPACE =>
            {
                return Label::Unavailable(format!(
                    "its namespace uses {LABELS_OF_A_NAMESPACE} labels for rules already"
                ));
            }
            None => {
                let Some(position) = self.slots.iter().position(|slot| matches!(slot.meaning, Meaning::Unused)) else {
                    return Label::Unavailable(format!("all {LABELS} labels for rules are in use"));
                };
                self.slots[position].mean(cluster, Meaning::Rule(rule.clone(), marks_failing));
                self.slots[position].wake(now);
                position
            }
        };
        let slot = &mut self.slots[position];
        slot.holders.insert(pod.clone(), !slot.is_settled());
        match &slot.trouble {
            Some(Trouble::Guest(why)) => Label::Failed(why.clone()),
            Some(Trouble::Refusal(why)) => Label::Unavailable(format!("a node cannot be labelled: {why}")),
            None if slot.is_settled() => Label::Ready(slot.key.clone()),
            None => Label::Pending,
        }
    }

    pub(crate) fn release(&mut self, pod: &Key, now: Timestamp) {
        for slot in &mut self.slots {
            if slot.holders.remove(pod).is_some() && slot.holders.is_empty() {
                slot.wake(now);
            }
        }
    }

    /// Notes a change that `cluster` already shows.
    pub(crate) fn observe(
        &mut self,
        cluster: &Cluster,
        before: Option<&Object>,
        after: Option<&Object>,
        now: Timestamp,
    ) {
        let [old, new] = [before, after].map(|node| node.and_then(Object::as_typed::<Node>).map(|node| &node.metadata));
        if let Some(node) = new.or(old) {
            let differs = old.map(|it| (&it.labels, &it.annotations)) != new.map(|it| (&it.labels, &it.annotations));
            for slot in &mut self.slots {
                let was_wrong = slot.unseen.remove(&node.name) | slot.unwritten.remove(&node.name).is_some();
                if was_wrong
                    || differs && (matches!(slot.meaning, Meaning::Rule(..)) || node.labels.get(&slot.key).is_some())
                {
                    slot.check(&node.name, now);
                }
            }
        }
        for pod in before.into_iter().chain(after).filter_map(Object::as_typed::<Pod>) {
            for wanted in named_by(pod) {
                let Some(slot) = self.slots.iter_mut().find(|slot| slot.key == wanted.key) else { continue };
                let node = &pod.spec.node_name;
                // The scheduler may have bound the pod just as the label was changed.
                let is_unmet = cluster.get("", node).is_some_and(|node: &Node| !wanted.matches(&node.metadata.labels));
                if is_unmet || slot.frozen.contains(node) || slot.unwritten.remove(node).is_some() {
                    slot.check(node, now);
                }
                if matches!(slot.meaning, Meaning::Unused | Meaning::Unknown) {
                    slot.mean(cluster, Meaning::Unlearnt);
                }
                slot.wake(now);
            }
        }
    }

    /// Notes that a node's patch failed for another reason than a conflict, which the watch will show.
    pub(crate) fn retry(&mut self, node: &str, refusal: Option<&str>, now: Timestamp) {
        for slot in self.slots.iter_mut().filter(|slot| slot.unseen.contains(node)) {
            slot.unseen.remove(node);
            slot.unchecked.insert(node.into());
            slot.trouble = refusal.map(|why| Trouble::Refusal(why.into()));
            slot.due = Some(after(now, if refusal.is_some() { RETRY_REFUSED } else { RETRY }));
        }
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.slots.iter().filter_map(|slot| slot.due).min().filter(|_| self.may_patch == Some(true))
    }

    pub(crate) fn in_use(&self) -> usize {
        self.slots.iter().filter(|slot| !matches!(slot.meaning, Meaning::Unused)).count()
    }

    /// Does a slice of one label's work. Gives a node's patch if one is needed, and adds the pods to look at again.
    pub(crate) fn next(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        now: Timestamp,
        woken: &mut Vec<Key>,
    ) -> Option<Patch> {
        self.next_due()?;
        let mut turns = (1..=LABELS).map(|step| (self.turn + step) % LABELS);
        self.turn = turns.find(|position| self.slots[*position].due.is_some_and(|due| due <= now))?;
        let slot = &mut self.slots[self.turn];
        slot.due = None;
        if let Err(why) = slot.advance(cluster, guest) {
            (slot.trouble, slot.due) = (Some(Trouble::Guest(why)), Some(after(now, RETRY)));
            return None;
        }
        slot.trouble.take_if(|trouble| matches!(trouble, Trouble::Guest(_)));
        if slot.is_settled() {
            let has_changed = std::mem::take(&mut slot.has_changed);
            let holders = slot
                .holders
                .iter_mut()
                .filter_map(|(pod, waits)| (std::mem::take(waits) || has_changed).then(|| pod.clone()));
            woken.extend(holders);
            slot.trouble = None;
        } else if !slot.unchecked.is_empty() || !slot.unwritten.is_empty() {
            slot.wake(now);
        }
        let node = slot.unwritten.keys().next()?.clone();
        let mut labels = Map::new();
        for slot in &mut self.slots {
            if let Some(value) = slot.unwritten.remove(&node) {
                labels.insert(slot.key.clone(), json!(value));
                slot.unseen.insert(node.clone());
                slot.has_changed = true;
            }
        }
        Some(Patch::new::<Node>(&cluster.get::<Node>("", &node)?.metadata, json!({"metadata": {"labels": labels}})))
    }
}

impl Slot {
    fn is_named(&self, cluster: &Cluster) -> bool {
        cluster.pods_naming(&self.key, None).next().is_some()
    }

    fn is_used_in(&self, cluster: &Cluster, namespace: &str) -> bool {
        let mut holders = self.holders.range((namespace.to_owned(), String::new())..);
        holders.next().is_some_and(|((other, _), _)| other == namespace)
            || cluster.pods_naming(&self.key, Some(namespace)).next().is_some()
    }

    fn is_settled(&self) -> bool {
        self.unchecked.is_empty() && self.unwritten.is_empty() && self.unseen.is_empty()
    }

    /// A slot in trouble keeps its time.
    fn wake(&mut self, now: Timestamp) {
        self.due = self.due.or(Some(now));
    }

    fn check(&mut self, node: &str, now: Timestamp) {
        self.unchecked.insert(node.into());
        self.wake(now);
    }

    fn mean(&mut self, cluster: &Cluster, meaning: Meaning) {
        let is_concerned = |node: &&Node| match meaning {
            Meaning::Unused => node.metadata.labels.get(&self.key).is_some(),
            Meaning::Unlearnt | Meaning::Unknown => false,
            Meaning::Rule(..) => true,
        };
        self.unchecked = cluster.all().filter(is_concerned).map(|node| node.metadata.name.clone()).collect();
        (self.meaning, self.unwritten, self.frozen, self.trouble) = (meaning, BTreeMap::new(), BTreeSet::new(), None);
    }

    fn advance(&mut self, cluster: &Arc<Cluster>, guest: &dyn Guest) -> Result<(), String> {
        // A pod that is missing from the cache might lose its label.
        cluster.check_readable(&Pod::KIND.resource).and(cluster.check_readable(&Node::KIND.resource))?;
        if !matches!(self.meaning, Meaning::Unused) && self.holders.is_empty() && !self.is_named(cluster) {
            self.mean(cluster, Meaning::Unused);
        } else if let Meaning::Unlearnt = self.meaning {
            self.mean(cluster, self.learn(cluster, guest)?);
        }
        let names = Vec::from_iter(self.unchecked.iter().take(SLICE).cloned());
        let nodes = cluster.nodes_among(Some(&names));
        let passing = match &self.meaning {
            Meaning::Rule(rule, _) => rule.accepted(guest, nodes.clone()).map_err(|error| error.to_string())?,
            _ => Vec::new(),
        };
        for name in &names {
            self.unchecked.remove(name);
            self.frozen.remove(name);
        }
        let passing = BTreeSet::from_iter(passing.into_iter().map(|node| &node.metadata.name));
        for Node { metadata: node, .. } in nodes {
            let value = match self.meaning {
                Meaning::Unused => None,
                Meaning::Unlearnt | Meaning::Unknown => continue,
                Meaning::Rule(_, marks_failing) => {
                    let mark = if marks_failing { FAILS } else { PASSES };
                    let right = (marks_failing != passing.contains(&node.name)).then_some(mark);
                    let suits = |value: &Option<&str>| cluster.suits_pods_on(&node.name, &self.key, *value);
                    let value = [right, None, Some(PASSES)].into_iter().find(suits).unwrap_or(right);
                    self.frozen.extend((value != right).then(|| node.name.clone()));
                    value
                }
            };
            self.unwritten.remove(&node.name);
            self.unwritten.extend((node.labels.get(&self.key) != value).then(|| (node.name.clone(), value)));
        }
        Ok(())
    }

    /// Goes by the oldest pod, which was there before anyone could name the label by hand.
    fn learn(&self, cluster: &Arc<Cluster>, guest: &dyn Guest) -> Result<Meaning, String> {
        let mut pods = Vec::from_iter(cluster.pods_naming(&self.key, None));
        pods.sort_by_key(|pod| &pod.metadata.creation_timestamp);
        for pod in pods.into_iter().take(SLICE).filter(|pod| guest.declarations().concern(pod)) {
            let Some(object) = cluster.object(&Pod::KIND.resource, &pod.metadata.namespace, &pod.metadata.name) else {
                continue;
            };
            let attempt = guest
                .pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone())
                .map_err(|error| error.to_string())?;
            if let Some(rule) = NodeRule::of(&attempt) {
                let marks_failing =
                    named_by(pod).any(|wanted| wanted.key == self.key && wanted.operator() == Operator::DoesNotExist);
                return Ok(Meaning::Rule(rule, marks_failing));
            }
        }
        Ok(Meaning::Unknown)
    }
}

/// For when Berth is removed: the node's labels for rules as a merge patch that deletes those which no pod needs, and
/// the keys of the others.
pub fn leftover_labels<'a>(cluster: &Cluster, Node { metadata: node, .. }: &'a Node) -> (Value, Vec<&'a str>) {
    let is_needed = |(key, _): &(&str, &str)| {
        cluster.pods_naming(key, None).any(|pod| pod.spec.node_name.is_empty())
            || !cluster.suits_pods_on(&node.name, key, None)
    };
    let (kept, unneeded): (Vec<_>, Vec<_>) =
        node.labels.iter().filter(|(key, _)| key.starts_with(PREFIX)).partition(is_needed);
    (unneeded.into_iter().map(|(key, _)| (key, Value::Null)).collect(), kept.into_iter().map(|(key, _)| key).collect())
}
