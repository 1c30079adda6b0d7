//! A loaded guest: its hooks, over a pool of instances.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use berth_core::{
    Action, Attempt, Budget, CallError, Declarations, Detail, Fault, Guest, Hook, Lookup, NODES, NodeBatch,
    ObjectChange, Question, Rejections,
};
use berth_model::Node;
use wasmtime::Store;

use crate::LoadError;
use crate::bindings::{self, wit};
use crate::component::Compiled;
use crate::instance::{Host, Instance};
use crate::lookup::Session;

const MAX_SCORE: u8 = 100;
const MAX_STATE: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long one call may run, and one attempt's [`Budget`]. Time spent waiting for a core does not count.
    pub deadline: Duration,
    /// Bytes for one instance.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { deadline: Duration::from_secs(1), memory: 64 << 20 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Handed to the guest's `configure`.
    pub config: String,
    /// Where to keep compiled code, such as [`default_cache_dir`](berth_core::default_cache_dir).
    pub cache_dir: Option<PathBuf>,
    pub limits: Limits,
}

/// Each call gets an instance to itself, and an instance that misbehaves is dropped.
///
/// The lock on `idle` is held only to take an instance or put one back. `object_hint` takes it while holding its
/// attempt's lock on the reads, and nothing takes them in the other order.
pub struct WasmGuest {
    compiled: Compiled,
    options: Options,
    declarations: Arc<Declarations>,
    idle: Mutex<Vec<Instance>>,
}

impl WasmGuest {
    /// Compiles a component or a core module, and configures it.
    pub fn load(component: &[u8], options: Options) -> Result<Self, LoadError> {
        let compiled = Compiled::new(component, options.cache_dir.as_deref())?;
        let (instance, declarations) = start_instance(&compiled, &options)?;
        Ok(Self { compiled, options, declarations: declarations.into(), idle: vec![instance].into() })
    }

    pub fn interface_version(&self) -> &str {
        &self.compiled.version
    }

    pub fn imports(&self) -> &[String] {
        &self.compiled.imports
    }

    pub fn exports(&self) -> &[String] {
        &self.compiled.exports
    }

    fn decide(
        &self,
        hook: Hook,
        cluster: Arc<dyn Lookup>,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<Result<wit::Decision, String>>,
    ) -> Result<Attempt, CallError> {
        let (budget, mut session) = (Budget::new(self.options.limits.deadline), self.session(cluster));
        let ask = |guest: &_, store: &mut _| checked(call(guest, store)?.map_err(Fault::Reported)?, check_decision);
        let wit::Decision { verdict, state, findings, warnings } =
            budget.spend(hook, || self.call(hook, &mut session, ask))?;
        let (verdict, findings) = (bindings::verdict(verdict), findings.into_iter().map(bindings::finding).collect());
        Ok(Attempt { verdict, state, findings, warnings, budget, reads: session.reads.into() })
    }

    fn session(&self, cluster: Arc<dyn Lookup>) -> Session {
        Session::new(cluster, self.declarations.clone())
    }

