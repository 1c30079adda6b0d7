//! Which of a pod's claims count, and the nodes on which they failed.

use std::collections::BTreeSet;

use berth_model::annotations::{REJECTED_NODES, parse_rejected_nodes};
use berth_model::{Claim, Metadata, MountedClaim, SourceKind, StorageClass, first_few};
use berth_sdk::{Affinity, Cluster, Effect, Link, Node, NodeKeys, Pod, Pods, Resource, Result, Rule};

use crate::config::{Config, Mode};
use crate::limit::{Finding, Limit};
use crate::lookups::Lookups;
use crate::source::{self, Request};
use crate::supply::{FreeVolumes, Offer, Supply};

/// Places a pod where its claims can be provisioned: in reach of their data sources, and off their rejected nodes.
#[derive(Default)]
pub struct Claims(Config);

impl Rule for Claims {
    type Limit = Limit;

    fn configure(&mut self, config: &mut berth_sdk::Config) -> Result<()> {
        self.0 = Config::take_from(config)?;
        Ok(())
    }

    fn pods(&self) -> Pods {
        Pods::with_claims()
    }

    fn resources(&self) -> Vec<Resource> {
        crate::resources::resources(&self.0)
    }

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding>> {
        findings(&pod.metadata, &pod.claims, cluster, &self.0)
    }

    fn node_keys(limit: &Limit) -> NodeKeys {
        limit.node_keys()
    }

    fn filter(limit: &Limit, node: &Node) -> Option<&'static str> {
        limit.filter(node)
    }

    fn candidates(limit: &Limit, cluster: &Cluster) -> Option<BTreeSet<String>> {
        limit.candidates(cluster)
    }

    fn affinity(limit: &Limit) -> Option<Affinity> {
        limit.affinity()
    }

    fn implies(limit: &Limit, other: &Limit) -> bool {
        limit.implies(other)
    }

    fn merge(limit: &mut Limit, other: &Limit) -> bool {
        limit.merge(other)
    }
}

fn findings(pod: &Metadata, mounted: &[MountedClaim], cluster: &mut Cluster, config: &Config) -> Result<Vec<Finding>> {
    // A claim that is missing or another pod's is the stock VolumeBinding's to report.
    let mut unbound = Vec::new();
    for mount in mounted {
        let claim = cluster.get::<Claim>(&pod.namespace, &mount.name)?;
        unbound
            .extend(claim.filter(|claim| mount.belongs_to(pod, &claim.metadata) && claim.spec.volume_name.is_empty()));
    }

    let (mut findings, mut supply) = (Vec::new(), Supply::new(&unbound));
    for claim in unbound.iter().filter(|claim| !claim.class_name().is_empty()) {
        let Some(class) = cluster.get::<StorageClass>("", claim.class_name())? else { continue };
        findings.extend(source_findings(claim, &class, &unbound, &mut supply, cluster, config)?);
        if claim.is_delayed(&class) {
            findings.extend(rejected_nodes(claim, cluster));
        }
    }
    Ok(findings)
}

fn source_findings(
    claim: &Claim,
    class: &StorageClass,
    unbound_of_pod: &[Claim],
    supply: &mut Supply,
    cluster: &mut Cluster,
    config: &Config,
) -> Result<Vec<Finding>> {
    let Some(written) = claim.data_source() else { return Ok(Vec::new()) };
    let left_alone =
        |why: String| Ok(vec![Finding::new(vec![source::filled_from(claim, written)], Effect::Ignored, why)]);
    if !claim.is_delayed(class) {
        return left_alone(format!("class {} binds at once, before any node is chosen", class.metadata.name));
    }
    let origin = match source::follow(claim, written, class, cluster, config)? {
        Err(finding) if !matches!(finding.effect, Effect::Held) => return Ok(vec![finding]),
        origin => origin,
    };
    let copied = origin.as_ref().map_or(SourceKind::Snapshot, |origin| origin.copied);
    let chosen = source::chosen_mode(claim, class, copied, cluster, config);
    if let Some(chosen) = chosen.as_ref().filter(|chosen| chosen.mode == Mode::Ignored) {
        return left_alone(chosen.rule.clone());
    }
    let free = match supply.offer(claim, class, cluster)? {
        Offer::Everywhere(why) => return left_alone(format!("the claim will not be provisioned: {why}")),
        Offer::Somewhere(free) => Some(free),
        Offer::Nowhere => None,
    };
    let mut findings = match origin {
        Ok(ref origin) => source::findings(
            &Request { claim, class, source: origin.source(), origin, chosen, unbound_of_pod },
            cluster,
            config,
        )?,
        Err(held) => vec![held],
    };
    if let Some(free) = free {
        findings.iter_mut().for_each(|finding| allow_free_volumes(finding, &free));
    }
    Ok(findings)
}

/// The source does not matter on a node where the claim binds a free volume.
fn allow_free_volumes(finding: &mut Finding, free: &FreeVolumes) {
    let elsewhere = format!("where an Available volume fits it ({})", free.describe());
    let source = match &finding.effect {
        Effect::Required(Limit::Source(place)) => {
            finding.summary += &format!(", unless it is {elsewhere}");
            finding.place += &format!(", or {elsewhere}");
            Some(place.clone())
        }
        Effect::Held => {
            finding.summary = format!("{}; until then it can be only {elsewhere}", finding.reason);
            finding.place = elsewhere;
            None
        }
        _ => return,
    };
    finding.effect = Effect::Required(Limit::Copies(free.or_made_at(source)));
}

fn rejected_nodes(claim: &Claim, cluster: &mut Cluster) -> Option<Finding> {
    let rejected = cluster.annotation(claim, REJECTED_NODES, parse_rejected_nodes)?;
    let names: Vec<&str> = rejected.iter().map(|entry| entry.node.as_str()).collect();
    let those = |expire| {
        rejected.iter().filter(|entry| entry.until.is_some() == expire).map(|entry| entry.node.clone()).collect()
    };
    let limit = Limit::Rejected { permanent: those(false), temporary: those(true) };
    if names.is_empty() {
        return None;
    }
    let (name, listed) = (&claim.metadata.name, first_few(&names, 5));
    let links = vec![Link::to(claim, format!("provisioning was given up on {listed}"))];
    let finding = Finding::new(links, Effect::Required(limit), format!("the claim's {REJECTED_NODES}"))
        .with_place(format!("any node but {listed}"))
        .with_summary(format!("claim {name} could not be provisioned on {listed}"))
        .with_advice(format!(
            "See claim {name}'s Events for why provisioning failed. The controller removes an entry at its \
             `until` time, if it has one; to retry now, remove the claim's {REJECTED_NODES} annotation."
        ));
    Some(finding)
}
