//! The store. Everything it lists is sorted by namespace and name.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use berth_model::{
    Claim, Event, Metadata, Node, Pod, SnapshotContent, StorageCapacity, StorageClass, Volume, VolumeAttachment,
};
use berth_runtime::{ResourceType, Unreadable};

use crate::index::{Indexes, Query};
use crate::kind::BUILT_IN;
use crate::labelled::ByLabel;
use crate::{Kind, Object, Typed};

type ByName<T> = BTreeMap<Box<str>, T>;

#[derive(Clone, Debug)]
pub struct Cluster {
    kinds: Vec<Kind>,
    pub(crate) declared: Vec<ResourceType>,
    /// By resource, namespace and name.
    objects: ByName<ByName<ByName<Arc<Object>>>>,
    pub(crate) indexes: Indexes,
    pub(crate) by_label: ByLabel,
    unreadable: ByName<Unreadable>,
    /// Of the unreadable resources, those of which one namespace has been read.
    read_in: ByName<String>,
}

impl Cluster {
    /// An empty cluster that can answer a guest that declares these resources.
    pub fn new(declared: &[ResourceType]) -> Self {
        let mut kinds: Vec<Kind> = BUILT_IN.iter().copied().cloned().collect();
        for resource in declared {
            if !kinds.iter().any(|kind| kind.resource == resource.name) {
                kinds.push(resource.into());
            }
        }
        let (objects, indexes, by_label, unreadable, read_in) = Default::default();
        Self { kinds, declared: declared.to_vec(), objects, indexes, by_label, unreadable, read_in }
    }

    /// Leaves out the kinds that only serve the filters on other pods or devices, unless the guest declares them.
    #[must_use]
    pub fn without_pod_filters(mut self) -> Self {
        let is_declared = |kind: &Kind| self.declared.iter().any(|resource| resource.name == kind.resource);
        self.kinds.retain(|kind| !kind.is_for_pod_filters() || is_declared(kind));
        self
    }

    /// The kinds that it keeps: those that hosts understand, and those that the guest declares.
    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    /// Adds an object, and returns the one of the same name that it replaces.
    pub fn insert(&mut self, object: impl Into<Arc<Object>>) -> Option<Arc<Object>> {
        let object: Arc<Object> = object.into();
        let metadata = object.metadata();
        let names = entry(entry(&mut self.objects, &object.kind().resource), &metadata.namespace);
        let replaced = names.insert(metadata.name.as_str().into(), object.clone());
        if let Some(replaced) = &replaced {
            self.indexes.remove(replaced, &self.declared);
        }
        self.indexes.add(&object, &self.declared);
        if object.as_typed::<Node>().is_some()
            && replaced.as_ref().is_none_or(|old| old.metadata().labels != metadata.labels)
        {
            self.by_label = ByLabel::default();
        }
        replaced
    }

    pub fn remove(&mut self, resource: &str, namespace: &str, name: &str) -> Option<Arc<Object>> {
        let namespaces = self.objects.get_mut(resource)?;
        let names = namespaces.get_mut(namespace)?;
        let removed = names.remove(name)?;
        if names.is_empty() {
            namespaces.remove(namespace);
        }
        self.indexes.remove(&removed, &self.declared);
        if removed.as_typed::<Node>().is_some() {
            self.by_label = ByLabel::default();
        }
        Some(removed)
    }

    /// Marks a resource as one that cannot be read, or with `None` as readable again.
    /// The guest then gets the reason. Hosts must ask [`Self::check_readable`] themselves.
    pub fn set_unreadable(&mut self, resource: &str, reason: Option<Unreadable>) {
        match reason {
            Some(reason) => self.unreadable.insert(resource.into(), reason),
            None => self.unreadable.remove(resource),
        };
    }

    /// Excepts one namespace of an unreadable resource.
    pub fn set_readable_in(&mut self, resource: &str, namespace: &str) {
        self.read_in.insert(resource.into(), namespace.into());
    }

    pub fn is_all_readable(&self) -> bool {
        self.unreadable.is_empty()
    }

    pub fn check_readable(&self, resource: &str) -> Result<(), Unreadable> {
        self.unreadable.get(resource).cloned().map_or(Ok(()), Err)
    }

    /// For a question about this namespace alone.
    pub fn check_readable_in(&self, resource: &str, namespace: &str) -> Result<(), Unreadable> {
        match self.read_in.get(resource) {
            Some(read) if read == namespace => Ok(()),
            _ => self.check_readable(resource),
        }
    }

    pub fn object(&self, resource: &str, namespace: &str, name: &str) -> Option<&Arc<Object>> {
        self.objects.get(resource)?.get(namespace)?.get(name)
    }

