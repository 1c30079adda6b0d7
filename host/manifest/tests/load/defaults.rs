//! Manifests behave as they would once applied. Objects from a server stay as they are.

use berth_cluster::Cluster;
use berth_manifest::Options;
use berth_model::{Claim, Pod, Volume};
use serde_json::json;

use crate::support::*;

fn claim(metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

fn default_class(metadata: &str) -> String {
    let annotations = "annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
    format!("---\napiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{{metadata}, {annotations}}}\n")
}

#[test]
fn only_namespaced_objects_without_a_namespace_get_the_default_one() {
    let node = NODE.replace("n1", "n1, namespace: stray");
    let text = format!("{node}---\n{POD}{}", claim("name: c, namespace: own", ""));
    let options = Options { namespace: "team".into(), ..Options::default() };
    let outcome = read_as("in", text, &Cluster::new(&[]), &options).unwrap();
    assert_eq!(outcome.names(), ["Node n1", "Pod team/app", "PersistentVolumeClaim own/c"]);
}

#[test]
fn generated_names_are_distinct_and_repeatable() {
    let text = claim("name: c-00001", "") + &claim("generateName: c-", "").repeat(2);
    let names: Vec<_> = read_quietly(text).objects.iter().map(|claim| claim.metadata().name.clone()).collect();
    assert_eq!(names, ["c-00001", "c-00002", "c-00003"]);
}

#[test]
fn only_a_manifest_that_names_no_class_gets_the_default() {
    for (metadata, spec, expected) in [
        ("", "", "standard"),
        ("", "storageClassName: null", "standard"),
        ("uid: u1", "", "standard"),
        ("", "storageClassName: ''", ""),
        ("", "storageClassName: fast", "fast"),
        ("annotations: {volume.beta.kubernetes.io/storage-class: old}", "", "old"),
        (SERVED, "", ""),
    ] {
        let outcome = read_quietly(claim(&format!("name: c, {metadata}"), spec) + &default_class("name: standard"));
        assert_eq!(outcome.get::<Claim>("c").class_name(), expected, "{metadata} {spec}");
    }
}

#[test]
fn the_newest_default_class_wins_and_then_the_first_by_name() {
    let dated = |name, year| default_class(&format!("name: {name}, creationTimestamp: '{year}-01-01T00:00:00Z'"));
    for (classes, expected) in [
        (dated("a", 2020) + &dated("c", 2024) + &dated("b", 2022), "c"),
        (dated("b", 2024) + &dated("a", 2024) + &dated("c", 2024), "a"),
        (dated("a", 2024) + &default_class("name: unapplied"), "unapplied"),
        (dated("a", 2020) + &dated("b", 2024).replace("'true'", "'false'"), "a"),
        (dated("beta", 2020).replace("storageclass.", "storageclass.beta."), "beta"),
    ] {
        assert_eq!(read_quietly(classes + &claim("name: c", "")).get::<Claim>("c").class_name(), expected);
    }
}

#[test]
fn the_default_class_may_be_in_the_cluster_unless_the_input_demotes_it() {
    let class = default_class("name: standard");
    let cluster = read(&class).into_cluster();
    for (more, expected) in [(String::new(), "standard"), (class.replace("'true'", "'false'"), "")] {
        let outcome = read_as("in", claim("name: c", "") + &more, &cluster, &Options::default()).unwrap();
        assert_eq!(outcome.get::<Claim>("c").class_name(), expected);
    }
}

#[test]
fn a_new_free_volume_is_available() {
    for (metadata, rest, expected) in [
        ("", "", "Available"),
        ("", "status: {}", "Available"),
        ("", "status: {phase: Failed}", "Failed"),
        ("", "spec: {claimRef: {name: c}}", ""),
        (SERVED, "", ""),
    ] {
        let outcome =
            read_quietly(format!("apiVersion: v1\nkind: PersistentVolume\nmetadata: {{name: v, {metadata}}}\n{rest}"));
        assert_eq!(outcome.get::<Volume>("v").status.phase, expected, "{metadata} {rest}");
    }
}

#[test]
fn a_claim_that_names_its_volume_stays_prebound() {
    let volume = "---\napiVersion: v1\nkind: PersistentVolume\nmetadata: {name: v}";
    assert!(!read_quietly(claim("name: c", "volumeName: v") + volume).get::<Claim>("c").is_bound());
}

#[test]
fn a_pod_that_is_on_a_node_holds_its_host_network_ports() {
    let spec = "{nodeName: n1, hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]}";
    assert_eq!(
        read_quietly(format!("{POD}spec: {spec}")).values()[0]["spec"]["containers"][0]["ports"][0]["hostPort"],
        80
    );
}

#[test]
fn a_pod_gets_the_requests_ports_and_tolerations_of_admission() {
    let outcome = read_quietly(format!(
        "{POD}spec:
          hostNetwork: true
          resources: {{limits: {{cpu: 8, hugepages-2Mi: 2Mi}}}}
          containers: [{{resources: {{limits: {{cpu: 2, memory: 1Gi}}, requests: {{cpu: 1}}}}, ports: [{{containerPort: 80}}]}}]
          initContainers: [{{resources: {{limits: {{cpu: 3}}}}}}]
          tolerations: [{{key: node.kubernetes.io/unreachable, operator: Exists}}]"
    ));
    let spec = &outcome.values()[0]["spec"];
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "1", "memory": "1Gi"}));
    assert_eq!(spec["initContainers"][0]["resources"]["requests"], json!({"cpu": "3"}));
    assert_eq!(spec["resources"]["requests"], json!({"hugepages-2Mi": "2Mi"}));
    assert_eq!(spec["containers"][0]["ports"][0]["hostPort"], 80);
    let tolerated: Vec<_> = outcome.get::<Pod>("app").spec.tolerations.iter().map(|t| (&*t.key, &*t.effect)).collect();
    assert_eq!(tolerated, [("node.kubernetes.io/unreachable", ""), ("node.kubernetes.io/not-ready", "NoExecute")]);
}

