//! Which of a pod's claims count, and the nodes on which they failed.

use berth_model::annotations::{REJECTED_NODES, parse_rejected_nodes};
use berth_model::{AVAILABLE, Claim, Metadata, MountedClaim, StorageClass, Volume, first_few, qualified_name};

use crate::config::Mode;
use crate::declarations::{BY_CLAIM, BY_CLASS};
use crate::plan::Limit;
use crate::reader::{Reader, Result};
use crate::source::{self, Request};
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

    let mut findings = Vec::new();
    for claim in unbound.iter().filter(|claim| !claim.class_name().is_empty()) {
        let Some(class) = reader.get::<StorageClass>("", claim.class_name())? else { continue };
        findings.extend(source_finding(claim, &class, &unbound, reader, config)?);
        if claim.is_delayed(&class) {
            findings.extend(rejected_nodes(claim, reader));
        }
    }
    Ok(findings)
}

fn source_finding(
    claim: &Claim,
    class: &StorageClass,
    unbound_of_pod: &[Claim],
    reader: &mut Reader,
    config: &Config,
) -> Result<Option<Finding>> {
    let Some(written) = claim.data_source() else { return Ok(None) };
    let left_alone = |why: String| {
        let note = format!("filled from {} {}", written.kind, qualified_name(&written.namespace, &written.name));
        Ok(Some(Finding::new(vec![Link::to(claim, note)], Effect::Ignored, why)))
    };
    let Some(source) = claim.source() else {
        return left_alone("Berth follows only claims and snapshot.storage.k8s.io snapshots".into());
    };
    if !claim.is_delayed(class) {
        return left_alone(format!("class {} binds at once, before any node is chosen", class.metadata.name));
    }
    let chosen = source::chosen_mode(claim, class, source.kind, reader, config);
    if let Some(chosen) = chosen.as_ref().filter(|chosen| chosen.mode == Mode::Ignored) {
        return left_alone(chosen.rule.clone());
    }
    if let Some(why) = why_not_provisioned(claim, class, unbound_of_pod, reader)? {
        return left_alone(format!("the claim will not be provisioned: {why}"));
    }
    source::finding(&Request { claim, class, source, chosen, unbound_of_pod }, reader, config).map(Some)
}

fn why_not_provisioned(
    claim: &Claim,
    class: &StorageClass,
    of_pod: &[Claim],
    reader: &Reader,
) -> Result<Option<String>> {
    if !class.can_provision() {
        return Ok(Some(format!("class {} has no provisioner", class.metadata.name)));
    }
    if let Some(volume) = reserved_volume(claim, reader)? {
        return Ok(Some(format!("volume {} is reserved for it", volume.metadata.name)));
    }
    Ok(gets_free_volume(claim, of_pod, reader)?.then(|| "an Available volume fits it".into()))
}

fn reserved_volume(claim: &Claim, reader: &Reader) -> Result<Option<Volume>> {
    let naming = reader.find::<Volume>(&BY_CLAIM, &[&claim.metadata.namespace, &claim.metadata.name])?;
    Ok(naming.into_iter().find(|volume| volume.is_reserved_for(claim)))
}

/// The scheduler serves a pod's smallest claim first, each with the smallest volume that is left.
fn gets_free_volume(claim: &Claim, of_pod: &[Claim], reader: &Reader) -> Result<bool> {
    // Once a node is selected, it no longer looks for a free volume.
    if claim.selected_node().is_some() {
        return Ok(false);
    }
    let mut available = reader.find_unsorted::<Volume>(&BY_CLASS, &[claim.class_name(), AVAILABLE, ""])?.peekable();
    if available.peek().is_none() {
        return Ok(false);
    }
    let competes = |other: &&Claim| other.class_name() == claim.class_name() && other.selected_node().is_none();
    let mut ahead: Vec<&Claim> = of_pod.iter().filter(competes).collect();
    ahead.sort_by_key(|other| other.requested_size());
    ahead.truncate(ahead.iter().take_while(|other| other.metadata.name != claim.metadata.name).count());

    let mut free = Vec::new();
    for volume in available {
        let volume = volume?;
        if ahead.is_empty() && volume.misfit(claim).is_none() {
            return Ok(true);
        }
        free.extend((!ahead.is_empty()).then_some(volume));
    }
    for other in ahead {
        let fitting = free.iter().enumerate().filter(|(_, volume)| volume.misfit(other).is_none());
        let smallest = fitting.min_by_key(|(_, volume)| (volume.size(), &volume.metadata.name)).map(|(at, _)| at);
        if let Some(position) = smallest
            && reserved_volume(other, reader)?.is_none()
        {
            free.swap_remove(position);
        }
    }
    Ok(free.iter().any(|volume| volume.misfit(claim).is_none()))
}

fn rejected_nodes(claim: &Claim, reader: &mut Reader) -> Option<Finding> {
    let rejected = reader.annotation(claim, REJECTED_NODES, parse_rejected_nodes)?;
    let names: Vec<String> = rejected.into_iter().map(|entry| entry.node).collect();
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
        ..Finding::new(links, Effect::Required(Limit::NotOn(names)), format!("the claim's {REJECTED_NODES}"))
    })
}