    pub fn objects<'a>(&'a self, resource: &str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.objects.get(resource).into_iter().flat_map(BTreeMap::values).flat_map(BTreeMap::values)
    }

    /// `namespace` is empty for a cluster-scoped kind.
    pub fn get<T: Typed>(&self, namespace: &str, name: &str) -> Option<&T> {
        self.object(&T::KIND.resource, namespace, name)?.as_typed()
    }

    pub fn all<T: Typed>(&self) -> impl Iterator<Item = &T> {
        self.objects(&T::KIND.resource).filter_map(|object| object.as_typed())
    }

    pub fn all_in<'a, T: Typed>(&'a self, namespace: &str) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let names = self.objects.get(&*T::KIND.resource).and_then(|namespaces| namespaces.get(namespace));
        names.into_iter().flat_map(BTreeMap::values).filter_map(|object| object.as_typed())
    }

    /// The next in order after this name, which need not exist. It lets a walk go on after the cluster has changed.
    pub fn after<T: Typed>(&self, namespace: &str, name: &str) -> Option<&T> {
        let mut namespaces = self.objects.get(&*T::KIND.resource)?.range::<str, _>((Included(namespace), Unbounded));
        let next = namespaces.find_map(|(other, names)| {
            names.range::<str, _>((if **other == *namespace { Excluded(name) } else { Unbounded }, Unbounded)).next()
        });
        next?.1.as_typed()
    }

    pub fn class_of(&self, claim: &Claim) -> Option<&StorageClass> {
        self.get("", claim.class_name())
    }

    /// Finished pods included.
    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.query(&Query::PodsOnNode(node))
    }

    /// The pods on nodes that have required anti-affinity.
    pub fn pods_with_anti_affinity(&self) -> impl Iterator<Item = &Pod> {
        self.query(&Query::PodsWithAntiAffinity)
    }

    pub fn attachments_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a VolumeAttachment> + use<'a> {
        self.query(&Query::AttachmentsOnNode(node))
    }

    /// Finished pods included.
    pub fn pods_using<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Pod> {
        let Metadata { namespace, name, .. } = &claim.metadata;
        self.query(&Query::PodsUsingClaim { namespace, name }).filter(|pod: &&Pod| pod.uses(&claim.metadata))
    }

    /// Those of them that are on a node, and not finished.
    pub fn placed_pods_using<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Pod> {
        let Metadata { namespace, name, .. } = &claim.metadata;
        self.query(&Query::PlacedPodsUsingClaim { namespace, name }).filter(|pod: &&Pod| pod.uses(&claim.metadata))
    }

    /// The volumes whose `claimRef` names this claim.
    pub fn volumes_reserved_for<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Volume> {
        let query = Query::VolumesNamingClaim { namespace: &claim.metadata.namespace, name: &claim.metadata.name };
        self.query(&query).filter(|volume: &&Volume| volume.is_reserved_for(claim))
    }

    /// Those of them that it can be bound to.
    pub fn fitting_reserved_volumes<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Volume> {
        self.volumes_reserved_for(claim).filter(|volume| volume.mismatch(claim).is_none())
    }

    /// The volumes of a class that have no `claimRef`, in any phase.
    pub fn free_volumes<'a>(&'a self, class: &str) -> impl Iterator<Item = &'a Volume> + use<'a> {
        self.query(&Query::FreeVolumesOfClass(class))
    }

    pub fn volumes_with_handle<'a>(&'a self, driver: &str, handle: &str) -> impl Iterator<Item = &'a Volume> + use<'a> {
        self.query(&Query::VolumesWithHandle { driver, handle })
    }

    /// The snapshot contents that were taken of the volume with this handle.
    pub fn contents_taken_from<'a>(
        &'a self,
        driver: &str,
        handle: &str,
    ) -> impl Iterator<Item = &'a SnapshotContent> + use<'a> {
        self.query(&Query::ContentsTakenFrom { driver, handle })
    }

    /// In any namespace.
    pub fn claims_named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.query(&Query::ClaimsNamed(name))
    }

    pub fn claim_with_uid(&self, uid: &str) -> Option<&Claim> {
        self.query(&Query::ClaimWithUid(uid)).next()
    }

    /// The claims of a class that have no `volumeName`.
    pub fn unbound_claims<'a>(&'a self, class: &str) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.query(&Query::UnboundClaimsOfClass(class))
    }

    pub fn capacities<'a>(&'a self, class: &str) -> impl Iterator<Item = &'a StorageCapacity> + use<'a> {
        self.query(&Query::CapacitiesOfClass(class))
    }

    /// The Events about this object, and not about an earlier one of its name.
    pub fn events_about<'a>(&'a self, kind: &str, about: &'a Metadata) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.query(&Query::EventsAbout { kind, namespace: &about.namespace, name: &about.name })
            .filter(|event: &&Event| event.involved_object.names(about))
    }

    fn query<'a, T: Typed>(&'a self, query: &Query) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.indexes.find(query).filter_map(|object| object.as_typed())
    }
}

fn entry<'a, T: Default>(map: &'a mut ByName<T>, key: &str) -> &'a mut T {
    map.entry(key.into()).or_default()
}
