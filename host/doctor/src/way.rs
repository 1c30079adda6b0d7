//! Which way to install, by the cluster's version, platform and autoscaler.

use std::ops::RangeInclusive;

use berth_cluster::Cluster;
use berth_core::Survey;
use berth_model::{Node, Pod};
use serde::Serialize;

use crate::ClassReport;

const OLDEST_MINOR: u32 = 30;
/// The versions for which the chart has a scheduler.
const SCHEDULER_MINORS: RangeInclusive<u32> = 34..=38;
/// Each platform, with the start of a label's key that its nodes have.
const PLATFORMS: [(&str, &str); 4] = [
    ("OpenShift", "node.openshift.io/"),
    ("EKS", "eks.amazonaws.com/"),
    ("GKE", "cloud.google.com/gke-"),
    ("AKS", "kubernetes.azure.com/"),
];
const COMMAND: &str = "helm upgrade --install berth deploy/berth --namespace berth-system --create-namespace --wait \
                       --set image.repository=YOUR_REGISTRY/berth --set scheduler.enabled=false";

#[derive(Serialize)]
pub struct Way {
    /// `gate`, or `none` if the cluster is too old.
    pub way: &'static str,
    pub version: Option<String>,
    pub platform: Option<&'static str>,
    pub autoscaler: Option<&'static str>,
    pub command: Option<&'static str>,
    /// Why that way, and what else to know, in sentences.
    pub notes: Vec<String>,
}

pub(crate) fn find(cluster: &Cluster, survey: Option<&Survey>, classes: &[ClassReport]) -> Way {
    let labels = || cluster.all().flat_map(|node: &Node| node.metadata.labels.iter());
    let has_label = |start: &str| labels().any(|(key, _)| key.starts_with(start));
    let runs = |part: &str| cluster.all().any(|pod: &Pod| pod.metadata.name.contains(part));
    let of_kubelet = cluster.all().map(|node: &Node| node.status.node_info.kubelet_version.to_string()).max();
    let version = survey.map(|survey| survey.version.clone()).or(of_kubelet).filter(|version| !version.is_empty());
    let minor = version.as_ref().and_then(|version| version.split('.').nth(1)?.parse::<u32>().ok());
    let platform = PLATFORMS.into_iter().find(|(_, start)| has_label(start)).map(|(name, _)| name);
    let autoscaler = (has_label("karpenter.sh/") || runs("karpenter"))
        .then_some("Karpenter")
        .or(runs("cluster-autoscaler").then_some("cluster-autoscaler"));
    if minor.is_some_and(|minor| minor < OLDEST_MINOR) {
        let notes = vec![format!(
            "Berth needs Kubernetes 1.{OLDEST_MINOR} or later. `berth explain` and `berth audit` work without installing anything."
        )];
        return Way { way: "none", version, platform, autoscaler, command: None, notes };
    }

    let mut notes = Vec::new();
    if !classes.is_empty() && classes.iter().all(|class| class.no_gain.is_some() && class.available_volumes.is_empty())
    {
        notes.push("No class here needs Berth for its copies. Install it only for rules on node annotations, or to free stuck claims.".into());
    }
    notes.push("The gate works with the cluster's own scheduler, so no pod has to be changed.".into());
    notes.extend(autoscaler.map(|name| format!("{name} adds a node in the right zone only if the gate is on.")));
    if autoscaler == Some("cluster-autoscaler") {
        notes.push(
            "If it balances similar node groups, give it --balancing-ignore-label for rule.berth.sched/0 to /31."
                .into(),
        );
    }
    if platform == Some("EKS") {
        notes.push("With an overlay network such as Calico's, also set gate.hostNetwork=true.".into());
    }
    if platform.is_none() && autoscaler.is_none() && minor.is_none_or(|minor| SCHEDULER_MINORS.contains(&minor)) {
        notes.push(
            "To run berth-scheduler as well, for the pods that name it, leave out scheduler.enabled=false.".into(),
        );
    }
    Way { way: "gate", version, platform, autoscaler, command: Some(COMMAND), notes }
}
