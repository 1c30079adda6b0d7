//! A small cluster to change and judge: n1 and n2 in zone a, n3 in zone b, and the source on n2.

use std::sync::{Arc, LazyLock};

use berth_builtin::EMBEDDED;
use berth_cluster::{Cluster, Object};
use berth_core::{Attempt, CallError, Detail, Evidence, Guest, Verdict};
use berth_runtime::{Options, WasmGuest};
use serde_json::{Value, json};

pub const LOCAL: &str = "topolvm.io";
pub const NODE_KEY: &str = "topology.example.com/node";
pub const ZONE_KEY: &str = "topology.kubernetes.io/zone";
pub const MODE: &str = "berth.sched/source-topology";
pub const MANAGED_BY: &str = "snapshot.storage.kubernetes.io/managed-by";

/// An object's kind and name. Namespaced ones are in `default`, unless the name has a namespace.
pub type Id = (&'static str, &'static str);
pub const POD: Id = ("Pod", "app");
pub const CLAIM: Id = ("PersistentVolumeClaim", "data");
pub const CLASS: Id = ("StorageClass", "fast");
pub const SOURCE: Id = ("PersistentVolumeClaim", "origin");
pub const VOLUME: Id = ("PersistentVolume", "pv-origin");
pub const SNAPSHOT: Id = ("VolumeSnapshot", "nightly");
pub const CONTENT: Id = ("VolumeSnapshotContent", "content");

pub fn load(config: &str) -> Arc<dyn Guest> {
    let cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    Arc::new(WasmGuest::load(EMBEDDED, Options { config: config.into(), cache_dir, ..Options::default() }).unwrap())
}

#[derive(Clone)]
pub struct World {
    pub guest: Arc<dyn Guest>,
    pub cluster: Arc<Cluster>,
}

pub fn selector(key: &str, values: &[&str]) -> Value {
    json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]})
}

pub fn located(key: &str, values: &[&str]) -> Value {
    json!({"spec": {"nodeAffinity": {"required": selector(key, values)}}})
}

pub fn declared_zone(zone: &str) -> Value {
    json!({"spec": {"nodeAffinity": [{"matchLabelExpressions": [{"key": ZONE_KEY, "values": [zone]}]}]}})
}

pub fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

pub fn labelled(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {key: value.into()}}})
}

pub fn mounting(claims: &[&str]) -> Value {
    let volume = |claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    json!({"spec": {"volumes": claims.iter().map(volume).collect::<Vec<_>>()}})
}

pub fn unbound() -> Value {
    json!({"metadata": {"annotations": null}, "spec": {"volumeName": null}, "status": {"phase": "Pending"}})
}

pub fn deleting() -> Value {
    json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
}

pub fn available_volume() -> Value {
    json!({"spec": {"storageClassName": "fast", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]},
           "status": {"phase": "Available"}})
}

pub fn grant(from: &str, kind: &str, name: Option<&str>) -> Value {
    let group = if kind == "VolumeSnapshot" { "snapshot.storage.k8s.io" } else { "" };
    json!({"spec": {"from": [{"group": "", "kind": "PersistentVolumeClaim", "namespace": from}],
                    "to": [{"group": group, "kind": kind, "name": name}]}})
}

