//! A small cluster with a clock and a controller: the nodes n1 and n2, the class `local`, and a source on n2.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use berth_builtin::EMBEDDED;
use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_core::{Guest, Settings, Timestamp};
use berth_model::annotations::SELECTED_NODE;
use berth_model::{Claim, Event, Node, Pod, StorageClass, Volume};
use berth_repair::{Decision, Subject, WorkQueue, Write, decide};
use berth_runtime::{Options, WasmGuest};
use serde_json::{Value, json};

pub const DRIVER: &str = "hostpath.csi.k8s.io";
pub const HISTORY: &str = "berth.sched/repair-history";
pub const KEY: &str = "topology.hostpath.csi/node";
pub const STARTED: &str = "started";

static BUILT_IN: LazyLock<WasmGuest> = LazyLock::new(|| WasmGuest::load(EMBEDDED, Options::default()).unwrap());

pub struct World {
    pub cluster: Arc<Cluster>,
    pub settings: Settings,
    pub now: Timestamp,
    pub work_queue: WorkQueue,
    /// Every write so far, and the reason of every warning.
    pub writes: Vec<Write>,
    pub warnings: Vec<&'static str>,
    version: u64,
}

pub fn affinity(node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": KEY, "operator": "In", "values": [node]}]});
    json!({"required": {"nodeSelectorTerms": [term]}})
}

pub fn from_source() -> Value {
    json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "source"}}})
}

