//! Reads a whole cluster once.

use std::cell::Cell;
use std::collections::BTreeMap;

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_model::{Node, Pod};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Api, Connection, Error, Scope, scrubbed};

/// How often a list is begun if it takes so long that the server forgets it.
const MAX_TRIES: usize = 3;

/// Gets the resource that was last read from, and how many objects have been read in all.
pub type Progress<'a> = &'a dyn Fn(&str, usize);

/// The circumstances of a reading, which an answer depends on as much as on the objects.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub read_at: Timestamp,
    /// The context's default namespace.
    pub namespace: String,
    /// The resources that could not be read, and why. They are marked so in the cluster.
    pub unreadable: BTreeMap<String, String>,
}

impl Origin {
    pub(crate) fn mark(&self, cluster: &mut Cluster) {
        for (resource, reason) in &self.unreadable {
            cluster.set_unreadable(resource, Some(reason.clone()));
        }
    }
}

/// Fills `cluster` with the objects of its kinds. It makes only GET requests.
pub fn read(connection: &Connection, cluster: &mut Cluster, progress: Progress) -> Result<Origin, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
    let origin = runtime.block_on(read_all(connection, cluster, progress));
    // A name look-up that hangs must not hold up the error.
    runtime.shutdown_background();
    origin
}

async fn read_all(connection: &Connection, cluster: &mut Cluster, progress: Progress<'_>) -> Result<Origin, Error> {
    let api = Api::connect(connection, true).await?;
    let (kinds, total) = (cluster.kinds().to_vec(), Cell::new(0));
    let report = |resource: &str, more: usize| {
        total.set(total.get() + more);
        progress(resource, total.get());
    };
    let lists = futures::future::join_all(kinds.iter().map(|kind| read_kind(&api, kind, &report))).await;

    let mut unreadable = BTreeMap::new();
    for (kind, list) in kinds.iter().zip(lists) {
        match list {
            Ok(objects) => objects.into_iter().for_each(|object| drop(cluster.insert(object))),
            Err(error) if kind == Node::KIND || kind == Pod::KIND => return Err(error),
            Err(error) => drop(unreadable.insert(kind.resource.to_string(), error.to_string())),
        }
    }
    let origin = Origin { read_at: Timestamp::now(), namespace: api.default_namespace().into(), unreadable };
    origin.mark(cluster);
    Ok(origin)
}

async fn read_kind(api: &Api, kind: &Kind, report: Progress<'_>) -> Result<Vec<Object>, Error> {
    for _ in 1..MAX_TRIES {
        match list(api, kind, report).await {
            Err(error) if error.code() == Some(410) => {}
            done => return done,
        }
    }
    list(api, kind, report).await
}

async fn list(api: &Api, kind: &Kind, report: Progress<'_>) -> Result<Vec<Object>, Error> {
    let (mut objects, mut page) = (Vec::new(), Vec::new());
    let Some(mut listing) = api.list(&Scope::all(kind)).await? else { return Ok(objects) };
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
