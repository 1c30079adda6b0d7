//! Turns the guest's findings into what the API server lets a gated pod's node affinity gain.

use berth_core::{Constraint, Effect};
use berth_model::{Node, NodeSet, Operator, Requirement, first_few, label_alias};

use crate::Kept;
use crate::fit::Fit;
use crate::listing::{Context, MAX_NODES, matches};
use crate::record::Added;
use crate::terms::{self, Term};

/// Past this many ORed terms, the nodes are listed instead.
const MAX_TERMS: usize = 128;
/// Past this many keys and values in one constraint, its nodes are listed instead.
const MAX_VALUES: usize = 1000;
const AVOID_WEIGHT: u8 = 100;

/// The additions, and the same in words.
pub(crate) fn translate(context: &Context) -> Result<(Added, String), Kept> {
    let (mut added, mut summary) = (Added::default(), String::new());
    let (mut by_labels, mut by_listing) = (Vec::new(), Vec::new());
    for finding in &context.attempt.findings {
        match &finding.effect {
            Effect::Required(Constraint::Nodes(NodeSet::Except { permanent, temporary })) => {
                by_labels.extend((!permanent.is_empty()).then(|| vec![terms::all_but(permanent)]));
                if !temporary.is_empty() {
                    added.prefer(AVOID_WEIGHT, &[terms::all_but(temporary)]);
                    summary += &format!(". It avoids {}, but does not rule that out for good", first_few(temporary, 3));
                }
            }
            Effect::Required(constraint) => match as_terms(context, constraint)? {
                Some(terms) if by_labels.contains(&terms) => {}
                Some(terms) => by_labels.push(terms),
                None => by_listing.push(constraint),
            },
            Effect::Preferred(weight, constraint) => match as_terms(context, constraint)? {
                Some(terms) => added.prefer(*weight, &terms),
                None => added.prefer(*weight, &context.list(accepted(context, own_nodes(context), &[constraint])?)),
            },
            Effect::Held | Effect::Ignored | Effect::Unknown => {}
        }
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

/// NodeAffinity does not treat the legacy zone and region labels as aliases, so use the keys that nodes have.
fn as_nodes_carry(context: &Context, requirement: Requirement) -> Vec<Term> {
    let Some(alias) = label_alias(&requirement.key) else { return vec![terms::of_labels([requirement])] };
    let other = Requirement { key: alias.into(), ..requirement.clone() };
    // A label that a node lacks passes a negative requirement, so both must hold.
    if requirement.accepts(None) {
        return vec![terms::of_labels([requirement, other])];
    }
    let (current, legacy) = if alias.starts_with("topology.") { (other, requirement) } else { (requirement, other) };
    let has = |node: &Node, form: &Requirement| node.metadata.labels.get(&form.key).is_some();
    let lacks_current = |node: &Node| !has(node, &current) && legacy.matches(&node.metadata.labels);
    let needs_legacy = context.cluster.candidates(&terms::of_labels([legacy.clone()])).any(lacks_current);
    let has_current =
        context.cluster.count_labelled(&current.key) > 0 || context.cluster.count_labelled(&legacy.key) == 0;
    let forms = has_current.then_some(current).into_iter().chain((needs_legacy || !has_current).then_some(legacy));
    forms.map(|form| terms::of_labels([form])).collect()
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
        return Err(no_node(context));
    } else if nodes.len() > MAX_NODES {
        context.fits.check_known()?;
        *narrowed += &format!(". That is a subset: {MAX_NODES} of the {} nodes that match", nodes.len());
    }
    Ok(context.list(nodes))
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
        return if open.is_empty() { Err(no_node(context)) } else { Ok(open) };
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
            context.fits.check_known()?;
            *narrowed += ". That is a subset: each of the pod's own terms can take only one of the alternatives";
        }
        let merit = |alternative: &&Term| {
            let whole = whole(alternative);
            let nodes: Vec<_> = context.nodes().filter(|node| matches(&whole, node)).collect();
            let counts = Fit::ALL.map(|fit| nodes.iter().filter(|node| context.fits.holds(fit, node)).count());
            (counts, nodes.len())
        };
        let best = if open.len() > 1 { open.iter().copied().max_by_key(merit) } else { open.first().copied() };
        written.extend(best.filter(|best| !written.contains(*best)).cloned());
        // A term that contradicts them all must not be left open.
        appended.push(best.or(alternatives.first()).cloned().unwrap_or_default());
    }
    added.append(&appended);
    if written.is_empty() { Err(no_node(context)) } else { Ok(written) }
}

fn no_node(context: &Context) -> Kept {
    let summary = context.attempt.plan().map(|plan| plan.summary.trim_end_matches('.')).filter(|text| !text.is_empty());
    Kept::Node(format!(
        "no node that the pod allows meets the guest's constraints{}",
        summary.map(|text| format!(": {text}")).unwrap_or_default()
    ))
}
