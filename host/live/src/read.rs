//! Reads a whole cluster once.

use std::cell::Cell;
use std::collections::BTreeMap;

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_model::{Node, Pod};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Api, Connection, Error, Installed, Scope, scrubbed};

/// How often a list is begun if it takes so long that the server forgets it.
const MAX_TRIES: usize = 3;

/// Gets the resource that was last read from, and how many objects have been read in all.
pub type Progress<'a> = &'a dyn Fn(&str, usize);

/// The circumstances of a reading, which an answer depends on as much as on the objects.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub read_at: Timestamp,
    /// The namespace that was asked about. Empty for all.
    pub namespace: String,
    /// The namespace of objects that name none.
    #[serde(default)]
    pub home: String,
    /// The resources that could not be read, and why. They are marked so in the cluster.
    pub unreadable: BTreeMap<String, String>,
    /// Of those, the ones that could be read in one namespace, and which.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub read_in: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<Installed>,
}

impl Origin {
    pub(crate) fn mark(&self, cluster: &mut Cluster) {
        for (resource, reason) in &self.unreadable {
            cluster.set_unreadable(resource, Some(reason.clone()));
        }
        for (resource, namespace) in &self.read_in {
            cluster.set_readable_in(resource, namespace);
        }
    }
}

/// Fills `cluster` with the objects of its kinds. It makes only GET requests. What is forbidden in the cluster as a
/// whole is read in `namespace`, or else in the context's.
pub fn read(
    connection: &Connection,
    namespace: Option<&str>,
    cluster: &mut Cluster,
    progress: Progress,
) -> Result<Origin, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
    let origin = runtime.block_on(read_all(connection, namespace, cluster, progress));
    // A name look-up that hangs must not hold up the error.
    runtime.shutdown_background();
    origin
}

async fn read_all(
    connection: &Connection,
    namespace: Option<&str>,
    cluster: &mut Cluster,
    progress: Progress<'_>,
) -> Result<Origin, Error> {
    let api = Api::connect(connection, true).await?;
    let namespace = namespace.unwrap_or(api.default_namespace());
    let (kinds, total) = (cluster.kinds().to_vec(), Cell::new(0));
    let report = |resource: &str, more: usize| {
        total.set(total.get() + more);
        progress(resource, total.get());
    };
    let lists = futures::future::join_all(kinds.iter().map(|kind| read_kind(&api, kind, namespace, &report)));
    let (lists, controller) = futures::join!(lists, Installed::find(&api));

    let (mut unreadable, mut read_in) = (BTreeMap::new(), BTreeMap::new());
    for (kind, (objects, error)) in kinds.iter().zip(lists) {
        match error {
            Some(error) if kind == Pod::KIND && objects.is_none() => return Err(error),
            Some(error) if kind == Node::KIND && error.code() != Some(403) => return Err(error),
            Some(error) => {
                unreadable.insert(kind.resource.to_string(), error.to_string());
                read_in.extend(objects.as_ref().map(|_| (kind.resource.to_string(), namespace.to_owned())));
            }
            None => {}
        }
        objects.into_iter().flatten().for_each(|object| drop(cluster.insert(object)));
    }
    let (namespace, home) = (namespace.into(), namespace.into());
    let origin = Origin { read_at: Timestamp::now(), namespace, home, unreadable, read_in, controller };
    origin.mark(cluster);
    Ok(origin)
}

/// With an error, the objects are those of `namespace` alone.
async fn read_kind(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    report: Progress<'_>,
) -> (Option<Vec<Object>>, Option<Error>) {
    match read_scope(api, &Scope::all(kind), report).await {
        Ok(objects) => (Some(objects), None),
        Err(error) if kind.namespaced && error.code() == Some(403) => {
            let scope = Scope { namespace: namespace.into(), ..Scope::all(kind) };
            (read_scope(api, &scope, report).await.ok(), Some(error))
        }
        Err(error) => (None, Some(error)),
    }
}

async fn read_scope(api: &Api, scope: &Scope, report: Progress<'_>) -> Result<Vec<Object>, Error> {
    for _ in 1..MAX_TRIES {
        match list(api, scope, report).await {
            Err(error) if error.code() == Some(410) => {}
            done => return done,
        }
    }
    list(api, scope, report).await
}

async fn list(api: &Api, scope: &Scope, report: Progress<'_>) -> Result<Vec<Object>, Error> {
    let kind = &scope.kind;
    let (mut objects, mut page) = (Vec::new(), Vec::new());
    let Some(mut listing) = api.list(scope).await? else { return Ok(objects) };
    while listing.next_page(|json| page.push(decode(kind, json))).await? {
        report(&kind.resource, page.len());
        for object in page.drain(..) {
            let object = object?;
            if object.as_typed().is_none_or(berth_repair::is_provisioning_event) {
                objects.push(object);
            }
        }
    }
    Ok(objects)
}

fn decode(kind: &Kind, json: &str) -> Result<Object, Error> {
    let object = scrubbed(kind, json)?;
    let what = || format!("the {} {}", kind.name, object["metadata"]["name"]);
    Object::parse(kind, object.to_string()).map_err(|error| Error::decode(what(), error))
}
