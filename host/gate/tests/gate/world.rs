//! The nodes n1 and n2 in the zone a, n3 in b and n4 in c; and a gated pod with a clone whose source is in a.

use std::sync::{Arc, LazyLock};

use berth_builtin::EMBEDDED;
use berth_cluster::{Cluster, Object, Typed};
use berth_core::Guest;
use berth_gate::{GateAction, Kept, decide};
use berth_model::{Claim, GATE, Node, Pod, StorageClass, Volume};
use berth_runtime::{Options, WasmGuest};
use serde_json::{Value, json};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub static BUILT_IN: LazyLock<WasmGuest> = LazyLock::new(|| WasmGuest::load(EMBEDDED, Options::default()).unwrap());

pub struct World {
    pub cluster: Arc<Cluster>,
    pub guest: &'static dyn Guest,
}

pub fn is_in(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

pub fn term(requirements: &[Value]) -> Value {
    json!({"matchExpressions": requirements})
}

pub fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub fn requiring(terms: &[Value]) -> Value {
    json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}})
}

impl World {
    pub fn new() -> Self {
        let mut world = Self { cluster: Arc::new(Cluster::new(&BUILT_IN.declarations().resources)), guest: &*BUILT_IN };
        for (name, zone) in [("n1", "a"), ("n2", "a"), ("n3", "b"), ("n4", "c")] {
            world = world.node(name, zone);
        }
        let claim = json!({"spec": {"storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}}});
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        world
            .set::<StorageClass>("fast", json!({"provisioner": "d", "volumeBindingMode": "WaitForFirstConsumer"}))
            .set::<Claim>("source", claim.clone())
            .set::<Claim>("source", json!({"spec": {"volumeName": "pv"}, "status": {"phase": "Bound"}}))
            .set::<Volume>("pv", json!({"spec": {"csi": {"driver": "d", "volumeHandle": "h"}}}))
            .source_at(&[term(&[is_in(ZONE, &["a"])])])
            .set::<Claim>("data", claim)
            .set::<Claim>("data", json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "source"}}}))
            .pod(json!({"spec": {"volumes": volumes, "schedulingGates": [{"name": GATE}]}}))
    }

    /// Creates an object, or merges `patch` into it.
    pub fn set<T: Typed>(mut self, name: &str, patch: Value) -> Self {
        let mut value = self.value::<T>(name);
        json_patch::merge(&mut value, &patch);
        Arc::make_mut(&mut self.cluster).insert(Object::parse(T::KIND, value.to_string()).unwrap());
        self
    }

    pub fn value<T: Typed>(&self, name: &str) -> Value {
        let namespace = if T::KIND.namespaced { "default" } else { "" };
        let new = json!({"metadata": {"namespace": namespace, "name": name}});
        self.cluster.object(&T::KIND.resource, namespace, name).map_or(new, |object| object.to_value())
    }

    pub fn node(self, name: &str, zone: &str) -> Self {
        let labels = json!({HOST: name, ZONE: zone});
        self.set::<Node>(name, json!({"metadata": {"labels": labels}, "status": {"allocatable": {"pods": "1"}}}))
    }

    pub fn pod(self, patch: Value) -> Self {
        self.set::<Pod>("app", patch)
    }

    /// Adds an Available volume on the node that fits the claim.
    pub fn spare(self, node: &str) -> Self {
        let affinity = json!({"required": {"nodeSelectorTerms": [term(&[is_in(HOST, &[node])])]}});
        let spec = json!({"storageClassName": "fast", "capacity": {"storage": "1Gi"}, "nodeAffinity": affinity});
        self.set::<Volume>("spare", json!({"spec": spec, "status": {"phase": "Available"}}))
    }

    pub fn source_at(self, terms: &[Value]) -> Self {
        self.set::<Volume>("pv", json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}))
    }

    pub fn decide(&self) -> Result<GateAction, Kept> {
        let object = self.cluster.object(&Pod::KIND.resource, "default", "app").unwrap();
        decide(&self.cluster, self.guest, object, object.as_typed().unwrap(), &|_| None).outcome
    }

    /// The pod with its gate lifted, and what its Event would say.
    pub fn lifted(&self) -> Result<(Value, String), Kept> {
        let GateAction::Lift { patch, summary, .. } = self.decide()? else { panic!("it selects a node") };
        let mut pod = self.value::<Pod>("app");
        json_patch::merge(&mut pod, &patch.body);
        Ok((pod, summary))
    }

    pub fn affinity(&self) -> Value {
        self.lifted().unwrap().0["spec"]["affinity"]["nodeAffinity"].take()
    }

    #[track_caller]
    pub fn requires(self, terms: &[Value]) -> Self {
        assert_eq!(self.affinity()[REQUIRED]["nodeSelectorTerms"], json!(terms));
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = format!("{:?}", self.lifted().map(|(_, summary)| summary));
        assert!(said.contains(text), "{said}");
        self
    }
}