#[test]
fn a_running_pod_in_a_manifest_takes_up_its_limits() {
    let outcome =
        read_quietly(format!("{POD}spec: {{nodeName: n1, containers: [{{resources: {{limits: {{cpu: 2}}}}}}]}}"));
    assert_eq!(outcome.values()[0]["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "2"}));
}

const EPHEMERAL: &str = "spec:
  volumes:
  - name: scratch
    ephemeral: {volumeClaimTemplate: {metadata: {annotations: {a: b}}, spec: {volumeMode: Block}}}
";

#[test]
fn an_ephemeral_volume_gets_a_claim_that_its_pod_owns() {
    let outcome = read_quietly(format!("{POD}{EPHEMERAL}{}", default_class("name: standard")));
    let claim = outcome.get::<Claim>("app-scratch");
    assert!(claim.metadata.is_controlled_by("Pod", &outcome.get::<Pod>("app").metadata));
    assert_eq!((claim.class_name(), claim.metadata.annotations.get("a")), ("standard", Some("b")));
    assert_eq!(claim.spec.volume_mode, berth_model::VolumeMode::Block);
}

#[test]
fn an_ephemeral_volume_does_not_take_over_a_claim_of_its_name() {
    let outcome = read_quietly(format!("{POD}{EPHEMERAL}{}", claim("name: app-scratch", "")));
    assert!(outcome.get::<Claim>("app-scratch").metadata.owner_references.is_empty());
}

#[test]
fn a_pod_from_a_server_is_left_as_it_is() {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "app", "namespace": "a", "uid": "u1", "resourceVersion": "7"},
        "spec": {
            "containers": [{"resources": {"limits": {"cpu": "1"}}}],
            "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}],
        },
    });
    assert_eq!(read_quietly(pod.to_string()).values(), [pod]);
}
