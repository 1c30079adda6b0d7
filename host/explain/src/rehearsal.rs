//! Places pods one after another on a copy of the cluster, so that each takes what the next may need.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use berth_cluster::{Cluster, Object, Typed};
use berth_core::{Attempt, Guest};
use berth_model::{Claim, Node, Pod, Quantity, StorageCapacity, Volume, is_read_write_once};
use berth_scheduling::{Binding, Evaluator, Usage};
use serde_json::{Value, json};

use crate::flaws;

pub struct Rehearsal<'a> {
    pub cluster: Arc<Cluster>,
    pub usage: Usage,
    pub guest: Option<&'a dyn Guest>,
    /// The claims that have taken their storage.
    pub made: HashSet<String>,
    /// The node to which each ReadWriteOnce claim's volume would be attached.
    pub attached: HashMap<String, String>,
}

/// Why a pod has no node.
#[derive(Clone)]
pub struct Refusal {
    pub message: String,
    /// `None` if the scheduler itself finds no node.
    pub advice: Option<String>,
}

pub const OWN_CLAIMS: &str =
    "Give each replica a claim of its own, as a StatefulSet does, or use a ReadWriteMany volume.";

/// The pod's claims that another replica could mount only on the same node.
pub fn attached_claims<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Claim> {
    cluster.claims_of(pod).filter(|claim| {
        is_read_write_once(&claim.spec.access_modes)
            && cluster.needs_attachment(claim)
            && !claim.metadata.is_controlled_by("Pod", &pod.metadata)
    })
}

impl Rehearsal<'_> {
    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::with_usage(&self.cluster, self.guest, Some(&self.usage))
    }

    /// Gives the pod the best node on which it can start, and counts it there under `name`.
    pub fn place(&mut self, object: &Object, pod: &Pod, name: &str) -> Result<Result<String, Refusal>> {
        let (node, bindings) = match self.choose(object, pod)? {
            Ok(choice) => choice,
            Err(refusal) => return Ok(Err(refusal)),
        };
        for binding in &bindings {
            self.take_storage(pod, binding, &node)?;
        }
        self.attached
            .extend(attached_claims(&self.cluster, pod).map(|claim| (claim.metadata.name.clone(), node.clone())));
        let mut counted = pod.clone();
        counted.metadata.name = name.into();
        self.usage.count(&counted, &node);
        Ok(Ok(node))
    }

    fn choose(&self, object: &Object, pod: &Pod) -> Result<Result<(String, Vec<Binding>), Refusal>> {
        let evaluator = self.evaluator();
        let mut cycle = evaluator.evaluate(object)?;
        cycle.nodes.sort_by_key(|node| Reverse(node.score));
        let mut nodes = Vec::from_iter(cycle.feasible().filter_map(|name| self.cluster.get::<Node>("", name)));
        let copies = Vec::from_iter(cycle.attempt.iter().flat_map(Attempt::copies));
        let mut refusal = Refusal { message: cycle.message.clone(), advice: None };
        for (flaw, flawed) in evaluator.needs(pod, &copies).unmet_on(&nodes) {
            let (first, flawed) =
                (&flawed[0].metadata.name, HashSet::<_>::from_iter(flawed.iter().map(|it| &it.metadata.name)));
            let message = format!("the scheduler accepts {first}, but {flaw}");
            refusal = Refusal { message, advice: Some(flaws::advice(&self.cluster, pod, &flaw, first)) };
            nodes.retain(|node| !flawed.contains(&node.metadata.name));
        }
        for (claim, holder) in pod.claims().filter_map(|mounted| self.attached.get_key_value(&mounted.name)) {
            if !nodes.is_empty() {
                let message = format!(
                    "they share the ReadWriteOnce claim {claim}, and its node {holder} can take no more \
                         replicas"
                );
                refusal = Refusal { message, advice: Some(OWN_CLAIMS.into()) };
            }
            nodes.retain(|node| node.metadata.name == *holder);
        }
        Ok(nodes
            .first()
            .map(|node| (node.metadata.name.clone(), evaluator.bindings(pod, &copies, node)))
            .ok_or(refusal))
    }

    /// Takes from the cluster the Available volume or the capacity that a claim gets.
    fn take_storage(&mut self, pod: &Pod, Binding { claim: name, volume }: &Binding, node: &str) -> Result<()> {
        let (cluster, namespace) = (&self.cluster, &pod.metadata.namespace);
        // Each replica has its own ephemeral claim, though one claim stands for them all.
        let is_own = pod.claims().any(|mounted| mounted.ephemeral && mounted.name == *name);
        let taken = || -> Option<(&Arc<Object>, Value)> {
            if let Some(volume) = volume {
                let claim_ref = json!({"namespace": namespace, "name": if is_own { "" } else { name }});
                return Some((
                    cluster.object(&Volume::KIND.resource, "", volume)?,
                    json!({"spec": {"claimRef": claim_ref}}),
                ));
            }
            let (claim, node) = (cluster.get::<Claim>(namespace, name)?, cluster.get::<Node>("", node)?);
            let pools = cluster.pools_at(claim.class_name(), node);
            let StorageCapacity { metadata, capacity, maximum_volume_size, .. } =
                pools.max_by_key(|pool| pool.capacity)?;
            let bytes = (*capacity)?.units().saturating_sub(claim.requested_size().units()).max(0);
            let rest = Quantity::from_millis(i128::from(bytes) * 1000);
            let patch = json!({"capacity": rest, "maximumVolumeSize": maximum_volume_size.map(|size| size.min(rest))});
            Some((cluster.object(&StorageCapacity::KIND.resource, &metadata.namespace, &metadata.name)?, patch))
        };
        if let Some((object, patch)) = taken().filter(|_| self.made.insert(name.clone()) || is_own) {
            let edited = object.edited(|value| json_patch::merge(value, &patch))?;
            Arc::make_mut(&mut self.cluster).insert(edited);
        }
        Ok(())
    }
}
