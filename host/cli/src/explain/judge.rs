//! Gathers one pod's report from the harness, the guest and the controller's rules.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use berth_cluster::{Object, Typed, project};
use berth_harness::{CompetingPods, Harness, NodeResult};
use berth_model::{Claim, Node, Pod, StorageClass, Volume, qualified_name};
use berth_repair::{Diagnoser, Diagnosis, Memory, Subject};
use berth_runtime::{CallError, Chain, Effect, Plugin, Probe};

use super::applied::Bound;
use super::report::{ClaimReport, ClaimVerdict, Evidence, NodeReport, PodReport, Verdict};
use super::subjects::Subjects;
use super::{advice, claims, gated, observed, pinned};
use crate::input::Input;

/// With the guest's error, if it failed.
type Finding = Rc<Result<Option<Diagnosis>, String>>;

pub struct Judge<'a> {
    input: &'a Input,
    /// Absent for the stock scheduler.
    plugin: Option<&'a Plugin>,
    harness: Harness<'a>,
    bound: Bound,
    /// Whether the input holds an object that no server has seen.
    has_manifests: bool,
    /// By the claim's qualified name, since any number of pods may share it.
    diagnoses: RefCell<HashMap<String, Finding>>,
    competing: RefCell<CompetingPods>,
}

impl<'a> Judge<'a> {
    pub fn new(input: &'a Input, has_plugin: bool, bound: Bound) -> Self {
        let (cluster, plugin) = (&input.cluster, has_plugin.then_some(&input.plugin));
        let mut objects = cluster.kinds().iter().flat_map(|kind| cluster.objects(&kind.resource));
        let has_manifests = objects.any(|object| !object.metadata().is_from_server());
        Self {
            input,
            plugin,
            harness: Harness::new(cluster, plugin),
            bound,
            has_manifests,
            diagnoses: RefCell::default(),
            competing: RefCell::default(),
        }
    }

    /// A failure is this pod's alone, and becomes its message.
    pub fn judge(&self, object: &Object) -> PodReport {
        let (namespace, name) = (object.metadata().namespace.clone(), object.metadata().name.clone());
        let stands_for = self.input.stand_ins.get(&(namespace.clone(), name.clone())).cloned();
        let Some(pod) = object.as_typed::<Pod>() else { return PodReport::default() };
        let report = self.place(object, pod);
        let mut report =
            report.unwrap_or_else(|error| PodReport { message: format!("{error:#}"), ..PodReport::default() });
        if !pod.is_finished() && !pod.metadata.is_being_deleted() && pod.status.phase != "Running" {
            self.add_diagnoses(pod, &mut report);
        }
        if pod.is_pending() {
            let is_what_if = self.plugin.is_none() || self.has_manifests && pod.metadata.is_from_server();
            observed::apply(self.input, object, pod, is_what_if, &mut report);
            self.add_competing_pod(pod, &mut report);
        }
        let mut seen = BTreeSet::new();
        report.advice.retain(|line| !line.is_empty() && seen.insert(line.clone()));
        PodReport { namespace, name, stands_for, claims: pod.claims().map(|claim| claim.name).collect(), ..report }
    }

    /// The claims that were named, and those others that are stuck or that the controller has something to say about.
    pub fn claims(&self, subjects: &Subjects) -> Vec<ClaimReport> {
        let mut all = BTreeMap::new();
        for claim in &subjects.claims {
            all.insert((claim.metadata.namespace.as_str(), claim.metadata.name.clone()), (*claim, true));
        }
        for (namespace, name) in subjects.mounted() {
            let claim = self.input.cluster.get::<Claim>(namespace, &name);
            let key = (namespace, name);
            if !(subjects.has_names && all.contains_key(&key)) {
                all.extend(claim.map(|claim| (key, (claim, false))));
            }
        }
        let reports = all.into_values().map(|(claim, stands_alone)| self.claim(claim, stands_alone));
        let is_shown = |report: &ClaimReport| {
            report.verdict == ClaimVerdict::Stuck
                || !report.controller.is_empty()
                || report.stands_alone && subjects.are_named
        };
        reports.filter(is_shown).collect()
    }

