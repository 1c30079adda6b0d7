//! NodeUnschedulable and TaintToleration.

use std::cmp::Ordering;

use berth_model::{Node, Pod, Taint};

pub(crate) const CORDON_NAME: &str = "NodeUnschedulable";
pub(crate) const NAME: &str = "TaintToleration";
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

pub(crate) fn passes_cordon(pod: &Pod, node: &Node) -> bool {
    !node.spec.unschedulable || tolerates_cordon(pod)
}

pub(crate) fn tolerates_cordon(pod: &Pod) -> bool {
    tolerates_taint(pod, &Taint { key: CORDON_TAINT.into(), value: String::new(), effect: "NoSchedule".into() })
}

pub(crate) fn tolerates(pod: &Pod, node: &Node) -> bool {
    forbidding(pod, node).next().is_none()
}

pub(crate) fn forbidding<'a>(pod: &'a Pod, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
    untolerated(pod, node).filter(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"))
}

/// How many of the node's taints ask the pod to stay away without forbidding it.
pub(crate) fn disliked(pod: &Pod, node: &Node) -> i64 {
    untolerated(pod, node).map(|taint| i64::from(taint.effect == "PreferNoSchedule")).sum()
}

fn untolerated<'a>(pod: &'a Pod, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
    node.spec.taints.iter().filter(|taint| !tolerates_taint(pod, taint))
}

fn tolerates_taint(pod: &Pod, taint: &Taint) -> bool {
    let covers = |stated: &str, actual: &str| stated.is_empty() || stated == actual;
    pod.spec.tolerations.iter().any(|toleration| {
        let order = || Some(taint.value.parse::<i64>().ok()?.cmp(&toleration.value.parse().ok()?));
        covers(&toleration.effect, &taint.effect)
            && covers(&toleration.key, &taint.key)
            && match &*toleration.operator {
                "" | "Equal" => *toleration.value == taint.value,
                "Gt" => order().is_some_and(Ordering::is_gt),
                "Lt" => order().is_some_and(Ordering::is_lt),
                operator => operator == "Exists",
            }
    })
}
