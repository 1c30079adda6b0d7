//! Turns the guest's findings into what the API server lets a gated pod's node affinity gain.

use std::cmp::Reverse;

use berth_core::{Constraint, Effect, NodeRule};
use berth_model::{Node, NodeSet, Operator, first_few};
use berth_scheduling::Fit;

use crate::Kept;
use crate::context::Context;
use crate::keys::{as_nodes_carry, with_hostnames};
use crate::listing::{MAX_NODES, matches};
use crate::record::Added;
use crate::rule::Expressed;
use crate::terms::{self, Term};

/// Past this many ORed terms, the nodes are listed instead.
const MAX_TERMS: usize = 128;
/// Past this many keys and values in one constraint, its nodes are listed instead.
const MAX_VALUES: usize = 1000;
const AVOID_WEIGHT: u8 = 100;

/// The additions, and the same in words.
pub(crate) fn translate(context: &Context, rule: &Expressed) -> Result<(Added, String), Kept> {
    let (mut added, mut summary) = (Added::default(), String::new());
    let (mut by_listing, mut listed_weight) = (Vec::new(), 0_u8);
    let mut by_labels = Vec::from_iter(rule.requirement.clone().map(|wanted| vec![terms::of_labels([wanted])]));
    for finding in context.findings() {
        let has_label = rule.has_label && NodeRule::part_of(finding).is_some();
        match &finding.effect {
            Effect::Required(Constraint::Nodes(NodeSet::Except { permanent, temporary })) => {
                by_labels.extend((!permanent.is_empty() && !has_label).then(|| vec![terms::all_but(permanent)]));
                if !temporary.is_empty() {
                    added.prefer(AVOID_WEIGHT, &[terms::all_but(temporary)]);
                    summary += &format!(
                        ". The pod avoids {} where it can, since the claim's rejection there will expire",
                        first_few(temporary, 3)
                    );
                }
            }
            Effect::Required(_) if has_label => {}
            Effect::Required(constraint) => match as_terms(context, constraint)? {
                Some(terms) => {
                    let terms = Vec::from_iter(terms.into_iter().map(|term| with_hostnames(context, term)));
                    by_labels.extend((!by_labels.contains(&terms)).then_some(terms));
                }
                None => by_listing.push(constraint),
            },
            Effect::Preferred(weight, constraint) => match as_terms(context, constraint)? {
                Some(terms) => added.prefer(*weight, &terms),
                None => listed_weight = listed_weight.saturating_add(*weight),
            },
            Effect::Held | Effect::Ignored | Effect::Unknown => {}
        }
    }
    if listed_weight > 0 {
        prefer_by_score(context, listed_weight, &mut added)?;
    }
    if added.has_preferences() {
        summary = format!(", and added preferences{summary}");
    }
    if !by_labels.is_empty() || !by_listing.is_empty() {
        let mut narrowed = String::new();
        let alternatives = alternatives(context, &by_labels, &by_listing, &mut narrowed)?;
        let written = require(context, &alternatives, &mut added, &mut narrowed)?;
        summary = format!(", and required {}{summary}{narrowed}", terms::describe(&written));
    }
    Ok((added, summary))
}

/// Lists the nodes that the guest scores highest. A list for each preference could outgrow what a pod may hold.
fn prefer_by_score(context: &Context, top_weight: u8, added: &mut Added) -> Result<(), Kept> {
    let nodes = context.attempt.accepted(context.guest, None, own_nodes(context))?;
    let scores = context.attempt.scores(context.guest, &nodes)?.unwrap_or_default();
    let liked =
        scores.into_iter().zip(nodes).filter(|(score, _)| *score > 0).map(|(score, node)| (Reverse(score), node));
    for equals in context.shortlist(liked.collect()).chunk_by(|a, b| a.0 == b.0) {
        let weight = u16::from(equals[0].0.0) * u16::from(top_weight.min(100)) / 100;
        added.prefer(weight.try_into().unwrap_or(100), &context.list(equals.iter().map(|(_, node)| *node).collect()));
    }
    Ok(())
}

/// The constraint as ORed terms, with the keys that nodes carry. `None` if its nodes have to be listed.
fn as_terms(context: &Context, constraint: &Constraint) -> Result<Option<Vec<Term>>, Kept> {
    let Some(NodeSet::Labels(given)) = constraint.nodes() else { return Ok(None) };
    if given.iter().flatten().map(|requirement| 1 + requirement.values.len()).sum::<usize>() > MAX_VALUES {
        return Ok(None);
    }
    let mut all = Vec::new();
    for term in given.iter().filter(|term| !term.is_empty()) {
        let mut forms = vec![Term::default()];
        for requirement in term {
            if !requirement.is_valid() {
                return Err(Kept::Failure(format!(
                    "the guest's requirement `{requirement}` lacks a key or has wrong values"
                )));
            }
            forms = product(
                &forms,
                &as_nodes_carry(
                    context,
                    terms::requirement(&requirement.key, requirement.operator(), &requirement.values),
                ),
            );
            forms.truncate(MAX_TERMS);
        }
        all.extend(forms);
    }
    Ok(Some(if all.len() > MAX_TERMS { all } else { terms::merged(all) }))
}

