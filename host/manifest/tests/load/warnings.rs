//! Input that loads, but perhaps not as its author meant.

use berth_model::Node;

use crate::support::*;

#[test]
fn an_unknown_field_is_named_in_every_family_of_kinds() {
    for (api_version, kind, spec, expected) in [
        (
            "v1",
            "PersistentVolumeClaim",
            "datasource: {name: a}",
            "spec.datasource: unknown field; did you mean dataSource?",
        ),
        ("v1", "Pod", "containers: [{}, {colour: red}]", "spec.containers[1].colour: unknown field"),
        (
            "apps/v1",
            "Deployment",
            "template: {spec: {volums: []}}",
            "spec.template.spec.volums: unknown field; did you mean volumes?",
        ),
        ("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "source: {claim: a}", "spec.source.claim: unknown field"),
        (
            "gateway.networking.k8s.io/v1",
            "ReferenceGrant",
            "to: [{namespace: a}]",
            "spec.to[0].namespace: unknown field",
        ),
    ] {
        let outcome = read(format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: x}}\nspec:\n  {spec}"));
        assert_eq!(outcome.loaded.warnings, [format!("in:5: {kind} default/x: {expected}")]);
    }
}

#[test]
fn a_snapshot_content_may_declare_its_affinity() {
    read_quietly(
        "apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotContent\nmetadata: {name: c}
spec: {nodeAffinity: [{matchLabelExpressions: [{key: zone, values: [a]}]}], volumeSnapshotRef: {kind: VolumeSnapshot}}
status: {creationTime: 1700000000000000000, restoreSize: 1073741824, readyToUse: true}",
    );
}

#[test]
fn a_dump_from_a_newer_cluster_gives_few_warnings_and_hides_no_typo() {
    let node =
        |n| format!("apiVersion: v1\nkind: Node\nmetadata: {{name: n{n}, {SERVED}}}\nspec: {{a: 1, b{n}: 1}}\n---\n");
    let warnings = read((0..100).map(node).collect::<String>() + POD + "spce: {}").loaded.warnings;
    assert_eq!(warnings[0], "in:504: Pod default/app: spce: unknown field; did you mean spec?");
    assert_eq!(warnings[1], "in:4: Node n0: spec.a: unknown field (and 99 more like it)");
    assert_eq!(warnings[31..], ["71 more warnings about the input are not shown"]);
}

#[test]
fn an_unquoted_number_or_boolean_is_text_as_written() {
    let outcome = read(
        "apiVersion: v1\nkind: Node\nmetadata:\n  name: n\n  labels: {a: yes, b: 1.10, c: 010}
status: {conditions: [{type: Ready, status: True}]}",
    );
    let node = outcome.get::<Node>("n");
    assert_eq!(node.metadata.labels.iter().collect::<Vec<_>>(), [("a", "yes"), ("b", "1.10"), ("c", "010")]);
    assert_eq!(node.status.conditions[0].status, "True");
    let warnings = &outcome.loaded.warnings;
    assert_eq!(warnings.len(), 5);
    assert_eq!(
        warnings[1],
        "in:5: Node n: metadata.labels.a: read as the text \"yes\", but kubectl needs it in quotes"
    );
}

#[test]
fn the_later_of_two_objects_wins_with_a_warning_if_they_differ() {
    let same = "{\"metadata\": {\"name\": \"n1\"}, \"kind\": \"Node\", \"apiVersion\": \"v1\"}";
    assert_eq!(read_quietly(format!("{NODE}---\n{same}")).names(), ["Node n1"]);

    let outcome = read(format!("{NODE}---\n{NODE}spec: {{unschedulable: true}}"));
    assert!(outcome.get::<Node>("n1").spec.unschedulable);
    assert_eq!(outcome.loaded.warnings, ["in:5: Node n1: replaces the different one at in:1"]);
}

#[test]
fn the_later_of_two_keys_wins_with_a_warning() {
    let outcome = read(format!("{NODE}spec:\n  unschedulable: false\n  unschedulable: true"));
    assert!(outcome.get::<Node>("n1").spec.unschedulable);
    assert_eq!(outcome.loaded.warnings, ["in:6: Node n1: spec.unschedulable: overrides the same key on line 5"]);
}

#[test]
fn a_near_miss_is_skipped_with_a_warning_and_another_kind_without() {
    for (header, expected) in [
        ("apiVersion: v1\nkind: pod", Some("in:2: kind: skipped this pod (v1); did you mean Pod (v1)?")),
        ("kind: Node", Some("in:1: apiVersion: skipped this Node (no apiVersion); did you mean Node (v1)?")),
        (
            "apiVersion: v1\nkind: StorageClass",
            Some("in:1: apiVersion: skipped this StorageClass (v1); did you mean StorageClass (storage.k8s.io/v1)?"),
        ),
        (
            "apiVersion: extensions/v1beta1\nkind: Deployment",
            Some("in:1: apiVersion: skipped this Deployment (extensions/v1beta1); did you mean Deployment (apps/v1)?"),
        ),
        ("apiVersion: v1\nkind: List", Some("in:1: items: missing, so this List is empty")),
        ("apiVersion: v1\nkind: Nodes", Some("in:2: kind: skipped this Nodes (v1); did you mean Node (v1)?")),
        ("apiVersion: v1\nkind: Ｐｏｄ", Some("in:2: kind: skipped, since no kind can be called \"Ｐｏｄ\"")),
        (
            "apiVersion: storage.k8.io/v1\nkind: CSIDriver",
            Some(
                "in:1: apiVersion: skipped this CSIDriver (storage.k8.io/v1); did you mean CSIDriver (storage.k8s.io/v1)?",
            ),
        ),
        ("apiVersion: storage.k8s.io/v1\nkind: VolumeAttributesClass", None),
        ("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass", None),
        ("apiVersion: longhorn.io/v1beta2\nkind: Node", None),
        ("apiVersion: events.k8s.io/v1\nkind: Event", None),
        ("apiVersion: example.com/v1\nitems: [1, {spec: 2}]\nkind: Basket", None),
    ] {
        let outcome = read(format!("{header}\nmetadata: {{name: x}}"));
        assert!(outcome.objects.is_empty(), "{header}");
        assert_eq!(outcome.loaded.warnings, Vec::from_iter(expected), "{header}");
    }
}

#[test]
fn other_doubts_get_a_line_each() {
    for (text, expected) in [
        ("replicaCount: 1", "in:1: skipped, since it has no kind"),
        (
            "kind: List\nmetadata: {continue: abc}\nitems: []",
            "in:2: metadata.continue: this is one page of a longer list",
        ),
        (&NODE.replace("v1", "V1"), "in:1: Node n1: apiVersion: read as v1, though the API server would refuse V1"),
        (
            "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: c}\nspec: {dataSource: {kind: VolumeSnapshot, name: s}}",
            "in:1: PersistentVolumeClaim default/c: nothing will be restored unless the data source has apiGroup: snapshot.storage.k8s.io",
        ),
    ] {
        assert_eq!(read(text).loaded.warnings, [expected]);
    }
}