    fn claim(&self, claim: &Claim, stands_alone: bool) -> ClaimReport {
        let cluster = &self.input.cluster;
        let (namespace, name) = (claim.metadata.namespace.clone(), claim.metadata.name.clone());
        let unreadable =
            [Volume::KIND, StorageClass::KIND].iter().find_map(|kind| cluster.check_readable(&kind.resource).err());
        let (verdict, message, advice) = match (&*self.diagnose(claim), unreadable) {
            (Ok(Some(diagnosis)), _) if self.is_certain(diagnosis) => {
                (ClaimVerdict::Stuck, format!("it {}", diagnosis.cause), vec![diagnosis.advice.clone()])
            }
            _ if claim.is_bound() => {
                let message = self
                    .bound
                    .get(&qualified_name(&namespace, &name))
                    .map(|what| format!("applying would bind it to {what}"));
                (
                    ClaimVerdict::Bound,
                    message.unwrap_or_else(|| format!("its volume is {}", claim.spec.volume_name)),
                    Vec::new(),
                )
            }
            (Err(error), _) => (ClaimVerdict::Unknown, error.clone(), Vec::new()),
            (_, Some(reason)) => (ClaimVerdict::Unknown, reason, Vec::new()),
            _ => (ClaimVerdict::Pending, claims::awaited(cluster, claim), Vec::new()),
        };
        ClaimReport { namespace, name, verdict, message, advice, controller: self.repair(claim), stands_alone }
    }

    /// What the controller makes of the claim.
    fn repair(&self, claim: &Claim) -> String {
        let Some(plugin) = self.plugin.filter(|_| claim.spec.volume_name.is_empty()) else { return String::new() };
        let (Input { cluster, time, origin, .. }, installed) = (self.input, self.input.controller());
        let settings = installed.map(|installed| installed.settings()).unwrap_or_default();
        let subject = Subject::claim(&claim.metadata.namespace, &claim.metadata.name);
        let summary = berth_repair::decide(cluster, plugin, &settings, &Memory::new(*time), *time, &subject).summary;
        let caveat = match installed {
            _ if summary.is_empty() => "",
            Some(installed) if installed.has_stopped => " But it is not running.",
            None if origin.is_some() => " But none was found to be running, so this is by its defaults.",
            _ => "",
        };
        summary + caveat
    }

