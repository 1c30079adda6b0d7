//! Too much input is refused, with the limit that it passed.

use berth_cluster::Cluster;
use berth_manifest::{Options, load};

use crate::support::*;

#[track_caller]
fn assert_refused(text: &str, cause: &str) {
    let found = error(text);
    assert!(found.starts_with("in:") && found.contains(cause), "{found}");
}

#[test]
fn nesting_is_allowed_up_to_the_limit() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    let json = |levels| {
        format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {{"name": "a"}}, "x": {}}}"#, nested(levels))
    };
    assert!(read(json(99)).values()[0]["x"].is_array());
    for text in [
        json(100),
        json(1_000_000),
        format!("x: {}", nested(1_000_000)),
        "- ".repeat(100_000),
        format!("a: &a {}\nb: {}*a{}", nested(60), "[".repeat(60), "]".repeat(60)),
    ] {
        assert_refused(&text, "nested deeper than the limit of 100 levels");
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    assert_refused(&format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()), "with this alias expanded");
    assert_refused(&format!("{{\"a\": [{}", "[],".repeat(1_000_000)), "limit of 1000000 values");

    let text = "x".repeat(100_000);
    assert_refused(&format!("a: &a {text}\nb: [{}]", "*a,".repeat(1_000)), "limit of 32 MiB");
    let spread_over_items = format!("a: &a {{kind: X, apiVersion: v1, x: {text}}}\nitems: [{}]", "*a,".repeat(100_000));
    assert_refused(&spread_over_items, "limit on what anchors and aliases may copy");
}

#[test]
fn one_anchor_may_serve_thousands_of_objects() {
    let item = |n| format!("- {{metadata: {{name: n{n}}}, status: *status}}\n");
    let list =
        "kind: NodeList\napiVersion: v1\nitems:\n- {metadata: {name: a}, status: &status {capacity: {cpu: 1}}}\n";
    assert_eq!(read_quietly(list.to_owned() + &(0..5_000).map(item).collect::<String>()).objects.len(), 5_001);
}

#[test]
fn a_value_that_never_ends_is_refused() {
    assert_refused(&format!("{{\"a\": \"{}", "x".repeat(33 << 20)), "limit of 32 MiB");
}

#[test]
fn a_list_may_be_larger_than_any_object() {
    let item = format!(r#"{{"apiVersion": "v1", "kind": "Secret", "x": 1{}}},"#, " ".repeat(1 << 20));
    let list = format!(
        r#"{{"items": [{} {{"metadata": {{"name": "n1"}}}}], "kind": "NodeList", "apiVersion": "v1"}}"#,
        item.repeat(34)
    );
    assert_eq!(read_quietly(list).names(), ["Node n1"]);
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(17 << 30).unwrap();
    let failure = load(&[file.path().into()], &mut Cluster::new(&[]), &Options::default()).unwrap_err();
    assert!(failure.to_string().ends_with("the input is larger than the limit of 16 GiB"), "{failure}");
}

#[test]
fn a_name_that_the_api_server_would_refuse_for_its_length_is_refused() {
    assert_refused(&POD.replace("app", &"a".repeat(254)), "metadata.name: longer than the limit of 253 bytes");
}
