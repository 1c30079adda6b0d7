//! Asks the API server, just before a pin or a release, whether the cache is right about what makes it safe.
//! A write's precondition covers only the object that is written.

use berth_cache::trim;
use berth_cluster::{Cluster, Kind, Typed};
use berth_live::{Api, Error, Scope};
use berth_model::{Claim, Event, Labels, Node, Pod, Volume};
use berth_repair::{MAX_NAME, Repair, Subject, helper_claim_names, is_provisioning_event};

/// What the safety of a pin or a release rests on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Preconditions {
    pub(crate) repair: Repair,
    namespace: String,
    name: String,
    /// Kubernetes reclaims a volume that is reserved for a claim that is gone, which may delete its data.
    uid: String,
    version: String,
    node_name: String,
    /// The unfinished pods on that node that use the claim: their UIDs, and whether they are being deleted.
    pods: Vec<(String, bool)>,
    /// Absent for a pin, which takes volumes and nodes from the cache as the scheduler does.
    provisioning: Option<Provisioning>,
}

#[derive(Clone, Debug, PartialEq)]
struct Provisioning {
    /// Its UID and labels.
    node: Option<(String, Labels)>,
    /// Their names and resourceVersions.
    events: Vec<(String, String)>,
    has_volume: bool,
}

impl Preconditions {
    /// Absent if the claim is gone.
    pub(crate) fn of(cluster: &Cluster, subject: &Subject, repair: Repair, node_name: &str) -> Option<Self> {
        let Subject::Claim { namespace, name } = subject else { return None };
        let claim: &Claim = cluster.get(namespace, name)?;
        let is_on_node = |pod: &&Pod| !node_name.is_empty() && pod.spec.node_name == node_name && !pod.is_finished();
        let pods = cluster.pods_using(claim).filter(is_on_node).map(|pod| &pod.metadata);
        Some(Self {
            repair,
            namespace: namespace.clone(),
            name: name.clone(),
            uid: claim.metadata.uid.clone(),
            version: claim.metadata.resource_version.clone(),
            node_name: node_name.into(),
            pods: pods.map(|pod| (pod.uid.clone(), pod.is_being_deleted())).collect(),
            provisioning: (repair != Repair::Pin).then(|| Provisioning::of(cluster, claim, node_name)),
        })
    }

    /// Whether consistent reads show the same, and for a release no helper claim.
    pub(crate) async fn hold(&self, api: &Api) -> Result<bool, Error> {
        let Self { repair, namespace, name, uid, node_name, .. } = self;
        let is_release = self.provisioning.is_some();
        let mut fresh = Fresh { api, cluster: Cluster::new(&[]) };
        if is_release {
            // No field selector finds a volume by its claim, so this is the slow read and goes first.
            fresh.read(Volume::KIND, "", String::new(), name).await?;
            for helper in helper_claim_names(uid) {
                fresh.read(Claim::KIND, "", selector("metadata.name", &helper), "").await?;
            }
            if fresh.cluster.all::<Claim>().next().is_some() {
                return Ok(false);
            }
        }
        if could_be_a_name(node_name) {
            fresh.read(Pod::KIND, namespace, selector("spec.nodeName", node_name), "").await?;
            if is_release {
                fresh.read(Node::KIND, "", selector("metadata.name", node_name), "").await?;
            }
        }
        fresh.read(Claim::KIND, namespace, selector("metadata.name", name), "").await?;
        if is_release {
            fresh.read(Event::KIND, namespace, selector("involvedObject.name", name), "").await?;
        }
        Ok(Self::of(&fresh.cluster, &Subject::claim(namespace, name), *repair, node_name).as_ref() == Some(self))
    }
}

impl Provisioning {
    fn of(cluster: &Cluster, claim: &Claim, node_name: &str) -> Self {
        let node = cluster.get::<Node>("", node_name).map(|node| &node.metadata);
        let events = cluster.events_about(&Claim::KIND.name, &claim.metadata);
        let events = events.filter(|event| is_provisioning_event(event)).map(|event| &event.metadata);
        Self {
            node: node.map(|node| (node.uid.clone(), node.labels.clone())),
            events: events.map(|event| (event.name.clone(), event.resource_version.clone())).collect(),
            has_volume: cluster.volumes_reserved_for(claim).next().is_some(),
        }
    }
}

struct Fresh<'a> {
    api: &'a Api,
    cluster: Cluster,
}

impl Fresh<'_> {
    /// Decodes only the objects whose JSON holds `text`.
    async fn read(&mut self, kind: &Kind, namespace: &str, fields: String, text: &str) -> Result<(), Error> {
        let scope = Scope { namespace: namespace.into(), fields, ..Scope::all(kind) };
        let Some(mut listing) = self.api.list(&scope).await? else { return Ok(()) };
        let mut found = Vec::new();
        while listing.next_page(|json| found.extend(json.contains(text).then(|| trim(kind, false, json)))).await? {
            for trimmed in found.drain(..) {
                trimmed?.object.map(|object| self.cluster.insert(object));
            }
        }
        Ok(())
    }
}

/// A request for anything else may be refused, and no node has such a name.
fn could_be_a_name(text: &str) -> bool {
    text.len() <= MAX_NAME && !text.contains(['/', '%']) && !matches!(text, "" | "." | "..")
}

fn selector(field: &str, value: &str) -> String {
    format!("{field}={}", value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
