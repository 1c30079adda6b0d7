//! What a person can do about a pod that waits.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::first_few;
use berth_runtime::Effect;

use super::report::{Evidence, NodeReport, PodReport, Verdict};

/// By a part of a stock plugin's reason. The first match counts.
const STOCK_ADVICE: [(&str, &str); 14] = [
    ("were unschedulable", "Uncordon a node"),
    ("untolerated taint", "Lift the taint, or let the pod tolerate it"),
    ("node affinity/selector", "Loosen the pod's nodeSelector or node affinity, or label a node to match"),
    ("affinity terms conflict", "Correct the pod's node affinity"),
    ("Too many pods", "Make room for a pod, or check that the node has status.allocatable.pods"),
    ("Insufficient", "Free resources, or lower the pod's requests"),
    ("persistent volumes to bind", "Add a volume that fits, or widen the class's allowedTopologies"),
    ("enough free storage", "Free storage, or ask for less"),
    ("PersistentVolume's node affinity", "Make the pod fit where its bound volumes are"),
    ("volume zone", "Make the pod fit in the zone of its bound volumes"),
    ("unbound immediate", "Get the claim bound, or give it a WaitForFirstConsumer class"),
    ("not found", "Create what is missing, or add it to the input"),
    ("non-existent", "Restore the missing volume, or add it to the input"),
    ("scheduling gates", "Wait for whatever set the gate to remove it"),
];

/// `selected` has the pod's claims that have a selected node, each with that node.
pub fn advice(report: &PodReport, selected: &[(&str, &str)]) -> Vec<String> {
    let with_effect = |effect| report.evidence.iter().filter(move |evidence| evidence.effect == effect);
    let mut advice = Vec::new();
    if report.verdict == Verdict::Unplaceable {
        let required: Vec<_> = with_effect(Effect::Required).collect();
        advice.extend(with_effect(Effect::Held).map(|evidence| evidence.advice.clone()));
        advice.extend(on_limits(report, &required, selected));
    }
    advice.extend(with_effect(Effect::Ignored).map(|evidence| evidence.advice.clone()));
    let mut seen = BTreeSet::new();
    advice.retain(|line| !line.is_empty() && seen.insert(line.clone()));
    advice
}

/// Only the nodes within the plugin's limits are worth clearing of other obstacles.
fn on_limits(report: &PodReport, required: &[&Evidence], selected: &[(&str, &str)]) -> Vec<String> {
    let lists: Vec<&Vec<String>> = required.iter().filter_map(|evidence| evidence.nodes.as_ref()).collect();
    let is_within = |node: &&NodeReport| lists.iter().all(|list| list.binary_search(&node.name).is_ok());
    let mut within: Vec<_> = report.nodes.iter().filter(is_within).collect();
    let had_a_node = !within.is_empty();
    for (claim, node) in selected.iter().filter(|_| had_a_node) {
        within.retain(|other| other.name == *node);
        if within.is_empty() {
            return vec![format!(
                "Claim {claim} is tied to node \"{node}\", where the pod cannot go. Run `berth controller`, which releases \
                 it when that is safe. Removing its selected-node by hand while provisioning runs can leak a volume."
            )];
        }
    }

    let mut advice = on_stock_reasons(&within, report.held);
    let unmet: Vec<_> = required.iter().filter(|evidence| evidence.nodes.as_ref().is_some_and(Vec::is_empty)).collect();
    if !unmet.is_empty() {
        for evidence in unmet {
            advice.push(format!("No node matches {}. {}", evidence.place, evidence.advice));
        }
    } else if !report.held || within.is_empty() {
        if within.is_empty() {
            advice.push("No node meets all the required limits at once. Relax one, or split the pod.".into());
        }
        advice.extend(required.iter().map(|evidence| evidence.advice.clone()));
    }
    advice
}

fn on_stock_reasons(nodes: &[&NodeReport], held: bool) -> Vec<String> {
    let mut by_advice = BTreeMap::<&str, Vec<&str>>::new();
    for node in nodes.iter().filter(|node| node.rejected_by != Some(berth_harness::GUEST)) {
        let known = |reason: &String| STOCK_ADVICE.iter().find(|(part, _)| reason.contains(part));
        for advice in node.reasons.iter().filter_map(known).map(|(_, advice)| *advice).collect::<BTreeSet<_>>() {
            by_advice.entry(advice).or_default().push(&node.name);
        }
    }
    let line = |(advice, names): (&str, Vec<&str>)| match held {
        true => format!("{advice}."),
        false => format!("For {}: {advice}.", first_few(&names, 3)),
    };
    by_advice.into_iter().map(line).collect()
}
