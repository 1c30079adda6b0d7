//! Object metadata.

use crate::Labels;

fields! {
    pub struct Metadata {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub resource_version: String,
        pub creation_timestamp: Option<Box<str>>,
        pub deletion_timestamp: Option<Box<str>>,
        pub labels: Labels,
        pub annotations: Labels,
        pub owner_references: Box<[OwnerReference]>,
    }

    /// Any object, for its finalizers alone. In [`Metadata`] they would cost memory in every object that is kept.
    pub struct Finalized {
        pub metadata: Finalizers,
    }

    pub struct Namespace {
        pub metadata: Metadata,
    }

    pub struct Finalizers {
        pub finalizers: Box<[String]>,
    }

    pub struct OwnerReference {
        pub kind: String,
        pub name: String,
        pub uid: String,
        pub controller: bool,
    }

    pub struct ObjectReference {
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub uid: String,
    }
}

impl Metadata {
    pub fn is_being_deleted(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Such an object needs no defaults, and its controllers have already seen it. Any other is a manifest.
    pub fn is_from_server(&self) -> bool {
        is_from_server(&self.uid, &self.resource_version)
    }

    /// The kind and name of its controller, and of the one above that as far as names tell.
    pub fn controllers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.owner_references.iter().filter(|owner| owner.controller).flat_map(|owner| {
            let above = owner.name.rsplit_once('-').and_then(|(name, suffix)| match owner.kind.as_str() {
                "ReplicaSet" if self.labels.get("pod-template-hash").is_none_or(|hash| hash == suffix) => {
                    Some(("Deployment", name))
                }
                "Job" if suffix.parse::<u64>().is_ok() => Some(("CronJob", name)),
                _ => None,
            });
            [(&*owner.kind, &*owner.name)].into_iter().chain(above)
        })
    }

    /// Whether `owner`, an object of this kind, is the controlling owner.
    pub fn is_controlled_by(&self, kind: &str, owner: &Metadata) -> bool {
        self.owner_references.iter().any(|reference| {
            reference.controller
                && reference.kind == kind
                && reference.name == owner.name
                && same_uid(&reference.uid, &owner.uid)
        })
    }
}

impl Finalized {
    pub fn has(&self, finalizer: &str) -> bool {
        self.metadata.finalizers.iter().any(|other| other == finalizer)
    }
}

impl ObjectReference {
    /// Whether this refers to `object`, and not to an earlier one of the same name.
    pub fn names(&self, object: &Metadata) -> bool {
        self.namespace == object.namespace && self.name == object.name && same_uid(&self.uid, &object.uid)
    }
}

/// See [`Metadata::is_from_server`].
pub fn is_from_server(uid: &str, resource_version: &str) -> bool {
    !uid.is_empty() && !resource_version.is_empty()
}

/// References and manifests may leave the UID out; then the name decides.
fn same_uid(a: &str, b: &str) -> bool {
    a.is_empty() || b.is_empty() || a == b
}

/// `namespace/name`, or the name alone for a cluster-scoped object.
pub fn qualified_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") }
}
