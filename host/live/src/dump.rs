//! A saved cluster: a plain `v1` List whose first item, an Event, tells how it was read.

use std::path::Path;

use berth_cluster::{Cluster, Kind, Typed};
use berth_model::{Event, printable};
use serde_json::{Value, json};

use crate::{Error, Origin};

const VERSION: u32 = 1;
/// An Event is a kind that every tool accepts, and that survives conversion to YAML or a pipe.
const HEADER_NAMESPACE: &str = "default";
const HEADER_NAME: &str = "berth-dump";
const ANNOTATION: &str = "berth.sched/dump";

/// Writes what [`read`](crate::read) gave, so that only its owner can read the file, and all of it or none.
pub fn save(path: &Path, cluster: &Cluster, origin: &Origin) -> Result<(), Error> {
    let failed = |cause| Error::Save { path: path.into(), cause };
    // The rename would replace a device or a pipe, not write to it.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(failed(std::io::Error::other("it is not a regular file")));
    }
    let mut about = json!(origin);
    about["version"] = VERSION.into();
    let annotations = json!({ANNOTATION: about.to_string()});
    let header = json!({
        "metadata": {"namespace": HEADER_NAMESPACE, "name": HEADER_NAME, "annotations": annotations},
        "involvedObject": {"kind": "Namespace", "name": HEADER_NAMESPACE},
        "reason": "Saved",
        "message": "Saved by berth explain, without containers' environment and commands",
    });

    let mut text = String::from("{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n");
    push_item(&mut text, Event::KIND, &header.to_string());
    for object in cluster.kinds().iter().flat_map(|kind| cluster.objects(&kind.resource)) {
        text += ",\n";
        push_item(&mut text, object.kind(), object.json());
    }
    text += "\n]}\n";
    berth_runtime::write_atomically(path, text.as_bytes()).map_err(failed)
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
    origin.mark(cluster);
    Ok(Some(origin))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use berth_cluster::Object;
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
            controller: Some(Default::default()),
        }
    }

    fn saved_items(cluster: &Cluster) -> Vec<Value> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("cluster.json");
        save(&path, cluster, &origin()).unwrap();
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
        let error = save(dir.path(), &Cluster::new(&[]), &origin()).unwrap_err();
        assert!(error.to_string().ends_with("it is not a regular file"));
    }
}
