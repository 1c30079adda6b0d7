//! The guest's hooks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use berth_runtime::{Action, Batch, Budget, Hint, Hook, ObjectChange, Verdict};
use serde::Deserialize;
use serde_json::json;

use crate::abi::{Answer, Bytes, Failure, free, guarded, shown, text};
use crate::cluster::Cluster;
use crate::guest::Guest;
use crate::list;

const MAX_WARNINGS: usize = 16;

/// What an attempt's handle points to. No other guest can be asked about it, even after a reload.
struct Attempt {
    guest: Guest,
    inner: berth_runtime::Attempt,
    /// For pre-filter, filter and score. Hints come for as long as the pod waits.
    budget: Budget,
}

impl Attempt {
    fn batch(&self, list: &[u8]) -> Result<Batch, Failure> {
        let values = list::decode(list).map_err(Failure::refused)?.into_iter().map(|value| value.map(text));
        Batch::new(self.inner.node_keys(), values).map_err(Failure::refused)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_pre_filter(guest: &Guest, pod: Bytes, cluster: Cluster) -> Answer {
    // SAFETY: the crate's contract.
    let pod = unsafe { pod.get() };
    guarded(|| {
        let budget = guest.budget();
        let inner = budget.spend(Hook::PreFilter, || guest.pre_filter(pod, Arc::new(cluster)))?;
        let warnings: Vec<_> = inner.warnings().iter().take(MAX_WARNINGS).map(|warning| shown(warning)).collect();
        let decision = match inner.verdict() {
            Verdict::Skip if warnings.is_empty() => return Ok(Answer::data([])),
            Verdict::Skip => return Ok(Answer::data(json!({"warnings": warnings}).to_string())),
            Verdict::Hold(reason) => json!({"warnings": warnings, "hold": shown(reason)}),
            Verdict::Proceed(plan) => json!({
                "warnings": warnings,
                "reads": plan.reads,
                "filters": plan.filters,
                "scores": plan.scores,
                "candidates": plan.candidates,
                // Answers for a few nodes are not worth keeping.
                "plan_id": plan.candidates.is_none().then(|| inner.plan_id()),
                "summary": shown(&plan.summary),
            }),
        };
        Ok(Answer::data(decision.to_string()).with_handle(Attempt { guest: guest.clone(), inner, budget }))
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
        let verdicts = attempt.budget.spend(Hook::Filter, || attempt.guest.filter_batch(&attempt.inner, &batch))?;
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
        Ok(Answer::data(attempt.budget.spend(Hook::Score, || attempt.guest.score_batch(&attempt.inner, &batch))?))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn berth_node_hint(attempt: &Attempt, action: Bytes, before: Bytes, after: Bytes) -> Answer {
    // SAFETY: the crate's contract.
    let (action, before, after) = unsafe { (action.get(), before.get(), after.get()) };
    guarded(|| {
        let side = |node: &[u8]| attempt.batch(node).map(|batch| batch.nodes().next());
        let (action, before, after) = (action_named(&text(action))?, side(before)?, side(after)?);
        let hint = attempt.guest.node_hint(&attempt.inner, action, before.as_ref(), after.as_ref())?;
        Ok(Answer::value(hint == Hint::Queue))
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
        Ok(numbers(&change.touches()).with_handle(change))
    })
}

#[unsafe(no_mangle)]
extern "C" fn berth_change_free(change: Option<Box<ObjectChange>>) {
    free(change);
}

#[unsafe(no_mangle)]
extern "C" fn berth_look_ups(attempt: &Attempt) -> Answer {
    numbers(&attempt.inner.look_ups())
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
        Ok(Answer::value(hint == Hint::Queue))
    })
}

fn action_named(name: &str) -> Result<Action, Failure> {
    Action::from_name(name).ok_or_else(|| Failure::refused(format!("no action is named {name:?}")))
}

fn numbers(values: &[u64]) -> Answer {
    Answer::data(values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}
