//! Gathers one pod's report from the evaluator, the guest and the controller's rules.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use berth_cluster::{Object, Typed};
use berth_core::{CallError, Effect, Guest, Settings};
use berth_gate::ADDED;
use berth_model::{Claim, Pod, StorageClass, Volume, qualified_name};
use berth_repair::{Diagnoser, Diagnosis, Memory, Subject, unfilled};
use berth_scheduling::{CompetingPods, Evaluator, NodeResult};

use crate::Input;
use crate::applied::Bound;
use crate::replicas::Replicas;
use crate::report::{ClaimReport, ClaimVerdict, NodeReport, PodReport, PodVerdict};
use crate::subjects::Subjects;
use crate::{advice, claims, evidence, flaws, gated, observed, pinned, protection};

/// With the guest's error, if it failed.
type Diagnosed = Rc<Result<Option<Diagnosis>, String>>;

pub struct Judge<'a> {
    input: &'a Input,
    /// `None` for the stock scheduler.
    guest: Option<&'a dyn Guest>,
    evaluator: Evaluator<'a>,
    /// For the pods that the gate has handed to a scheduler without Berth.
    stock: OnceCell<Evaluator<'a>>,
    running: Option<Settings>,
    replicas: Replicas<'a>,
    bound: Bound,
    /// Whether the input holds an object that no server has seen.
    has_manifests: bool,
    /// By the claim's qualified name, since any number of pods may share it.
    diagnoses: RefCell<HashMap<String, Diagnosed>>,
    competing: RefCell<CompetingPods>,
}

impl<'a> Judge<'a> {
    pub fn new(input: &'a Input, has_guest: bool, bound: Bound) -> Self {
        let (cluster, guest) = (&input.cluster, has_guest.then_some(&*input.guest));
        let has_manifests = cluster.all_objects().any(|object| !object.metadata().is_from_server());
        Self {
            input,
            guest,
            evaluator: Evaluator::new(cluster, guest),
            stock: OnceCell::new(),
            running: input.running(),
            replicas: Replicas::new(input, guest),
            bound,
            has_manifests,
            diagnoses: RefCell::default(),
            competing: RefCell::default(),
        }
    }

