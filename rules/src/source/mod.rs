//! Follows a claim to its data source, and turns where that is into a constraint.

mod cdi;
mod constraint;
mod evidence;
mod mode;
mod origin;
mod record;
mod refusal;
mod resolve;

use berth_model::annotations::ALLOW_EXISTING_VOLUME;
use berth_model::{
    Claim, Labels, NodeSet, Operator, Requirement, Snapshot, SnapshotContent, Source, SourceKind, StorageClass, Volume,
    excerpt, qualified_name,
};
use berth_sdk::{Cluster, Effect, Link, Result};

pub use cdi::CLAIM_ANNOTATIONS as CDI_CLAIM_ANNOTATIONS;
pub use cdi::OWNED_BY as CDI_OWNED_BY;
use mode::{Choice, chosen_mode};
use origin::{Origin, filled_from};
pub use resolve::PROVISIONED_BY;
use resolve::Resolution;

use crate::config::{Config, Mode};
use crate::drivers::Circumstances;
use crate::lookups::Lookups;
use crate::resources::BY_CLAIM;
use crate::{Finding, topology};

/// A copy that is to be made from a source.
struct Request<'a> {
    /// `None` when a host asks about the source alone.
    claim: Option<&'a Claim>,
    class: &'a StorageClass,
    origin: &'a Origin,
    /// The mode, if the user set one.
    chosen: Option<Choice>,
    unbound_of_pod: &'a [Claim],
}

impl Request<'_> {
    fn source(&self) -> Source<'_> {
        self.origin.source()
    }

    /// Such as `VolumeSnapshot default/nightly`.
    fn source_name(&self) -> String {
        let Source { kind, namespace, name } = self.source();
        format!("{} {}", kind.kind(), qualified_name(namespace, name))
    }
}

fn copy_noun(kind: SourceKind) -> &'static str {
    match kind {
        SourceKind::Claim => "clone",
        SourceKind::Snapshot => "restore",
    }
}

/// Says why a claim's source plays no part. `None` if it has no source.
pub fn disregarded(claim: &Claim, why: String) -> Option<Finding> {
    let mut finding = Finding::new(vec![filled_from(claim, claim.data_source()?)], Effect::Ignored, why);
    finding.claim = Some(claim.metadata.name.clone());
    Some(finding)
}

/// Where the claim's volume can be made. Available volumes play no part, since hosts keep a copy from them.
pub fn of_claim(
    claim: &Claim,
    class: &StorageClass,
    unbound_of_pod: &[Claim],
    cluster: &mut Cluster,
    config: &Config,
) -> Result<Vec<Finding>> {
    let Some(written) = claim.data_source() else { return Ok(Vec::new()) };
    if let Some(why) = why_no_copy(claim, class, cluster)? {
        return Ok(Vec::from_iter(disregarded(claim, why)));
    }
    let origin = match (claim.source(), config.populators.iter().find(|row| row.fills_from(written))) {
        (Some(source), _) => Ok(Origin::new(source)),
        (None, Some(row)) => origin::follow(row, claim, written, class, cluster)?,
        (None, None) => {
            let why = format!("the guest's configuration lists no populator of kind {}", excerpt(&written.kind, 100));
            return Ok(Vec::from_iter(disregarded(claim, why)));
        }
    };
    let copied = origin.as_ref().map_or(SourceKind::Snapshot, |origin| origin.copied);
    let chosen = chosen_mode(Some(claim), class, copied, cluster, config);
    let mut findings = match (origin, chosen) {
        (Err(finding), _) if !matches!(finding.effect, Effect::Held) => vec![finding],
        (_, Some(Choice { mode: Mode::Ignored, rule, .. })) => Vec::from_iter(disregarded(claim, rule)),
        (Err(held), _) => vec![held],
        (Ok(origin), chosen) => {
            let note = format!("a {} in class {} ({})", copy_noun(copied), class.metadata.name, class.provisioner);
            let mut links = [vec![Link::to(claim, note)], origin.links.clone()].concat();
            let request = Request { claim: Some(claim), class, origin: &origin, chosen, unbound_of_pod };
            match resolve::check_grant(&request, claim, cluster, &mut links)? {
                Some(refusal) => constraint::findings(&request, refusal, links, cluster, config)?,
                None => of_source(&request, links, cluster, config)?,
            }
        }
    };
    for finding in &mut findings {
        (finding.claim, finding.is_copy) = (Some(claim.metadata.name.clone()), true);
    }
    Ok(findings)
}

/// Why the claim is not to be filled from its source.
fn why_no_copy(claim: &Claim, class: &StorageClass, cluster: &mut Cluster) -> Result<Option<String>> {
    // Only the warnings about bad values are wanted here.
    let parse = |text: &str| text.trim().parse::<bool>();
    cluster.annotation(claim, ALLOW_EXISTING_VOLUME, parse);
    cluster.annotation(class, ALLOW_EXISTING_VOLUME, parse);
    Ok(if claim.spec.selector.is_some() {
        Some("the claim asks for an existing volume with its selector".into())
    } else if claim.accepts_existing_volume(Some(class)) {
        Some(format!("{ALLOW_EXISTING_VOLUME} lets the claim take an existing volume"))
    } else if !class.can_provision() {
        Some(format!("the claim will not be provisioned: class {} has no provisioner", class.metadata.name))
    } else {
        // A reserved volume that does not fit is ignored, and the claim is provisioned.
        let naming = cluster.find::<Volume>(BY_CLAIM, &[&claim.metadata.namespace, &claim.metadata.name])?;
        let reserved = naming.iter().find(|volume| volume.is_reserved_for(claim) && volume.mismatch(claim).is_none());
        reserved.map(|volume| {
            format!("the claim will not be provisioned: volume {} is reserved for it", volume.metadata.name)
        })
    })
}

