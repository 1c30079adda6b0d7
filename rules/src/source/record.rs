//! The last resorts for a topology: the volume's handle inside a snapshot's, and the driver's own records.

use berth_model::{NodeSet, Requirement};
use berth_sdk::{Cluster, Link};
use serde_json::Value;

use super::evidence::{Evidence, Witness};
use super::resolve::Resolution;
use crate::config::Config;
use crate::lookups::{Lookups, identity, text};
use crate::rows::{Data, Record};

/// The volume's handle and the snapshot's name, if the driver's snapshot handles have both.
pub fn split_handle<'a>(driver: &str, handle: &'a str, config: &Config) -> Option<(&'a str, &'a str)> {
    config.handles.iter().filter(|row| row.driver.0 == driver).find_map(|row| handle.split_once(&row.separator.0))
}

pub fn has_any(driver: &str, config: &Config) -> bool {
    config.records.iter().any(|row| row.driver.0 == driver)
}

/// Where the driver says that the volume or snapshot is. A record that cannot be read leaves a warning.
pub fn find(driver: &str, data: Data, handle: &str, cluster: &mut Cluster, config: &Config) -> Option<Evidence> {
    let name = split_handle(driver, handle, config).filter(|_| data == Data::Snapshot).map_or(handle, |(_, name)| name);
    let mut rows = config.records.iter().filter(|row| row.driver.0 == driver && row.of.is_none_or(|of| of == data));
    rows.find_map(|row| {
        let found =
            if name.is_empty() { Ok(Vec::new()) } else { cluster.find_any(&row.resource.0, &row.handle.0, name) };
        let evidence = found.and_then(|found| evidence(row, &found));
        evidence.unwrap_or_else(|why| {
            cluster.warn_of(&row.resource.0, "the driver's records", &why);
            None
        })
    })
}

fn evidence(row: &Record, found: &[Value]) -> Result<Option<Evidence>, String> {
    let Some(record) = found.first() else { return Ok(None) };
    let (nodes, (namespace, name)) = (row.nodes.of(record), identity(record));
    if found.iter().any(|other| row.nodes.of(other) != nodes) {
        return Err(format!("{name} and another with its handle name different nodes"));
    }
    let nodes = nodes.as_array().map_or(std::slice::from_ref(nodes), Vec::as_slice);
    let nodes: Vec<String> = nodes.iter().map(text).filter(|node| !node.is_empty()).map(Into::into).collect();
    if nodes.is_empty() {
        return Err(format!("{name} has no node in {}", row.nodes.0));
    }
    let nodes = match &row.label {
        Some(key) => {
            NodeSet::Labels(vec![[Requirement { key: key.0.clone(), operator: None, values: nodes.into() }].into()])
        }
        None => NodeSet::Names(nodes),
    };
    let link = Link::new(&row.kind.0, namespace, name, format!("its {} says where", row.nodes.0));
    Ok(Some(Evidence { links: vec![link], resolution: Resolution::At(nodes, Witness::Volume) }))
}
