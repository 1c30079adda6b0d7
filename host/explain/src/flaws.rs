//! Warns of the nodes that pass the scheduler, but on which the pod cannot start or lacks its data.

use std::collections::BTreeSet;

use berth_cluster::{Cluster, Typed};
use berth_model::annotations::CO_LOCATE;
use berth_model::{Claim, Mounts, Node, Pod, first_few};
use berth_repair::Diagnoser;
use berth_scheduling::{Evaluator, Flaw};

use crate::report::{PodReport, PodVerdict, copies};
use crate::{kubelet, obstacles};

/// For a pod that fits some nodes. It is stuck if each of them has a flaw.
pub fn apply(
    diagnoser @ Diagnoser { cluster, .. }: Diagnoser,
    evaluator: &Evaluator,
    pod: &Pod,
    report: &mut PodReport,
) {
    let copies = copies(&report.evidence);
    let nodes = Vec::from_iter(report.feasible.iter().filter_map(|name| cluster.get::<Node>("", name)));
    let mut flaws = evaluator.needs(pod, &copies).unmet_on(&nodes);
    let flawed: BTreeSet<&str> = flaws.iter().flat_map(|(_, nodes)| nodes).map(|node| &*node.metadata.name).collect();
    let sound = Vec::from_iter(report.feasible.iter().filter(|name| !flawed.contains(name.as_str())));
    // A pod that Berth draws to the holder's node needs no warning about the others.
    flaws.retain(|(flaw, _)| {
        !matches!(flaw, Flaw::HeldElsewhere { claim, holder } if report.selected.as_ref() == Some(&holder.spec.node_name)
            && report.evidence.iter().any(|finding| finding.claim.as_ref() == Some(&claim.metadata.name)))
    });
    let selected = report.selected.as_deref().unwrap_or_default();
    for (cause, advice) in
        cluster.claims_of(pod).filter_map(|claim| kubelet::stale_attachment(cluster, claim, selected))
    {
        report.cautions.push(cause);
        report.advice.push(advice);
    }
    for (flaw, nodes) in &flaws {
        let names = first_few(&Vec::from_iter(nodes.iter().map(|node| &node.metadata.name)), 3);
        report.cautions.push(format!("the scheduler accepts {names}, but {flaw}"));
        report.advice.push(advice(cluster, pod, flaw, &nodes[0].metadata.name));
        if let Flaw::HeldElsewhere { holder, .. } = flaw {
            let mut all = evaluator.obstacles(pod, &copies).unwrap_or_default().into_iter();
            let Some((node, found)) = all.find(|(node, _)| node.metadata.name == holder.spec.node_name) else {
                continue;
            };
            report
                .advice
                .extend(found.iter().filter_map(|obstacle| obstacles::advice(diagnoser, pod, node, obstacle, 0)));
        }
    }
    if !flaws.is_empty() && sound.is_empty() {
        (report.verdict, report.message) =
            (PodVerdict::Stuck, "it can start on none of the nodes that the scheduler accepts".into());
    } else if flaws.iter().any(|(flaw, _)| !matches!(flaw, Flaw::HeldElsewhere { .. })) {
        let names = first_few(&sound, 3);
        report
            .advice
            .push(format!("Until then, recreate the pod with a node affinity for a node where it can start: {names}."));
    }
}

/// `node` is one that has the flaw.
pub fn advice(cluster: &Cluster, pod: &Pod, flaw: &Flaw, node: &str) -> String {
    match *flaw {
        Flaw::DriverMissing(driver) => format!(
            "Start the node plugin of {driver} on node {node}. Its DaemonSet may not select that node, or not tolerate \
             a taint there."
        ),
        Flaw::NoRoomForAll { class, .. } => format!(
            "Free storage of class {class} on node {node}. Otherwise the first volume may be made there, and tie the \
             pod to a node where the next one fails."
        ),
        Flaw::OutsideMatchFields(volume) => format!(
            "In volumes like {}, name the node in matchExpressions, by the label kubernetes.io/hostname.",
            volume.metadata.name
        ),
        Flaw::HeldElsewhere { claim, holder } => beside_holder(cluster, pod, claim, holder),
    }
}

/// Of a backup and its application, it is the backup that moves.
fn beside_holder(cluster: &Cluster, pod: &Pod, claim: &Claim, holder: &Pod) -> String {
    let seems_backup = |pod: &Pod| {
        let object = cluster.object(&Pod::KIND.resource, &pod.metadata.namespace, &pod.metadata.name);
        let mounts: Mounts = object.and_then(|object| serde_json::from_str(object.json()).ok()).unwrap_or_default();
        pod.metadata.controllers().any(|(kind, _)| kind == "Job")
            || mounts.read_only_claims().contains(&&*claim.metadata.name)
    };
    let (other, node, workload) = (&holder.metadata.name, &holder.spec.node_name, pod.metadata.controllers().last());
    match workload.filter(|_| workload == holder.metadata.controllers().last()) {
        Some((kind, name)) => format!(
            "Pod {other} belongs to {kind} {name} too. If this pod is to replace it, set strategy.type: Recreate, \
             so that the old pod stops first. Replicas that run at once need a claim each, or a ReadWriteMany \
             volume."
        ),
        None if seems_backup(holder) && !seems_backup(pod) => format!(
            "This pod starts once pod {other} has ended. Wait for that, or stop {other}, which loses its run. Then run \
             that work again with the annotation {CO_LOCATE}: required, so that it joins this pod."
        ),
        None => format!(
            "Leave pod {other} running, and move this one to node {node}, unless both would write: that can corrupt \
             the data. Recreate it without nodeName and with the annotation {CO_LOCATE}: required, or else with \
             nodeName: {node}."
        ),
    }
}
