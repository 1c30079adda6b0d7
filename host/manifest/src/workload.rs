//! The pods that workloads stand for.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use berth_cluster::{Kind, Object, StandIn, Typed};
use berth_model::{Claim, Metadata, Pod};
use serde_json::{Value, json};

use crate::batch::Batch;
use crate::error::Origin;
use crate::template::{from_template, list, owner_reference, pod_template};
use crate::{Error, limits};

pub(crate) static KINDS: [Kind; 6] = [
    kind("Deployment", "deployments.apps"),
    kind("ReplicaSet", "replicasets.apps"),
    kind("ReplicationController", "replicationcontrollers"),
    kind("StatefulSet", "statefulsets.apps"),
    kind("Job", "jobs.batch"),
    kind("CronJob", "cronjobs.batch"),
];

const fn kind(name: &'static str, resource: &'static str) -> Kind {
    Kind {
        resource: Cow::Borrowed(resource),
        version: Cow::Borrowed("v1"),
        name: Cow::Borrowed(name),
        namespaced: true,
    }
}

pub(crate) fn is_workload(object: &Object) -> bool {
    KINDS.iter().any(|kind| kind.resource == object.kind().resource)
}

/// Adds the pods and claims, and returns the workload of each pod by its namespace and name.
pub(crate) fn add_stand_ins(
    batch: &mut Batch,
    all_replicas: bool,
) -> Result<BTreeMap<(String, String), StandIn>, Error> {
    let mut stand_ins = BTreeMap::new();
    for position in without_pods(batch) {
        let (object, origin) = &batch.objects[position];
        let workload = Workload::new(object, origin);
        let names = match workload.replicas() {
            Ok(replicas) if workload.kind.name == "StatefulSet" => workload.add_ordinals(replicas, batch)?,
            // Replicas are alike, so one can stand for all.
            Ok(replicas) => workload.add_replicas(if all_replicas { replicas } else { 1 }, batch)?,
            Err(reason) => {
                if !workload.metadata.is_from_server() {
                    workload.warn(batch, format!("stands for no pod, since {reason}"));
                }
                continue;
            }
        };
        // A Job's pods may take turns, and a StatefulSet has a pod for each replica.
        let stands_for_all = !all_replicas && !["StatefulSet", "Job", "CronJob"].contains(&&*workload.kind.name);
        let replicas =
            workload.replicas().ok().filter(|_| stands_for_all).map_or(1, |all| all.min(limits::REPLICAS) as usize);
        let recreates = workload.value["spec"]["strategy"]["type"] == "Recreate";
        for name in names {
            let stand_in = StandIn { workload: workload.label.clone(), replicas, recreates };
            stand_ins.insert((workload.metadata.namespace.clone(), name), stand_in);
        }
    }
    Ok(stand_ins)
}

/// The positions of the workloads that nothing else in the input speaks for.
fn without_pods(batch: &mut Batch) -> Vec<usize> {
    let workloads = batch.objects.iter().enumerate().filter(|(_, (object, _))| is_workload(object));
    let workloads: Vec<_> = workloads.collect();
    if workloads.is_empty() {
        return Vec::new();
    }
    let pods = || batch.all::<Pod>().map(|pod| &pod.metadata);
    let with_pods: HashSet<_> = pods().flat_map(controllers).collect();
    let dumped: HashSet<_> = pods().filter(|pod| pod.is_from_server()).map(|pod| &pod.namespace).collect();
    let (mut positions, mut passed_over) = (Vec::new(), Vec::new());
    for (position, (object, origin)) in workloads {
        let metadata @ Metadata { namespace, name, .. } = object.metadata();
        let owner_is_here = controllers(metadata).any(|(owner, _, name)| {
            KINDS.iter().any(|kind| kind.name == owner && batch.find(kind, namespace, name).is_some())
        });
        // Where a server's pods were dumped too, one of its workloads that has none really has none.
        if owner_is_here || metadata.is_from_server() && dumped.contains(namespace) {
            tracing::debug!(workload = ?object.to_string(), "its owner or its namespace's pods are in the input");
        } else if with_pods.contains(&(&*object.kind().name, namespace.as_str(), name.as_str())) {
            passed_over.push(origin.describe(object, "its own pods are in the input, so its template is not used"));
        } else {
            positions.push(position);
        }
    }
    for text in passed_over {
        batch.warnings.add("workload with pods".into(), || text);
    }
    positions
}

/// The kind, namespace and name of each.
fn controllers(object: &Metadata) -> impl Iterator<Item = (&str, &str, &str)> {
    object.controllers().map(|(kind, name)| (kind, &*object.namespace, name))
}

struct Workload {
    kind: Kind,
    metadata: Metadata,
    value: Value,
    label: String,
    owner_reference: Value,
    origin: Origin,
}

