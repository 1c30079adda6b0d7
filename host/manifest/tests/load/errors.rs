//! A broken file is refused with its name, the line, the field and the cause.

use berth_cluster::Cluster;
use berth_manifest::{Options, load};

use crate::support::*;

#[track_caller]
fn assert_errors(cases: &[(&str, &str)]) {
    let found: Vec<_> = cases.iter().map(|(text, _)| error(text)).collect();
    assert_eq!(found, cases.iter().map(|(_, expected)| *expected).collect::<Vec<_>>());
}

#[test]
fn a_wrong_type_deep_in_a_list_is_found_in_either_format() {
    let yaml = "apiVersion: v1
items:
- metadata: {name: good}
- metadata: {name: app}
  spec:
    containers:
    - name: first
    - ports:
      - containerPort: http
kind: PodList";
    let json = r#"{"apiVersion": "v1",
        "items": [
          {"metadata": {"name": "good"}},
          {"metadata": {"name": "app"},
           "spec": {
             "containers": [
               {"name": "first"},
               {"ports": [
                 {"containerPort": "http"}]}]}}],
        "kind": "PodList"}"#;
    let expected = "in:9: Pod default/app: spec.containers[1].ports[0].containerPort: \
                    expected a whole number that fits in 32 bits, found the text \"http\"";
    assert_errors(&[(yaml, expected), (json, expected)]);
}

#[test]
fn bad_values_name_their_field() {
    assert_errors(&[
        (
            &format!("{NODE}status:\n  capacity:\n    example.com/gpu: 1 GB"),
            "in:6: Node n1: status.capacity.example.com/gpu: \"1 GB\" is not a number or a quantity such as 1.5, 100m or 500Gi",
        ),
        (
            &format!("{NODE}spec:\n  unschedulable: 'true'"),
            "in:5: Node n1: spec.unschedulable: expected true or false, found the text \"true\"",
        ),
        (
            &format!("{NODE}spec:\n  taints:\n    key: a"),
            "in:6: Node n1: spec.taints: expected a list, found a mapping",
        ),
        (
            &format!("{POD}spec: {{priority: 3000000000}}"),
            "in:4: Pod default/app: spec.priority: expected a whole number that fits in 32 bits, found 3000000000",
        ),
        (
            r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "labels": {"zone": 1}}}"#,
            "in:1: Node n1: metadata.labels.zone: expected text in quotes, found 1",
        ),
        (
            "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: v}\nspec:\n  csi: {}\n  volumeMode: block",
            "in:6: PersistentVolume v: spec.volumeMode: unknown variant `block`, expected `Filesystem` or `Block`",
        ),
        (
            "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db}\nspec:\n  volumeClaimTemplates:\n  - {}\n  - spec:\n      volumeMode: raw",
            "in:8: StatefulSet default/db: spec.volumeClaimTemplates[1].spec.volumeMode: unknown variant `raw`, expected `Filesystem` or `Block`",
        ),
        (
            &format!("{POD}spec: {{overhead: {{'$serde_json::private::RawValue': 1}}}}"),
            "in:4: Pod default/app: spec.overhead.$serde_json::private::RawValue: this key is not allowed",
        ),
    ]);
}

#[test]
fn what_is_not_an_object_is_refused() {
    assert_errors(&[
        ("Error from server", "in:1: expected a Kubernetes object, found the text \"Error from server\""),
        ("---\napiVersion: v1\nmetadata: {name: a}", "in:2: kind: missing; every object needs one"),
        ("kind: List\nitems:\n- metadata: {name: a}", "in:3: kind: missing; every object needs one"),
        (
            "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata:\n    name: no",
            "in:1: kind: missing from this list; was the file cut short?",
        ),
        ("kind:\u{a0}Pod", "in:1: expected a Kubernetes object, found \"kind:\u{a0}Pod\", which has a no-break space"),
        ("kind: List\nitems: {a: b}", "in:2: items: expected a list, found a mapping"),
        ("apiVersion: v1\nkind: [Pod]\nmetadata: {}", "in:2: kind: expected text in quotes, found a list"),
        ("apiVersion: v1\nkind: Pod\nmetadata: app", "in:3: metadata: expected a mapping, found the text \"app\""),
        ("apiVersion: v1\nkind: Pod\nmetadata: {}", "in:3: metadata.name: a Pod needs a name"),
        (
            "apiVersion: v1\nkind: Pod\nmetadata: {name: [a]}",
            "in:3: metadata.name: expected text in quotes, found a list",
        ),
        (&format!("{NODE}{POD}"), "in:4: apiVersion: already set on line 1; is a `---` missing between two objects?"),
        (
            &format!("{POD}apiVersion: v1\nitems: []\nkind: List"),
            "in:4: apiVersion: already set on line 1; is a `---` missing between two objects?",
        ),
        (
            &format!("{POD}spec:\n  nodeName: {{{{ .Values.node }}}}"),
            "in:5: spec.nodeName: a key must be text; if this is a template, render it first",
        ),
    ]);
}

