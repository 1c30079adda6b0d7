//! Finds objects by something other than their name.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use berth_core::{Index, ResourceType};
use berth_model::{Claim, CsiNode, Event, Pod, SnapshotContent, StorageCapacity, Volume, VolumeAttachment};

use crate::{Object, leading_node, pools, rule_labels};

/// A question that the cluster answers without a scan.
#[derive(Hash)]
pub(crate) enum Query<'a> {
    PodsOnNode(&'a str),
    PodsWithAntiAffinity,
    PodsUsingClaim { namespace: &'a str, name: &'a str },
    PlacedPodsUsingClaim { namespace: &'a str, name: &'a str },
    VolumesNamingClaim { namespace: &'a str, name: &'a str },
    UnclaimedVolumesOfClass(&'a str),
    VolumesWithHandle { driver: &'a str, handle: &'a str },
    ContentsTakenFrom { driver: &'a str, handle: &'a str },
    ClaimsNamed(&'a str),
    ClaimWithUid(&'a str),
    UnboundClaimsOfClass(&'a str),
    Pools { class: &'a str, label: Option<(&'a str, &'a str)> },
    ClaimsLeadingTo(&'a str),
    PodsNamingLabel { key: &'a str, namespace: Option<&'a str> },
    CsiNodesWithDriver(&'a str),
    AttachmentsOnNode(&'a str),
    AttachmentsOfVolume(&'a str),
    EventsAbout { kind: &'a str, namespace: &'a str, name: &'a str },
    Declared { resource: &'a str, index: &'a str, key: &'a [String] },
}

impl Query<'_> {
    /// 128 bits stand in for the query, which saves keeping its strings.
    fn fingerprint(&self) -> [u64; 2] {
        [0_u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, self).hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// One tree for all indexes: most queries have a single answer, and a set for each would cost far more.
#[derive(Clone, Debug, Default)]
pub(crate) struct Indexes {
    /// `None` is never stored. It sorts before every object, so it marks where a query's answers start.
    answers: BTreeSet<([u64; 2], Option<ByName>)>,
}

impl Indexes {
    pub(crate) fn add(&mut self, object: &Arc<Object>, declared: &[ResourceType]) {
        for_each_query(object, declared, |query| {
            self.answers.insert((query.fingerprint(), Some(ByName(object.clone()))));
        });
    }

    pub(crate) fn remove(&mut self, object: &Arc<Object>, declared: &[ResourceType]) {
        for_each_query(object, declared, |query| {
            self.answers.remove(&(query.fingerprint(), Some(ByName(object.clone()))));
        });
    }

    pub(crate) fn find<'a>(&'a self, query: &Query) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let wanted = query.fingerprint();
        let answers = self.answers.range((wanted, None)..).take_while(move |(query, _)| *query == wanted);
        answers.filter_map(|(_, found)| Some(&found.as_ref()?.0))
    }
}

/// Visits every query that the object is an answer to.
fn for_each_query(object: &Object, declared: &[ResourceType], mut visit: impl FnMut(Query)) {
    if let Some(pod) = object.as_typed::<Pod>() {
        if !pod.spec.node_name.is_empty() {
            visit(Query::PodsOnNode(&pod.spec.node_name));
        }
        if !pod.is_finished() && !pod.required_anti_affinity().is_empty() {
            visit(Query::PodsWithAntiAffinity);
        }
        for requirement in rule_labels::named_by(pod).filter(|_| !pod.is_finished()) {
            for namespace in [None, Some(&*pod.metadata.namespace)] {
                visit(Query::PodsNamingLabel { key: &requirement.key, namespace });
            }
        }
        for claim in pod.claims() {
            visit(Query::PodsUsingClaim { namespace: &pod.metadata.namespace, name: &claim.name });
            if pod.is_on_a_node() {
                visit(Query::PlacedPodsUsingClaim { namespace: &pod.metadata.namespace, name: &claim.name });
            }
        }
    } else if let Some(volume) = object.as_typed::<Volume>() {
        visit(match &volume.spec.claim_ref {
            Some(claim) => Query::VolumesNamingClaim { namespace: &claim.namespace, name: &claim.name },
            None => Query::UnclaimedVolumesOfClass(volume.class_name()),
        });
        if let Some(csi) = &volume.spec.csi {
            visit(Query::VolumesWithHandle { driver: &csi.driver, handle: &csi.volume_handle });
        }
    } else if let Some(SnapshotContent { spec, .. }) = object.as_typed() {
        visit(Query::ContentsTakenFrom { driver: &spec.driver, handle: &spec.source.volume_handle });
    } else if let Some(claim) = object.as_typed::<Claim>() {
        visit(Query::ClaimsNamed(&claim.metadata.name));
        visit(Query::ClaimWithUid(&claim.metadata.uid));
        if claim.spec.volume_name.is_empty() {
            visit(Query::UnboundClaimsOfClass(claim.class_name()));
        }
        if let Some(node) = leading_node(claim) {
            visit(Query::ClaimsLeadingTo(node));
        }
    } else if let Some(pool) = object.as_typed::<StorageCapacity>() {
        visit(Query::Pools { class: &pool.storage_class_name, label: pools::index_label(pool) });
    } else if let Some(CsiNode { spec, .. }) = object.as_typed() {
        spec.drivers.iter().for_each(|driver| visit(Query::CsiNodesWithDriver(&driver.name)));
    } else if let Some(VolumeAttachment { spec, .. }) = object.as_typed() {
        visit(Query::AttachmentsOnNode(&spec.node_name));
        visit(Query::AttachmentsOfVolume(&spec.source.persistent_volume_name));
    } else if let Some(Event { involved_object: about, .. }) = object.as_typed() {
        visit(Query::EventsAbout { kind: &about.kind, namespace: &about.namespace, name: &about.name });
    }
    for (index, key) in declared_keys(object, declared) {
        visit(Query::Declared { resource: &object.kind().resource, index, key: &key });
    }
}

/// The object's key in each index that the guest declared for its resource.
pub(crate) fn declared_keys<'a>(object: &Object, declared: &'a [ResourceType]) -> Vec<(&'a str, Vec<String>)> {
    let resource = declared.iter().find(|resource| resource.name == object.kind().resource);
    let Some(resource) = resource.filter(|resource| !resource.indexes.is_empty()) else {
        return Vec::new();
    };
    let value = object.to_value();
    let field =
        |path: &Vec<String>| path.iter().fold(&value, |value, step| &value[step]).as_str().unwrap_or("").to_owned();
    let key = |Index { name, fields }: &'a Index| (name.as_str(), fields.iter().map(field).collect());
    resource.indexes.iter().map(key).collect()
}

#[derive(Clone, Debug)]
struct ByName(Arc<Object>);

impl Ord for ByName {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.0.metadata(), other.0.metadata());
        (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name))
    }
}

impl PartialOrd for ByName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByName {}
