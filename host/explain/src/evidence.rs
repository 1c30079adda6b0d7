//! The guest's findings on a pod, with their evidence and their nodes.

use anyhow::{Result, bail};
use berth_cluster::Object;
use berth_core::{Constraint, Detail, Guest};
use berth_model::{Node, Pod};

use crate::Input;
use crate::report::FindingReport;

pub fn findings(input: &Input, guest: Option<&dyn Guest>, object: &Object, pod: &Pod) -> Result<Vec<FindingReport>> {
    let Some(guest) = guest.filter(|guest| guest.declarations().concern(pod)) else { return Ok(Vec::new()) };
    let attempt = guest.pre_filter(object.json().as_bytes(), Detail::Evidence, input.cluster.clone())?;
    let saved = input.origin.as_ref().and_then(|origin| origin.node_annotations.as_ref());
    if let Some(key) = attempt.node_annotations().find(|key| saved.is_some_and(|saved| !saved.contains(*key))) {
        bail!("the node annotation {key} was not saved in this dump, since no pod's rule named it then");
    }
    let names = |constraint: &Constraint| {
        attempt.budget.renew();
        let nodes = attempt.accepted(guest, Some(constraint), input.cluster.all::<Node>());
        nodes.map(|nodes| nodes.iter().map(|node| node.metadata.name.clone()).collect())
    };
    let report = |finding: &berth_core::Finding| {
        let berth_core::Finding { claim, is_copy, effect, evidence, .. } = finding.clone();
        let berth_core::Evidence { links: chain, place, rule, advice, .. } = evidence;
        let nodes = finding.constraint().map(names).transpose()?;
        Ok(FindingReport { chain, effect, rule, place, nodes, advice, claim, is_copy })
    };
    attempt.findings.iter().map(report).collect()
}
