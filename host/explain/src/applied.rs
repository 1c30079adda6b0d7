//! The cluster as it would be once manifests are applied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use berth_cluster::{Kind, Object, Typed};
use berth_model::annotations::{BIND_COMPLETED, BOUND_BY_CONTROLLER};
use berth_model::{
    Claim, NodeSelector, NodeSelectorTerm, Pod, Snapshot, SnapshotContent, StorageClass, Volume, qualified_name,
};
use berth_repair::Diagnoser;
use serde_json::{Value, json};

use crate::{Input, replaced};

/// Applying one of these again changes neither its data nor its status.
const LASTING: [&Kind; 4] = [Claim::KIND, Volume::KIND, Snapshot::KIND, SnapshotContent::KIND];

/// The objects that `--with` names.
pub struct Added(HashSet<String>);

impl Added {
    pub fn has(&self, object: &Object) -> bool {
        self.0.contains(&object.to_string())
    }
}

/// What each claim that [`bind_manifests`] has bound would get, by its qualified name.
pub type Bound = HashMap<String, String>;

pub fn apply(input: &mut Input, objects: Vec<Object>, warn: impl Fn(&str)) -> Added {
    let (added, cluster) = (Added(objects.iter().map(Object::to_string).collect()), Arc::make_mut(&mut input.cluster));
    for object in objects {
        let (kind, metadata) = (object.kind(), object.metadata());
        if LASTING.contains(&kind) && cluster.object(&kind.resource, &metadata.namespace, &metadata.name).is_some() {
            let hint = if kind == Claim::KIND { "; --replace judges it as if you deleted it first" } else { "" };
            warn(&format!("{object} exists already, and applying would not replace it{hint}"));
        } else {
            if let Some(pod) = object.as_typed::<Pod>() {
                let recreates = input
                    .stand_ins
                    .get(&(metadata.namespace.clone(), metadata.name.clone()))
                    .is_some_and(|it| it.recreates);
                let earlier = if recreates { replaced::earlier_pods(cluster, pod) } else { Vec::new() };
                for name in Vec::from_iter(earlier.into_iter().chain([pod]).map(|pod| pod.metadata.name.clone())) {
                    replaced::remove_pod(cluster, &metadata.namespace, &name);
                }
            }
            cluster.insert(object);
        }
    }
    added
}

/// Binds the manifests' claims that need no pod for it. One that states that it is Pending is left so.
pub fn bind_manifests(input: &mut Input) -> Result<Bound> {
    let is_open = |claim: &&Claim| {
        let Claim { metadata, status, .. } = claim;
        !(metadata.is_from_server() || metadata.is_being_deleted() || claim.is_bound() || status.phase == "Pending")
    };
    let mut claims: Vec<Claim> = input.cluster.all().filter(is_open).cloned().collect();
    // A named volume is nobody else's to take, and a copy needs its source bound.
    claims.sort_by_key(|claim| (claim.spec.volume_name.is_empty(), claim.data_source().is_some()));
    let mut bound = Bound::new();
    for claim in claims {
        let Some((mut volume, what)) = volume_for(input, &claim) else { continue };
        let (namespace, name) = (&claim.metadata.namespace, &claim.metadata.name);
        let Some(object) = input.cluster.object(&Claim::KIND.resource, namespace, name) else { continue };
        let by_controller = input.cluster.binds_without_source(&claim).map(|_| "yes");
        // A volume that is made for a claim is named after its UID.
        let is_new = volume["metadata"]["name"] == new_volume_name(&claim);
        let uid = if is_new { new_volume_name(&claim) } else { claim.metadata.uid.clone() };
        let patch = json!({
            "metadata": {"uid": uid, "annotations": {BIND_COMPLETED: "yes", BOUND_BY_CONTROLLER: by_controller}},
            "spec": {"volumeName": volume["metadata"]["name"]},
            "status": {"phase": "Bound"},
        });
        let object = object.edited(|value| json_patch::merge(value, &patch))?;
        let taken = json!({
            "metadata": {"annotations": {BOUND_BY_CONTROLLER: by_controller}},
            "spec": {"claimRef": {"namespace": namespace, "name": name}},
            "status": {"phase": "Bound"},
        });
        json_patch::merge(&mut volume, &taken);
        let cluster = Arc::make_mut(&mut input.cluster);
        cluster.insert(object);
        cluster.insert(Object::parse(Volume::KIND, volume.to_string())?);
        bound.insert(qualified_name(namespace, name), what);
    }
    Ok(bound)
}

/// The volume as JSON, and in words.
fn volume_for(input: &Input, claim: &Claim) -> Option<(Value, String)> {
    let Input { cluster, guest, time, .. } = input;
    let class = cluster.class_of(claim);
    let is_known = [Volume::KIND, StorageClass::KIND].iter().all(|kind| cluster.check_readable(&kind.resource).is_ok());
    if !is_known || class.is_some_and(|class| claim.waits_for_consumer(class)) {
        return None;
    }
    let diagnoser = Diagnoser { cluster, guest: &**guest, follows_sources: true, running: None, now: *time };
    matches!(diagnoser.diagnose(claim), Ok(None)).then_some(())?;
    let name = match claim.spec.volume_name.as_str() {
        "" => cluster.existing_volume(claim).map(|volume| volume.metadata.name.as_str()),
        name => Some(name),
    };
    if let Some(name) = name {
        return Some((cluster.object(&Volume::KIND.resource, "", name)?.to_value(), format!("the volume {name}")));
    }
    // Its provisioner would choose a node blindly.
    let class = class.filter(|_| claim.data_source().is_none() || !diagnoser.is_tied_to_a_place(claim))?;
    let name = new_volume_name(claim);
    let terms = class.allowed_topologies.iter().map(|term| NodeSelectorTerm {
        match_expressions: term.match_label_expressions.clone(),
        ..NodeSelectorTerm::default()
    });
    let required =
        Some(NodeSelector { node_selector_terms: terms.collect() }).filter(|_| !class.allowed_topologies.is_empty());
    let spec = json!({
        "storageClassName": class.metadata.name,
        "accessModes": claim.spec.access_modes,
        "csi": (!class.provisioner.contains('/')).then(|| json!({"driver": class.provisioner, "volumeHandle": name})),
        "nodeAffinity": {"required": required},
    });
    let what = format!(
        "a new volume of class {}, which may limit the pod to the place that its driver chooses",
        class.metadata.name
    );
    let metadata = json!({"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": class.provisioner}});
    Some((json!({"metadata": metadata, "spec": spec}), what))
}

fn new_volume_name(claim: &Claim) -> String {
    format!("new-{}.{}", claim.metadata.name, claim.metadata.namespace)
}