    fn diagnoser(&self) -> Diagnoser<'a> {
        let Input { cluster, plugin, time, .. } = self.input;
        Diagnoser { cluster, plugin, follows_sources: self.plugin.is_some(), now: *time }
    }

    fn diagnose(&self, claim: &Claim) -> Finding {
        let find = || self.diagnoser().diagnose_given(claim, &|claim| self.harness.has_free_volume(claim));
        let mut known = self.diagnoses.borrow_mut();
        let entry = known.entry(qualified_name(&claim.metadata.namespace, &claim.metadata.name));
        entry.or_insert_with(|| Rc::new(find().map_err(|error| error.to_string()))).clone()
    }

    /// Other files than a saved dump do not say when they were made.
    fn is_certain(&self, diagnosis: &Diagnosis) -> bool {
        !diagnosis.is_overdue || self.input.origin.is_some()
    }

    /// A pod whose claim will not bind is stuck, even if a node fits.
    fn add_diagnoses(&self, pod: &Pod, report: &mut PodReport) {
        for claim in claims::mounted(&self.input.cluster, pod) {
            let (name, finding) = (&claim.metadata.name, self.diagnose(claim));
            if let Some(what) = self.bound.get(&qualified_name(&claim.metadata.namespace, name)) {
                report.notes.push(format!(
                    "Applying the input would bind claim {name} to {what}. The pod is judged as if it had."
                ));
            }
            let Ok(Some(diagnosis)) = &*finding else {
                let error = (!claim.is_bound()).then(|| self.diagnoser().latest_error(claim)).flatten();
                report.notes.extend(error.map(|error| format!("Claim {name} has failed before: \"{error}\"")));
                continue;
            };
            if !self.is_certain(diagnosis) {
                report.notes.push(format!("Unless the input is old, claim {name} {}.", diagnosis.cause));
                continue;
            }
            let message = format!("claim {name} {}", diagnosis.cause);
            match report.verdict {
                Verdict::Stuck | Verdict::Unplaceable if report.message.contains(&message) => {}
                Verdict::Stuck | Verdict::Unplaceable => {
                    report.notes.push(format!("Claim {name} {}.", diagnosis.cause))
                }
                earlier => {
                    report
                        .unmodelled
                        .extend((earlier == Verdict::Unknown).then(|| format!("every node ({})", report.message)));
                    if earlier == Verdict::Placed {
                        (report.feasible, report.selected) = Default::default();
                    }
                    (report.verdict, report.message) = (Verdict::Stuck, message);
                }
            }
            report.advice.push(diagnosis.advice.clone());
        }
    }

    /// Such as two replicas that are restored from one node-local snapshot.
    fn add_competing_pod(&self, pod: &Pod, report: &mut PodReport) {
        let (cluster, [name]) = (&self.input.cluster, &report.feasible[..]) else { return };
        let node = cluster.get("", name).filter(|_| report.verdict == Verdict::Placeable);
        if let Some((competitor, cause)) = node.and_then(|node| self.competing.borrow_mut().enter(cluster, node, pod)) {
            report.verdict = Verdict::Stuck;
            report.message =
                format!("{name} is the only node for pod {competitor} too, and their {cause} lets only one run there");
            report
                .advice
                .push(format!("Recreate the pods without that {cause}, or give one of them another node to go to."));
        }
    }

    fn place(&self, object: &Object, pod: &Pod) -> Result<PodReport> {
        let cluster = &self.input.cluster;
        claims::check_readable(cluster, pod).map_err(|reason| anyhow!(reason))?;
        let evidence = self.evidence(object)?;
        let mut report = match self.plugin {
            _ if !pod.is_pending() => pinned::judge(self.input, pod),
            Some(plugin) if pod.has_gate() => {
                gated::judge(self.input, plugin, object, pod, |pod| Ok(self.schedule(pod)?))?
            }
            _ => self.schedule(object)?,
        };
        report.evidence = evidence;
        report.notes.extend(claims::notes(cluster, &self.harness, pod, self.plugin.is_some()));
        report.notes.extend(gated::note(pod));
        if matches!(report.verdict, Verdict::Unplaceable | Verdict::Stuck) && self.input.origin.is_none() {
            report.notes.extend(claims::absent_kinds(cluster, pod));
        }
        if report.verdict == Verdict::Unplaceable {
            report.advice.extend(advice::for_unplaceable(cluster, &self.harness, pod, &report));
            report.advice.extend(claims::unbound(cluster, pod).filter_map(|claim| self.on_immediate(claim)));
        }
        for doubt in report.evidence.iter().filter(|found| found.effect == Effect::Ignored && !found.advice.is_empty())
        {
            let claim = doubt.chain.get(1).map_or("", |link| &link.name);
            report.cautions.push(format!("claim {claim} may be made where its data cannot be reached: {}", doubt.rule));
            report.advice.push(doubt.advice.clone());
        }
        Ok(report)
    }

    /// For a claim that holds its pod, though nothing is known to be wrong with it.
    fn on_immediate(&self, claim: &Claim) -> Option<String> {
        let Input { cluster, plugin, time, .. } = self.input;
        if cluster.class_of(claim).is_some_and(|class| claim.is_delayed(class))
            || !matches!(*self.diagnose(claim), Ok(None))
        {
            return None;
        }
        let (namespace, name) = (&claim.metadata.namespace, &claim.metadata.name);
        let diagnoser = Diagnoser { cluster, plugin, follows_sources: true, now: *time };
        Some(match claim.data_source().is_some() && diagnoser.is_tied_to_a_place(claim) {
            true => format!(
                "Claim {name} binds at once, so its provisioner may try a node that cannot reach the source. \
                 `berth controller --redirect` gives it the right one."
            ),
            false => format!("Claim {name} should bind by itself; see `kubectl describe pvc -n {namespace} {name}`."),
        })
    }

    fn schedule(&self, object: &Object) -> Result<PodReport, CallError> {
        let cycle = self.harness.evaluate(object)?;
        let node = |NodeResult { name, rejected_by, reasons, score, plugin_score, .. }| NodeReport {
            name,
            feasible: rejected_by.is_none(),
            reasons,
            rejected_by,
            score,
            plugin_score,
        };
        Ok(PodReport {
            verdict: if cycle.selected.is_some() { Verdict::Placeable } else { Verdict::Unplaceable },
            feasible: cycle.feasible().map(String::from).collect(),
            warnings: cycle.attempt.iter().flat_map(|attempt| attempt.warnings().to_vec()).collect(),
            selected: cycle.selected,
            message: cycle.message,
            held: cycle.held.is_some(),
            unmodelled: cycle.unmodelled,
            nodes: cycle.nodes.into_iter().map(node).collect(),
            ..PodReport::default()
        })
    }

    fn evidence(&self, pod: &Object) -> Result<Vec<Evidence>, CallError> {
        let Some(plugin) = self.plugin else { return Ok(Vec::new()) };
        let chains = plugin.explain(pod.json().as_bytes(), self.input.cluster.clone())?;
        let evidence = chains.into_iter().map(|Chain { links, effect, place, rule, advice, probe }| {
            let nodes = probe.map(|probe| self.nodes_satisfying(plugin, &probe)).transpose()?;
            Ok(Evidence { chain: links, effect, rule, place, nodes, advice })
        });
        evidence.collect()
    }

    fn nodes_satisfying(&self, plugin: &Plugin, probe: &Probe) -> Result<Vec<String>, CallError> {
        let mut names = Vec::new();
        for node in self.input.cluster.all::<Node>() {
            if plugin.satisfies(probe, &project(&probe.reads, node))? {
                names.push(node.metadata.name.clone());
            }
        }
        Ok(names)
    }
}
