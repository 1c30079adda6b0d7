//! `protect`: autoscalers remove a node without regard to the snapshots on it, or to rules that they cannot read.
//!
//! It goes over everything that may need a node, a slice at a time, and then brings the marks into line. So it keeps
//! nothing that a crash could lose.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Cluster, NewEvent, Object, Patch, Typed};
use berth_core::{Attempt, CallError, Detail, Finding, Guest, NodeRule, Question, Repair, Settings, Timestamp};
use berth_model::{Claim, Event, Metadata, Node, Pod, Snapshot, StorageClass, qualified_name};

use crate::marks::{self, Cause, Record};
use crate::{Recheck, Write, reach, time};

const NODES_OF_A_NAMESPACE: usize = 100;
/// Most copies are made sooner, and their nodes are not written to.
const SETTLE: Duration = Duration::from_secs(3);
/// The pause between two passes, and what each object that a pass looked at adds to it.
const PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(2)];
const RETRY: Duration = Duration::from_secs(10);
const SLICE: usize = 8;

pub struct Protection {
    due: Option<Timestamp>,
    /// When the latest pass began.
    began: Timestamp,
    not_before: Timestamp,
    pass: Option<Pass>,
    writes: Vec<Write>,
    /// The namespaces that were warned of their bound.
    over_bound: BTreeSet<String>,
}

#[derive(Default)]
struct Pass {
    /// The claims, pods and snapshots that are yet to be looked at, the next one last.
    left: Vec<Arc<Object>>,
    looked_at: u32,
    /// The one node that passes each rule, if there is just one.
    rules: HashMap<String, Option<String>>,
    needs: BTreeMap<String, (Cause, Arc<Object>)>,
    counts: HashMap<String, usize>,
    /// The namespaces in which the guest failed, whose marks therefore stay.
    uncertain: BTreeSet<String>,
    /// The first object of each namespace whose node went unprotected.
    over_bound: BTreeMap<String, Arc<Object>>,
}

impl Protection {
    pub fn new(now: Timestamp) -> Self {
        Self {
            due: Some(now),
            began: now,
            not_before: now,
            pass: None,
            writes: Vec::new(),
            over_bound: BTreeSet::new(),
        }
    }

    pub fn observe(&mut self, changed: &Object, now: Timestamp) {
        if changed.kind() != Event::KIND {
            self.look_at(now);
        }
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        if self.pass.is_some() || !self.writes.is_empty() {
            Some(self.began)
        } else {
            self.due.map(|due| due.max(self.not_before))
        }
    }

    /// Does a slice of the work. Gives a node's write if one is needed, and any Warnings.
    pub fn next(
        &mut self,
        cluster: &Arc<Cluster>,
        guest: &dyn Guest,
        settings: &Settings,
        now: Timestamp,
    ) -> (Option<Write>, Vec<NewEvent>) {
        if !self.writes.is_empty() || self.next_due().is_none_or(|due| now < due) {
            return (self.writes.pop(), Vec::new());
        }
        let Some(mut pass) = self.pass.take() else {
            self.start(cluster, guest, settings, now);
            return Default::default();
        };
        for object in pass.left.split_off(pass.left.len().saturating_sub(SLICE)).into_iter().rev() {
            pass.look_at(cluster, guest, object);
        }
        if !pass.left.is_empty() {
            self.pass = Some(pass);
            return Default::default();
        }
        self.not_before = time::after(now, PAUSE[0] + PAUSE[1] * pass.looked_at);
        self.writes = cluster.all().filter_map(|node| pass.write(node, now)).collect();
        if !self.writes.is_empty() || !pass.uncertain.is_empty() {
            self.look_at(time::after(now, RETRY));
        }
        let warned = std::mem::replace(&mut self.over_bound, pass.over_bound.keys().cloned().collect());
        let message = format!(
            "Its node is not protected from autoscalers: this namespace has {NODES_OF_A_NAMESPACE} protected nodes already"
        );
        let warning = |object: &Object| NewEvent {
            kind: kind_of(object),
            ..NewEvent::warning::<Pod>(object.metadata(), "ProtectionRefused", &message)
        };
        (
            None,
            pass.over_bound
                .iter()
                .filter(|(namespace, _)| !warned.contains(*namespace))
                .map(|(_, object)| warning(object))
                .collect(),
        )
    }

