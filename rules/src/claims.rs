//! Which of a pod's claims count, and the nodes on which they failed.

use std::collections::BTreeSet;

use berth_model::annotations::{REJECTED_NODES, parse_rejected_nodes};
use berth_model::{Claim, NodeSet, SourceKind, StorageClass, first_few};
use berth_sdk::{Cluster, Effect, Link, Node, NodeKeys, Pod, Pods, Resource, Result, Rule, Subject};

use crate::config::Config;
use crate::lookups::Lookups;
use crate::{Finding, source, topology};

/// Places a pod where its claims can be provisioned: in reach of their data sources, and off their rejected nodes.
#[derive(Default)]
pub struct Claims(Config);

impl Rule for Claims {
    /// The filter and the hosts read the same data, so they cannot disagree.
    type Limit = NodeSet;

    fn configure(&mut self, config: &mut berth_sdk::Config) -> Result<()> {
        self.0 = Config::take_from(config)?;
        Ok(())
    }

    fn pods(&self) -> Pods {
        Pods::with_claims().with_fields(&[])
    }

    fn resources(&self) -> Vec<Resource> {
        crate::resources::resources(&self.0)
    }

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding>> {
        // A claim that is missing or another pod's is the stock VolumeBinding's to report.
        let mut unbound = Vec::new();
        for mount in &pod.claims {
            let claim = cluster.get::<Claim>(&pod.metadata.namespace, &mount.name)?;
            let own = claim.filter(|claim| mount.belongs_to(&pod.metadata, &claim.metadata));
            unbound.extend(own.filter(|claim| claim.spec.volume_name.is_empty()));
        }
        let mut findings = Vec::new();
        for claim in &unbound {
            let Some(class) = class_of(claim, cluster)? else { continue };
            self.0.warn_of_unused_drivers(cluster);
            if claim.waits_for_consumer(&class) {
                findings.extend(source::of_claim(claim, &class, &unbound, cluster, &self.0)?);
                findings.extend(rejected_nodes(claim, cluster));
            } else {
                let why = format!("class {} binds at once, before any node is chosen", class.metadata.name);
                findings.extend(source::disregarded(claim, why));
            }
        }
        Ok(findings)
    }

    fn locate(&self, subject: &Subject, cluster: &mut Cluster) -> Result<Vec<Finding>> {
        self.0.warn_of_unused_drivers(cluster);
        match subject {
            Subject::Claim { claim, beside } => {
                let Some(class) = class_of(claim, cluster)? else { return Ok(Vec::new()) };
                let mut unbound = Vec::new();
                for name in beside {
                    let other = cluster.get::<Claim>(&claim.metadata.namespace, name)?;
                    unbound.extend(other.filter(|other| other.spec.volume_name.is_empty()));
                }
                source::of_claim(claim, &class, &unbound, cluster, &self.0)
            }
            Subject::Snapshot { namespace, name, class } => {
                source::of_snapshot(namespace, name, class, cluster, &self.0)
            }
            Subject::SnapshotContent(name) => source::of_content(name, cluster, &self.0),
            Subject::Volume(name) => source::of_volume(name, cluster, &self.0),
            Subject::Class { name, is_clone, topology_keys } => {
                let kind = if *is_clone { SourceKind::Claim } else { SourceKind::Snapshot };
                source::of_class(name, kind, topology_keys, cluster, &self.0)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn node_keys(nodes: &NodeSet) -> NodeKeys {
        if let NodeSet::Labels(_) = nodes { NodeKeys::labels(nodes.label_keys()) } else { NodeKeys::name() }
    }

    fn filter(nodes: &NodeSet, node: &Node) -> Option<&'static str> {
        (!nodes.contains(node.name(), |key| node.label(key))).then_some(match nodes {
            NodeSet::Except { .. } => "node(s) recently failed to provision a claim",
            _ => "node(s) cannot reach a claim's data source",
        })
    }

    fn candidates(nodes: &NodeSet, cluster: &Cluster) -> Option<BTreeSet<String>> {
        topology::candidates(nodes, cluster)
    }

    fn affinity(nodes: &NodeSet) -> Option<NodeSet> {
        Some(nodes.clone())
    }

    fn implies(nodes: &NodeSet, other: &NodeSet) -> bool {
        match (nodes, other) {
            (NodeSet::Except { .. }, NodeSet::Except { permanent, temporary }) => {
                permanent.iter().chain(temporary).all(|name| !nodes.contains(name, |_| None))
            }
            _ => nodes == other,
        }
    }
}

fn class_of(claim: &Claim, cluster: &Cluster) -> Result<Option<StorageClass>> {
    if claim.class_name().is_empty() { Ok(None) } else { cluster.get("", claim.class_name()) }
}

fn rejected_nodes(claim: &Claim, cluster: &mut Cluster) -> Option<Finding> {
    let rejected = cluster.annotation(claim, REJECTED_NODES, parse_rejected_nodes).filter(|list| !list.is_empty())?;
    let names: Vec<&str> = rejected.iter().map(|entry| entry.node.as_str()).collect();
    let those = |expire| {
        rejected.iter().filter(|entry| entry.until.is_some() == expire).map(|entry| entry.node.clone()).collect()
    };
    let others = NodeSet::Except { permanent: those(false), temporary: those(true) };
    let (name, listed) = (&claim.metadata.name, first_few(&names, 5));
    let links = vec![Link::to(claim, format!("provisioning was given up on {listed}"))];
    let mut finding = Finding::new(links, Effect::Required(others), format!("the claim's {REJECTED_NODES}"))
        .with_place(format!("any node but {listed}"))
        .with_summary(format!("claim {name} could not be provisioned on {listed}"))
        .with_advice(format!(
            "See claim {name}'s Events for why provisioning failed. The controller removes an entry at its \
             `until` time, if it has one; to retry now, remove the claim's {REJECTED_NODES} annotation."
        ));
    finding.claim = Some(name.clone());
    Some(finding)
}
