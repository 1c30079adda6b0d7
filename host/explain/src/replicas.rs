//! Rehearses the replicas of a manifest together, since each takes a place that the next may need.
//!
//! A pod from a server needs no rehearsal: its scheduler has met its fellows, and says what came of that.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use berth_cluster::{Object, Typed};
use berth_core::Guest;
use berth_model::{Claim, Pod, first_few};
use berth_repair::Diagnoser;
use berth_scheduling::{Chooser, Fit, Premises, Usage};
use serde_json::Value;

use crate::rehearsal::{OWN_CLAIMS, Refusal, Rehearsal, attached_claims};
use crate::report::{PodReport, PodVerdict};
use crate::{Input, advice, evidence, replaced};

/// A namespace, and what the pods of one group have in common.
type Group = (String, String);

enum Outcome {
    Placed(String),
    Left { message: String, advice: Vec<String> },
}

pub struct Replicas<'a> {
    input: &'a Input,
    guest: Option<&'a dyn Guest>,
    groups: HashMap<Group, Vec<&'a Object>>,
    /// By group and pod.
    outcomes: RefCell<HashMap<Group, HashMap<String, Outcome>>>,
    /// What the pods on nodes use. Most answers have no replicas, and never need it.
    usage: RefCell<Option<Usage>>,
}

/// One replica. A pod that stands for several is there once for each, under another name.
struct Replica {
    object: Object,
    counted_as: String,
}

