//! A rule's findings as the WIT's `decision`.

use super::{Imports, wit};
use crate::assessment::Assessment;
use crate::plan::Plan;
use crate::{Affinity, Cluster, Effect, Finding, Link, NodeKeys, Operator, Requirement, Result, Rule};

/// With `first_links`, each finding has its evidence, which starts with those.
pub(super) fn of<R: Rule>(assessment: Assessment<R>, first_links: Option<&[Link]>) -> Result<wit::Decision> {
    let plan = assessment.plan();
    let (filters, scores) = (!plan.required.is_empty(), !plan.preferred.is_empty());
    let verdict = match assessment.hold() {
        Some(reason) => wit::Verdict::Hold(reason),
        None if !filters && !scores => wit::Verdict::Skip,
        None => wit::Verdict::Proceed(wit::Plan {
            reads: node_keys(plan.reads()),
            filters,
            scores,
            candidates: plan.candidates(&Cluster::new(&Imports)),
            summary: assessment.summary(),
        }),
    };
    let findings =
        assessment.findings.into_iter().map(|each| finding::<R>(each, first_links)).collect::<Result<_>>()?;
    Ok(wit::Decision { verdict, state: plan.encode()?, findings, warnings: assessment.warnings })
}

fn finding<R: Rule>(finding: Finding<R::Limit>, first_links: Option<&[Link]>) -> Result<wit::Finding> {
    let Finding { links, effect, reason, place, advice, claim, is_copy, source, basis, .. } = finding;
    let effect = match effect {
        Effect::Required(limit) => wit::Effect::Required(constraint::<R>(limit)?),
        Effect::Preferred { weight, limit } => {
            let (weight, constraint) = (weight.clamp(1, 100) as u8, constraint::<R>(limit)?);
            wit::Effect::Preferred(wit::Preference { weight, constraint })
        }
        Effect::Ignored => wit::Effect::Ignored,
        Effect::Unknown => wit::Effect::Unknown,
        Effect::Held => wit::Effect::Held,
    };
    let basis = match basis {
        crate::Basis::Known => wit::Basis::Known,
        crate::Basis::Configured => wit::Basis::Configured,
        crate::Basis::Guess => wit::Basis::Guess,
    };
    let link = |Link { kind, namespace, name, note }| wit::Link { kind, namespace, name, note };
    let evidence = first_links.map(|first| {
        let links = first.iter().cloned().chain(links).map(link).collect();
        wit::Evidence { links, source: source.map(link), place, rule: reason, advice }
    });
    Ok(wit::Finding { claim, is_copy, effect, basis, evidence })
}

fn constraint<R: Rule>(limit: R::Limit) -> Result<wit::Constraint> {
    Ok(match R::affinity(&limit) {
        Some(Affinity::Labels(terms)) => {
            wit::Constraint::Labels(terms.into_iter().map(|term| term.into_iter().map(requirement).collect()).collect())
        }
        Some(Affinity::Names(names)) => wit::Constraint::Names(names),
        Some(Affinity::Except { permanent, temporary }) => {
            wit::Constraint::Except(wit::ExcludedNodes { permanent, temporary })
        }
        None => {
            let plan = Plan::<R> { required: vec![limit], ..Plan::default() };
            wit::Constraint::Opaque(wit::OpaqueConstraint { state: plan.encode()?, reads: node_keys(plan.reads()) })
        }
    })
}

fn requirement(requirement: Requirement) -> wit::Requirement {
    let operator = match requirement.operator() {
        Operator::In => wit::Operator::IsIn,
        Operator::NotIn => wit::Operator::NotIn,
        Operator::Exists => wit::Operator::Exists,
        Operator::DoesNotExist => wit::Operator::DoesNotExist,
        Operator::Gt => wit::Operator::Gt,
        Operator::Lt => wit::Operator::Lt,
    };
    wit::Requirement { key: requirement.key, operator, values: requirement.values.into() }
}

fn node_keys(NodeKeys { name, labels, annotations }: NodeKeys) -> wit::NodeKeys {
    wit::NodeKeys { name, labels: Vec::from_iter(labels), annotations: Vec::from_iter(annotations) }
}
