//! Asks the API server, just before a release, whether the cache is right about all that makes it safe.

use berth_cluster::{Cluster, Kind, Typed};
use berth_live::{Api, Error, Scope};
use berth_model::{Claim, Event, Labels, Node, Pod, Volume};
use berth_repair::{helper_claim_names, is_provisioning_event};

use crate::trim::trim;

/// What the safety of a release rests on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Premises {
    namespace: String,
    name: String,
    uid: String,
    version: String,
    node_name: String,
    /// Its UID and labels.
    node: Option<(String, Labels)>,
    /// Their names and resourceVersions.
    events: Vec<(String, String)>,
    is_used_on_node: bool,
    has_volume: bool,
}

impl Premises {
    /// Absent if the claim is gone or has no node.
    pub(crate) fn of(cluster: &Cluster, namespace: &str, name: &str) -> Option<Self> {
        let claim: &Claim = cluster.get(namespace, name)?;
        let node_name = claim.selected_node()?;
        let node = cluster.get::<Node>("", node_name).map(|node| &node.metadata);
        let events =
            cluster.events_about(&Claim::KIND.name, &claim.metadata).filter(|event| is_provisioning_event(event));
        let is_on_node = |pod: &Pod| !node_name.is_empty() && pod.spec.node_name == node_name && !pod.is_finished();
        Some(Self {
            namespace: namespace.into(),
            name: name.into(),
            uid: claim.metadata.uid.clone(),
            version: claim.metadata.resource_version.clone(),
            node_name: node_name.into(),
            node: node.map(|node| (node.uid.clone(), node.labels.clone())),
            events: events
                .map(|event| (event.metadata.name.clone(), event.metadata.resource_version.clone()))
                .collect(),
            is_used_on_node: cluster.pods_using(claim).any(is_on_node),
            has_volume: cluster.volumes_reserved_for(claim).next().is_some(),
        })
    }

    /// Whether consistent reads show the same, and no helper claim.
    pub(crate) async fn hold(&self, api: &Api) -> Result<bool, Error> {
        let Self { namespace, name, uid, node_name, .. } = self;
        let mut fresh = Fresh { api, cluster: Cluster::new(&[]) };
        // No field selector finds a volume by its claim, so this is the slow read and goes first.
        fresh.read(Volume::KIND, "", String::new(), name).await?;
        for helper in helper_claim_names(uid) {
            fresh.read(Claim::KIND, "", selector("metadata.name", &helper), "").await?;
        }
        if fresh.cluster.all::<Claim>().next().is_some() {
            return Ok(false);
        }
        if !node_name.is_empty() {
            fresh.read(Pod::KIND, namespace, selector("spec.nodeName", node_name), "").await?;
        }
        // The API server refuses to look for what cannot be a name, and no node has such a one.
        if !node_name.contains(['/', '%']) && !matches!(node_name.as_str(), "" | "." | "..") {
            fresh.read(Node::KIND, "", selector("metadata.name", node_name), "").await?;
        }
        fresh.read(Claim::KIND, namespace, selector("metadata.name", name), "").await?;
        fresh.read(Event::KIND, namespace, selector("involvedObject.name", name), "").await?;
        Ok(Self::of(&fresh.cluster, namespace, name).as_ref() == Some(self))
    }
}

struct Fresh<'a> {
    api: &'a Api,
    cluster: Cluster,
}

impl Fresh<'_> {
    /// Decodes only the objects whose JSON holds `text`.
    async fn read(&mut self, kind: &Kind, namespace: &str, fields: String, text: &str) -> Result<(), Error> {
        let scope = Scope { kind: kind.clone(), namespace: namespace.into(), fields };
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

fn selector(field: &str, value: &str) -> String {
    format!("{field}={}", value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
