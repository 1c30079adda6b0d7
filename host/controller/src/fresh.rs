//! Reads objects from the API server, past the cache, in as few lists as serve.

use std::collections::{BTreeMap, BTreeSet};

use berth_cluster::cache::trim;
use berth_cluster::{Cluster, Kind, Object};
use berth_live::{Api, Error, Scope};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

const LISTS_AT_ONCE: usize = 16;
/// The API server may scan a resource for each field selector, so for more values than this one whole list is cheaper.
const MAX_SELECTORS: usize = 4;

/// What objects are looked for by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Field {
    Name,
    NodeName,
    InvolvedObject,
    ClaimRef,
}

impl Field {
    /// No field selector finds a volume by its claim.
    fn path(self) -> Option<&'static str> {
        match self {
            Self::Name => Some("metadata.name"),
            Self::NodeName => Some("spec.nodeName"),
            Self::InvolvedObject => Some("involvedObject.name"),
            Self::ClaimRef => None,
        }
    }

    fn value_in(self, json: &str) -> serde_json::Result<String> {
        let Fields { metadata, spec, involved_object } = serde_json::from_str(json)?;
        Ok(match self {
            Self::Name => metadata.name,
            Self::NodeName => spec.node_name,
            Self::InvolvedObject => involved_object.name,
            Self::ClaimRef => spec.claim_ref.name,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    metadata: Named,
    spec: Spec,
    involved_object: Named,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    claim_ref: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

/// One list, and which of its objects to keep.
pub(crate) struct List {
    scope: Scope,
    field: Field,
    /// If it is empty, every object is kept.
    values: BTreeSet<String>,
}

/// The lists that find the objects with these values, each given with its namespace or an empty one.
pub(crate) fn lists<'a>(kind: &Kind, field: Field, wanted: impl IntoIterator<Item = (&'a str, String)>) -> Vec<List> {
    let mut by_namespace = BTreeMap::<_, BTreeSet<_>>::new();
    for (namespace, value) in wanted {
        by_namespace.entry(namespace).or_default().insert(value);
    }
    let mut lists = Vec::new();
    for (namespace, values) in by_namespace {
        let scope = Scope { namespace: namespace.into(), ..Scope::all(kind) };
        let is_a_key = field == Field::Name && kind.namespaced != namespace.is_empty();
        match field.path().filter(|_| is_a_key || values.len() <= MAX_SELECTORS) {
            Some(path) => lists.extend(values.into_iter().map(|value| List {
                scope: Scope { fields: selector(path, &value), ..scope.clone() },
                field,
                values: [value].into(),
            })),
            None => lists.push(List { scope, field, values }),
        }
    }
    lists
}

/// Adds what the lists find to `cluster`.
pub(crate) async fn read(api: &Api, lists: Vec<List>, cluster: &mut Cluster) -> Result<(), Error> {
    let reads: Vec<_> = lists.into_iter().map(|list| list.read(api)).collect();
    let found: Vec<_> = stream::iter(reads).buffer_unordered(LISTS_AT_ONCE).try_collect().await?;
    for object in found.into_iter().flatten() {
        cluster.insert(object);
    }
    Ok(())
}

/// Adds every object of a kind to `cluster`.
pub(crate) async fn read_all(api: &Api, kind: &Kind, cluster: &mut Cluster) -> Result<(), Error> {
    read(api, vec![List { scope: Scope::all(kind), field: Field::Name, values: BTreeSet::new() }], cluster).await
}

impl List {
    async fn read(self, api: &Api) -> Result<Vec<Object>, Error> {
        let Some(mut listing) = api.list(&self.scope).await? else { return Ok(Vec::new()) };
        // What cannot be read is not taken for missing.
        let is_wanted = |json: &str| {
            self.values.is_empty() || self.field.value_in(json).ok().is_none_or(|value| self.values.contains(&value))
        };
        let mut found = Vec::new();
        while listing
            .next_page(|json| found.extend(is_wanted(json).then(|| trim(&self.scope.kind, None, json))))
            .await?
        {}
        let invalid = |error| Error::decode(format!("a {}", self.scope.kind.name), error);
        found.into_iter().filter_map(|trimmed| trimmed.map_err(invalid).transpose()).collect()
    }
}

fn selector(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
