//! The node on which another pod has a ReadWriteOnce volume.

use std::collections::BTreeSet;

use berth_model::annotations::CO_LOCATE;
use berth_model::{Claim, Mounts, NodeSet, Volume, VolumeAttachment, is_read_write_once};
use berth_sdk::{Cluster, Link, Node, NodeKeys, Object, Pod, Pods, Resource, Result, Rule};

use crate::config::Mode;
use crate::lookups::Lookups;
use crate::{Finding, topology};

const BY_VOLUME: &str = "volume";

/// Places a pod beside the pod that holds its ReadWriteOnce volume, since no other node can mount that.
#[derive(Default)]
pub struct Holders(());

impl Rule for Holders {
    type Limit = NodeSet;

    fn pods(&self) -> Pods {
        Pods::with_claims().with_fields(&Mounts::FIELDS)
    }

    fn resources(&self) -> Vec<Resource> {
        let attachments =
            Resource::of::<VolumeAttachment>().with_index(BY_VOLUME, &["spec.source.persistentVolumeName"]);
        [Resource::of::<Claim>(), Resource::of::<Volume>(), attachments]
            .map(|resource| resource.with_fields(&[]))
            .into()
    }

    fn findings(&self, pod: &Pod, cluster: &mut Cluster) -> Result<Vec<Finding>> {
        let own_mode = match pod.metadata.annotations.get(CO_LOCATE).map(str::parse::<Mode>).transpose() {
            Ok(mode) => mode,
            Err(fault) => return Ok(vec![crate::faulty_annotation(CO_LOCATE, &format!("is malformed: {fault}"))]),
        };
        // Two writers can corrupt a database, so a pod that writes must ask for this itself.
        let mounts;
        let names = if own_mode.is_some() {
            pod.claims.iter().filter(|mounted| !mounted.ephemeral).map(|mounted| mounted.name.as_str()).collect()
        } else {
            mounts = pod.parse::<Mounts>()?;
            mounts.read_only_claims()
        };
        let mut findings = Vec::new();
        for name in names {
            let Some(claim) = cluster.get::<Claim>(&pod.metadata.namespace, name)? else { continue };
            let (mode, rule) = match (own_mode, cluster.annotation(&claim, CO_LOCATE, str::parse)) {
                (Some(mode), _) => (mode, format!("{CO_LOCATE} on the pod")),
                (None, Some(mode)) => (mode, format!("{CO_LOCATE} on the claim")),
                (None, None) => (Mode::Preferred, "the default for a read-only mount of a ReadWriteOnce volume".into()),
            };
            match beside_holder(pod, &claim, mode, rule, cluster) {
                // A pod that only prefers the node is better placed anywhere than nowhere.
                Err(why) if mode != Mode::Required => cluster.warn_of(VolumeAttachment::RESOURCE, "their nodes", &why),
                found => findings.extend(found?),
            }
        }
        Ok(findings)
    }

    fn node_keys(_: &NodeSet) -> NodeKeys {
        NodeKeys::name()
    }

    fn filter(nodes: &NodeSet, node: &Node) -> Option<&'static str> {
        (!nodes.contains(node.name(), |_| None))
            .then_some("node(s) cannot mount a volume that is in use on another node")
    }

    fn candidates(nodes: &NodeSet, cluster: &Cluster) -> Option<BTreeSet<String>> {
        topology::candidates(nodes, cluster)
    }

    fn affinity(nodes: &NodeSet) -> Option<NodeSet> {
        Some(nodes.clone())
    }
}

fn beside_holder(pod: &Pod, claim: &Claim, mode: Mode, rule: String, cluster: &Cluster) -> Result<Option<Finding>> {
    let name = &claim.metadata.name;
    if mode == Mode::Ignored || claim.spec.volume_name.is_empty() {
        return Ok(None);
    }
    let volume = cluster.get::<Volume>("", &claim.spec.volume_name)?;
    let Some(volume) = volume.filter(|volume| is_read_write_once(&volume.spec.access_modes)) else { return Ok(None) };
    let mut attachments = cluster.find::<VolumeAttachment>(BY_VOLUME, &[&volume.metadata.name])?;
    attachments.retain(|attachment| attachment.status.attached && !attachment.metadata.is_being_deleted());
    // An attachment with no pod is stale. A pod that joined it would keep the volume from leaving that node.
    let users = cluster.users_of_claim(&pod.metadata.namespace, name)?;
    let held = users
        .iter()
        .filter(|user| user.pod != pod.metadata.name)
        .find_map(|user| Some((user, attachments.iter().find(|attachment| attachment.spec.node_name == user.node)?)));
    let Some((holder, attachment)) = held else { return Ok(None) };

    let (other, node) = (&holder.pod, &holder.node);
    let links = vec![
        Link::to(claim, "bound"),
        Link::to(&volume, "ReadWriteOnce"),
        Link::to(attachment, format!("attached to {node}")),
        Link::new("Pod", &pod.metadata.namespace, other, "uses it there"),
    ];
    let nodes = NodeSet::Names(vec![node.clone()]);
    let place = nodes.to_string();
    let mut finding = Finding::new(links, mode.effect(nodes), rule)
        .with_place(place)
        .with_summary(format!("claim {name} is ReadWriteOnce, and pod {other} uses it on node {node}"))
        .with_advice(format!(
            "Only node {node} can mount claim {name} while pod {other} uses it, so the pod must fit there."
        ));
    finding.claim = Some(name.clone());
    Ok(Some(finding))
}
