//! Gathers one pod's report from the harness, the guest and the controller's rules.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow};
use berth_cluster::{Object, project};
use berth_harness::{Harness, NodeResult};
use berth_model::{Claim, Metadata, Node, Pod};
use berth_repair::{Memory, Settings, Subject};
use berth_runtime::{CallError, Chain, Plugin, Probe};

use super::input::Input;
use super::report::{ClaimRepair, Evidence, NodeReport, PodReport, Verdict};
use super::{advice, claims, gated, pinned};

pub struct Judge<'a> {
    input: &'a Input,
    plugin: Option<&'a Plugin>,
    harness: Harness<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(input: &'a Input, plugin: Option<&'a Plugin>) -> Self {
        Self { input, plugin, harness: Harness::new(&input.cluster, plugin) }
    }

    /// A failure is this pod's alone, and becomes its message.
    pub fn judge(&self, object: &Object) -> PodReport {
        let (namespace, name) = (object.metadata().namespace.clone(), object.metadata().name.clone());
        let stands_for = self.input.stand_ins.get(&(namespace.clone(), name.clone())).cloned();
        let report = self.try_to_judge(object);
        let report = report.unwrap_or_else(|error| PodReport { message: format!("{error:#}"), ..PodReport::default() });
        let claims = object.as_typed().into_iter().flat_map(Pod::claims).map(|claim| claim.name).collect();
        PodReport { namespace, name, stands_for, claims, ..report }
    }

    /// What the controller makes of each unbound claim in scope, or of those of some pods.
    pub fn repairs(&self, of_pods: Option<&[&Object]>) -> Vec<ClaimRepair> {
        let Some(plugin) = self.plugin else { return Vec::new() };
        let Input { cluster, time, .. } = self.input;
        let mounted: Option<HashSet<(&str, String)>> = of_pods.map(|pods| {
            let pods = pods.iter().filter_map(|pod| pod.as_typed::<Pod>());
            pods.flat_map(|pod| pod.claims().map(|claim| (&*pod.metadata.namespace, claim.name))).collect()
        });
        let is_asked_for = |claim: &&Metadata| match &mounted {
            Some(mounted) => mounted.contains(&(claim.namespace.as_str(), claim.name.clone())),
            None => self.input.covers(claim),
        };
        let (settings, memory) = (Settings::default(), Memory::new(*time));
        let unbound = cluster.all::<Claim>().filter(|claim| claim.spec.volume_name.is_empty());
        let repairs = unbound.map(|claim| &claim.metadata).filter(is_asked_for).map(|claim| {
            let subject = Subject::claim(&claim.namespace, &claim.name);
            let controller = berth_repair::decide(cluster, plugin, &settings, &memory, *time, &subject).summary;
            ClaimRepair { namespace: claim.namespace.clone(), name: claim.name.clone(), controller }
        });
        repairs.filter(|repair| !repair.controller.is_empty()).collect()
    }

    fn try_to_judge(&self, object: &Object) -> Result<PodReport> {
        let cluster = &self.input.cluster;
        let pod: &Pod = object.as_typed().context("it is not a pod")?;
        claims::check_readable(cluster, pod).map_err(|reason| anyhow!(reason))?;
        let evidence = self.evidence(object)?;
        let mut report = match self.plugin {
            _ if !pod.is_pending() => pinned::judge(cluster, pod, &evidence),
            Some(plugin) if pod.has_gate() => {
                gated::judge(self.input, plugin, object, pod, |pod| Ok(self.schedule(pod)?))?
            }
            _ => self.schedule(object)?,
        };
        report.evidence = evidence;
        report.notes.extend(claims::notes(cluster, &self.harness, pod, self.plugin.is_some()));
        report.notes.extend(gated::note(pod));
        let selected: Vec<_> = claims::delayed(cluster, pod)
            .filter_map(|claim| Some((&*claim.metadata.name, claim.selected_node()?)))
            .collect();
        report.advice.extend(advice::advice(&report, &selected));
        Ok(report)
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