impl Workload {
    fn new(object: &Object, origin: &Origin) -> Self {
        Self {
            kind: object.kind().clone(),
            metadata: object.metadata().clone(),
            value: object.to_value(),
            label: object.to_string(),
            owner_reference: owner_reference(object),
            origin: origin.clone(),
        }
    }

    /// How many pods its controller would make, or why it would make none.
    fn replicas(&self) -> Result<i64, &'static str> {
        let spec = &self.value["spec"];
        let has_ended = |condition: &Value| {
            condition["status"] == "True" && (condition["type"] == "Complete" || condition["type"] == "Failed")
        };
        let job_pods = spec["parallelism"].as_i64().unwrap_or(1).min(spec["completions"].as_i64().unwrap_or(i64::MAX));
        match spec["replicas"].as_i64().unwrap_or(job_pods) {
            _ if pod_template(&self.kind, &self.value).1.is_null() => Err("it has no pod template"),
            _ if self.metadata.is_being_deleted() => Err("it is being deleted"),
            _ if spec["suspend"] == true => Err("it is suspended"),
            _ if list(&self.value["status"]["conditions"]).iter().any(has_ended) => Err("it has finished"),
            ..=0 => Err("it is scaled to 0"),
            replicas => Ok(replicas),
        }
    }

    /// A single pod takes the workload's name. Scaling renames none.
    fn add_replicas(&self, replicas: i64, batch: &mut Batch) -> Result<Vec<String>, Error> {
        let Metadata { namespace, name, .. } = &self.metadata;
        let is_own = |pod: &Object| pod.metadata().is_controlled_by(&self.kind.name, &self.metadata);
        let mut names = Vec::new();
        for replica in 0..self.bounded(replicas, batch) {
            let numbered = format!("{name}-{replica}");
            let exists = |name: &str| batch.find(Pod::KIND, namespace, name).is_some_and(is_own);
            let is_plain = replica == 0 && (exists(name) || replicas == 1 && !exists(&numbered));
            let mut name = if is_plain { name.clone() } else { numbered };
            while batch.find(Pod::KIND, namespace, &name).is_some_and(|pod| !is_own(pod)) {
                name = format!("{name}-{}", self.kind.name.to_lowercase());
            }
            batch.generate(Pod::KIND, &self.pod(&name), &self.label, &self.origin)?;
            names.push(name);
        }
        Ok(names)
    }

    fn bounded(&self, replicas: i64, batch: &mut Batch) -> i64 {
        if replicas > limits::REPLICAS {
            self.warn(batch, format!("only its first {} replicas are used", limits::REPLICAS));
        }
        replicas.min(limits::REPLICAS)
    }

    /// A StatefulSet's pods differ in their claims, so each one counts.
    fn add_ordinals(&self, replicas: i64, batch: &mut Batch) -> Result<Vec<String>, Error> {
        let (spec, namespace) = (&self.value["spec"], &self.metadata.namespace);
        let start = spec["ordinals"]["start"].as_i64().unwrap_or(0).max(0);
        let names =
            (start..start + self.bounded(replicas, batch)).map(|ordinal| format!("{}-{ordinal}", self.metadata.name));
        let names: Vec<_> = names.filter(|name| batch.find(Pod::KIND, namespace, name).is_none()).collect();
        for name in &names {
            let (mut pod, mut volumes, mut replaced) = (self.pod(name), Vec::new(), HashSet::new());
            for template in list(&spec["volumeClaimTemplates"]) {
                let volume = template["metadata"]["name"].as_str().unwrap_or("");
                let claim_name = format!("{volume}-{name}");
                let claim = from_template(Claim::KIND, template, namespace, &claim_name);
                batch.generate(Claim::KIND, &claim, &self.label, &self.origin)?;
                volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim_name}}));
                replaced.insert(volume);
            }
            let is_kept = |volume: &&Value| !volume["name"].as_str().is_some_and(|name| replaced.contains(name));
            volumes.extend(list(&pod["spec"]["volumes"]).iter().filter(is_kept).cloned());
            pod["spec"]["volumes"] = volumes.into();
            batch.generate(Pod::KIND, &pod, &self.label, &self.origin)?;
        }
        Ok(names)
    }

    fn pod(&self, name: &str) -> Value {
        let mut pod = from_template(Pod::KIND, pod_template(&self.kind, &self.value).1, &self.metadata.namespace, name);
        pod["metadata"]["ownerReferences"] = json!([self.owner_reference]);
        pod
    }

    fn warn(&self, batch: &mut Batch, cause: String) {
        batch.warnings.add(cause.clone(), || self.origin.describe(&self.label, cause));
    }
}
