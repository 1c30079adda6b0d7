//! The many ways to write the same objects.

use std::fs;
use std::sync::{Arc, Mutex};

use berth_cluster::Cluster;
use berth_core::ResourceType;
use berth_manifest::{Input, Options, admit, load, read_text, yaml_options};
use berth_model::{Node, Pod};
use serde_json::{Value, json};

use crate::support::*;

const JSON_NODE: &str = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}"#;
const JSON_POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}}"#;

#[test]
fn every_layout_gives_the_same_objects() {
    let expected = read_quietly(format!("{NODE}---\n{POD}"));
    assert_eq!(expected.names(), ["Node n1", "Pod default/app"]);
    let list = |item| format!("apiVersion: v1\nitems:\n- {item}\nkind: List\nmetadata:\n  resourceVersion: \"\"\n");
    for text in [
        format!("---\n# Source: chart/empty.yaml\n---\n{NODE}...\n---\n\n---\nnull\n---\n{{}}\n--- # last\n{POD}---\n"),
        format!("{NODE}---\n{POD}").replace('\n', "\r\n"),
        format!("\u{feff}{NODE}\u{feff}---\n\u{feff}{POD}"),
        format!("{NODE}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: 1}}\nspec: [odd]\n---\n{POD}"),
        format!("apiVersion: v1\nitems:\n- {JSON_NODE}\n- {JSON_POD}\nkind: List\n"),
        format!("{}{}", list(JSON_NODE), list(JSON_POD)),
        format!("{NODE}---\napiVersion: v1\nitems:\n- metadata: {{name: app}}\nkind: PodList\n"),
        format!("{NODE}---\nkind: PodList\napiVersion: v1\nitems:\n- metadata: {{name: app}}\n"),
        format!("{NODE}---\nkind: PodList\napiVersion: v1\nitems:\n---\n{POD}"),
        format!("{{apiVersion: v1, kind: Node, metadata: {{name: n1,}},}}\n---\n{POD}"),
        format!("{{\"apiVersion\": v1, # flow style\n kind: Node, metadata: {{name: n1}}}}\n---\n{POD}"),
        format!("- {JSON_NODE}\n- {JSON_POD}\n"),
        format!("{JSON_NODE}{JSON_POD}"),
        format!("\u{feff}{JSON_NODE}\r\n\u{feff}{JSON_POD}\r\n"),
        format!("{JSON_NODE}\n---\n{POD}"),
        format!("[\n\t{JSON_NODE},\n\t{JSON_POD}\n]"),
        format!(r#"{{"items": [{JSON_NODE}, {JSON_POD}], "kind": "List"}}"#),
        format!(r#"{{"kind": "List", "items": [{{"kind": "List", "items": [{JSON_NODE}]}}, {JSON_POD}]}}"#),
        format!(
            r#"{{"items": [{{"metadata": {{"name": "n1"}}}}], "kind": "NodeList", "apiVersion": "v1"}} {JSON_POD}"#
        ),
    ] {
        assert_eq!(read_quietly(&text).values(), expected.values(), "{text}");
    }
}

#[test]
fn yaml_that_starts_like_json_loads_at_any_size() {
    let other = format!(r#"{{"apiVersion": "v1", "kind": "Secret", "x": "{}"}},"#, "x".repeat(1 << 20));
    let pod = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": {"overhead": {"a": 1Gi}}}"#;
    // More than any one object may hold, before the first sign of YAML or after it.
    for (before, after) in [(0, 0), (1, 1), (34, 0), (0, 34)] {
        let (before, after) = (other.repeat(before), other.repeat(after));
        for comment in ["", " # why\n"] {
            let text = format!(r#"{{"kind": "List", "items": [{before}{JSON_NODE},{comment}{pod},{after}]}}"#);
            let outcome = read_quietly(text);
            assert_eq!(outcome.names(), ["Node n1", "Pod default/app"]);
            assert_eq!(outcome.values()[1]["spec"]["overhead"]["a"], "1Gi");
        }
    }
}

#[test]
fn every_encoding_gives_the_same_text_across_chunks() {
    // Long enough to span chunks, with an odd length that cuts each character at every point.
    let note = "é😀\"\\x".repeat(150_000);
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "annotations": {"note": note}}});
    for text in [node.to_string(), format!("---\n{node}")] {
        let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
        let encodings: [Vec<u8>; 3] = [text.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
        for bytes in encodings {
            assert!(read_quietly(bytes).values() == [node.clone()]);
        }
    }
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let pod = read_quietly(format!(
        "{POD}spec:
          hostNetwork: yes
          priority: 1e3
          nodeSelector: {{empty: , tagged: !!str 1, day: 2026-01-02, 80: port}}
          overhead: {{cpu: 0.1, memory: 129e6, a: 1_000, b: .5, c: 9007199254740993}}
          volumes: [{{name: v, secret: {{defaultMode: 0644}}}}]"
    ));
    let spec = &pod.values()[0]["spec"];
    assert_eq!((&spec["hostNetwork"], &spec["priority"]), (&json!(true), &json!(1000)));
    assert_eq!(spec["nodeSelector"], json!({"empty": "", "tagged": "1", "day": "2026-01-02", "80": "port"}));
    assert_eq!(
        spec["overhead"],
        json!({"cpu": "0.1", "memory": "129e6", "a": "1000", "b": "0.5", "c": "9007199254740993"})
    );
    assert_eq!(spec["volumes"][0]["secret"]["defaultMode"], 420);
}

#[test]
fn anchors_reach_across_the_items_of_a_list_and_merge() {
    let nodes = read_quietly(
        "kind: List
items:
- &first
  apiVersion: &version v1
  kind: Node
  metadata: {name: n1, labels: &labels {zone: a, disk: ssd}}
- <<: *first
  apiVersion: *version
  metadata: {name: n2, labels: {<<: [{disk: hdd}, *labels], rack: r, zone: b}}",
    );
    let labels: Vec<_> = nodes.get::<Node>("n2").metadata.labels.iter().collect();
    assert_eq!(labels, [("disk", "hdd"), ("rack", "r"), ("zone", "b")]);
}

#[test]
fn managed_fields_are_dropped_and_unknown_fields_kept() {
    let node =
        read("apiVersion: v1\nkind: Node\nmetadata: {name: n1, managedFields: [{manager: m}]}\nspec: {new: [1]}");
    assert_eq!(
        node.objects[0].json(),
        r#"{"apiVersion":"v1","kind":"Node","metadata":{"name":"n1"},"spec":{"new":[1]}}"#
    );
}

#[test]
fn kinds_that_the_guest_declares_are_read() {
    let rack = ResourceType {
        name: "racks.example.com".into(),
        version: "v1".into(),
        kind: "Rack".into(),
        namespaced: false,
        fields: None,
        indexes: Vec::new(),
    };
    let text = "apiVersion: example.com/v1\nkind: Rack\nmetadata: {name: r1}\nspec: {slots: 0x10, full: no}";
    let outcome = read_as("in", text, &Cluster::new(&[rack]), &Options::default()).unwrap();
    assert_eq!(outcome.values()[0]["spec"], json!({"slots": 16, "full": false}));
    assert!(outcome.loaded.warnings.is_empty());
    assert!(read_quietly(text).objects.is_empty());
}

#[test]
fn folders_are_read_recursively_in_order_and_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let node = |name: &str| NODE.replace("n1", name);
    for (path, content) in [
        ("z.yaml", node("third")),
        ("a/deep/b.YML", node("first")),
        ("m.json", JSON_NODE.replace("n1", "second")),
        ("README.md", "# Not: [a manifest".into()),
        (".git/config.yaml", node("hidden")),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("a/loop")).unwrap();

    let reports = Arc::new(Mutex::new(Vec::new()));
    let recorded = reports.clone();
    let progress = Arc::new(move |done, total| recorded.lock().unwrap().push((done, total)));
    let options = Options { progress: Some(progress), ..Options::default() };
    let (objects, _) = admit(&[Input::Path(folder.path().into())], &Cluster::new(&[]), &options).unwrap();

    let names: Vec<_> = objects.iter().map(|object| object.metadata().name.as_str()).collect();
    assert_eq!(names, ["first", "second", "third"]);
    let size = (node("third").len() + node("first").len() + JSON_NODE.len() + 4) as u64;
    assert_eq!(reports.lock().unwrap().last(), Some(&(size, size)));
}

#[test]
fn load_adds_everything_or_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["good.yaml", "bad.yaml"].map(|name| folder.path().join(name));
    fs::write(&paths[0], POD).unwrap();
    fs::write(&paths[1], "{").unwrap();
    let mut cluster = Cluster::new(&[]);
    assert!(load(&paths, &mut cluster, &Options::default()).is_err());
    assert_eq!(cluster.all::<Pod>().count(), 0);
    load(&paths[..1], &mut cluster, &Options::default()).unwrap();
    assert!(cluster.get::<Pod>("default", "app").is_some());
}

#[test]
fn inline_objects_get_the_same_defaults_and_checks() {
    let admit_inline = |text: &str| {
        let value: Value = serde_saphyr::from_str_with_options(text, yaml_options()).unwrap();
        admit(&[Input::Inline { file: "story.yaml".into(), line: 9, value }], &Cluster::new(&[]), &Options::default())
    };
    let pod =
        format!("{POD}spec: {{nodeSelector: {{ssd: 'yes'}}, volumes: [{{name: v, secret: {{defaultMode: 0644}}}}]}}");
    assert_eq!(admit_inline(&pod).unwrap().0[0].json(), read(&pod).objects[0].json());
    assert_eq!(
        admit_inline(&format!("{POD}spec: {{volumes: 1}}")).unwrap_err().to_string(),
        "story.yaml:9: Pod default/app: spec.volumes: expected a list, found 1"
    );
}

#[test]
fn other_files_can_be_decoded_too() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [0xff, 0xfe, b'a', 0, 0xfc, 0]).unwrap();
    assert_eq!(read_text(file.path()).unwrap(), "aü");
}
