//! Turns the guest's limits into what the API server lets a gated pod's node affinity gain.

use std::collections::BTreeMap;

use berth_model::{Node, Operator, Requirement, first_few, label_alias};
use berth_runtime::{Hook, Probe, gate};

use crate::Obstacle;
use crate::fit::Fit;
use crate::listing::{Context, MAX_NODES, matches};
use crate::record::Added;
use crate::terms::{self, Term};

/// Past this many ORed terms, the nodes are listed instead.
const MAX_TERMS: usize = 128;
/// How many distinct scores become preferences, for a guest that does not export its own.
const MAX_SCORES: usize = 4;

/// The additions, and the same in words.
pub(crate) fn translate(context: &Context) -> Result<(Added, String), Obstacle> {
    let (mut added, mut summary) = (Added::default(), String::new());
    let (mut places, mut states) = (Vec::new(), Vec::new());
    for gate::Limit { nodes, weight } in context.plugin.limits(context.attempt)? {
        match (nodes, weight) {
            (gate::Nodes::Matching(terms), None) => places.push(place(context, terms)?),
            (gate::Nodes::Accepted(state), None) => states.push(state),
            (gate::Nodes::Matching(terms), Some(weight)) => added.prefer(weight, &place(context, terms)?),
            (gate::Nodes::Accepted(state), Some(weight)) => {
                let nodes = accepted(context, own_nodes(context), &[state])?;
                added.prefer(weight, &if nodes.is_empty() { Vec::new() } else { context.list(nodes) });
            }
            (gate::Nodes::AllBut(names), _) if names.is_empty() => {}
            (gate::Nodes::AllBut(names), None) => places.push(vec![terms::all_but(&names)]),
            (gate::Nodes::AllBut(names), Some(weight)) => {
                added.prefer(weight, &[terms::all_but(&names)]);
                summary += &format!(". It avoids {}, but does not rule that out for good", first_few(&names, 3));
            }
        }
    }
    if !context.plugin.exports_limits() && context.attempt.plan().is_some_and(|plan| plan.scores) {
        prefer_by_score(context, &mut added)?;
    }
    if added.has_preferences() {
        summary = format!(", and added preferences{summary}");
    }
    if !places.is_empty() || !states.is_empty() {
        let mut narrowed = String::new();
        let alternatives = alternatives(context, &places, &states, &mut narrowed)?;
        let written = require(context, &alternatives, &mut added, &mut narrowed)?;
        summary = format!(", and required {}{summary}{narrowed}", terms::describe(&written));
    }
    Ok((added, summary))
}

/// The guest's terms, with the keys that nodes carry.
fn place(context: &Context, given: Vec<Vec<gate::Requirement>>) -> Result<Vec<Term>, Obstacle> {
    let mut place = Vec::new();
    for term in given.into_iter().filter(|term| !term.is_empty()) {
        let mut forms = vec![Term::default()];
        for requirement in term.into_iter().map(convert) {
            if !requirement.is_valid() {
                return Err(Obstacle::Failure(format!(
                    "the guest's limit `{requirement}` lacks a key or has wrong values"
                )));
            }
            forms = product(&forms, &as_nodes_carry(context, requirement));
            forms.truncate(MAX_TERMS);
        }
        place.extend(forms);
    }
    Ok(if place.len() > MAX_TERMS { place } else { terms::merged(place) })
}

fn convert(gate::Requirement { key, operator, values }: gate::Requirement) -> Requirement {
    let operator = match operator {
        gate::Operator::IsIn => Operator::In,
        gate::Operator::NotIn => Operator::NotIn,
        gate::Operator::Exists => Operator::Exists,
        gate::Operator::DoesNotExist => Operator::DoesNotExist,
        gate::Operator::Gt => Operator::Gt,
        gate::Operator::Lt => Operator::Lt,
    };
    terms::requirement(&key, operator, values)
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

/// ORed terms for the nodes that meet every required limit.
fn alternatives(
    context: &Context,
    places: &[Vec<Term>],
    states: &[Vec<u8>],
    narrowed: &mut String,
) -> Result<Vec<Term>, Obstacle> {
    let multiply = |so_far: Vec<Term>, place: &Vec<Term>| {
        (so_far.len() * place.len() <= MAX_TERMS).then(|| product(&so_far, place))
    };
    let by_labels = places.iter().try_fold(vec![Term::default()], multiply);
    if let Some(terms) = by_labels.as_ref().filter(|_| states.is_empty()) {
        return Ok(terms::merged(terms.clone()));
    }
    let mut nodes = own_nodes(context);
    nodes.retain(|node| places.iter().all(|place| place.iter().any(|term| matches(term, node))));
    let nodes = accepted(context, nodes, states)?;
    if nodes.is_empty() {
        return Err(no_node(context));
    } else if nodes.len() > MAX_NODES {
        context.fits.check_known()?;
        *narrowed += &format!(". That is a subset: {MAX_NODES} of the {} nodes that match", nodes.len());
    }
    Ok(context.list(nodes))
}

/// Those that the pod's own node selector and affinity allow.
fn own_nodes<'a>(context: &Context<'a>) -> Vec<&'a Node> {
    context.nodes().filter(|node| berth_harness::affinity_allows(context.pod, node)).collect()
}