impl World {
    pub fn cloning(driver: &str) -> Self {
        static BUILT_IN: LazyLock<Arc<dyn Guest>> = LazyLock::new(|| load(""));
        let mut world =
            Self { guest: BUILT_IN.clone(), cluster: Arc::new(Cluster::new(&BUILT_IN.declarations().resources)) };
        for (name, id, zone) in [("n1", "id-1", "a"), ("n2", "id-2", "a"), ("n3", "id-3", "b")] {
            world = world.set(("Node", name), labelled(NODE_KEY, id)).set(("Node", name), labelled(ZONE_KEY, zone));
        }
        let claim = json!({"spec": {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"],
                                    "resources": {"requests": {"storage": "1Gi"}}}});
        world
            .set(POD, mounting(&["data"]))
            .set(CLASS, json!({"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"}))
            .set(CLAIM, claim.clone())
            .set(CLAIM, json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "origin"}}}))
            .set(SOURCE, claim)
            .set(SOURCE, json!({"spec": {"volumeName": "pv-origin"}, "status": {"phase": "Bound"}}))
            .set(
                VOLUME,
                json!({"spec": {"csi": {"driver": driver, "volumeHandle": "h1"}}, "status": {"phase": "Bound"}}),
            )
            .set(VOLUME, located(NODE_KEY, &["id-2"]))
    }

    pub fn restoring(driver: &str) -> Self {
        let source = json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
        let status = json!({"readyToUse": true, "boundVolumeSnapshotContentName": "content"});
        let content =
            json!({"spec": {"driver": driver, "source": {"volumeHandle": "h1"}}, "status": {"snapshotHandle": "s1"}});
        Self::cloning(driver)
            .set(CLAIM, json!({"spec": {"dataSource": source}}))
            .set(SNAPSHOT, json!({"spec": {"source": {"persistentVolumeClaimName": "origin"}}, "status": status}))
            .set(CONTENT, content)
    }

    pub fn zonal(self) -> Self {
        self.set(VOLUME, located(ZONE_KEY, &["a"]))
    }

    pub fn configured(self, config: &str) -> Self {
        let guest = load(config);
        Self { cluster: self.cluster.redeclared(&guest.declarations().resources).into(), guest }
    }

    pub fn forbidding(mut self, resource: &str) -> Self {
        Arc::make_mut(&mut self.cluster).set_unreadable(resource, Some("forbidden".into()));
        self
    }

    /// Merges `patch` into the object, which it creates if need be. Nulls stay, as Go writes them.
    pub fn set(mut self, id: Id, patch: Value) -> Self {
        let (kind, namespace) = self.locate(id);
        let name = id.1.rsplit('/').next();
        let mut value = self.object(id).map_or_else(|| json!({}), |object| object.to_value());
        merge(&mut value, patch);
        merge(&mut value, json!({"metadata": {"namespace": namespace, "name": name}}));
        Arc::make_mut(&mut self.cluster).insert(Object::parse(&kind, value.to_string()).unwrap());
        self
    }

    pub fn copy(self, from: Id, to: Id) -> Self {
        let value = self.object(from).unwrap().to_value();
        self.set(to, value)
    }

    pub fn without(mut self, id: Id) -> Self {
        if let Some(object) = self.object(id) {
            let metadata = object.metadata();
            Arc::make_mut(&mut self.cluster).remove(&object.kind().resource, &metadata.namespace, &metadata.name);
        }
        self
    }

    pub fn object(&self, id: Id) -> Option<Arc<Object>> {
        let (kind, namespace) = self.locate(id);
        self.cluster.object(&kind.resource, namespace, id.1.rsplit('/').next()?).cloned()
    }

    fn locate(&self, (kind, name): Id) -> (berth_cluster::Kind, &'static str) {
        let kind = self.cluster.kinds().iter().find(|known| known.name == kind).unwrap().clone();
        let namespace =
            if kind.namespaced { name.split_once('/').map_or("default", |(namespace, _)| namespace) } else { "" };
        (kind, namespace)
    }

    pub fn try_attempt(&self) -> Result<Attempt, CallError> {
        self.guest.pre_filter(self.object(POD).unwrap().json().as_bytes(), Detail::Evidence, self.cluster.clone())
    }

    pub fn attempt(&self) -> Attempt {
        self.try_attempt().unwrap()
    }

    pub fn evidence(&self) -> Vec<Evidence> {
        self.attempt().findings.into_iter().map(|finding| finding.evidence).collect()
    }

    /// The nodes that pass, with their scores. It checks that narrowing drops none of them.
    pub fn allowed(&self) -> Vec<(String, u8)> {
        let attempt = self.attempt();
        let nodes = attempt.accepted(&*self.guest, None, self.cluster.all::<berth_model::Node>()).unwrap();
        let names = Vec::from_iter(nodes.iter().map(|node| node.metadata.name.clone()));
        let candidates = attempt.plan().and_then(|plan| plan.candidates.as_ref());
        assert!(
            candidates.is_none_or(|candidates| names.iter().all(|name| candidates.contains(name))),
            "{candidates:?}"
        );
        names.into_iter().zip(attempt.scores(&*self.guest, &nodes).unwrap().unwrap_or(vec![0; nodes.len()])).collect()
    }

    /// `skip`, `hold: REASON`, or the nodes that pass, each with its score if it has one.
    pub fn outcome(&self) -> String {
        let describe = |(name, score)| if score == 0 { name } else { format!("{name}={score}") };
        match self.attempt().verdict {
            Verdict::Skip => "skip".into(),
            Verdict::Hold(reason) => format!("hold: {reason}"),
            Verdict::Proceed(_) => self.allowed().into_iter().map(describe).collect::<Vec<_>>().join(" "),
        }
    }

    #[track_caller]
    pub fn gives(self, outcome: &str) -> Self {
        assert_eq!(self.outcome(), outcome);
        self
    }

    #[track_caller]
    pub fn holds(self, reason: &str) -> Self {
        let outcome = self.outcome();
        assert!(outcome.starts_with("hold: ") && outcome.contains(reason), "{outcome}");
        self
    }

    #[track_caller]
    pub fn warns(self, about: &str) -> Self {
        let attempt = self.attempt();
        assert!(matches!(&attempt.warnings[..], [warning] if warning.contains(about)), "{:?}", attempt.warnings);
        self
    }

    #[track_caller]
    pub fn by_rule(self, rule: &str) -> Self {
        let evidence = self.evidence();
        assert!(evidence[0].rule.contains(rule), "{}", evidence[0].rule);
        self
    }
}

fn merge(target: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if target.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut target[key], value))
        }
        other => *target = other,
    }
}
