//! What the gate added to a pod's node affinity. It stays on the pod, so that it can be taken out of a restored copy.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::items;
use crate::terms::{self, Term};

/// Outside `berth.sched/`, since the guest holds a pod that has an unknown key with that prefix.
pub const ADDED: &str = "gate.berth.sched/added";

const VERSION: u32 = 1;
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const LISTS: [&str; 2] = ["matchExpressions", "matchFields"];

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Added {
    version: u32,
    /// The required terms of a pod that had none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<Value>,
    /// What each of the pod's own required terms gained.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    appended: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    preferred: Vec<Value>,
}

impl Added {
    pub(crate) fn require_any(&mut self, terms: &[Term]) {
        self.required = terms.iter().map(terms::to_json).collect();
    }

    pub(crate) fn append(&mut self, terms: &[Term]) {
        self.appended = terms.iter().map(terms::to_json).collect();
    }

    pub(crate) fn prefer(&mut self, weight: u8, terms: &[Term]) {
        let preference = |term| json!({"weight": weight.clamp(1, 100), "preference": terms::to_json(term)});
        self.preferred.extend(terms.iter().map(preference));
    }

    pub(crate) fn has_preferences(&self) -> bool {
        !self.preferred.is_empty()
    }

    /// Extends a merge patch of the pod.
    pub(crate) fn write(self, pod: &Value, patch: &mut Value) {
        let own = &pod["spec"]["affinity"]["nodeAffinity"];
        let mut required = [items(&own[REQUIRED]["nodeSelectorTerms"]), &self.required].concat();
        extend_terms(&mut required, &self.appended);
        let mut affinity = json!({});
        if !self.required.is_empty() || !self.appended.is_empty() {
            affinity[REQUIRED] = json!({"nodeSelectorTerms": required});
        }
        if self.has_preferences() {
            affinity[PREFERRED] = [items(&own[PREFERRED]), &self.preferred].concat().into();
        }
        if affinity != json!({}) {
            patch["spec"]["affinity"] = json!({"nodeAffinity": affinity});
            let record = Self::of(pod).unwrap_or_default().followed_by(self);
            patch["metadata"]["annotations"] = json!({ADDED: json!(record).to_string()});
        }
    }

    fn of(pod: &Value) -> Option<Self> {
        let record: Self = serde_json::from_str(pod["metadata"]["annotations"][ADDED].as_str()?).ok()?;
        (record.version == VERSION).then_some(record)
    }

    /// A restored pod that the webhook missed has the additions of two gates.
    fn followed_by(mut self, later: Self) -> Self {
        if self.required.is_empty() && self.appended.is_empty() || !later.required.is_empty() {
            (self.required, self.appended) = (later.required, later.appended);
        } else {
            extend_terms(self.required.iter_mut().chain(&mut self.appended), &later.appended);
        }
        self.preferred.extend(later.preferred);
        Self { version: VERSION, ..self }
    }

    /// The pod's node affinity without what its record lists. What others have added or changed since then stays.
    pub(crate) fn take_out_of(pod: &Value) -> Option<Value> {
        let record = Self::of(pod)?;
        let own = &pod["spec"]["affinity"]["nodeAffinity"];
        let mut required = items(&own[REQUIRED]["nodeSelectorTerms"]).to_vec();
        for (term, gain) in required.iter_mut().zip(record.required.iter().chain(&record.appended)) {
            let rest = LISTS.map(|list| (list, without(items(&term[list]), items(&gain[list]))));
            *term = rest.into_iter().filter(|(_, rest)| !rest.is_empty()).collect();
        }
        // A term of the gate's own that is left with nothing stands for every node.
        if required.iter().take(record.required.len()).any(|term| *term == json!({})) {
            required.clear();
        }
        required.dedup();
        let preferred = without(items(&own[PREFERRED]), &record.preferred);
        let parts = [
            (!required.is_empty()).then(|| (REQUIRED, json!({"nodeSelectorTerms": required}))),
            (!preferred.is_empty()).then(|| (PREFERRED, preferred.into())),
        ];
        Some(parts.into_iter().flatten().collect())
    }
}

fn extend_terms<'a>(terms: impl IntoIterator<Item = &'a mut Value>, gains: &[Value]) {
    for (term, gain) in terms.into_iter().zip(gains).filter(|(term, _)| term.is_object()) {
        for list in LISTS.into_iter().filter(|list| gain[list].is_array()) {
            term[list] = [items(&term[list]), items(&gain[list])].concat().into();
        }
    }
}

/// Takes out one of each, so that an equal one of the pod's own stays.
fn without(all: &[Value], unwanted: &[Value]) -> Vec<Value> {
    let mut rest = all.to_vec();
    for one in unwanted {
        rest.iter().rposition(|other| other == one).map(|position| rest.remove(position));
    }
    rest
}
