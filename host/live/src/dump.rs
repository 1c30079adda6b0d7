//! A saved cluster: a plain `v1` List whose first item, an Event, tells how it was read.

use std::path::Path;
use std::sync::Arc;

use berth_cluster::{Cluster, Kind, Object, Typed};
use berth_core::{Guest, Origin};
use berth_model::{Event, printable};
use serde_json::{Value, json};

use crate::Error;
use crate::allowed::AllowList;

const VERSION: u32 = 1;
/// An Event is a kind that every tool accepts, and that survives conversion to YAML or a pipe.
const HEADER_NAMESPACE: &str = "default";
const HEADER_NAME: &str = "berth-dump";
const ANNOTATION: &str = "berth.sched/dump";

/// Writes the fields that Berth reads, so that only its owner can read the file, and all of it or none. `upcoming` are
/// objects that will be applied on top. Returns warnings.
pub fn save(
    path: &Path,
    cluster: &Arc<Cluster>,
    guest: &dyn Guest,
    origin: &Origin,
    upcoming: &[Object],
) -> Result<Vec<String>, Error> {
    let failed = |cause| Error::Save { path: path.into(), cause };
    // The rename would replace a device or a pipe, not write to it.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(failed(std::io::Error::other("it is not a regular file")));
    }
    let mut allowed = AllowList::new(cluster, guest, upcoming);
    let mut about = json!(Origin { node_annotations: Some(allowed.node_annotations.clone()), ..origin.clone() });
    about["version"] = VERSION.into();
    let annotations = json!({ANNOTATION: about.to_string()});
    let header = json!({
        "metadata": {"namespace": HEADER_NAMESPACE, "name": HEADER_NAME, "annotations": annotations},
        "involvedObject": {"kind": "Namespace", "name": HEADER_NAMESPACE},
        "reason": "Saved",
        "message": "Saved by berth explain, with only the fields that it reads",
    });

    let mut text = String::from("{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n");
    push_item(&mut text, Event::KIND, &header.to_string());
    for object in cluster.all_objects() {
        text += ",\n";
        push_item(&mut text, object.kind(), &allowed.apply(object).to_string());
    }
    text += "\n]}\n";
    berth_core::write_atomically(path, text.as_bytes()).map_err(failed)?;
    let warning = |resource| {
        format!("the guest does not say which fields of {resource} it reads, so the dump has them all, with any secret")
    };
    Ok(allowed.undeclared.iter().map(warning).collect())
}

/// `json` is an object with some fields, but neither of these two.
fn push_item(text: &mut String, kind: &Kind, json: &str) {
    *text += &format!("{{\"apiVersion\":{},\"kind\":{},", json!(kind.api_version()), json!(kind.name));
    *text += json.strip_prefix('{').unwrap_or(json);
}

/// If `cluster` was loaded from a saved one, tells how that was read, and marks again what was unreadable.
pub fn restore(cluster: &mut Cluster) -> Result<Option<Origin>, Error> {
    let header = cluster.remove(&Event::KIND.resource, HEADER_NAMESPACE, HEADER_NAME);
    let Some(text) = header.as_ref().and_then(|header| header.metadata().annotations.get(ANNOTATION)) else {
        return Ok(None);
    };
    let invalid = |error: serde_json::Error| Error::Dump(format!("{ANNOTATION}: {}", printable(&error.to_string())));
    let about: Value = serde_json::from_str(text).map_err(invalid)?;
    if about["version"] != VERSION {
        let found = printable(&about["version"].to_string()).into_owned();
        return Err(Error::Dump(format!("its format has version {found}, but this berth reads version {VERSION}")));
    }
    let origin: Origin = serde_json::from_value(about).map_err(invalid)?;
    crate::read::mark(&origin, cluster);
    Ok(Some(origin))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use berth_model::Node;

    use super::*;

    fn origin() -> Origin {
        let unreadable = [("persistentvolumes".to_owned(), "missing permission".to_owned())].into();
        let (read_at, read_in) = ("2026-01-02T03:04:05.6Z".parse().unwrap(), [("pods".into(), "shop".into())].into());
        Origin {
            read_at,
            namespace: "shop".into(),
            home: "shop".into(),
            unreadable,
            read_in,
            unserved: ["widgets.example.com".into()].into(),
            node_annotations: Some(Default::default()),
            controller: Some(Default::default()),
        }
    }

    fn guest() -> berth_runtime::WasmGuest {
        berth_runtime::WasmGuest::load(berth_builtin::EMBEDDED, Default::default()).unwrap()
    }

    fn saved_items(cluster: &Cluster) -> Vec<Value> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("cluster.json");
        save(&path, &Arc::new(cluster.clone()), &guest(), &origin(), &[]).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        let list: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    fn with_header(header: &str) -> Cluster {
        let mut cluster = Cluster::new(&[]);
        cluster.insert(Object::parse(Event::KIND, header).unwrap());
        cluster
    }

    #[test]
    fn a_saved_cluster_keeps_its_objects_its_time_and_what_was_unreadable() {
        let mut cluster = Cluster::new(&[]);
        cluster.insert(Object::parse(Node::KIND, r#"{"metadata":{"name":"n1"}}"#).unwrap());
        let items = saved_items(&cluster);
        assert_eq!(items[1], json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}));

        let mut loaded = with_header(&items[0].to_string());
        assert_eq!(restore(&mut loaded).unwrap(), Some(origin()));
        assert_eq!(loaded.check_readable("persistentvolumes"), Err("missing permission".into()));
        assert_eq!(restore(&mut cluster).unwrap(), None);
    }

    #[test]
    fn a_later_format_is_refused() {
        let header = saved_items(&Cluster::new(&[]))[0].to_string().replace(r#"version\":1"#, r#"version\":2"#);
        assert!(restore(&mut with_header(&header)).unwrap_err().to_string().contains("has version 2"));
    }

    #[test]
    fn only_a_regular_file_is_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let error = save(dir.path(), &Arc::new(Cluster::new(&[])), &guest(), &origin(), &[]).unwrap_err();
        assert!(error.to_string().ends_with("it is not a regular file"));
    }
}