    fn call<T>(
        &self,
        hook: Hook,
        session: &mut Session,
        call: impl FnOnce(&wit::Guest, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, CallError> {
        let idle = self.idle().pop();
        let mut instance = idle.map_or_else(|| Ok(start_instance(&self.compiled, &self.options)?.0), Ok)?;
        let answer = instance.call(session, call);
        if matches!(answer, Ok(_) | Err(Fault::Reported(_))) && instance.is_worth_keeping() {
            self.idle().push(instance);
        }
        answer.map_err(|fault| CallError { hook, fault })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Instance>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Guest for WasmGuest {
    fn declarations(&self) -> &Declarations {
        &self.declarations
    }

    fn digest(&self) -> &str {
        &self.compiled.digest
    }

    fn config(&self) -> &str {
        &self.options.config
    }

    fn pre_filter(&self, pod: &[u8], detail: Detail, cluster: Arc<dyn Lookup>) -> Result<Attempt, CallError> {
        self.decide(Hook::PreFilter, cluster, |guest, store| {
            guest.call_pre_filter(store, &pod.to_vec(), detail == Detail::Evidence)
        })
    }

    fn locate(&self, question: Question, cluster: Arc<dyn Lookup>) -> Result<Attempt, CallError> {
        self.decide(Hook::Locate, cluster, |guest, store| guest.call_locate(store, &bindings::subject(question)))
    }

    fn filter(&self, state: &[u8], batch: &NodeBatch) -> Result<Rejections, CallError> {
        self.call(Hook::Filter, &mut Session::default(), |guest, store| {
            let wit::Rejections { reasons, nodes } =
                guest.call_filter(store, &state.to_vec(), &bindings::batch(batch))?;
            checked(Rejections { reasons, nodes }, |Rejections { reasons, nodes }| match reasons.len() {
                count if count > nodes.len() || nodes.iter().any(|&number| usize::from(number) > count) => {
                    Err("reasons that do not match the nodes".into())
                }
                _ if reasons.iter().any(String::is_empty) => Err("a rejection with no reason".into()),
                _ => check_count(nodes, batch),
            })
        })
    }

    fn score(&self, state: &[u8], batch: &NodeBatch) -> Result<Vec<u8>, CallError> {
        self.call(Hook::Score, &mut Session::default(), |guest, store| {
            checked(guest.call_score(store, &state.to_vec(), &bindings::batch(batch))?, |scores| {
                match scores.iter().find(|&&score| score > MAX_SCORE) {
                    Some(score) => Err(format!("a score of {score}, where the most is {MAX_SCORE}")),
                    None => check_count(scores, batch),
                }
            })
        })
    }

    fn node_hint(
        &self,
        attempt: &Attempt,
        action: Action,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<bool, CallError> {
        let keys = attempt.node_keys();
        let is_unread = matches!(action, Action::UpdateLabel | Action::UpdateAnnotation)
            && before.zip(after).is_some_and(|(before, after)| keys.values(before).eq(keys.values(after)));
        if is_unread || !self.declarations.registers(NODES, action) {
            return Ok(false);
        }
        let [before, after] = [before, after].map(|side| side.map(|node| bindings::node(keys, node)));
        self.call(Hook::NodeHint, &mut Session::default(), |guest, store| {
            Ok(guest.call_node_hint(store, &attempt.state, action.into(), before.as_ref(), after.as_ref())?
                == wit::Hint::Queue)
        })
    }

    fn object_hint(
        &self,
        attempt: &Attempt,
        pod: &[u8],
        change: &ObjectChange,
        cluster: Arc<dyn Lookup>,
    ) -> Result<bool, CallError> {
        if !self.declarations.registers(&change.resource, change.action) || !attempt.depends_on(change) {
            return Ok(false);
        }
        let ObjectChange { resource, action, namespace, name, .. } = change.clone();
        let change = wit::Change { resource, action: action.into(), namespace, name };
        // Held over the call, so that a concurrent change is checked against what this one reads.
        let mut reads = attempt.reads();
        let mut session = self.session(cluster);
        let hint = self.call(Hook::ObjectHint, &mut session, |guest, store| {
            Ok(guest.call_object_hint(store, &attempt.state, &pod.to_vec(), &change)?.map_err(Fault::Reported)?)
        });
        reads.extend(session.reads);
        Ok(hint? == wit::Hint::Queue)
    }
}

fn start_instance(compiled: &Compiled, options: &Options) -> Result<(Instance, Declarations), CallError> {
    let configured = Instance::start(&compiled.linked, options.limits).and_then(|mut instance| {
        let declarations = instance.call(&mut Session::default(), |guest, store| {
            let declared = guest.call_configure(store, &options.config)?.map_err(Fault::Reported)?;
            checked(bindings::declarations(declared), Declarations::check)
        })?;
        instance.note_first_size();
        Ok((instance, declarations))
    });
    configured.map_err(|fault| CallError { hook: Hook::Configure, fault })
}

fn checked<T>(answer: T, check: impl FnOnce(&T) -> Result<(), String>) -> wasmtime::Result<T> {
    check(&answer).map_err(Fault::Nonsense)?;
    Ok(answer)
}

fn check_decision(decision: &wit::Decision) -> Result<(), String> {
    match &decision.verdict {
        _ if decision.state.len() > MAX_STATE => Err(format!("a state of more than {MAX_STATE} bytes")),
        wit::Verdict::Hold(reason) if reason.is_empty() => Err("a hold with no reason".into()),
        _ => Ok(()),
    }
}

fn check_count(answers: &[u8], batch: &NodeBatch) -> Result<(), String> {
    let (found, wanted) = (answers.len(), batch.count());
    if found == wanted { Ok(()) } else { Err(format!("{found} answers for {wanted} nodes")) }
}
