//! The nodes n1 and n2 in the zone a, n3 in b and n4 in c; and a gated pod with a clone whose source is in a.

use std::sync::{Arc, LazyLock};

use berth_builtin::EMBEDDED;
use berth_cluster::{Cluster, NewEvent, Object, Patch, Typed};
use berth_core::{Guest, Settings, Timestamp};
use berth_gate::{Circumstances, FailurePolicy, GateAction, Kept, Label, Step, WorkQueue, decide};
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

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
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
        let label = &mut |_: &_, _| Label::Unavailable("none is left".into());
        let circumstances = Circumstances { is_served: false, is_starving: false, label };
        decide(&self.cluster, self.guest, object, object.as_typed().unwrap(), circumstances).outcome
    }

    /// Taints the four nodes, so that only one that is added could take the pod.
    pub fn unsuited(self) -> Self {
        let taint = json!({"spec": {"taints": [{"key": "busy", "effect": "NoSchedule"}]}});
        ["n1", "n2", "n3", "n4"].iter().fold(self, |world, name| world.set::<Node>(name, taint.clone()))
    }

    pub fn work_queue(&self, policy: FailurePolicy) -> WorkQueue {
        let settings = Settings { redirect: true, ..Settings::default() };
        let mut work_queue = WorkQueue::new(&self.cluster, Some(policy), &settings, at(0));
        work_queue.set_may_patch_nodes(true, at(0));
        work_queue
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

/// A work queue whose writes go into its world, and come back as a watch would bring them.
pub struct Running {
    pub world: World,
    pub work_queue: WorkQueue,
    pub second: i64,
    pub events: Vec<NewEvent>,
    pub node_writes: usize,
    version: usize,
}

impl Running {
    pub fn start(world: World) -> Self {
        let work_queue = world.work_queue(FailurePolicy::Fail);
        let mut running = Self { world, work_queue, second: 0, events: Vec::new(), node_writes: 0, version: 0 };
        running.run(0);
        running
    }

    /// Creates an object, merges `patch` into it, or with null deletes it. Then it does what is due.
    pub fn set<T: Typed>(&mut self, name: &str, patch: Value) -> &mut Self {
        let mut value = self.world.value::<T>(name);
        let namespace = value["metadata"]["namespace"].as_str().unwrap().to_owned();
        json_patch::merge(&mut value, &patch);
        self.store(T::KIND, &namespace, name, value);
        self.run(0)
    }

    pub fn run(&mut self, seconds: i64) -> &mut Self {
        for second in self.second..=self.second + seconds {
            self.second = second;
            loop {
                if self.work_queue.labels_due().is_some_and(|due| due <= at(second)) {
                    let patch = self.work_queue.next_label(&self.world.cluster, self.world.guest, at(second));
                    self.node_writes += usize::from(patch.is_some());
                    patch.iter().for_each(|patch| self.write(patch));
                    continue;
                }
                match self.work_queue.next(&mut self.world.cluster, self.world.guest, at(second), |_| true) {
                    None => break,
                    Some(Step::Wait) => {}
                    Some(Step::Report(event)) => self.events.push(event),
                    Some(Step::Update(update)) => {
                        update.patches.iter().for_each(|patch| self.write(patch));
                        self.events.extend(update.events);
                    }
                }
            }
        }
        self
    }

    /// The types and reasons of the Events since the last call.
    pub fn said(&mut self) -> Vec<String> {
        self.events.drain(..).map(|event| format!("{:?} {}", event.r#type, event.reason)).collect()
    }

    fn write(&mut self, Patch { kind, namespace, name, body, .. }: &Patch) {
        let mut value = self.world.cluster.object(&kind.resource, namespace, name).unwrap().to_value();
        json_patch::merge(&mut value, body);
        self.store(kind, namespace, name, value);
    }

    fn store(&mut self, kind: &berth_cluster::Kind, namespace: &str, name: &str, mut value: Value) {
        let cluster = Arc::make_mut(&mut self.world.cluster);
        self.version += 1;
        let before = if value.is_null() {
            cluster.remove(&kind.resource, namespace, name)
        } else {
            value["metadata"]["resourceVersion"] = self.version.to_string().into();
            cluster.insert(Object::parse(kind, value.to_string()).unwrap())
        };
        let after = cluster.object(&kind.resource, namespace, name).cloned();
        self.work_queue.observe(cluster, before.as_deref(), after.as_deref(), at(self.second));
    }
}
