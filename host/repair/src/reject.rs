//! Keeps a claim's list of rejected nodes: adds those that hand it back, and takes them out again.

use berth_cluster::Typed;
use berth_model::annotations::{REJECTED_NODES, RejectedNode, parse_rejected_nodes};
use berth_model::{Claim, Event, StorageCapacity, excerpt, first_few};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::attempts::{Attempts, HandBack};
use crate::case::Case;
use crate::history::{History, RejectionCause};
use crate::{Decision, Repair, redirect, retry, time};

pub(crate) fn listed(claim: &Claim) -> Result<Vec<RejectedNode>, serde_json::Error> {
    claim.metadata.annotations.get(REJECTED_NODES).map_or(Ok(Vec::new()), parse_rejected_nodes)
}

/// When an entry expires. One that a person wrote to stay never does.
pub(crate) fn expiry(entry: &RejectedNode) -> Option<Timestamp> {
    entry.until.as_deref().and_then(time::parse)
}

pub(crate) fn decide(case: &Case, decision: &mut Decision) {
    let entries = listed(case.claim).unwrap_or_else(|error| {
        if case.is_pending() {
            let error = excerpt(&error.to_string(), 200);
            let message = format!("{REJECTED_NODES} is malformed and so has no effect: {error}. Correct or delete it.");
            decision.events.push(case.warning("InvalidAnnotation", &message));
        }
        Vec::new()
    });
    // Entries are lifted even with the repair switched off, or they would stay for ever.
    let handed_back = unrecorded_hand_back(case).filter(|_| case.settings.allows(Repair::Reject));
    if let Some((node, at)) = handed_back.filter(|(node, _)| entries.iter().all(|entry| entry.node != *node)) {
        let mut history = case.history.clone();
        history.note_freed(at);
        let (list, until) = add(case, &node, RejectionCause::HandedBack, &mut history);
        let what =
            format!("the node {node} for {}: the provisioner handed the claim back", time::remaining(case.now, until));
        let event = case.event("NodeRejected", &format!("Rejected {what}"));
        let write = case.write(Repair::Reject, json!({REJECTED_NODES: list}), &history, event);
        return decision.propose(write, &format!("would reject {what}"));
    }

    let (mut kept, mut lifted) = (Vec::new(), Vec::new());
    for entry in entries {
        match reason_to_lift(case, &entry) {
            Some(reason) => lifted.push(format!("{} ({reason})", entry.node)),
            None => kept.push(entry),
        }
    }
    if !lifted.is_empty() {
        let what = format!("the rejection of {}", first_few(&lifted, 5));
        let event = case.event("RejectionLifted", &format!("Lifted {what}"));
        let write = case.write(Repair::Reject, json!({REJECTED_NODES: to_annotation(&kept)}), &case.history, event);
        decision.propose(write, &format!("would lift {what}"));
    } else if let Some((until, node)) = kept.iter().filter_map(|entry| Some((expiry(entry)?, &entry.node))).min() {
        decision.say(&format!("would lift the rejection of {node} in {}", time::remaining(case.now, until)));
        decision.wake_at(until);
    }
}

/// The list with `node` in it, and when that entry expires.
pub(crate) fn add(case: &Case, node: &str, cause: RejectionCause, history: &mut History) -> (Value, Timestamp) {
    let until = time::whole_seconds(time::after(case.now, history.backoff(node, cause)));
    let failures = history.count_failure(node, cause);
    (failures.class, failures.capacity) = (case.class().map(retry::revision), capacity(case, node));

    let mut entries = listed(case.claim).unwrap_or_default();
    entries.retain(|entry| entry.node != node || expiry(entry).is_none());
    if entries.iter().all(|entry| entry.node != node) {
        entries.push(RejectedNode { node: node.into(), until: Some(until.to_string()) });
    }
    (to_annotation(&entries), until)
}

/// The node that last handed the claim back, and when, unless the claim's history already tells.
pub(crate) fn unrecorded_hand_back(case: &Case) -> Option<(String, Timestamp)> {
    if !case.is_pending() || !(case.waits_for_consumer() || redirect::applies(case)) {
        return None;
    }
    let attempts = Attempts::of(case);
    let reported = attempts.hand_back(case);
    // The provisioner's clock may be ahead, and its Event must not count as a second hand-back.
    let covering_event = |at: Timestamp| reported.as_ref().map_or(at, |reported| reported.at.max(at));

    let seen = case.seen.handed_back.iter().rev().map(|(node, at)| (node.clone(), covering_event(*at)));
    let lost_pin = case.history.pinned.clone().filter(|_| case.claim.selected_node().is_none());
    let lost_pin = lost_pin.map(|node| (node, covering_event(case.seen.quiet_since)));
    let from_event = reported.as_ref().and_then(|reported| Some((node_behind(case, reported)?, reported.at)));
    seen.chain(lost_pin).chain(from_event).find(|(node, _)| case.node(node).is_some())
}

/// The best guess at the node that an Event is about, for a hand-back that nobody saw.
/// A wrong guess only keeps the pod off that node for a short while.
fn node_behind(case: &Case, reported: &HandBack) -> Option<String> {
    if case.seen.selection.is_some() || case.seen.heard_exhausted || reported.left_node(case.claim) {
        return None;
    }
    // Without the rejection, the scheduler tends to pick the same node again.
    let picked_again = case.claim.selected_node().filter(|_| reported.is_latest);
    let pinned = case.pods().map(|pod| pod.spec.node_name.as_str()).find(|node| !node.is_empty());
    node_named_by(case, reported.event).or(picked_again.or(pinned).map(Into::into))
}

fn node_named_by(case: &Case, event: &Event) -> Option<String> {
    let (_, description) = event.message.split_once("desc = ").unwrap_or_default();
    let words = description.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.');
    let mut nodes = words.map(|word| word.trim_end_matches('.')).filter(|word| case.node(word).is_some());
    if let Some(node) = nodes.next() {
        return nodes.all(|other| other == node).then(|| node.into());
    }
    let event = case.cluster.object(&Event::KIND.resource, &event.metadata.namespace, &event.metadata.name)?;
    event.to_value().pointer("/source/host")?.as_str().filter(|host| case.node(host).is_some()).map(Into::into)
}

fn reason_to_lift(case: &Case, entry: &RejectedNode) -> Option<&'static str> {
    if expiry(entry)? <= case.now {
        return Some("its time is up");
    }
    let then = case.history.nodes.get(&entry.node).filter(|_| case.is_pending())?;
    if case.class().is_some_and(|class| Some(retry::revision(class)) != then.class) {
        return Some("the StorageClass changed");
    }
    (then.capacity.as_ref()? != &capacity(case, &entry.node)?).then_some("its storage capacity changed")
}

/// Sums up what the driver publishes for the claim's class on a node. `None` if that cannot be told.
fn capacity(case: &Case, node: &str) -> Option<String> {
    case.require::<StorageCapacity>().ok()?;
    let reachable = case.cluster.pools_at(case.claim.class_name(), case.node(node)?);
    let (free, largest) = reachable.fold((0_i64, 0_i64), |(free, largest), published| {
        let [more, size] =
            [published.capacity, published.maximum_volume_size].map(|size| size.unwrap_or_default().units());
        (free.saturating_add(more), largest.saturating_add(size))
    });
    Some(format!("{free}/{largest}"))
}

fn to_annotation(entries: &[RejectedNode]) -> Value {
    if entries.is_empty() { Value::Null } else { serde_json::to_string(entries).ok().into() }
}
