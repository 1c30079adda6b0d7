//! Everything that the plugin concludes about one pod.

use std::collections::BTreeSet;

use berth_model::{Metadata, MountedClaim, PodVolume, excerpt};
use serde::Deserialize;

use crate::reader::{Cluster, Reader, Result};
use crate::{Config, Effect, Finding, Plan, annotation, claims};

/// kube-scheduler cuts an Event's text at 1,024 bytes, and its own counts need room too.
const MAX_MESSAGE: usize = 700;

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Option<PodSpec>,
}

#[derive(Deserialize)]
struct PodSpec {
    volumes: Option<Vec<PodVolume>>,
}

pub struct Assessment {
    pub pod: Metadata,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
}

/// Assesses a pod, given as JSON. An error means that the plugin cannot tell.
pub fn assess(pod: &[u8], cluster: &dyn Cluster, config: &Config) -> Result<Assessment> {
    let Pod { metadata, spec } =
        serde_json::from_slice(pod).map_err(|error| format!("cannot read the pod: {error}"))?;
    let volumes = spec.and_then(|spec| spec.volumes).unwrap_or_default();
    let mut seen = BTreeSet::new();
    let claims = volumes.iter().filter_map(|volume| volume.claim(&metadata.name));
    let mounted: Vec<MountedClaim> = claims.filter(|claim| seen.insert(claim.clone())).collect();

    let mut reader = Reader::new(cluster);
    let mut findings = annotation::findings(&metadata.annotations);
    findings.extend(claims::findings(&metadata, &mounted, &mut reader, config)?);
    Ok(Assessment { pod: metadata, findings, warnings: reader.warnings })
}

impl Assessment {
    pub fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        for finding in &self.findings {
            match &finding.effect {
                Effect::Required(limit) => plan.require(limit),
                Effect::Preferred { weight, limit } => plan.preferred.push((*weight, limit.clone())),
                Effect::Ignored => {}
                // The pod's own annotations come first, and their findings have no links.
                Effect::Held => return Plan { held: true, faulty: finding.links.is_empty(), ..Plan::default() },
            }
        }
        plan
    }

    /// Why the pod waits, if it does.
    pub fn hold(&self) -> Option<String> {
        let held = self.findings.iter().filter(|finding| matches!(finding.effect, Effect::Held));
        Some(message(held.map(|finding| &finding.rule))).filter(|reason| !reason.is_empty())
    }

    /// What limits the pod, for its status.
    pub fn summary(&self) -> String {
        let required = self.findings.iter().filter(|finding| matches!(finding.effect, Effect::Required(_)));
        message(required.map(|finding| &finding.summary))
    }
}

fn message<'a>(parts: impl Iterator<Item = &'a String>) -> String {
    excerpt(&parts.map(String::as_str).collect::<Vec<_>>().join("; "), MAX_MESSAGE)
}
