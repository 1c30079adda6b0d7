//! Says whether the node that a pod cannot do without is safe from autoscalers.

use berth_core::Repair;
use berth_model::Pod;
use berth_repair::{needed_nodes, protected_since};

use crate::Input;

pub fn notes(input: &Input, pod: &Pod) -> Vec<String> {
    let Some(settings) = input.running() else { return Vec::new() };
    let note = |(node, why): (String, String)| match input.cluster.get("", &node).and_then(protected_since) {
        Some(_) => format!("The controller has marked {node} so that autoscalers keep it: {why}."),
        None if settings.allows(Repair::Protect) => {
            format!("The controller marks {node} so that autoscalers keep it, if it may patch nodes: {why}.")
        }
        None => format!("An autoscaler may remove {node}, since the controller's protect is switched off, and {why}."),
    };
    needed_nodes(&input.cluster, &*input.guest, &settings, pod).into_iter().map(note).collect()
}