impl World {
    pub fn new() -> Self {
        let (cluster, now) =
            (Cluster::new(&BUILT_IN.declarations().resources), "2030-01-01T00:00:00Z".parse().unwrap());
        let (work_queue, (settings, writes, warnings)) = (WorkQueue::new(&cluster, now), Default::default());
        let mut world = Self { cluster: Arc::new(cluster), settings, now, work_queue, writes, warnings, version: 0 };
        world.node("n1");
        world.node("n2");
        world.put::<StorageClass>("local", json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}));
        world.volume("pv-source", "n2", json!({"spec": {"claimRef": {"namespace": "default", "name": "source"}}}));
        let bound = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        world.claim(
            "source",
            json!({"metadata": bound, "spec": {"volumeName": "pv-source"}, "status": {"phase": "Bound"}}),
        );
        world
    }

    /// Creates an object, or merges `patch` into it.
    pub fn put<T: Typed>(&mut self, name: &str, patch: Value) {
        self.merge(T::KIND, name, &patch);
    }

    pub fn delete<T: Typed>(&mut self, name: &str) {
        let before = Arc::make_mut(&mut self.cluster).remove(&T::KIND.resource, namespace(T::KIND), name);
        self.work_queue.observe(&self.cluster, before.as_deref(), None, self.now);
    }

    pub fn node(&mut self, name: &str) {
        self.put::<Node>(name, json!({"metadata": {"labels": {KEY: name}}, "status": {"allocatable": {"pods": "10"}}}));
    }

    pub fn claim(&mut self, name: &str, extra: Value) {
        let spec = json!({"storageClassName": "local", "resources": {"requests": {"storage": "1Gi"}}});
        self.put::<Claim>(name, merged(json!({"spec": spec}), &extra));
    }

    pub fn volume(&mut self, name: &str, node: &str, extra: Value) {
        let spec = json!({
            "storageClassName": "local", "capacity": {"storage": "1Gi"}, "nodeAffinity": affinity(node),
            "csi": {"driver": DRIVER, "volumeHandle": name},
        });
        self.put::<Volume>(name, merged(json!({"spec": spec, "status": {"phase": "Available"}}), &extra));
    }

    /// `node` is empty for a pod that waits for the scheduler.
    pub fn pod(&mut self, name: &str, node: &str, claims: &[&str]) {
        let volumes: Vec<_> =
            claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})).collect();
        self.put::<Pod>(name, json!({"spec": {"nodeName": node, "volumes": volumes}}));
    }

    pub fn annotate(&mut self, claim: &str, key: &str, value: Option<&str>) {
        self.put::<Claim>(claim, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn select(&mut self, node: Option<&str>) {
        self.annotate("data", SELECTED_NODE, node);
    }

    /// Reports [`STARTED`], a gRPC code or any other failure, merging equal Events as a provisioner does.
    pub fn report(&mut self, claim: &str, outcome: &str) {
        let (reason, message) = match outcome {
            STARTED => ("Provisioning", String::new()),
            "succeeded" => ("ProvisioningSucceeded", String::new()),
            text if text.contains(' ') => ("ProvisioningFailed", text.into()),
            code => ("ProvisioningFailed", format!("failed to provision volume: rpc error: code = {code} desc = no")),
        };
        let (name, now) = (format!("{claim}.{outcome}"), self.now.to_string());
        let earlier = self.cluster.get::<Event>("default", &name);
        let (count, first) = earlier.map_or((1, &now), |event| (event.count + 1, &event.first_timestamp));
        let about = json!({
            "kind": "PersistentVolumeClaim", "namespace": "default", "name": claim, "uid": format!("uid-{claim}"),
        });
        let event = json!({
            "involvedObject": about, "reason": reason, "message": message,
            "count": count, "firstTimestamp": first, "lastTimestamp": now,
        });
        self.put::<Event>(&name, event);
    }

    pub fn annotation(&self, claim: &str, key: &str) -> Option<&str> {
        self.cluster.get::<Claim>("default", claim).unwrap().metadata.annotations.get(key)
    }

    pub fn selected(&self) -> Option<&str> {
        self.annotation("data", SELECTED_NODE)
    }

    pub fn reasons(&self) -> Vec<&str> {
        self.writes.iter().map(|write| write.event.reason).collect()
    }

    pub fn restart(&mut self) {
        self.work_queue = WorkQueue::new(&self.cluster, self.now);
    }

    pub fn ask(&self, claim: &str) -> Decision {
        decide(
            &self.cluster,
            &*BUILT_IN,
            &self.settings,
            self.work_queue.memory(),
            self.now,
            &Subject::claim("default", claim),
        )
    }

    /// Lets time pass with the controller running, and counts its decisions.
    pub fn run(&mut self, seconds: u64) -> usize {
        let (end, mut decisions) = (self.now + Duration::from_secs(seconds), 0);
        while let Some(due) = self.work_queue.next_due().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            let (_, decision) = self.work_queue.next(&self.cluster, &*BUILT_IN, &self.settings, self.now).unwrap();
            self.warnings.extend(decision.events.iter().map(|warning| warning.reason));
            if let Some(write) = decision.write {
                let target =
                    self.cluster.object(&write.patch.kind.resource, &write.patch.namespace, &write.patch.name).unwrap();
                assert_eq!(write.patch.body["metadata"]["resourceVersion"], target.metadata().resource_version);
                self.merge(write.patch.kind, &write.patch.name, &write.patch.body);
                self.writes.push(write);
            }
            decisions += 1;
            assert!(decisions < 5000, "the controller never rests: {:?}", self.writes.last());
        }
        self.now = end;
        decisions
    }

    /// The seconds until the claim `data` loses its node, if that happens within half an hour.
    pub fn seconds_to_release(&mut self) -> Option<u64> {
        (0..1800).find(|&second| {
            self.run(second.min(1));
            self.selected().is_none()
        })
    }

    /// As [`Self::put`], for a kind that only the guest knows.
    pub fn put_kind(&mut self, kind: &str, name: &str, patch: Value) {
        let kind = self.cluster.kinds().iter().find(|known| known.name == kind).unwrap().clone();
        self.merge(&kind, name, &patch);
    }

    fn merge(&mut self, kind: &Kind, name: &str, patch: &Value) {
        let before = self.cluster.object(&kind.resource, namespace(kind), name).cloned();
        let metadata = json!({
            "namespace": namespace(kind), "name": name, "uid": format!("uid-{name}"), "creationTimestamp": self.now,
        });
        let mut value =
            merged(before.as_ref().map_or(json!({"metadata": metadata}), |object| object.to_value()), patch);
        self.version += 1;
        value["metadata"]["resourceVersion"] = self.version.to_string().into();
        let after = Arc::new(Object::parse(kind, value.to_string()).unwrap());
        Arc::make_mut(&mut self.cluster).insert(after.clone());
        self.work_queue.observe(&self.cluster, before.as_deref(), Some(&after), self.now);
    }
}

fn namespace(kind: &Kind) -> &'static str {
    if kind.namespaced { "default" } else { "" }
}

fn merged(mut value: Value, patch: &Value) -> Value {
    json_patch::merge(&mut value, patch);
    value
}
