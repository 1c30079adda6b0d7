//! Everything that a guest's rules conclude about one pod, or about the subject of `locate`.

use berth_model::excerpt;

use crate::cluster::Host;
use crate::plan::Plan;
use crate::{Cluster, Effect, Finding, Result, Rule};

/// kube-scheduler cuts an Event's text at 1,024 bytes, and its own counts need room too.
const MAX_MESSAGE: usize = 700;

pub(crate) struct Assessment<R: Rule> {
    pub(crate) findings: Vec<Finding<R::Limit>>,
    pub(crate) warnings: Vec<String>,
}

impl<R: Rule> Assessment<R> {
    pub(crate) fn new(
        host: &dyn Host,
        ask: impl FnOnce(&mut Cluster) -> Result<Vec<Finding<R::Limit>>>,
    ) -> Result<Self> {
        let mut cluster = Cluster::new(host);
        let findings = ask(&mut cluster)?;
        Ok(Self { findings, warnings: cluster.warnings })
    }

    pub(crate) fn plan(&self) -> Plan<R> {
        let mut plan = Plan::default();
        for finding in &self.findings {
            match &finding.effect {
                Effect::Required(limit) => plan.require(limit),
                Effect::Preferred { weight, limit } => plan.preferred.push((*weight, limit.clone())),
                Effect::Ignored | Effect::Unknown => {}
                Effect::Held => return Plan { held: true, faulty: finding.links.is_empty(), ..Plan::default() },
            }
        }
        plan
    }

    /// Why the pod waits, if it does.
    pub(crate) fn hold(&self) -> Option<String> {
        let held = self.findings.iter().filter(|finding| matches!(finding.effect, Effect::Held));
        let reasons: Vec<_> = held.map(|finding| finding.reason.as_str()).collect();
        (!reasons.is_empty()).then(|| message(&reasons))
    }

    /// What constrains the pod, for its status.
    pub(crate) fn summary(&self) -> String {
        let required = self.findings.iter().filter(|finding| matches!(finding.effect, Effect::Required(_)));
        let summaries = required.map(|it| if it.summary.is_empty() { &*it.reason } else { &*it.summary });
        message(&summaries.collect::<Vec<_>>())
    }
}

fn message(parts: &[&str]) -> String {
    excerpt(&parts.join("; "), MAX_MESSAGE)
}
