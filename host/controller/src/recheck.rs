//! Asks the API server, just before a pin or a release, whether the cache is right about what makes it safe.
//! A write's precondition covers only the object that is written.

use berth_cluster::{Cluster, Typed};
use berth_live::{Api, Error};
use berth_model::{Claim, Event, Labels, Node, Pod, Volume};
use berth_repair::{MAX_NAME, Recheck, Subject, helper_claim_names};

use crate::fresh::{Field, lists, read};

/// What the safety of a pin or a release rests on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Preconditions {
    pub(crate) recheck: Recheck,
    namespace: String,
    name: String,
    /// Kubernetes reclaims a volume that is reserved for a claim that is gone, which may delete its data.
    uid: String,
    version: String,
    node_name: String,
    /// The unfinished pods on that node that use the claim: their UIDs, and whether they are being deleted.
    pods: Vec<(String, bool)>,
    /// `None` for a pin, which takes volumes and nodes from the cache as the scheduler does.
    provisioning: Option<Provisioning>,
}

#[derive(Clone, Debug, PartialEq)]
struct Provisioning {
    /// The node's UID and labels.
    node: Option<(String, Labels)>,
    /// The provisioning Events' names and resourceVersions.
    events: Vec<(String, String)>,
    has_volume: bool,
}

impl Preconditions {
    /// `None` if the claim is gone, or there is nothing to confirm.
    pub(crate) fn of(cluster: &Cluster, subject: &Subject, recheck: &Recheck) -> Option<Self> {
        let (Recheck::Pin(node_name) | Recheck::Release(node_name)) = recheck else { return None };
        let Subject::Claim { namespace, name } = subject else { return None };
        let claim: &Claim = cluster.get(namespace, name)?;
        let pods =
            cluster.placed_pods_using(claim).filter(|pod| pod.spec.node_name == *node_name).map(|pod| &pod.metadata);
        Some(Self {
            recheck: recheck.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
            uid: claim.metadata.uid.clone(),
            version: claim.metadata.resource_version.clone(),
            node_name: node_name.into(),
            pods: pods.map(|pod| (pod.uid.clone(), pod.is_being_deleted())).collect(),
            provisioning: matches!(recheck, Recheck::Release(_)).then(|| Provisioning::of(cluster, claim, node_name)),
        })
    }

    /// Whether what [`read_fresh`] found is the same, and for a release has no helper claim.
    pub(crate) fn hold_in(&self, fresh: &Cluster) -> bool {
        let has_helper = helper_claim_names(&self.uid).iter().any(|name| fresh.claims_named(name).next().is_some());
        let found = Self::of(fresh, &Subject::claim(&self.namespace, &self.name), &self.recheck);
        found.as_ref() == Some(self) && !(self.provisioning.is_some() && has_helper)
    }
}

/// Reads all that these rest on, with consistent lists. The slowest go first, and Events, which change soonest, last.
pub(crate) async fn read_fresh(api: &Api, all: Vec<&Preconditions>) -> Result<Cluster, Error> {
    let releases = || all.iter().filter(|each| each.provisioning.is_some());
    let helpers = releases().flat_map(|each| helper_claim_names(&each.uid));
    let mut slowest = lists(Volume::KIND, Field::ClaimRef, releases().map(|each| ("", each.name.clone())));
    slowest.extend(lists(Claim::KIND, Field::Name, helpers.map(|name| ("", name))));

    let on_nodes = || all.iter().filter(|each| could_be_a_name(&each.node_name));
    let nodes = on_nodes().filter(|each| each.provisioning.is_some()).map(|each| ("", each.node_name.clone()));
    let mut others =
        lists(Pod::KIND, Field::NodeName, on_nodes().map(|each| (&*each.namespace, each.node_name.clone())));
    others.extend(lists(Node::KIND, Field::Name, nodes));
    others.extend(lists(Claim::KIND, Field::Name, all.iter().map(|each| (&*each.namespace, each.name.clone()))));

    let events =
        lists(Event::KIND, Field::InvolvedObject, releases().map(|each| (&*each.namespace, each.name.clone())));
    let mut fresh = Cluster::new(&[]);
    for stage in [slowest, others, events] {
        read(api, stage, &mut fresh).await?;
    }
    Ok(fresh)
}

impl Provisioning {
    fn of(cluster: &Cluster, claim: &Claim, node_name: &str) -> Self {
        let node = cluster.get::<Node>("", node_name).map(|node| &node.metadata);
        let events = cluster.events_about(&Claim::KIND.name, &claim.metadata);
        let events = events.filter(|event| event.is_about_provisioning()).map(|event| &event.metadata);
        Self {
            node: node.map(|node| (node.uid.clone(), node.labels.clone())),
            events: events.map(|event| (event.name.clone(), event.resource_version.clone())).collect(),
            has_volume: cluster.volumes_reserved_for(claim).next().is_some(),
        }
    }
}

/// A request for anything else may be refused, and no node has such a name.
fn could_be_a_name(text: &str) -> bool {
    text.len() <= MAX_NAME && !text.contains(['/', '%']) && !matches!(text, "" | "." | "..")
}
