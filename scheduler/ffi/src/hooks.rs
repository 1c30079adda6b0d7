//! The guest's hooks.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use berth_core::{Action, Detail, Guest, Hook, NodeBatch, ObjectChange, Read, Verdict};
use berth_model::{Metadata, Node};
use serde::Deserialize;
use serde_json::json;

use crate::abi::{Answer, Bytes, Failure, free, guarded, shown, text};
use crate::cluster::Cluster;
use crate::guest::Loaded;
use crate::list;

const MAX_WARNINGS: usize = 16;

/// What an attempt's handle points to. No other guest can be asked about it, even after a reload.
struct Attempt {
    guest: Loaded,
    inner: berth_core::Attempt,
}

impl Attempt {
    /// Decodes the values of some nodes, in the order of the plan's keys.
    fn values<'a>(&self, list: &'a [u8]) -> Result<Vec<Option<Cow<'a, str>>>, Failure> {
        let values = list::decode(list).map_err(Failure::refused)?;
        let width = self.inner.node_keys().width();
        if !values.len().is_multiple_of(width) || values.len() / width > usize::from(u8::MAX) {
            return Err(Failure::refused(format!("{} values are no batch of nodes with {width} each", values.len())));
        }
        Ok(values.into_iter().map(|value| value.map(text)).collect())
    }

    fn batch(&self, list: &[u8]) -> Result<NodeBatch<'_>, Failure> {
        Ok(NodeBatch::new(self.inner.node_keys(), self.values(list)?.into_iter()))
    }

    /// `None` for an empty list.
    fn node(&self, list: &[u8]) -> Result<Option<Node>, Failure> {
        let (keys, mut values) = (self.inner.node_keys(), self.values(list)?.into_iter());
        let Some(name) = values.next() else { return Ok(None) };
        let mut take =
            |keys: &[String]| keys.iter().zip(&mut values).filter_map(|(key, value)| Some((&**key, value?))).collect();
        let (name, labels, annotations) =
            (name.unwrap_or_default().into(), take(&keys.labels), take(&keys.annotations));
        Ok(Some(Node { metadata: Metadata { name, labels, annotations, ..Metadata::default() }, ..Node::default() }))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_pre_filter(guest: &Loaded, pod: Bytes, cluster: Cluster) -> Answer {
    // SAFETY: the crate's contract.
    let pod = unsafe { pod.get() };
    guarded(|| {
        let inner = guest.pre_filter(pod, Detail::Findings, Arc::new(cluster))?;
        let copies = BTreeSet::from_iter(inner.copies());
        let warnings: Vec<_> = inner.warnings.iter().take(MAX_WARNINGS).map(|warning| shown(warning)).collect();
        let decision = match &inner.verdict {
            Verdict::Skip if warnings.is_empty() && copies.is_empty() => return Ok(Answer::data([])),
            Verdict::Skip => return Ok(Answer::data(json!({"warnings": warnings, "copies": copies}).to_string())),
            Verdict::Hold(reason) => json!({"warnings": warnings, "hold": shown(reason)}),
            Verdict::Proceed(plan) => json!({
                "warnings": warnings,
                "copies": copies,
                "reads": plan.reads,
                "filters": plan.filters,
                "scores": plan.scores,
                "candidates": plan.candidates,
                // Answers for a few nodes are not worth keeping.
                "plan_id": plan.candidates.is_none().then(|| inner.plan_id()),
                "summary": shown(&plan.summary),
            }),
        };
        Ok(Answer::data(decision.to_string()).with_handle(Attempt { guest: guest.clone(), inner }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn berth_attempt_free(attempt: Option<Box<Attempt>>) {
    free(attempt);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_filter(attempt: &Attempt, nodes: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let nodes = unsafe { nodes.get() };
    guarded(|| {
        let batch = attempt.batch(nodes)?;
        let verdicts =
            attempt.inner.budget.spend(Hook::Filter, || attempt.guest.filter(&attempt.inner.state, &batch))?;
        let reasons: Vec<_> = verdicts.reasons.iter().map(|reason| shown(reason)).collect();
        let reasons = list::encode(reasons.iter().map(String::as_str)).map_err(Failure::refused)?;
        Ok(Answer::data([verdicts.nodes, reasons].concat()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_score(attempt: &Attempt, nodes: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let nodes = unsafe { nodes.get() };
    guarded(|| {
        let batch = attempt.batch(nodes)?;
        Ok(Answer::data(attempt.inner.budget.spend(Hook::Score, || attempt.guest.score(&attempt.inner.state, &batch))?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_node_hint(attempt: &Attempt, action: Bytes, before: Bytes, after: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let (action, before, after) = unsafe { (action.get(), before.get(), after.get()) };
    guarded(|| {
        let (action, before, after) = (action_named(&text(action))?, attempt.node(before)?, attempt.node(after)?);
        let hint = attempt.guest.node_hint(&attempt.inner, action, before.as_ref(), after.as_ref())?;
        Ok(Answer::value(hint))
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    resource: String,
    action: String,
    namespace: String,
    name: String,
    #[serde(default)]
    keys: Vec<IndexKey>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexKey {
    index: String,
    key: Vec<String>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_change_new(change: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let change = unsafe { change.get() };
    guarded(|| {
        let Change { resource, action, namespace, name, keys } =
            serde_json::from_slice(change).map_err(Failure::refused)?;
        let mut change = ObjectChange::new(&resource, action_named(&action)?, &namespace, &name);
        for IndexKey { index, key } in keys {
            change.add_index_key(&index, &key);
        }
        Ok(numbers(&change.touches).with_handle(change))
    })
}

#[unsafe(no_mangle)]
extern "C" fn berth_change_free(change: Option<Box<ObjectChange>>) {
    free(change);
}

#[unsafe(no_mangle)]
extern "C" fn berth_look_ups(attempt: &Attempt) -> Answer {
    numbers(&*attempt.inner.reads())
}

#[unsafe(no_mangle)]
extern "C" fn berth_depends_on(attempt: &Attempt, change: &ObjectChange) -> bool {
    catch_unwind(AssertUnwindSafe(|| attempt.inner.depends_on(change))).unwrap_or(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_object_hint(
    attempt: &Attempt,
    pod: Bytes,
    change: &ObjectChange,
    cluster: Cluster,
) -> Answer {
    // SAFETY: the crate's contract.
    let pod = unsafe { pod.get() };
    guarded(|| {
        let hint = attempt.guest.object_hint(&attempt.inner, pod, change, Arc::new(cluster))?;
        Ok(Answer::value(hint))
    })
}

fn action_named(name: &str) -> Result<Action, Failure> {
    Action::from_name(name).ok_or_else(|| Failure::refused(format!("no action is named {name:?}")))
}

fn numbers<'a>(reads: impl IntoIterator<Item = &'a Read>) -> Answer {
    Answer::data(reads.into_iter().flat_map(|read| read.0.to_le_bytes()).collect::<Vec<_>>())
}