fn of_source(request: &Request, mut links: Vec<Link>, cluster: &mut Cluster, config: &Config) -> Result<Vec<Finding>> {
    let resolution = match resolve::resolve(request, cluster, config, &mut links)? {
        waiting @ Resolution::Wait { .. } => waiting,
        ready => refusal::find(request, cluster, config)?.unwrap_or(ready),
    };
    let mut findings = constraint::findings(request, resolution, links, cluster, config)?;
    let Source { kind, namespace, name } = request.source();
    findings.iter_mut().for_each(|finding| finding.source = Some(Link::new(kind.kind(), namespace, name, "")));
    Ok(findings)
}

/// Where a snapshot can be restored into the class of this name, or without one into a plain class of its driver.
pub fn of_snapshot(
    namespace: &str,
    name: &str,
    class: &str,
    cluster: &mut Cluster,
    config: &Config,
) -> Result<Vec<Finding>> {
    let class = match cluster.get::<StorageClass>("", class)? {
        Some(class) => class,
        None => {
            let snapshot = cluster.get::<Snapshot>(namespace, name)?.unwrap_or_default();
            let content = cluster.get::<SnapshotContent>("", &snapshot.status.bound_volume_snapshot_content_name)?;
            plain_class(&content.unwrap_or_default().spec.driver)
        }
    };
    let origin = &Origin::new(Source { kind: SourceKind::Snapshot, namespace, name });
    let chosen = chosen_mode(None, &class, SourceKind::Snapshot, cluster, config);
    of_source(&Request { claim: None, class: &class, origin, chosen, unbound_of_pod: &[] }, Vec::new(), cluster, config)
}

/// What other objects tell of where a content's snapshot can be restored.
pub fn of_content(name: &str, cluster: &mut Cluster, config: &Config) -> Result<Vec<Finding>> {
    let Some(mut content) = cluster.get::<SnapshotContent>("", name)? else { return Ok(Vec::new()) };
    // What the content says of itself stays with it anyway.
    (content.metadata.labels, content.metadata.annotations, content.spec.node_affinity) = Default::default();
    let (class, snapshot) = (&plain_class(&content.spec.driver), &content.spec.volume_snapshot_ref);
    let origin =
        &Origin::new(Source { kind: SourceKind::Snapshot, namespace: &snapshot.namespace, name: &snapshot.name });
    let chosen = chosen_mode(None, class, SourceKind::Snapshot, cluster, config);
    let evidence = evidence::of_content(&content, cluster, config)?;
    let request = Request { claim: None, class, origin, chosen, unbound_of_pod: &[] };
    constraint::findings(&request, evidence.resolution, evidence.links, cluster, config)
}

/// Where a volume is, by its node affinity or its driver's record. That binds as strongly as it would for a clone.
pub fn of_volume(name: &str, cluster: &mut Cluster, config: &Config) -> Result<Vec<Finding>> {
    let Some(volume) = cluster.get::<Volume>("", name)? else { return Ok(Vec::new()) };
    let class = &plain_class(&volume.spec.csi.clone().unwrap_or_default().driver);
    let claim = volume.spec.claim_ref.clone().unwrap_or_default();
    let origin = &Origin::new(Source { kind: SourceKind::Claim, namespace: &claim.namespace, name: &claim.name });
    let chosen = chosen_mode(None, class, SourceKind::Claim, cluster, config);
    let evidence = evidence::of_volume(&volume, cluster, config);
    let request = Request { claim: None, class, origin, chosen, unbound_of_pod: &[] };
    constraint::findings(&request, evidence.resolution, evidence.links, cluster, config)
}

/// The mode of a copy in a class, whose source would be in one place by these keys.
pub fn of_class(
    name: &str,
    kind: SourceKind,
    keys: &[String],
    cluster: &mut Cluster,
    config: &Config,
) -> Result<Vec<Finding>> {
    let Some(class) = cluster.get::<StorageClass>("", name)? else { return Ok(Vec::new()) };
    let one_value =
        |key: &String| Requirement { key: key.clone(), operator: Some(Operator::In), values: [String::new()].into() };
    let place = NodeSet::Labels(vec![keys.iter().map(one_value).collect()]);
    let circumstances = Circumstances {
        kind,
        class: &class.parameters,
        snapshot_class: &Labels::default(),
        source_nodes: topology::node_count(&place),
    };
    let chosen = chosen_mode(None, &class, kind, cluster, config);
    let Choice { mode, rule, basis } =
        chosen.unwrap_or_else(|| mode::by_driver(&class, &place, evidence::Witness::Volume, &circumstances, config));
    let mut finding = Finding::new(Vec::new(), mode.effect(place), rule);
    finding.basis = basis;
    Ok(vec![finding])
}

fn plain_class(driver: &str) -> StorageClass {
    StorageClass { provisioner: driver.into(), ..StorageClass::default() }
}