    /// A failure is this pod's alone, and becomes its message.
    pub fn judge(&self, object: &Object) -> PodReport {
        let (namespace, name) = (object.metadata().namespace.clone(), object.metadata().name.clone());
        let stands_for = self.input.stand_ins.get(&(namespace.clone(), name.clone())).map(|it| it.workload.clone());
        let Some(pod) = object.as_typed::<Pod>() else { return PodReport::default() };
        let report = self.place(object, pod);
        let mut report =
            report.unwrap_or_else(|error| PodReport { message: format!("{error:#}"), ..PodReport::default() });
        if pod.is_active() && pod.status.phase != "Running" {
            self.add_diagnoses(pod, &mut report);
        }
        self.add_unfilled(pod, &mut report);
        if pod.is_pending() {
            let is_what_if = self.guest.is_none() || self.has_manifests && pod.metadata.is_from_server();
            observed::apply(self.input, object, pod, is_what_if, &mut report);
            self.add_competing_pod(pod, &mut report);
        }
        for line in std::mem::take(&mut report.advice) {
            // An obstacle's advice may end with that of a claim's diagnosis.
            if !line.is_empty() && !report.advice.iter().any(|earlier| earlier.ends_with(&line)) {
                report.advice.push(line.trim_end().into());
            }
        }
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
                || !report.warnings.is_empty()
                || report.stands_alone && subjects.are_named
        };
        reports.filter(is_shown).collect()
    }

    fn claim(&self, claim: &Claim, stands_alone: bool) -> ClaimReport {
        let cluster = &self.input.cluster;
        let (namespace, name) = (claim.metadata.namespace.clone(), claim.metadata.name.clone());
        let unreadable =
            [Volume::KIND, StorageClass::KIND].iter().find_map(|kind| cluster.check_readable(&kind.resource).err());
        let (verdict, message, mut advice) = match (&*self.diagnose(claim), unreadable) {
            (Ok(Some(diagnosis)), _) if self.is_certain(diagnosis) => {
                let advice = [diagnosis.advice.clone()].into_iter().chain(claims::stateful_set_advice(cluster, claim));
                (ClaimVerdict::Stuck, format!("it {}", diagnosis.cause), advice.collect())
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
        let (warnings, more): (_, Vec<_>) =
            unfilled(cluster, claim).map(|found| (format!("it {}", found.cause), found.advice)).into_iter().unzip();
        advice.extend(more);
        ClaimReport {
            namespace,
            name,
            verdict,
            message,
            warnings,
            advice,
            controller: self.repair(claim),
            stands_alone,
        }
    }

    /// What the controller makes of the claim.
    fn repair(&self, claim: &Claim) -> String {
        let Some(guest) = self.guest.filter(|_| claim.spec.volume_name.is_empty()) else { return String::new() };
        let (Input { cluster, time, origin, .. }, installed) = (self.input, self.input.controller());
        let settings = installed.map(|installed| installed.settings()).unwrap_or_default();
        let subject = Subject::claim(&claim.metadata.namespace, &claim.metadata.name);
        let summary = berth_repair::decide(cluster, guest, &settings, &Memory::new(*time), *time, &subject).summary;
        let caveat = match installed {
            _ if summary.is_empty() => "",
            Some(installed) if installed.has_stopped => " But it is not running.",
            None if origin.is_some() => " No controller was found running, so this assumes its default settings.",
            _ => "",
        };
        summary + caveat
    }

    fn diagnoser(&self) -> Diagnoser<'_> {
        let Input { cluster, guest, time, .. } = self.input;
        Diagnoser {
            cluster,
            guest: &**guest,
            follows_sources: self.guest.is_some(),
            running: self.running.as_ref(),
            now: *time,
        }
    }

    fn diagnose(&self, claim: &Claim) -> Diagnosed {
        let find = || self.diagnoser().diagnose_given(claim, &|claim| self.evaluator.has_available_volume(claim));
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
        for claim in self.input.cluster.claims_of(pod) {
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
                PodVerdict::Stuck | PodVerdict::Unplaceable if report.message.contains(&message) => {}
                PodVerdict::Stuck | PodVerdict::Unplaceable => {
                    report.notes.push(format!("Claim {name} {}.", diagnosis.cause))
                }
                earlier => {
                    report
                        .unmodelled
                        .extend((earlier == PodVerdict::Unknown).then(|| format!("every node ({})", report.message)));
                    if earlier == PodVerdict::Placed {
                        (report.feasible, report.selected) = Default::default();
                    }
                    (report.verdict, report.message) = (PodVerdict::Stuck, message);
                }
            }
            report.advice.push(diagnosis.advice.clone());
            report.advice.extend(claims::stateful_set_advice(&self.input.cluster, claim));
        }
    }

    /// Warns of the claims that lack their source's data, or that a scheduler without Berth is about to bind without
    /// it.
    fn add_unfilled(&self, pod: &Pod, report: &mut PodReport) {
        let cluster = &self.input.cluster;
        let is_missed = self.guest.is_none()
            || !pod.has_gate()
                && pod.metadata.is_from_server()
                && self.input.controller().is_some_and(|it| !it.settings().serves(pod));
        for claim in cluster.claims_of(pod) {
            let is_open = pod.is_pending() && claim.selected_node().is_none() && cluster.waits_for_consumer(claim);
            let (cause, advice) = match unfilled(cluster, claim) {
                Some(Diagnosis { cause, advice, .. }) => (cause, advice),
                None if is_missed
                    && is_open
                    && cluster.needs_source(claim)
                    && self.evaluator.has_available_volume(claim) =>
                {
                    (
                        "may be bound to an Available volume, and not filled from its source".into(),
                        "Recreate the pod for berth-scheduler, or while the gate's webhook runs, and keep its claims."
                            .into(),
                    )
                }
                None => continue,
            };
            report.cautions.push(format!("claim {} {cause}", claim.metadata.name));
            report.advice.push(advice);
            report.lacks_data = true;
        }
    }

    /// Such as two replicas that are restored from one node-local snapshot.
    fn add_competing_pod(&self, pod: &Pod, report: &mut PodReport) {
        let (cluster, [name]) = (&self.input.cluster, &report.feasible[..]) else { return };
        let node = cluster.get("", name).filter(|_| report.verdict == PodVerdict::Placeable);
        if let Some((competitor, cause)) = node.and_then(|node| self.competing.borrow_mut().enter(cluster, node, pod)) {
            report.verdict = PodVerdict::Stuck;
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
        let evidence = evidence::findings(self.input, self.guest, object, pod)?;
        let mut report = match self.guest {
            _ if !pod.is_pending() => pinned::judge(self.input, pod),
            Some(guest) if pod.has_gate() => {
                gated::judge(self.input, guest, object, pod, |pod, has_guest| Ok(self.schedule_by(pod, has_guest)?))?
            }
            Some(_) if pod.metadata.annotations.get(ADDED).is_some() && !gated::is_served(self.input, pod) => {
                gated::with_unguarded_nodes(self.schedule_by(object, false)?, self.schedule_by(object, true)?)
            }
            _ => schedule(&self.evaluator, object)?,
        };
        report.evidence = evidence;
        if report.verdict == PodVerdict::Placeable {
            self.replicas.apply(self.diagnoser(), pod, &mut report)?;
            flaws::apply(self.diagnoser(), &self.evaluator, pod, &mut report);
        }
        report.notes.extend(claims::notes(cluster, &self.evaluator, pod, self.guest.is_some()));
        report.notes.extend(gated::note(pod));
        gated::warn_if_missed(self.input, pod, &mut report);
        report.notes.extend(protection::notes(self.input, pod));
        if matches!(report.verdict, PodVerdict::Unplaceable | PodVerdict::Stuck) && self.input.origin.is_none() {
            report.notes.extend(claims::absent_kinds(cluster, pod));
        }
        if report.verdict == PodVerdict::Unplaceable {
            report.advice.extend(advice::for_unplaceable(self.diagnoser(), &self.evaluator, pod, &report.evidence, 0));
            report.advice.extend(claims::unbound(cluster, pod).filter_map(|claim| self.on_immediate(claim)));
        }
        for doubt in report.evidence.iter().filter(|found| found.effect == Effect::Unknown) {
            let claim = doubt.claim.as_ref().map_or("its data".into(), |claim| format!("claim {claim}"));
            report.cautions.push(format!("{claim} may be made where its data cannot be reached: {}", doubt.rule));
            report.advice.push(doubt.advice.clone());
        }
        Ok(report)
    }

    /// For a claim that holds its pod, though nothing is known to be wrong with it.
    fn on_immediate(&self, claim: &Claim) -> Option<String> {
        let cluster = &self.input.cluster;
        if cluster.waits_for_consumer(claim) || claim.awaits_velero() || !matches!(*self.diagnose(claim), Ok(None)) {
            return None;
        }
        let (namespace, name) = (&claim.metadata.namespace, &claim.metadata.name);
        let diagnoser = Diagnoser { follows_sources: true, ..self.diagnoser() };
        Some(match claim.data_source().is_some() && diagnoser.is_tied_to_a_place(claim) {
            true => format!(
                "Claim {name} binds at once, so its provisioner may try a node that cannot reach the source; {}.",
                berth_repair::advice_on_blind_copy(diagnoser.running)
            ),
            false => format!("Claim {name} should bind by itself; see `kubectl describe pvc -n {namespace} {name}`."),
        })
    }

    /// Judges a pod that has passed the gate as a scheduler with Berth will, or with `false` as the stock one.
    fn schedule_by(&self, object: &Object, has_guest: bool) -> Result<PodReport, CallError> {
        let stock = || self.stock.get_or_init(|| Evaluator::new(&self.input.cluster, None));
        schedule(if has_guest { &self.evaluator } else { stock() }, object)
    }
}

fn schedule(evaluator: &Evaluator, object: &Object) -> Result<PodReport, CallError> {
    let cycle = evaluator.evaluate(object)?;
    let node = |NodeResult { name, rejected_by, reasons, score, plugin_score, .. }| NodeReport {
        name,
        feasible: rejected_by.is_none(),
        reasons,
        rejected_by,
        score,
        plugin_score,
    };
    Ok(PodReport {
        verdict: if cycle.selected.is_some() { PodVerdict::Placeable } else { PodVerdict::Unplaceable },
        feasible: cycle.feasible().map(String::from).collect(),
        warnings: cycle.attempt.iter().flat_map(|attempt| attempt.warnings.to_vec()).collect(),
        selected: cycle.selected,
        message: cycle.message,
        held: cycle.held.is_some(),
        unmodelled: cycle.unmodelled,
        nodes: cycle.nodes.into_iter().map(node).collect(),
        ..PodReport::default()
    })
}
