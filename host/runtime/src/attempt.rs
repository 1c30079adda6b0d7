//! What pre-filter made of a pod, kept for the hooks and hints that follow.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::bindings::hooks::{Change, Decision};
use crate::lookup::Read;
use crate::{Action, Node, NodeKeys, PODS, Plan, Verdict, digest};

const MAX_STATE: usize = 1 << 20;
static NO_KEYS: NodeKeys = NodeKeys { name: false, labels: Vec::new(), annotations: Vec::new() };

/// One attempt to schedule a pod. Keep it while the pod waits: hints compare against it.
/// It means something only to the [`Plugin`](crate::Plugin) that made it.
#[derive(Debug)]
pub struct Attempt {
    decision: Decision,
    /// Grows with each hint, since the next change may be to an object that only a hint has read.
    reads: Mutex<HashSet<Read>>,
}

impl Attempt {
    pub(crate) fn new(decision: Decision, reads: HashSet<Read>) -> Self {
        Self { decision, reads: Mutex::new(reads) }
    }

    pub fn verdict(&self) -> &Verdict {
        &self.decision.verdict
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self.verdict() {
            Verdict::Proceed(plan) => Some(plan),
            Verdict::Skip | Verdict::Hold(_) => None,
        }
    }

    /// What to send of a node.
    pub fn node_keys(&self) -> &NodeKeys {
        self.plan().map_or(&NO_KEYS, |plan| &plan.reads)
    }

    /// Attempts that agree in this give any node the same verdict and score.
    pub fn plan_id(&self) -> String {
        digest(&[format!("{:?}", self.node_keys()).as_bytes(), self.state()].concat())
    }

    pub fn warnings(&self) -> &[String] {
        &self.decision.warnings
    }

    /// Whether the change is to something that was read for the pod. If not, it cannot help.
    pub fn depends_on(&self, change: &ObjectChange) -> bool {
        let reads = self.reads();
        change.change.resource == PODS || change.touches.iter().any(|read| reads.contains(read))
    }

    /// The look-ups so far, for a host's own index. It depends on a change that [touches](ObjectChange::touches) one.
    pub fn look_ups(&self) -> Vec<u64> {
        self.reads().iter().map(|read| read.0).collect()
    }

    pub(crate) fn state(&self) -> &Vec<u8> {
        &self.decision.state
    }

    pub(crate) fn reads(&self) -> MutexGuard<'_, HashSet<Read>> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn check_decision(decision: &Decision) -> Result<(), String> {
    match &decision.verdict {
        _ if decision.state.len() > MAX_STATE => Err(format!("a state of more than {MAX_STATE} bytes")),
        Verdict::Hold(reason) if reason.is_empty() => Err("a hold with no reason".into()),
        _ => Ok(()),
    }
}

/// A change to the waiting pod or to an object of a declared resource.
#[derive(Clone, Debug)]
pub struct ObjectChange {
    pub(crate) change: Change,
    pub(crate) touches: Vec<Read>,
}

impl ObjectChange {
    pub fn new(resource: &str, action: Action, namespace: &str, name: &str) -> Self {
        let touches = vec![Read::of_object(resource, namespace, name)];
        let change = Change { resource: resource.into(), action, namespace: namespace.into(), name: name.into() };
        Self { change, touches }
    }

    /// The look-ups whose answer it may alter.
    pub fn touches(&self) -> Vec<u64> {
        self.touches.iter().map(|read| read.0).collect()
    }

    /// Notes a key under which the object is found. Give every key from before and after the change.
    pub fn add_index_key(&mut self, index: &str, key: &[String]) {
        self.touches.push(Read::of_index(&self.change.resource, index, key));
    }
}

impl NodeKeys {
    /// Cuts a node down to these keys.
    pub fn project<'a>(
        &self,
        name: &str,
        label: impl Fn(&str) -> Option<&'a str>,
        annotation: impl Fn(&str) -> Option<&'a str>,
    ) -> Node {
        let pick = |keys: &[String], value: &dyn Fn(&str) -> Option<&'a str>| {
            keys.iter().filter_map(|key| Some((key.clone(), value(key)?.to_owned()))).collect()
        };
        Node {
            name: if self.name { name.to_owned() } else { String::new() },
            labels: pick(&self.labels, &label),
            annotations: pick(&self.annotations, &annotation),
        }
    }
}
