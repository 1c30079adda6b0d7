//! The store. Everything it lists is sorted by namespace and name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use berth_core::{ResourceType, Unreadable};
use berth_model::{
    Claim, CsiNode, Event, GroupContent, Metadata, Node, Pod, SnapshotContent, StorageCapacity, StorageClass, Volume,
};

use crate::choices::Assumed;
use crate::index::{Indexes, Query};
use crate::kind::BUILT_IN;
use crate::labelled::ByLabel;
use crate::{Kind, Object, Typed, pools};

type ByName<T> = BTreeMap<Box<str>, T>;

#[derive(Clone, Debug)]
pub struct Cluster {
    kinds: Vec<Kind>,
    pub(crate) declared: Vec<ResourceType>,
    /// By resource, namespace and name.
    objects: ByName<ByName<ByName<Arc<Object>>>>,
    pub(crate) indexes: Indexes,
    pub(crate) by_label: ByLabel,
    /// The keys of the labels under which pools have been indexed.
    pub(crate) pool_keys: BTreeSet<String>,
    pub(crate) assumed: Assumed,
    unreadable: ByName<Unreadable>,
    /// For each unreadable resource of which one namespace has been read, that namespace.
    read_in: ByName<String>,
    pub(crate) unserved: BTreeSet<String>,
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
        let (objects, indexes, by_label, pool_keys, assumed, unreadable, read_in, unserved) = Default::default();
        Self {
            kinds,
            declared: declared.to_vec(),
            objects,
            indexes,
            by_label,
            pool_keys,
            assumed,
            unreadable,
            read_in,
            unserved,
        }
    }

    /// The same objects, indexed for another guest.
    #[must_use]
    pub fn redeclared(&self, declared: &[ResourceType]) -> Self {
        let Self { unreadable, read_in, unserved, .. } = self;
        let (unreadable, read_in, unserved) = (unreadable.clone(), read_in.clone(), unserved.clone());
        let mut other = Self { unreadable, read_in, unserved, ..Self::new(declared) };
        for object in self.all_objects() {
            other.insert(object.clone());
        }
        other
    }

    /// Leaves out the kind that only an audit reads, unless the guest declares it.
    #[must_use]
    pub(crate) fn for_controller(mut self) -> Self {
        let is_declared = |kind: &Kind| self.declared.iter().any(|resource| resource.name == kind.resource);
        self.kinds.retain(|kind| kind != GroupContent::KIND || is_declared(kind));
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
            self.assumed.observe(replaced, Some(&object));
        }
        self.indexes.add(&object, &self.declared);
        self.pool_keys
            .extend(object.as_typed::<StorageCapacity>().and_then(pools::index_label).map(|(key, _)| key.into()));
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
        self.assumed.observe(&removed, None);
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

    /// Notes whether the cluster serves a resource. Every resource counts as served until this says otherwise.
    pub fn set_served(&mut self, resource: &str, is_served: bool) {
        if is_served {
            self.unserved.remove(resource)
        } else {
            self.unserved.insert(resource.into())
        };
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

    /// Every object, kind by kind.
    pub fn all_objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.kinds.iter().flat_map(|kind| self.objects(&kind.resource))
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

    /// Whether the claim has no volume, and gets one only once a node is chosen.
    pub fn waits_for_consumer(&self, claim: &Claim) -> bool {
        self.class_of(claim).is_some_and(|class| claim.waits_for_consumer(class))
    }

    /// The pod's claims that exist, and are its to use.
    pub fn claims_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
        pod.claims().filter_map(|mounted| {
            let claim = self.get::<Claim>(&pod.metadata.namespace, &mounted.name)?;
            mounted.belongs_to(&pod.metadata, &claim.metadata).then_some(claim)
        })
    }

    /// The pods on a node, finished ones included.
    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.query(&Query::PodsOnNode(node))
    }

    /// The unfinished pods that have required anti-affinity.
    pub fn pods_with_anti_affinity(&self) -> impl Iterator<Item = &Pod> {
        self.query(&Query::PodsWithAntiAffinity)
    }

    /// The pods that mount the claim, finished ones included.
    pub fn pods_using<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Pod> {
        let Metadata { namespace, name, .. } = &claim.metadata;
        self.query(&Query::PodsUsingClaim { namespace, name }).filter(|pod: &&Pod| pod.uses(&claim.metadata))
    }

    /// The pods that mount the claim, are on a node, and have not finished.
    pub fn placed_pods_using<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Pod> {
        let Metadata { namespace, name, .. } = &claim.metadata;
        self.query(&Query::PlacedPodsUsingClaim { namespace, name }).filter(|pod: &&Pod| pod.uses(&claim.metadata))
    }

    /// The volumes whose `claimRef` names this claim, or an earlier one of its name.
    pub fn volumes_naming<'a>(&'a self, Claim { metadata, .. }: &Claim) -> impl Iterator<Item = &'a Volume> + use<'a> {
        self.query(&Query::VolumesNamingClaim { namespace: &metadata.namespace, name: &metadata.name })
    }

    pub fn volumes_reserved_for<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Volume> {
        self.volumes_naming(claim).filter(|volume| volume.is_reserved_for(claim))
    }

    /// The volumes that are reserved for the claim, and that it can be bound to.
    pub fn fitting_reserved_volumes<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a Volume> {
        self.volumes_reserved_for(claim).filter(|volume| volume.mismatch(claim).is_none())
    }

    /// The volumes of a class that have no `claimRef`, in any phase.
    pub fn unclaimed_volumes<'a>(&'a self, class: &str) -> impl Iterator<Item = &'a Volume> + use<'a> {
        self.query(&Query::UnclaimedVolumesOfClass(class))
    }

    /// The smallest Available volume that fits the claim, wherever it is.
    pub fn available_volume(&self, claim: &Claim) -> Option<&Volume> {
        let fitting = self.unclaimed_volumes(claim.class_name()).filter(|volume| volume.mismatch(claim).is_none());
        fitting.min_by_key(|volume| volume.size())
    }

    /// The first by name of the Available volumes that fit the claim. Among very many, it is much faster to find.
    pub fn any_available_volume(&self, claim: &Claim) -> Option<&Volume> {
        self.unclaimed_volumes(claim.class_name()).find(|volume| volume.mismatch(claim).is_none())
    }

    /// The volume that a claim which names none would be bound to, if nodes played no part.
    pub fn existing_volume<'a>(&'a self, claim: &'a Claim) -> Option<&'a Volume> {
        self.fitting_reserved_volumes(claim).next().or_else(|| self.available_volume(claim))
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

    /// The claims of this name, in any namespace.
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

    /// Whether the CSI driver is registered on any node.
    pub fn runs_driver(&self, driver: &str) -> bool {
        self.query::<CsiNode>(&Query::CsiNodesWithDriver(driver)).next().is_some()
    }

    /// The Events about this object, and not about an earlier one of its name.
    pub fn events_about<'a>(&'a self, kind: &str, about: &'a Metadata) -> impl Iterator<Item = &'a Event> + use<'a> {
        self.query(&Query::EventsAbout { kind, namespace: &about.namespace, name: &about.name })
            .filter(|event: &&Event| event.involved_object.names(about))
            // An object that is yet to be applied has no UID, and no part in an earlier namesake's Events.
            .filter(|event| event.involved_object.uid.is_empty() || !about.uid.is_empty())
    }

    pub(crate) fn query<'a, T: Typed>(&'a self, query: &Query) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.indexes.find(query).filter_map(|object| object.as_typed())
    }
}

fn entry<'a, T: Default>(map: &'a mut ByName<T>, key: &str) -> &'a mut T {
    map.entry(key.into()).or_default()
}
