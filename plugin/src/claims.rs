//! Which of a pod's claims count, and the nodes on which they failed.

use berth_model::annotations::{REJECTED_NODES, parse_rejected_nodes};
use berth_model::{Claim, Metadata, MountedClaim, SourceKind, StorageClass, first_few};

use crate::config::Mode;
use crate::plan::Limit;
use crate::reader::{Reader, Result};
use crate::source::{self, Request};
use crate::supply::{FreeVolumes, Offer, Supply};
use crate::{Config, Effect, Finding, Link};

pub fn findings(
    pod: &Metadata,
    mounted: &[MountedClaim],
    reader: &mut Reader,
    config: &Config,
) -> Result<Vec<Finding>> {
    // A claim that is missing or another pod's is the stock VolumeBinding's to report.
    let mut unbound = Vec::new();
    for mount in mounted {
        let claim = reader.get::<Claim>(&pod.namespace, &mount.name)?;
        unbound
            .extend(claim.filter(|claim| mount.belongs_to(pod, &claim.metadata) && claim.spec.volume_name.is_empty()));
    }

    let (mut findings, mut supply) = (Vec::new(), Supply::new(&unbound));
    for claim in unbound.iter().filter(|claim| !claim.class_name().is_empty()) {
        let Some(class) = reader.get::<StorageClass>("", claim.class_name())? else { continue };
        findings.extend(source_findings(claim, &class, &unbound, &mut supply, reader, config)?);
        if claim.is_delayed(&class) {
            findings.extend(rejected_nodes(claim, reader));
        }
    }
    Ok(findings)
}

fn source_findings(
    claim: &Claim,
    class: &StorageClass,
    unbound_of_pod: &[Claim],
    supply: &mut Supply,
    reader: &mut Reader,
    config: &Config,
) -> Result<Vec<Finding>> {
    let Some(written) = claim.data_source() else { return Ok(Vec::new()) };
    let left_alone =
        |why: String| Ok(vec![Finding::new(vec![source::filled_from(claim, written)], Effect::Ignored, why)]);
    if !claim.is_delayed(class) {
        return left_alone(format!("class {} binds at once, before any node is chosen", class.metadata.name));
    }
    let origin = match source::follow(claim, written, class, reader, config)? {
        Err(finding) if !matches!(finding.effect, Effect::Held) => return Ok(vec![finding]),
        origin => origin,
    };
    let copied = origin.as_ref().map_or(SourceKind::Snapshot, |origin| origin.copied);
    let chosen = source::chosen_mode(claim, class, copied, reader, config);
    if let Some(chosen) = chosen.as_ref().filter(|chosen| chosen.mode == Mode::Ignored) {
        return left_alone(chosen.rule.clone());
    }
    let free = match supply.offer(claim, class, reader)? {
        Offer::Everywhere(why) => return left_alone(format!("the claim will not be provisioned: {why}")),
        Offer::Somewhere(free) => Some(free),
        Offer::Nowhere => None,
    };
    let mut findings = match origin {
        Ok(ref origin) => source::findings(
            &Request { claim, class, source: origin.source(), origin, chosen, unbound_of_pod },
            reader,
            config,
        )?,
        Err(held) => vec![held],
    };
    if let Some(free) = free {
        findings.iter_mut().for_each(|finding| excuse(finding, &free));
    }
    Ok(findings)
}

/// The source does not matter on a node where the claim binds a free volume.
fn excuse(finding: &mut Finding, free: &FreeVolumes) {
    let elsewhere = format!("where an Available volume fits it ({})", free.describe());
    let source = match &finding.effect {
        Effect::Required(Limit::Source(place)) => {
            finding.summary += &format!(", unless it is {elsewhere}");
            finding.place += &format!(", or {elsewhere}");
            Some(place.clone())
        }
        Effect::Held => {
            finding.summary = format!("{}; until then it can be only {elsewhere}", finding.rule);
            finding.place = elsewhere;
            None
        }
        _ => return,
    };
    finding.effect = Effect::Required(Limit::Copies(free.or_made_at(source)));
}

fn rejected_nodes(claim: &Claim, reader: &mut Reader) -> Option<Finding> {
    let rejected = reader.annotation(claim, REJECTED_NODES, parse_rejected_nodes)?;
    let names: Vec<&str> = rejected.iter().map(|entry| entry.node.as_str()).collect();
    let those = |expire| {
        rejected.iter().filter(|entry| entry.until.is_some() == expire).map(|entry| entry.node.clone()).collect()
    };
    let limit = Limit::NotOn { for_good: those(false), for_now: those(true) };
    if names.is_empty() {
        return None;
    }
    let (name, listed) = (&claim.metadata.name, first_few(&names, 5));
    let links = vec![Link::to(claim, format!("provisioning was given up on {listed}"))];
    Some(Finding {
        place: format!("any node but {listed}"),
        summary: format!("claim {name} could not be provisioned on {listed}"),
        advice: format!(
            "See claim {name}'s Events for why provisioning failed. The controller lets those nodes be tried \
             again after a while; to retry now, remove the claim's {REJECTED_NODES} annotation."
        ),
        ..Finding::new(links, Effect::Required(limit), format!("the claim's {REJECTED_NODES}"))
    })
}