fn product(these: &[Term], those: &[Term]) -> Vec<Term> {
    these
        .iter()
        .flat_map(|this| those.iter().map(|that| terms::both(this, that)))
        .filter(terms::is_satisfiable)
        .collect()
}

/// ORed terms for the nodes that meet every required constraint.
fn alternatives(
    context: &Context,
    by_labels: &[Vec<Term>],
    by_listing: &[&Constraint],
    narrowed: &mut String,
) -> Result<Vec<Term>, Kept> {
    let multiply = |so_far: Vec<Term>, terms: &Vec<Term>| {
        (so_far.len() * terms.len() <= MAX_TERMS).then(|| product(&so_far, terms))
    };
    if let Some(terms) = by_labels.iter().try_fold(vec![Term::default()], multiply).filter(|_| by_listing.is_empty()) {
        return Ok(terms::merged(terms));
    }
    let mut nodes = own_nodes(context);
    nodes.retain(|node| by_labels.iter().all(|terms| terms.iter().any(|term| matches(term, node))));
    let nodes = accepted(context, nodes, by_listing)?;
    if nodes.is_empty() {
        return Err(context.no_node());
    } else if nodes.len() > MAX_NODES {
        context.check_fit_is_known()?;
        *narrowed += &format!(". That is a subset: {MAX_NODES} of the {} nodes that match", nodes.len());
    }
    let kept = context.shortlist(nodes.into_iter().map(|node| ((), node)).collect());
    Ok(context.list(kept.into_iter().map(|((), node)| node).collect()))
}

/// The nodes that the pod's own node selector and affinity allow.
fn own_nodes<'a>(context: &Context<'a>) -> Vec<&'a Node> {
    context.nodes().filter(|node| berth_scheduling::affinity_allows(context.pod, node)).collect()
}

fn accepted<'a>(
    context: &Context<'a>,
    nodes: Vec<&'a Node>,
    constraints: &[&Constraint],
) -> Result<Vec<&'a Node>, Kept> {
    Ok(constraints.iter().try_fold(nodes, |nodes, each| context.attempt.accepted(context.guest, Some(each), nodes))?)
}

/// A pod without required terms takes all the alternatives. Otherwise each of its terms can take only one.
/// Returns the alternatives that were written.
fn require(
    context: &Context,
    alternatives: &[Term],
    added: &mut Added,
    narrowed: &mut String,
) -> Result<Vec<Term>, Kept> {
    let pod = &context.pod.spec;
    let selector =
        terms::of_labels(pod.node_selector.iter().map(|(key, value)| terms::requirement(key, Operator::In, [value])));
    let open_to = |own: &Term| -> Vec<&Term> {
        let own = terms::both(own, &selector);
        let is_open = |alternative: &&Term| {
            let whole = terms::both(alternative, &own);
            terms::is_satisfiable(&whole)
                && (!terms::names_nodes(alternative)
                    || context.cluster.candidates(&whole).any(|node| matches(&whole, node)))
        };
        alternatives.iter().filter(is_open).collect()
    };
    let Some(required) = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.required.as_ref()) else {
        let open: Vec<Term> = open_to(&Term::default()).into_iter().cloned().collect();
        added.require_any(&open);
        return if open.is_empty() { Err(context.no_node()) } else { Ok(open) };
    };

    let (mut appended, mut written, mut is_subset) = (Vec::new(), Vec::new(), false);
    for own in &required.node_selector_terms {
        // An empty term matches no node, and must stay empty.
        if *own == Term::default() {
            appended.push(Term::default());
            continue;
        }
        let (open, whole) = (open_to(own), |alternative: &Term| terms::both(&terms::both(own, &selector), alternative));
        if open.len() > 1 && !std::mem::replace(&mut is_subset, true) {
            context.check_fit_is_known()?;
            *narrowed += ". That is a subset: Kubernetes allows only one of the possible places to be added to each \
                 term of the pod's own affinity";
        }
        let merit = |alternative: &&Term| {
            let whole = whole(alternative);
            let nodes = context.cluster.candidates(&whole).filter(|node| matches(&whole, node));
            let fits = Vec::from_iter(nodes.map(|node| context.fit(node)));
            [Fit::Now, Fit::Uncordoned, Fit::Later, Fit::Never]
                .map(|worst| fits.iter().filter(|fit| **fit <= worst).count())
        };
        let best = if open.len() > 1 { open.iter().copied().max_by_key(merit) } else { open.first().copied() };
        written.extend(best.filter(|best| !written.contains(*best)).cloned());
        // A term that contradicts them all must not be left open.
        appended.push(best.or(alternatives.first()).cloned().unwrap_or_default());
    }
    added.append(&appended);
    if written.is_empty() { Err(context.no_node()) } else { Ok(written) }
}