    fn look_at(&mut self, time: Timestamp) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    /// With the repair off there is nothing to look at, so the pass takes off the marks that are left.
    fn start(&mut self, cluster: &Cluster, guest: &dyn Guest, settings: &Settings, now: Timestamp) {
        (self.due, self.began) = (None, now);
        let kinds = [Node::KIND, Pod::KIND, Claim::KIND, StorageClass::KIND]
            .into_iter()
            .chain(settings.protects_snapshots.then_some(Snapshot::KIND));
        if kinds.into_iter().any(|kind| cluster.check_readable(&kind.resource).is_err()) {
            return self.look_at(time::after(now, RETRY));
        }
        let mut left = Vec::new();
        if settings.allows(Repair::Protect) {
            for claim in cluster.all().flat_map(|class: &StorageClass| cluster.unbound_claims(&class.metadata.name)) {
                match waited_for_since(cluster, claim).map(|since| time::after(since, SETTLE)) {
                    Some(settled) if now < settled => self.look_at(settled),
                    Some(_) => left.extend(stored::<Claim>(cluster, &claim.metadata).cloned()),
                    None => {}
                }
            }
            let pods = cluster.objects(&Pod::KIND.resource);
            left.extend(
                pods.filter(|pod| pod.as_typed().is_some_and(|pod| has_unseen_rule(guest, settings, pod))).cloned(),
            );
            left.extend(cluster.objects(&Snapshot::KIND.resource).filter(|_| settings.protects_snapshots).cloned());
        }
        left.reverse();
        self.pass = Some(Pass { left, ..Pass::default() });
    }
}

impl Pass {
    fn look_at(&mut self, cluster: &Arc<Cluster>, guest: &dyn Guest, object: Arc<Object>) {
        self.looked_at = self.looked_at.saturating_add(1);
        let namespace = object.metadata().namespace.clone();
        // In a mass restore that is most claims, and no answer for them could add a mark.
        if self.over_bound.contains_key(&namespace) {
            return;
        }
        match only_node(cluster, guest, &object, &mut self.rules) {
            Err(_) => _ = self.uncertain.insert(namespace),
            Ok(Some((cause, node))) if !self.needs.contains_key(&node) => {
                let count = self.counts.entry(namespace.clone()).or_default();
                *count += 1;
                match *count <= NODES_OF_A_NAMESPACE {
                    true => _ = self.needs.insert(node, (cause, object)),
                    false => _ = self.over_bound.entry(namespace).or_insert(object),
                }
            }
            Ok(_) => {}
        }
    }

    fn write(&self, node: &Node, now: Timestamp) -> Option<Write> {
        let (annotations, reason, message) = match self.needs.get(&node.metadata.name) {
            Some((cause, object)) => {
                let annotations = marks::marking(node, *cause, &object.metadata().namespace, now)?;
                (
                    annotations,
                    "NodeProtected",
                    format!("Marked the node so that autoscalers keep it: {}", describe(*cause, object)),
                )
            }
            None if self.uncertain.contains(&Record::of(node)?.namespace) => return None,
            None => (
                marks::unmarking(node)?,
                "NodeUnprotected",
                "Took off Berth's marks against autoscalers: nothing depends on this node alone any more".into(),
            ),
        };
        let (patch, event) = (
            Patch::annotate::<Node>(&node.metadata, annotations),
            NewEvent::normal::<Node>(&node.metadata, reason, &message),
        );
        Some(Write { repair: Repair::Protect, patch, recheck: Recheck::Nothing, event })
    }
}

