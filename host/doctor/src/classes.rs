//! What Berth would do for a clone and a restore in each StorageClass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_cluster::Cluster;
use berth_core::{Basis, CallError, Effect, Guest, Question};
use berth_model::{BindingMode, CsiNode, Node, StorageClass, Volume};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassReport {
    pub name: String,
    pub driver: String,
    pub binding_mode: BindingMode,
    /// The keys of the node labels that say where a volume is. `None` if nothing in the input tells.
    pub topology_keys: Option<Vec<String>>,
    pub clone: CopyReport,
    pub restore: CopyReport,
    /// Why Berth changes nothing about where the class's copies go, if that is so.
    pub no_gain: Option<&'static str>,
    pub nodes_without_driver: Vec<String>,
    /// The volumes that Kubernetes could bind a copy to, in place of filling it from its source.
    pub available_volumes: Vec<String>,
}

#[derive(Serialize)]
pub struct CopyReport {
    pub mode: &'static str,
    pub basis: Basis,
    /// The guest's words on why.
    pub rule: String,
}

impl ClassReport {
    pub fn is_guessed(&self) -> bool {
        [&self.clone, &self.restore].iter().any(|copy| copy.basis == Basis::Guess)
    }
}

pub(crate) fn all(cluster: &Arc<Cluster>, guest: &dyn Guest) -> Result<Vec<ClassReport>, CallError> {
    let keys = topology_keys(cluster);
    cluster
        .all()
        .map(|class: &StorageClass| report(cluster, guest, class, keys.get(class.provisioner.as_str())))
        .collect()
}

/// By driver: the keys that it has registered on nodes, or has put on its volumes.
fn topology_keys(cluster: &Cluster) -> BTreeMap<&str, BTreeSet<&String>> {
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for driver in cluster.all().flat_map(|node: &CsiNode| &node.spec.drivers) {
        keys.entry(driver.name.as_str()).or_default().extend(driver.topology_keys.iter().flatten());
    }
    for Volume { spec, .. } in cluster.all() {
        let Some(csi) = &spec.csi else { continue };
        let terms = spec.node_affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
        keys.entry(csi.driver.as_str())
            .or_default()
            .extend(terms.flat_map(|term| &term.match_expressions).map(|wanted| &wanted.key));
    }
    keys
}

fn report(
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    class: &StorageClass,
    keys: Option<&BTreeSet<&String>>,
) -> Result<ClassReport, CallError> {
    let (name, driver) = (&class.metadata.name, &class.provisioner);
    let topology_keys = keys.map(|keys| Vec::from_iter(keys.iter().map(|key| (*key).clone())));
    // No CSI driver's name has a slash, and Kubernetes passes its own provisioners' work to one.
    let makes_copies = class.can_provision() && (!driver.contains('/') || driver.starts_with("kubernetes.io/"));
    let obstacle = match &topology_keys {
        _ if !class.can_provision() => Some("the class has no provisioner, so it makes no copies"),
        _ if !makes_copies => {
            Some("its provisioner is no CSI driver, and would probably make an empty volume in place of a copy")
        }
        Some(keys) if keys.is_empty() => Some("its volumes can be reached from every node"),
        _ => None,
    };
    let ask = |is_clone| {
        let question = Question::Class { name, is_clone, topology_keys: topology_keys.as_deref().unwrap_or_default() };
        Ok::<_, CallError>(match (guest.locate(question, cluster.clone())?.findings.into_iter().next(), obstacle) {
            // A driver without topology may still keep a record of its own of where the data is.
            (Some(found), _) if obstacle.is_none() || makes_copies && found.basis != Basis::Guess => {
                let mode = match found.effect {
                    Effect::Required(_) => "required",
                    Effect::Preferred(..) => "preferred",
                    _ => "ignored",
                };
                CopyReport { mode, basis: found.basis, rule: found.evidence.rule }
            }
            (_, why) => CopyReport {
                mode: "ignored",
                basis: Basis::Known,
                rule: why.unwrap_or("the guest has no rule for copies").into(),
            },
        })
    };
    let (clone, restore) = (ask(true)?, ask(false)?);
    let is_ignored = [&clone, &restore].iter().all(|copy| copy.mode == "ignored");
    let has_driver =
        |node: &&Node| cluster.get::<CsiNode>("", &node.metadata.name).is_some_and(|it| it.has_driver(driver));
    let is_known_csi = makes_copies && !driver.contains('/') && cluster.all::<CsiNode>().next().is_some();
    let available = cluster.unclaimed_volumes(name).filter(|volume| makes_copies && volume.status.phase == "Available");
    Ok(ClassReport {
        name: name.clone(),
        driver: driver.clone(),
        binding_mode: class.volume_binding_mode,
        no_gain: obstacle.or(Some("its copies can be made anywhere")).filter(|_| is_ignored),
        nodes_without_driver: cluster
            .all()
            .filter(|node| is_known_csi && !has_driver(node))
            .map(|node| node.metadata.name.clone())
            .collect(),
        available_volumes: available.map(|volume| volume.metadata.name.clone()).collect(),
        topology_keys,
        clone,
        restore,
    })
}
