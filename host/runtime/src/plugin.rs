//! A loaded guest: its hooks, over a pool of instances.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use wasmtime::Store;

use crate::attempt::check_decision;
use crate::component::Compiled;
use crate::declarations::{check_events, check_resources};
use crate::instance::{Exports, Host, Instance};
use crate::lookup::Session;
use crate::{
    Action, Attempt, Budget, CallError, Chain, Concerns, Event, Fault, Hint, Hook, LoadError, Lookup, NODES, Node,
    ObjectChange, Probe, ResourceType, gate,
};

const MAX_SCORE: u8 = 100;
/// Keys, values and names, in all of a plan's limits.
const MAX_LIMITS: usize = 1000;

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
    /// Where to keep compiled code, such as [`default_cache_dir`](crate::default_cache_dir).
    pub cache_dir: Option<PathBuf>,
    pub limits: Limits,
}

/// A guest, ready to be called from any number of threads. Each call gets an instance to itself,
/// and an instance that misbehaves is dropped.
pub struct Plugin {
    compiled: Compiled,
    options: Options,
    resources: Arc<[ResourceType]>,
    events: Vec<Event>,
    concerns: Option<Concerns>,
    idle: Mutex<Vec<Instance>>,
}

impl Plugin {
    /// Compiles a component or a core module, configures it and reads its declarations.
    pub fn load(component: &[u8], options: Options) -> Result<Self, LoadError> {
        let compiled = Compiled::new(component, options.cache_dir.as_deref())?;
        let mut plugin = Self {
            compiled,
            options,
            resources: Arc::new([]),
            events: Vec::new(),
            concerns: None,
            idle: Mutex::default(),
        };
        let resources = plugin.call(Hook::Resources, &mut Session::default(), |guest, store| {
            checked(guest.call_resources(store)?, |resources| check_resources(resources))
        })?;
        plugin.events = plugin.call(Hook::Events, &mut Session::default(), |guest, store| {
            checked(guest.call_events(store)?, |events| check_events(events, &resources))
        })?;
        plugin.concerns = plugin.call(Hook::Pods, &mut Session::default(), |guest, store| guest.call_pods(store))?;
        plugin.resources = resources.into();
        Ok(plugin)
    }

    /// The [`digest`](crate::digest) of the component's bytes, even if it was given as a core module.
    pub fn digest(&self) -> &str {
        &self.compiled.digest
    }