#[test]
fn broken_json_names_the_line_and_the_field() {
    assert_errors(&[
        ("{\"items\": [\n{\"spec\": {\"a\": [1,\n", "in:3: spec.a[1]: invalid JSON: EOF while parsing a value"),
        ("{\"spec\": {\"a\": \"x\"\n\"b\": 2}}", "in:2: spec: invalid JSON: expected `,` or `}`"),
        (
            "{\"spec\":\n{\"a\": \"x\n}}",
            "in:2: spec.a: invalid JSON: control character (\\u0000-\\u001F) found while parsing a string",
        ),
        ("{\"a\": \"\\q\"}", "in:1: a: invalid JSON: invalid escape"),
        ("{\"a\": \"\\q\n\n\n}", "in:1: a: invalid JSON: invalid escape"),
        ("{}\n{\"a\": 1\n]", "in:3: invalid JSON: expected `,` or `}`"),
    ]);
    let lenient = read_as("in.json", "{\"a\": 1,\n}", &Cluster::new(&[]), &Options::default());
    assert_eq!(lenient.unwrap_err(), "in.json:2: invalid JSON: trailing comma");
}

#[test]
fn lines_stay_right_where_json_turns_into_yaml() {
    let text =
        "{\"items\": [\n  {\"apiVersion\": \"v1\", \"kind\": \"Node\",\n  # why\n  spec: 1, metadata: {name: a}}]}";
    assert_errors(&[(text, "in:4: Node a: spec: expected a mapping, found 1")]);
}

#[test]
fn broken_yaml_names_the_line() {
    for (text, start) in [
        (format!("{NODE}spec:\n\ttaints: []"), "in:5: "),
        (format!("{NODE}spec:\n  a: b\n   c: d"), "in:6: "),
        (format!("{NODE}spec: *nowhere"), "in:4: spec: "),
        (format!("{NODE}spec: &loop\n  a: *loop"), "in:5: spec.a: "),
        (format!("{{\n}}\n---\n{NODE}spec: \"open"), "in:7: "),
        (format!("{NODE}\0\0\0\0\n---\n{POD}"), "in:4: "),
    ] {
        assert!(error(&text).starts_with(start), "{text}\n{}", error(&text));
    }
}

#[test]
fn bytes_that_are_not_text_are_refused() {
    assert_eq!(error(b"a: b\n# Z\xfcrich\n"), "in:2: not UTF-8 text; unpack or convert the file first");
    assert_eq!(error(b"\x1f\x8b\x08\0"), "in:1: not UTF-8 text; unpack or convert the file first");
    for unmarked_utf16_or_utf32 in [&b"a\0:\0 \0b\0"[..], b"\0a\0:\0 \0b", b"\xff\xfe\0\0a\0\0\0"] {
        assert!(error(unmarked_utf16_or_utf32).starts_with("in:1: "));
    }
    let late = [NODE.as_bytes(), "#\n".repeat(200_000).as_bytes(), b"# \xff and more\n"].concat();
    assert!(error(late).starts_with("in:200004: not UTF-8"));
}

#[test]
fn the_first_error_in_the_file_is_the_one_reported() {
    assert!(error(format!("{NODE}spec: 1\n---\n[")).starts_with("in:4: Node n1: spec"));
}

#[test]
fn a_missing_file_is_named() {
    let failure = load(&["no/such.yaml".into()], &mut Cluster::new(&[]), &Options::default()).unwrap_err();
    assert!(failure.to_string().starts_with("no/such.yaml: cannot be read: "), "{failure}");
}

#[test]
fn text_from_the_input_cannot_reach_the_terminal_as_control_codes() {
    let node = "apiVersion: v1\nkind: Node\nmetadata: {name: \"a\\e[2J\"}\n";
    assert_eq!(read(format!("{node}\"b\\n\": 1")).loaded.warnings, [r"in:4: Node a\u{1b}[2J: b\n: unknown field"]);
    assert!(!error(format!("{node}spec: \"\\e\"")).contains('\x1b'));
}
