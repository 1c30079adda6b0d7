//! Look-ups of many objects that differ in one string alone: the `groups` interface of `wit/bulk`.
//!
//! Only Berth's own rules use this, so it may change.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::unreadable;
use crate::{Cluster, Resource, Result};

/// An object that hosts may group with others.
pub trait Split: Serialize + DeserializeOwned {
    /// Clears all that is not needed, and takes out the string, which must not have a zero byte.
    fn split(&mut self) -> String;
}

/// Gives an object's common part as JSON, and its own.
pub(crate) type Splitter = fn(&[u8]) -> serde_json::Result<(Vec<u8>, String)>;

/// Objects that are equal once they are split. Several groups may have the same `common`.
pub struct Group<T> {
    /// What is left of each.
    pub common: T,
    /// What was taken out of each, with zero bytes between.
    pub own: String,
}

impl<T: Split> Group<T> {
    fn decode(mut item: Vec<u8>) -> Result<Self> {
        let end = item.iter().position(|&byte| byte == 0);
        let json = &item[..end.unwrap_or(item.len())];
        let mut common: T = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let own = match end {
            Some(end) => String::from_utf8(item.split_off(end + 1)).map_err(|error| error.to_string())?,
            None => common.split(),
        };
        Ok(Self { common, own })
    }
}

/// As [`Resource::with_index`], for [`find`].
pub fn with_index<T: Split>(resource: Resource, name: &str, fields: &[&str]) -> Resource {
    let mut resource = resource.with_index(name, fields);
    let split: Splitter = |json| {
        let mut object: T = serde_json::from_slice(json)?;
        let own = object.split();
        Ok((serde_json::to_vec(&object)?, own))
    };
    resource.splitters.push((name.into(), split));
    resource
}

/// As [`Cluster::find_in`]. How the objects are grouped differs between hosts too.
pub fn find<'r, T: Split>(
    cluster: &Cluster,
    resource: &'r str,
    index: &str,
    key: &[&str],
) -> Result<impl Iterator<Item = Result<Group<T>>> + use<'r, T>> {
    let found = cluster.host.find(resource, index, key)?;
    Ok(found.into_iter().map(move |item| Group::decode(item).map_err(|error| unreadable(resource, &error))))
}
