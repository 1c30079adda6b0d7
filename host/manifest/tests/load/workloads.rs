//! Workloads stand for their pods.

use berth_cluster::Cluster;
use berth_manifest::Options;
use berth_model::{Claim, Pod};

use crate::support::*;

const TEMPLATE: &str = "template: {metadata: {name: ignored, annotations: {a: b}}, spec: {schedulerName: mine}}";

fn workload(kind: &str, metadata: &str, spec: &str) -> String {
    let group = if kind.ends_with("Job") { "batch" } else { "apps" };
    format!("---\napiVersion: {group}/v1\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

fn owner(kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{kind: {kind}, name: {name}, controller: true}}]")
}

fn pod(metadata: &str) -> String {
    format!("---\napiVersion: v1\nkind: Pod\nmetadata: {{{metadata}}}\n")
}

fn stand_ins(outcome: &Outcome) -> Vec<&str> {
    outcome.loaded.stand_ins.keys().map(|(_, name)| name.as_str()).collect()
}

#[test]
fn one_pod_stands_for_all_the_replicas() {
    for (kind, spec) in [
        ("Deployment", format!("replicas: 2000000000, {TEMPLATE}")),
        ("ReplicaSet", TEMPLATE.into()),
        ("Job", format!("parallelism: 3, {TEMPLATE}")),
        ("CronJob", format!("jobTemplate: {{spec: {{{TEMPLATE}}}}}")),
    ] {
        let outcome = read_quietly(workload(kind, "name: web, namespace: shop", &spec));
        assert_eq!(outcome.names(), ["Pod shop/web"]);
        assert_eq!(outcome.loaded.stand_ins[&("shop".into(), "web".into())].workload, format!("{kind} shop/web"));
        let pod = outcome.get::<Pod>("web");
        assert_eq!((pod.scheduler_name(), pod.metadata.annotations.get("a")), ("mine", Some("b")));
    }
}

#[test]
fn every_replica_is_made_on_request_and_not_again() {
    let options = Options { all_replicas: true, ..Options::default() };
    let text = workload("Deployment", "name: web", &format!("replicas: 2, {TEMPLATE}"))
        + &workload("Job", "name: once", &format!("parallelism: 5, completions: 1, {TEMPLATE}"));
    let outcome = read_as("in", &text, &Cluster::new(&[]), &options).unwrap();
    assert_eq!(outcome.names(), ["Pod default/web-0", "Pod default/web-1", "Pod default/once"]);

    let scaled = read_as("in", text.replace("replicas: 2", "replicas: 3"), &outcome.into_cluster(), &options).unwrap();
    assert_eq!(scaled.names(), ["Pod default/web-2"]);

    let web = |replicas| workload("Deployment", "name: web", &format!("replicas: {replicas}, {TEMPLATE}"));
    for (from, to, added) in [(1, 2, "Pod default/web-1"), (2, 1, "")] {
        let cluster = read_as("in", web(from), &Cluster::new(&[]), &options).unwrap().into_cluster();
        assert_eq!(read_as("in", web(to), &cluster, &options).unwrap().names().join(" "), added);
    }
}

#[test]
fn a_stand_in_never_replaces_another_pod() {
    let text =
        workload("Deployment", "name: web", TEMPLATE) + &workload("Job", "name: web", TEMPLATE) + &pod("name: web");
    assert_eq!(read_quietly(text).names(), ["Pod default/web", "Pod default/web-deployment", "Pod default/web-job"]);
}

#[test]
fn a_stateful_set_has_a_pod_and_claims_for_each_ordinal() {
    let spec = "replicas: 2, ordinals: {start: 4},
      template: {spec: {volumes: [{name: data, emptyDir: {}}, {name: tmp, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}},
      volumeClaimTemplates: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: new}}]";
    let existing =
        "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data-db-5}\nspec: {storageClassName: old}";
    let outcome = read_quietly(workload("StatefulSet", "name: db", spec) + existing);

    assert_eq!(stand_ins(&outcome), ["db-4", "db-5"]);
    let pod = outcome.get::<Pod>("db-4");
    assert_eq!(pod.spec.volumes.len(), 2);
    assert_eq!(pod.claims().map(|claim| claim.name).collect::<Vec<_>>(), ["data-db-4", "db-4-tmp"]);
    assert_eq!(outcome.get::<Claim>("data-db-4").class_name(), "new");
    assert_eq!(outcome.get::<Claim>("data-db-5").class_name(), "old");
    assert!(outcome.get::<Claim>("db-4-tmp").metadata.is_controlled_by("Pod", &pod.metadata));
}

#[test]
fn a_huge_stateful_set_is_cut_short_with_a_warning() {
    let outcome = read(workload("StatefulSet", "name: db", &format!("replicas: 2147483647, {TEMPLATE}")));
    assert_eq!(outcome.objects.len(), 500);
    assert_eq!(outcome.loaded.warnings, ["in:2: StatefulSet default/db: only its first 500 replicas are used"]);
}

#[test]
fn a_workload_that_would_make_no_pod_says_why() {
    for (kind, spec, reason) in [
        ("Deployment", format!("replicas: 0, {TEMPLATE}"), "it is scaled to 0"),
        ("StatefulSet", format!("replicas: -1, {TEMPLATE}"), "it is scaled to 0"),
        ("Job", format!("suspend: true, {TEMPLATE}"), "it is suspended"),
        ("Deployment", "replicas: 1".into(), "it has no pod template"),
    ] {
        let outcome = read(workload(kind, "name: x", &spec));
        assert!(outcome.objects.is_empty());
        assert_eq!(outcome.loaded.warnings, [format!("in:2: {kind} default/x: stands for no pod, since {reason}")]);
    }
}

#[test]
fn a_workload_gives_way_to_its_real_pods() {
    for (kind, spec, owned_by) in [
        ("Deployment", TEMPLATE.into(), owner("ReplicaSet", "web-5d4f") + ", labels: {pod-template-hash: 5d4f}"),
        ("StatefulSet", TEMPLATE.into(), owner("StatefulSet", "web")),
        ("Job", TEMPLATE.into(), owner("Job", "web")),
        ("CronJob", format!("jobTemplate: {{spec: {{{TEMPLATE}}}}}"), owner("Job", "web-29000000")),
    ] {
        let outcome = read(workload(kind, "name: web", &spec) + &pod(&format!("name: real, {owned_by}")));
        assert_eq!(outcome.names(), ["Pod default/real"]);
        let warning = format!("in:2: {kind} default/web: its own pods are in the input, so its template is not used");
        assert_eq!(outcome.loaded.warnings, [warning]);

        let elsewhere = pod(&format!("name: real, namespace: other, {owned_by}"));
        assert_eq!(read_quietly(workload(kind, "name: web", &spec) + &elsewhere).loaded.stand_ins.len(), 1);
    }
}

#[test]
fn a_servers_workloads_stand_in_only_where_its_pods_were_not_dumped() {
    let dump = workload("Deployment", &format!("name: web, {SERVED}"), TEMPLATE)
        + &workload("ReplicaSet", &format!("name: web-5d4f, {SERVED}, {}", owner("Deployment", "web")), TEMPLATE)
        + &workload("Job", &format!("name: done, {SERVED}"), TEMPLATE)
        + "status: {conditions: [{type: Complete, status: 'True'}]}\n";
    assert_eq!(read_quietly(&dump).names(), ["Pod default/web"]);
    assert_eq!(read_quietly(dump + &pod(&format!("name: other, {SERVED}"))).names(), ["Pod default/other"]);
}