    pub fn config(&self) -> &str {
        &self.options.config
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

    pub fn resources(&self) -> &[ResourceType] {
        &self.resources
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The pods to ask the guest about. `None` means all.
    pub fn concerns(&self) -> Option<&Concerns> {
        self.concerns.as_ref()
    }

    pub fn registers(&self, resource: &str, action: Action) -> bool {
        self.events.iter().any(|event| event.covers(resource, action))
    }

    /// For one attempt, in a host where other pods wait meanwhile.
    pub fn budget(&self) -> Budget {
        Budget::new(self.options.limits.deadline)
    }

    /// Starts an attempt for a pod, given as JSON. `cluster` is released before this returns.
    pub fn pre_filter(&self, pod: &[u8], cluster: Arc<dyn Lookup>) -> Result<Attempt, CallError> {
        let mut session = self.session(cluster);
        let decision = self.call(Hook::PreFilter, &mut session, |guest, store| {
            checked(guest.call_pre_filter(store, &pod.to_vec())?.map_err(Fault::Reported)?, check_decision)
        })?;
        Ok(Attempt::new(decision, session.reads))
    }

    /// The reason that rules a node out, if any. `node` is cut down to [`Attempt::node_keys`].
    pub fn filter(&self, attempt: &Attempt, node: &Node) -> Result<Option<String>, CallError> {
        match attempt.plan() {
            Some(plan) if plan.filters => self.filter_with(attempt.state(), node),
            _ => Ok(None),
        }
    }

    /// From 0 to 100. `node` is cut down to [`Attempt::node_keys`].
    pub fn score(&self, attempt: &Attempt, node: &Node) -> Result<u8, CallError> {
        if !attempt.plan().is_some_and(|plan| plan.scores) {
            return Ok(0);
        }
        self.call(Hook::Score, &mut Session::default(), |guest, store| {
            checked(guest.call_score(store, attempt.state(), node)?, check_score)
        })
    }

    /// Whether a change to a node can help. The nodes are cut down to [`Attempt::node_keys`].
    pub fn node_hint(
        &self,
        attempt: &Attempt,
        action: Action,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<Hint, CallError> {
        let unread = matches!(action, Action::UpdateLabel | Action::UpdateAnnotation) && before == after;
        if unread || !self.registers(NODES, action) {
            return Ok(Hint::Skip);
        }
        self.call(Hook::NodeHint, &mut Session::default(), |guest, store| {
            guest.call_node_hint(store, attempt.state(), action, before, after)
        })
    }

    /// Whether a change that `cluster` already shows can help. `pod` is as it is now.
    pub fn object_hint(
        &self,
        attempt: &Attempt,
        pod: &[u8],
        change: &ObjectChange,
        cluster: Arc<dyn Lookup>,
    ) -> Result<Hint, CallError> {
        if !self.registers(&change.change.resource, change.change.action) || !attempt.depends_on(change) {
            return Ok(Hint::Skip);
        }
        // Held over the call, so that a concurrent change is checked against what this one reads.
        let mut reads = attempt.reads();
        let mut session = self.session(cluster);
        let hint = self.call(Hook::ObjectHint, &mut session, |guest, store| {
            let hint = guest.call_object_hint(store, attempt.state(), &pod.to_vec(), &change.change)?;
            Ok(hint.map_err(Fault::Reported)?)
        });
        reads.extend(session.reads);
        hint
    }

    /// The evidence behind [`Self::pre_filter`].
    pub fn explain(&self, pod: &[u8], cluster: Arc<dyn Lookup>) -> Result<Vec<Chain>, CallError> {
        self.call(Hook::Explain, &mut self.session(cluster), |guest, store| {
            Ok(guest.call_explain(store, &pod.to_vec())?.map_err(Fault::Reported)?)
        })
    }

    /// Whether a node, cut down to the probe's keys, satisfies a chain of evidence.
    pub fn satisfies(&self, probe: &Probe, node: &Node) -> Result<bool, CallError> {
        Ok(self.filter_with(&probe.state, node)?.is_none())
    }

    /// The limits of an attempt's plan, for a scheduling gate. If the guest does not export them, or they are too
    /// many for a pod, its filter stands for them all.
    pub fn limits(&self, attempt: &Attempt) -> Result<Vec<gate::Limit>, CallError> {
        let Some(plan) = attempt.plan() else { return Ok(Vec::new()) };
        let exported = self.call(Hook::Limits, &mut Session::default(), |guest, store| {
            guest.gate.as_ref().map(|gate| gate.berth_gate_limits().call_limits(store, attempt.state())).transpose()
        })?;
        let size = |limit: &gate::Limit| match &limit.nodes {
            gate::Nodes::Matching(terms) => terms.iter().flatten().map(|each| 1 + each.values.len()).sum(),
            gate::Nodes::AllBut(names) => names.len(),
            gate::Nodes::Accepted(_) => 1,
        };
        let whole = || gate::Limit { nodes: gate::Nodes::Accepted(attempt.state().clone()), weight: None };
        let exported = exported.filter(|limits| limits.iter().map(size).sum::<usize>() <= MAX_LIMITS);
        Ok(exported.unwrap_or_else(|| Vec::from_iter(plan.filters.then(whole))))
    }

    /// Whether [`Self::limits`] covers preferences too.
    pub fn exports_limits(&self) -> bool {
        self.compiled.linked.gate.is_some()
    }

    fn filter_with(&self, state: &Vec<u8>, node: &Node) -> Result<Option<String>, CallError> {
        self.call(Hook::Filter, &mut Session::default(), |guest, store| {
            checked(guest.call_filter(store, state, node)?, |reason| reason.as_deref().map_or(Ok(()), check_reason))
        })
    }

    fn session(&self, cluster: Arc<dyn Lookup>) -> Session {
        Session::new(cluster, self.resources.clone())
    }

    pub(crate) fn call<T>(
        &self,
        hook: Hook,
        session: &mut Session,
        call: impl FnOnce(&Exports, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, CallError> {
        let idle = self.idle().pop();
        let mut instance = idle.map_or_else(|| self.start_instance(), Ok)?;
        let answer = instance.call(session, call);
        if matches!(answer, Ok(_) | Err(Fault::Reported(_))) && instance.is_worth_keeping() {
            self.idle().push(instance);
        }
        answer.map_err(|fault| CallError { hook, fault })
    }

    fn start_instance(&self) -> Result<Instance, CallError> {
        let configured = Instance::start(&self.compiled.linked, self.options.limits).and_then(|mut instance| {
            let config = &self.options.config;
            let answer = instance.call(&mut Session::default(), |guest, store| guest.call_configure(store, config))?;
            answer.map(|()| instance).map_err(Fault::Reported)
        });
        configured.map_err(|fault| CallError { hook: Hook::Configure, fault })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Instance>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn checked<T>(answer: T, check: impl FnOnce(&T) -> Result<(), String>) -> wasmtime::Result<T> {
    check(&answer).map_err(Fault::Nonsense)?;
    Ok(answer)
}

pub(crate) fn check_reason(reason: &str) -> Result<(), String> {
    if reason.is_empty() { Err("a rejection with no reason".into()) } else { Ok(()) }
}

pub(crate) fn check_score(&score: &u8) -> Result<(), String> {
    if score > MAX_SCORE { Err(format!("a score of {score}, where the most is {MAX_SCORE}")) } else { Ok(()) }
}