/// The nodes that `protect` marks for this pod, each with why.
pub fn needed_nodes(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    settings: &Settings,
    pod: &Pod,
) -> BTreeMap<String, String> {
    let copies = cluster.claims_of(pod).filter(|claim| waited_for_since(cluster, claim).is_some());
    let own = stored::<Pod>(cluster, &pod.metadata).filter(|_| has_unseen_rule(guest, settings, pod));
    let need = |object: &Arc<Object>| {
        let (cause, node) = only_node(cluster, guest, object, &mut HashMap::new()).ok()??;
        Some((node, describe(cause, object)))
    };
    own.into_iter()
        .chain(copies.filter_map(|claim| stored::<Claim>(cluster, &claim.metadata)))
        .filter_map(need)
        .collect()
}

/// When the first of the unfinished pods came that wait for this copy.
fn waited_for_since(cluster: &Cluster, claim: &Claim) -> Option<Timestamp> {
    let pods =
        (claim.spec.volume_name.is_empty() && claim.data_source().is_some()).then(|| cluster.pods_using(claim))?;
    pods.filter(|pod| pod.is_active()).map(|pod| time::created(&pod.metadata).unwrap_or_default()).min()
}

/// Behind the gate a rule is in the pod's affinity, where autoscalers see it.
fn has_unseen_rule(guest: &dyn Guest, settings: &Settings, pod: &Pod) -> bool {
    guest.declarations().concern_apart_from_claims(pod) && settings.serves(pod) && pod.is_active()
}

fn only_node(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    object: &Object,
    rules: &mut HashMap<String, Option<String>>,
) -> Result<Option<(Cause, String)>, CallError> {
    let only = |nodes: Vec<&Node>| if let [node] = nodes[..] { Some(node.metadata.name.clone()) } else { None };
    let located = |attempt: &Attempt| reach::allowed_nodes(cluster, guest, attempt).map(|nodes| nodes.and_then(only));
    let Metadata { namespace, name, .. } = object.metadata();
    let (cause, node) = if object.kind() == Claim::KIND {
        (Cause::Copy, located(&guest.locate(Question::Claim { json: object.json(), beside: &[] }, cluster.clone())?)?)
    } else if object.kind() == Snapshot::KIND {
        let attempt = guest.locate(Question::Snapshot { namespace, name, class: "" }, cluster.clone())?;
        // A zone keeps its snapshots when its last node goes.
        let is_on_nodes = attempt.findings.iter().filter_map(Finding::required).any(|it| cluster.lists_nodes(it));
        (Cause::Snapshot, if is_on_nodes { located(&attempt)? } else { None })
    } else {
        let Some(rule) =
            NodeRule::of(&guest.pre_filter(object.json().as_bytes(), Detail::Findings, cluster.clone())?)
        else {
            return Ok(None);
        };
        if !rules.contains_key(&rule.id) {
            rules.insert(rule.id.clone(), only(rule.accepted(guest, cluster.all().collect())?));
        }
        (Cause::Rule, rules[&rule.id].clone())
    };
    Ok(node.map(|node| (cause, node)))
}

fn describe(cause: Cause, object: &Object) -> String {
    let name = qualified_name(&object.metadata().namespace, &object.metadata().name);
    match cause {
        Cause::Copy => format!("no other node can make the claim {name}"),
        Cause::Rule => format!("no other node meets the rule of the pod {name}"),
        Cause::Snapshot => format!("no other node holds the snapshot {name}"),
    }
}

fn stored<'a, T: Typed>(cluster: &'a Cluster, object: &Metadata) -> Option<&'a Arc<Object>> {
    cluster.object(&T::KIND.resource, &object.namespace, &object.name)
}

fn kind_of(object: &Object) -> &'static berth_cluster::Kind {
    [Claim::KIND, Snapshot::KIND].into_iter().find(|kind| *kind == object.kind()).unwrap_or(Pod::KIND)
}
