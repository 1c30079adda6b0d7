//! Turns what is known of a source into findings.

use berth_model::NodeSet;
use berth_model::annotations::{SOURCE_AFFINITY, SOURCE_TOPOLOGY};
use berth_sdk::{Basis, Cluster, Effect, Link, Result};

use super::mode::{self, Choice};
use super::resolve::Resolution;
use super::{Request, copy_noun};
use crate::config::{Config, Mode};
use crate::drivers::{Circumstances, Trait};
use crate::{Finding, topology};

pub fn findings(
    request: &Request,
    resolution: Resolution,
    links: Vec<Link>,
    cluster: &mut Cluster,
    config: &Config,
) -> Result<Vec<Finding>> {
    let doubt = &request.origin.doubt;
    let located = match resolution {
        Resolution::At(nodes, witness) => Some((nodes, witness)),
        Resolution::Unknown => None,
        Resolution::Anywhere(why) => return Ok(vec![Finding::new(links, Effect::Ignored, why)]),
        Resolution::Wait { .. } if let Some(doubt) = doubt => {
            return Ok(vec![Finding::new(links, Effect::Ignored, format!("{doubt}, so the source may not matter"))]);
        }
        Resolution::Wait { problem, advice } => {
            let waits = request.claim.map(|claim| format!("claim {} waits for its source: ", claim.metadata.name));
            return Ok(vec![
                Finding::new(links, Effect::Held, waits.unwrap_or_default() + &problem).with_advice(advice),
            ]);
        }
    };
    let circumstances = Circumstances {
        kind: request.origin.copied,
        class: &request.class.parameters,
        snapshot_class: &mode::snapshot_parameters(request, cluster, config)?,
        source_nodes: located.as_ref().and_then(|(nodes, _)| topology::node_count(nodes)),
    };
    let Some((nodes, witness)) = located else { return Ok(vec![unlocated(request, links, &circumstances, config)]) };

    let choice = mode::choice(request, &nodes, witness, &circumstances, config);
    let boundary =
        mode::boundary(request, &nodes, config).filter(|_| choice.mode == Mode::Preferred && doubt.is_none());
    let boundary = boundary.map(|(wider, choice)| constrain(request, links.clone(), wider, choice));
    Ok([constrain(request, links, nodes, choice)].into_iter().chain(boundary).collect())
}

fn unlocated(request: &Request, links: Vec<Link>, circumstances: &Circumstances, config: &Config) -> Finding {
    let driver = &request.class.provisioner;
    let row = config.table.find(driver, None);
    match (&request.chosen, row.and_then(|row| row.mode(circumstances))) {
        (Some(Choice { mode: Mode::Ignored, rule, .. }), _) => return Finding::new(links, Effect::Ignored, rule),
        (None, Some((Mode::Ignored, _))) => {
            return Finding::new(links, Effect::Ignored, format!("the driver table: {driver} can restore on any node"));
        }
        _ => {}
    }
    let rule = match row.is_some_and(|row| row.traits.contains(&Trait::NodeLocal)) {
        true => format!(
            "{driver} restores only on the snapshot's node, but there is no evidence of where that is, so no node is \
             ruled out"
        ),
        false => "there is no evidence of where the snapshot is, so no node is ruled out".into(),
    };
    let advice = format!("If you know where {} is, set {SOURCE_AFFINITY} on its content.", request.source_name());
    Finding::new(links, Effect::Unknown, rule).with_advice(advice)
}

fn constrain(request: &Request, links: Vec<Link>, nodes: NodeSet, Choice { mode, rule, basis }: Choice) -> Finding {
    let (driver, source, place) = (&request.class.provisioner, request.source_name(), nodes.to_string());
    let is_on_one_node = topology::node_count(&nodes) == Some(1);
    let mut finding = Finding::new(links, mode.effect(nodes), rule).with_place(&place);
    finding.basis = basis;
    let is_guess = basis == Basis::Guess;
    match request.claim.map(|claim| &claim.metadata.name) {
        Some(name) if mode == Mode::Required => {
            finding.summary = format!("claim {name} must be made where {source} is ({place})");
            finding.advice = format!("Claim {name} can be made only at {place}, so the pod must fit there.");
            // Where the data is on one node, a weaker rule only moves the failure.
            if is_guess && !is_on_one_node {
                finding.advice += &format!(
                    " If you know that {driver} can copy to other places, annotate the claim with {SOURCE_TOPOLOGY}=preferred."
                );
            }
        }
        None if is_guess => {
            let noun = copy_noun(request.origin.copied);
            finding.advice = format!(
                "To settle it, run `berth test-class` for a class of {driver}. It tries a {noun} away from its source, \
                 and prints the configuration to set."
            );
        }
        _ => {}
    }
    finding
}
