//! Reads a whole cluster once.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::{Cluster, Kind, Object, Typed, scrubbed};
use berth_core::Origin;
use berth_model::{Event, Node, Pod};
use jiff::Timestamp;

use crate::{Api, Connection, Error, LEASE, Scope, block_on, installed};

/// How often a list is begun if it takes so long that the server forgets it.
const MAX_TRIES: usize = 3;

/// Gets the resource that was last read from, and how many objects have been read in all.
pub type Progress<'a> = &'a dyn Fn(&str, usize);

/// Tells the cluster what could not be read of it.
pub(crate) fn mark(origin: &Origin, cluster: &mut Cluster) {
    origin.unreadable.iter().for_each(|(resource, reason)| cluster.set_unreadable(resource, Some(reason.clone())));
    origin.read_in.iter().for_each(|(resource, namespace)| cluster.set_readable_in(resource, namespace));
    origin.unserved.iter().for_each(|resource| cluster.set_served(resource, false));
}

/// Fills `cluster` with the objects of its kinds. It makes only GET requests. What is forbidden in the cluster as a
/// whole is read in `namespace`, or else in the context's. `controller` is where the installation's Lease is.
pub fn read(
    connection: &Connection,
    namespace: Option<&str>,
    controller: Option<&str>,
    cluster: &mut Cluster,
    progress: Progress,
) -> Result<Origin, Error> {
    block_on(read_all(connection, namespace, controller, cluster, progress))
}

async fn read_all(
    connection: &Connection,
    namespace: Option<&str>,
    controller: Option<&str>,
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
    let (lists, installed) = futures::join!(lists, installed::find(&api, controller));

    let (mut unreadable, mut read_in, mut unserved) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for (kind, (objects, error)) in kinds.iter().zip(lists) {
        match error {
            Some(error) if kind == Pod::KIND && objects.is_none() => return Err(error),
            Some(error) if kind == Node::KIND && error.code() != Some(403) => return Err(error),
            Some(error) => {
                unreadable.insert(kind.resource.to_string(), error.to_string());
                read_in.extend(objects.as_ref().map(|_| (kind.resource.to_string(), namespace.to_owned())));
            }
            None => unserved.extend(objects.is_none().then(|| kind.resource.to_string())),
        }
        objects.into_iter().flatten().for_each(|object| drop(cluster.insert(object)));
    }
    let controller = match installed {
        Err(error @ Error::Installations(_)) => return Err(error),
        Err(error) if controller.is_none() => {
            unreadable.insert(LEASE.resource.to_string(), format!("{error}; so no installation's settings apply"));
            None
        }
        installed => installed?,
    };
    let (namespace, home) = (namespace.into(), namespace.into());
    let origin = Origin {
        read_at: Timestamp::now(),
        namespace,
        home,
        unreadable,
        read_in,
        unserved,
        node_annotations: None,
        controller,
    };
    mark(&origin, cluster);
    Ok(origin)
}

/// With an error, the objects are those of `namespace` alone. With neither, the cluster does not serve the kind.
async fn read_kind(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    report: Progress<'_>,
) -> (Option<Vec<Object>>, Option<Error>) {
    match read_scope(api, &Scope::all(kind), report).await {
        Ok(objects) => (objects, None),
        Err(error) if kind.namespaced && error.code() == Some(403) => {
            let scope = Scope { namespace: namespace.into(), ..Scope::all(kind) };
            (read_scope(api, &scope, report).await.ok().flatten(), Some(error))
        }
        Err(error) => (None, Some(error)),
    }
}

/// The controller reads only claims' Events. An answer also needs those that say why a pod's volume does not mount.
async fn read_scope(api: &Api, scope: &Scope, report: Progress<'_>) -> Result<Option<Vec<Object>>, Error> {
    let mut objects = list_patiently(api, scope, report).await?;
    if let Some(events) = objects.as_mut().filter(|_| scope.kind == *Event::KIND) {
        let of_pods = Scope { fields: "involvedObject.kind=Pod,type=Warning".into(), ..scope.clone() };
        events.extend(list_patiently(api, &of_pods, report).await?.into_iter().flatten());
    }
    Ok(objects)
}

async fn list_patiently(api: &Api, scope: &Scope, report: Progress<'_>) -> Result<Option<Vec<Object>>, Error> {
    for _ in 1..MAX_TRIES {
        match list(api, scope, report).await {
            Err(error) if error.code() == Some(410) => {}
            done => return done,
        }
    }
    list(api, scope, report).await
}

async fn list(api: &Api, scope: &Scope, report: Progress<'_>) -> Result<Option<Vec<Object>>, Error> {
    let kind = &scope.kind;
    let (mut objects, mut page) = (Vec::new(), Vec::new());
    let Some(mut listing) = api.list(scope).await? else { return Ok(None) };
    while listing.next_page(|json| page.push(decode(kind, json))).await? {
        report(&kind.resource, page.len());
        for object in page.drain(..) {
            let object = object?;
            if object.as_typed().is_none_or(|event: &Event| event.is_about_provisioning() || event.is_about_mounting())
            {
                objects.push(object);
            }
        }
    }
    Ok(Some(objects))
}

fn decode(kind: &Kind, json: &str) -> Result<Object, Error> {
    let object = scrubbed(kind, json).map_err(|error| Error::decode(format!("a {}", kind.name), error))?;
    let what = || format!("the {} {}", kind.name, object["metadata"]["name"]);
    Object::parse(kind, object.to_string()).map_err(|error| Error::decode(what(), error))
}