impl<'a> Replicas<'a> {
    pub fn new(input: &'a Input, guest: Option<&'a dyn Guest>) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for object in input.cluster.objects(&Pod::KIND.resource) {
            if let Some(group) = object.as_typed().and_then(group_of) {
                groups.entry(group).or_default().push(&**object);
            }
        }
        Self { input, guest, groups, outcomes: RefCell::default(), usage: RefCell::default() }
    }

    /// For a pod that fits by itself.
    pub fn apply(&self, diagnoser: Diagnoser, pod: &Pod, report: &mut PodReport) -> Result<()> {
        let Some((group, members)) = group_of(pod).and_then(|group| self.groups.get_key_value(&group)) else {
            return Ok(());
        };
        if members.len() == 1 && self.count(pod) == 1 {
            return Ok(());
        }
        let mut outcomes = self.outcomes.borrow_mut();
        if !outcomes.contains_key(group) {
            outcomes.insert(group.clone(), self.rehearse(diagnoser, members)?);
        }
        match outcomes[group].get(&pod.metadata.name) {
            Some(Outcome::Placed(node)) => report.selected = Some(node.clone()),
            Some(Outcome::Left { message, advice }) => {
                (report.verdict, report.selected, report.message) = (PodVerdict::Stuck, None, message.clone());
                report.advice.extend(advice.iter().cloned());
            }
            None => {}
        }
        let is_shared = |claim: &&Claim| {
            let mut others = members.iter().filter_map(|other| other.as_typed::<Pod>());
            self.count(pod) > 1 || others.any(|other| other != pod && other.uses(&claim.metadata))
        };
        if let Some(name) = attached_claims(&self.input.cluster, pod).find(is_shared).map(|claim| &claim.metadata.name)
        {
            report.cautions.push(format!(
                "its replicas share the ReadWriteOnce claim {name}, so only those on one node can start"
            ));
            report.advice.push(OWN_CLAIMS.into());
        }
        Ok(())
    }

    /// How many replicas the pod stands for.
    fn count(&self, Pod { metadata, .. }: &Pod) -> usize {
        self.input.stand_ins.get(&(metadata.namespace.clone(), metadata.name.clone())).map_or(1, |it| it.replicas)
    }

    fn rehearse(&self, diagnoser: Diagnoser, members: &[&Object]) -> Result<HashMap<String, Outcome>> {
        let Some(first) = members.first().and_then(|member| member.as_typed::<Pod>()) else {
            return Ok(HashMap::new());
        };
        let (original, namespace) = (&self.input.cluster, &first.metadata.namespace);
        let usage = self.usage.take().unwrap_or_else(|| Usage::of(original));
        let (made, attached) = Default::default();
        let mut rehearsal = Rehearsal { cluster: original.clone(), usage, guest: self.guest, made, attached };
        // A pod that stands for all replicas stands for those that run now, too.
        let outgoing = if self.count(first) > 1 { replaced::earlier_pods(original, first) } else { Vec::new() };
        for pod in &outgoing {
            replaced::remove_pod(Arc::make_mut(&mut rehearsal.cluster), namespace, &pod.metadata.name);
            rehearsal.usage.forget(namespace, &pod.metadata.name);
        }

        let (mut waiting, mut outcomes, mut placed) = (self.in_order(members)?, HashMap::new(), Vec::new());
        // One replica's place can open another's, as when both must be spread.
        let left = loop {
            let (before, mut left) = (waiting.len(), Vec::<(Replica, Refusal)>::new());
            for replica in waiting {
                let Some(pod) = replica.object.as_typed::<Pod>() else { continue };
                let outcome = match left.last().filter(|(last, _)| *last.object.metadata() == pod.metadata) {
                    Some((_, of_equal)) => Err(of_equal.clone()),
                    None => rehearsal.place(&replica.object, pod, &replica.counted_as)?,
                };
                match outcome {
                    Ok(node) => {
                        outcomes.entry(pod.metadata.name.clone()).or_insert(Outcome::Placed(node));
                        placed.push(replica.counted_as);
                    }
                    Err(refusal) => left.push((replica, refusal)),
                }
            }
            if left.len() == before {
                break left;
            }
            waiting = left.into_iter().map(|(replica, _)| replica).collect();
        };

        let (evaluator, diagnoser) = (rehearsal.evaluator(), Diagnoser { cluster: &rehearsal.cluster, ..diagnoser });
        // If none can be placed, each has its own reason already.
        for (Replica { object, .. }, Refusal { message: why, advice }) in left.iter().filter(|_| !placed.is_empty()) {
            let is_new = |pod: &&Pod| !matches!(outcomes.get(&pod.metadata.name), Some(Outcome::Left { .. }));
            let Some(pod) = object.as_typed::<Pod>().filter(is_new) else { continue };
            let advice = match advice {
                Some(advice) => vec![advice.clone()],
                None => {
                    let findings = evidence::findings(self.input, self.guest, object, pod)?;
                    advice::for_unplaceable(diagnoser, &evaluator, pod, &findings, left.len() - 1)
                }
            };
            let message = match self.count(pod) {
                1 => format!("it fits by itself, but not beside {}: {why}", first_few(&placed, 3)),
                all => format!("only {} of its {all} replicas can run: {why}", placed.len()),
            };
            outcomes.insert(pod.metadata.name.clone(), Outcome::Left { message, advice });
        }
        drop(evaluator);

        let Rehearsal { mut usage, .. } = rehearsal;
        placed.iter().for_each(|name| usage.forget(namespace, name));
        outgoing.iter().for_each(|pod| usage.count(pod, &pod.spec.node_name));
        self.usage.replace(Some(usage));
        Ok(outcomes)
    }

    /// Those with the fewest nodes go first, so that none loses its only node to one that has a choice. Those with no
    /// node are left out.
    fn in_order(&self, members: &[&Object]) -> Result<Vec<Replica>> {
        let mut all = Vec::new();
        for member in members {
            let Some(pod) = member.as_typed::<Pod>() else { continue };
            let ungated = || member.edited(|value| value["spec"]["schedulingGates"] = Value::Null);
            let chooser = Chooser::new(&self.input.cluster, self.guest, [pod], Premises::default())?;
            let suitable = chooser.accepted(None)?.into_iter().filter(|node| chooser.fit(node) < Fit::Never);
            let nodes = suitable.take(members.len()).count();
            for number in (1..=self.count(pod)).filter(|_| nodes > 0) {
                let name = &pod.metadata.name;
                let counted_as = if number == 1 { name.clone() } else { format!("{name} (replica {number})") };
                all.push(((nodes, name.len()), Replica { object: ungated()?, counted_as }));
            }
        }
        all.sort_by_key(|(rank, _)| *rank);
        Ok(all.into_iter().map(|(_, replica)| replica).collect())
    }
}

/// A pod's fellows are those of its workload, or else those from which it must keep apart.
fn group_of(pod: &Pod) -> Option<Group> {
    let Pod { metadata, spec, .. } = Some(pod).filter(|pod| pod.is_pending() && !pod.metadata.is_from_server())?;
    let shared = match metadata.controllers().last() {
        // A Job's pods may take turns.
        Some(("Job" | "CronJob", _)) => return None,
        Some((kind, name)) => format!("{kind}/{name}"),
        None => {
            let spread = spec.topology_spread_constraints.iter().map(|constraint| &constraint.label_selector);
            let mut selectors =
                spread.chain(pod.required_anti_affinity().iter().map(|term| &term.label_selector)).flatten();
            format!("{:?}", selectors.find(|selector| selector.matches(&metadata.labels))?)
        }
    };
    Some((metadata.namespace.clone(), shared))
}
