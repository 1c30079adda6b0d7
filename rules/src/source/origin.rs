//! What a claim is a copy of: its own data source, or what its populator names.

use berth_model::{Claim, DataSource, Source, SourceKind, StorageClass, excerpt, qualified_name};
use berth_sdk::{Cluster, Effect, Link, Result};
use serde_json::Value;

use super::cdi;
use crate::Finding;
use crate::lookups::{Lookups, text};
use crate::rows::Populator;

pub struct Origin {
    kind: SourceKind,
    namespace: String,
    name: String,
    /// What the driver is asked to copy. A populator may take a snapshot of a claim, and restore that.
    pub copied: SourceKind,
    /// The steps between the claim and its source. Empty if there is no populator.
    pub links: Vec<Link>,
    /// Why the data may go over the network after all.
    pub doubt: Option<String>,
}

/// Why there is none to go by.
pub enum NoOrigin {
    /// With the reason why no node is ruled out.
    Unconstrained(String),
    /// The populator is waiting for this.
    Wait(String),
}

impl Origin {
    pub fn new(Source { kind, namespace, name }: Source) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into(), copied: kind, links: Vec::new(), doubt: None }
    }

    pub fn source(&self) -> Source<'_> {
        Source { kind: self.kind, namespace: &self.namespace, name: &self.name }
    }
}

/// The origin of a claim that a populator fills, or else all that there is to say about the claim.
pub fn follow(
    row: &Populator,
    claim: &Claim,
    written: &DataSource,
    class: &StorageClass,
    cluster: &mut Cluster,
) -> Result<std::result::Result<Origin, Finding>> {
    let mut links = Vec::new();
    Ok(match through(row, claim, written, class, cluster, &mut links)? {
        Ok(origin) => Ok(Origin { links, ..origin }),
        Err(no_origin) => {
            links.insert(0, filled_from(claim, written));
            Err(match no_origin {
                NoOrigin::Unconstrained(why) => Finding::new(links, Effect::Ignored, why),
                NoOrigin::Wait(what) => {
                    let reason = format!("claim {} waits for its source: {what}", claim.metadata.name);
                    Finding::new(links, Effect::Held, reason)
                        .with_advice("The pod is tried again once that object names a source. If that takes long, check the name in the claim's dataSourceRef, and see the object's status.")
                }
            })
        }
    })
}

pub fn filled_from(claim: &Claim, written: &DataSource) -> Link {
    Link::to(claim, format!("filled from {} {}", written.kind, qualified_name(&written.namespace, &written.name)))
}

fn through(
    row: &Populator,
    claim: &Claim,
    written: &DataSource,
    class: &StorageClass,
    cluster: &mut Cluster,
    links: &mut Vec<Link>,
) -> Result<std::result::Result<Origin, NoOrigin>> {
    let (own, is_cdi) = (claim.metadata.namespace.as_str(), row.resource.0 == cdi::CLONE_SOURCES);
    let named = Some(written.namespace.as_str()).filter(|namespace| !namespace.is_empty()).unwrap_or(own);
    let namespace = cdi::source_namespace(claim).filter(|_| is_cdi).unwrap_or(named);
    let described = format!("{} {}", row.kind.0, excerpt(&qualified_name(namespace, &written.name), 200));
    let end = |why: String| Ok(Err(NoOrigin::Unconstrained(format!("{described} {why}, so no node is ruled out"))));

    let object = match cluster.get_in::<Value>(&row.resource.0, namespace, &written.name) {
        Ok(object) => object,
        Err(why) => {
            cluster.warn_of(&row.resource.0, "the populator's objects", &why);
            return end("cannot be read".into());
        }
    };
    // One answer for both, so that a claim cannot be made to tell what another namespace holds.
    let is_for_claim = |object: &Value| namespace == own || is_cdi && cdi::was_made_for(object, claim);
    let Some(object) = object.filter(is_for_claim) else {
        if !cluster.is_served(&row.resource.0)? {
            return end("is of a kind that the cluster does not serve".into());
        }
        // Populators wait for their object, and then use whatever node the claim has.
        let state = if namespace == own { "is missing" } else { "is missing or was not made for this claim" };
        return Ok(Err(NoOrigin::Wait(format!("{described} {state}"))));
    };

    let reference = row.source.of(&object);
    let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
    if !reference.is_null() && !reference.is_object() || kind.is_empty() && !name.is_empty() {
        cluster.warn_of(&described, &row.source.0, "it is not a mapping with a kind and a name");
        return end(format!("has no kind and name in {}", row.source.0));
    }
    let note =
        if name.is_empty() { "names no source yet".into() } else { format!("its {} names the source", row.source.0) };
    links.push(Link::new(&row.kind.0, namespace, &written.name, note));
    if name.is_empty() {
        return Ok(Err(NoOrigin::Wait(format!("{described} has no {} yet", row.source.0))));
    }
    let Some(kind) = SourceKind::named(kind).filter(|known| row.only.is_none_or(|only| only == *known)) else {
        return end(format!("names a {}, which is not copied by the driver", excerpt(kind, 100)));
    };
    let origin = Origin::new(Source { kind, namespace, name });
    if is_cdi { cdi::apply_strategy(origin, claim, class, cluster, links) } else { Ok(Ok(origin)) }
}