fn accepted<'a>(
    context: &Context<'a>,
    mut nodes: Vec<&'a Node>,
    states: &[Vec<u8>],
) -> Result<Vec<&'a Node>, Obstacle> {
    for state in states {
        let probe = Probe { state: state.clone(), reads: context.attempt.node_keys().clone() };
        let answers = context.ask(Hook::Filter, &probe.reads, nodes, |node| context.plugin.satisfies(&probe, node))?;
        nodes = answers.into_iter().filter_map(|(node, is_accepted)| is_accepted.then_some(node)).collect();
    }
    Ok(nodes)
}

fn prefer_by_score(context: &Context, added: &mut Added) -> Result<(), Obstacle> {
    let mut by_score = BTreeMap::<u8, Vec<&Node>>::new();
    let rate = |node: &_| context.plugin.score(context.attempt, node);
    for (node, score) in context.ask(Hook::Score, context.attempt.node_keys(), own_nodes(context), rate)? {
        by_score.entry(score).or_default().push(node);
    }
    for (score, nodes) in by_score.into_iter().skip(1).rev().take(MAX_SCORES) {
        added.prefer(score, &context.list(nodes));
    }
    Ok(())
}

/// A pod without required terms takes all the alternatives. Otherwise each of its terms can take only one.
/// Gives those that were written.
fn require(
    context: &Context,
    alternatives: &[Term],
    added: &mut Added,
    narrowed: &mut String,
) -> Result<Vec<Term>, Obstacle> {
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

    let (mut appended, mut written, mut sure) = (Vec::new(), Vec::new(), None);
    for own in &required.node_selector_terms {
        // An empty term matches no node, and must stay empty.
        if *own == Term::default() {
            appended.push(Term::default());
            continue;
        }
        let (open, whole) = (open_to(own), |alternative: &Term| terms::both(&terms::both(own, &selector), alternative));
        if open.len() > 1 && sure.is_none() {
            context.fits.check_known()?;
            // A free volume may go to another pod, and the affinity must then still allow the source's place.
            sure = Some(context.nodes_without_free_volumes()?);
            *narrowed += ". That is a subset: each of the pod's own terms can take only one of the alternatives";
        }
        let merit = |alternative: &&Term| {
            let whole = whole(alternative);
            let nodes: Vec<_> = context.nodes().filter(|node| matches(&whole, node)).collect();
            let counts = Fit::ALL.map(|fit| nodes.iter().filter(|node| context.fits.holds(fit, node)).count());
            let is_sure = |node: &&Node| {
                sure.as_ref().is_some_and(|sure| sure.contains(&node.metadata.name))
                    && context.fits.holds(Fit::WithRoom, node)
            };
            (nodes.iter().any(is_sure), counts, nodes.len())
        };
        let best = if open.len() > 1 { open.iter().copied().max_by_key(merit) } else { open.first().copied() };
        written.extend(best.filter(|best| !written.contains(*best)).cloned());
        // A term that contradicts them all must not be left open.
        appended.push(best.or(alternatives.first()).cloned().unwrap_or_default());
    }
    added.append(&appended);
    if written.is_empty() { Err(no_node(context)) } else { Ok(written) }
}

fn no_node(context: &Context) -> Obstacle {
    let summary = context.attempt.plan().map(|plan| plan.summary.trim_end_matches('.')).filter(|text| !text.is_empty());
    Obstacle::Node(format!(
        "no node that the pod allows meets the guest's limits{}",
        summary.map(|text| format!(": {text}")).unwrap_or_default()
    ))
}
