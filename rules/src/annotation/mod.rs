//! What a pod asks of node annotations.

mod affinity;
mod condition;
mod selector;

use berth_model::annotations::{CO_LOCATE, NODE_ANNOTATION_AFFINITY, NODE_ANNOTATION_SELECTOR, PREFIX};
use berth_sdk::{Cluster, Effect, Node, NodeKeys, Pod, Pods, Result, Rule};
use serde::{Deserialize, Serialize};

use condition::Terms;

/// Every node is judged by what these annotations say, so their size is every pod's concern.
const MAX_BYTES: usize = 16 << 10;

/// Places a pod by its `berth.sched/node-annotation-selector` and `berth.sched/node-annotation-affinity`.
#[derive(Default)]
pub struct NodeAnnotations(());

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub enum Constraint {
    Selector(Terms),
    Affinity(Terms),
}

type Finding = berth_sdk::Finding<Constraint>;

impl Rule for NodeAnnotations {
    type Limit = Constraint;

    fn pods(&self) -> Pods {
        Pods::with_annotation_prefix(PREFIX).with_fields(&[])
    }

    fn findings(&self, pod: &Pod, _: &mut Cluster) -> Result<Vec<Finding>> {
        Ok(findings(pod))
    }

    fn node_keys((Constraint::Selector(terms) | Constraint::Affinity(terms)): &Constraint) -> NodeKeys {
        NodeKeys::annotations(terms.keys())
    }

    fn filter(constraint: &Constraint, node: &Node) -> Option<&'static str> {
        let (terms, reason) = match constraint {
            Constraint::Selector(terms) => (terms, "node(s) didn't match Pod's node annotation selector"),
            Constraint::Affinity(terms) => (terms, "node(s) didn't match Pod's node annotation affinity"),
        };
        (!terms.match_node(node)).then_some(reason)
    }
}

fn findings(pod: &Pod) -> Vec<Finding> {
    let ours = pod.metadata.annotations.iter().filter(|(key, _)| key.starts_with(PREFIX));
    let mut findings = Vec::new();
    for (key, text) in ours {
        match read(key, text) {
            Ok(found) => findings.extend(found),
            // One fault is enough to act on, and a pod may have thousands of such keys.
            Err(fault) => return vec![crate::faulty_annotation(key, &fault)],
        }
    }
    findings
}

fn read(key: &str, text: &str) -> Result<Vec<Finding>> {
    let malformed = |fault| format!("is malformed: {fault}");
    match key {
        NODE_ANNOTATION_SELECTOR | NODE_ANNOTATION_AFFINITY if text.len() > MAX_BYTES => {
            Err(format!("is too long: it has {} bytes, and the limit is {MAX_BYTES}", text.len()))
        }
        NODE_ANNOTATION_SELECTOR => {
            let terms = selector::parse(text).map_err(malformed)?;
            Ok(terms.map(|terms| required(key, terms, Constraint::Selector)).into_iter().collect())
        }
        NODE_ANNOTATION_AFFINITY => {
            let affinity = affinity::parse(text).map_err(malformed)?;
            let required = affinity.required.map(|terms| required(key, terms, Constraint::Affinity));
            Ok(required.into_iter().chain(affinity.preferred.into_iter().map(preferred)).collect())
        }
        CO_LOCATE => Ok(Vec::new()),
        _ => Err(format!(
            "is unknown: a pod takes only {NODE_ANNOTATION_SELECTOR}, {NODE_ANNOTATION_AFFINITY} and {CO_LOCATE}"
        )),
    }
}

fn required(key: &str, terms: Terms, constraint: fn(Terms) -> Constraint) -> Finding {
    let wanted = terms.to_string();
    Finding::new(Vec::new(), Effect::Required(constraint(terms)), format!("the pod's {key}"))
        .with_place(format!("node annotations {wanted}"))
        .with_summary(format!("{key} asks for {wanted}"))
        .with_advice(format!("Annotate a node that has room so that it matches {wanted}, or change the pod's {key}."))
}

fn preferred((weight, terms): (u32, Terms)) -> Finding {
    let (place, rule) =
        (format!("node annotations {terms}"), format!("the pod's {NODE_ANNOTATION_AFFINITY}, weight {weight}"));
    Finding::new(Vec::new(), Effect::Preferred { weight, limit: Constraint::Affinity(terms) }, rule).with_place(place)
}
