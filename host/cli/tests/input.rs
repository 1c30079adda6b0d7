//! Input as people have it, through the command. The loader's own tests cover the details.

use std::fs;

use serde_json::json;

use crate::support::{Run, berth, run, run_with_input};

const NODES: &str = "
apiVersion: v1
kind: NodeList
items:
- {metadata: {name: n1, labels: {host: n1}}, status: &room {capacity: {cpu: 4, pods: 110}}}
- {metadata: {name: n2, labels: {host: n2}}, status: *room}
";

const STORAGE: &str = "
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}
provisioner: topolvm.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1e9}
  storageClassName: local
  claimRef: {namespace: default, name: source}
  csi: {driver: topolvm.io, volumeHandle: h1}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [n2]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: source, annotations: {pv.kubernetes.io/bind-completed: 'yes'}}
spec: {volumeName: disk}
status: {phase: Bound}
";

const CHART: &str = "---
# Source: db/templates/optional.yaml
---
apiVersion: v1
kind: Service
metadata: {name: db}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: db, resources: {limits: {cpu: 0.5}}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      dataSource: {kind: PersistentVolumeClaim, name: source}
      resources: {requests: {storage: 1000000000}}
";

fn explain(input: impl AsRef<[u8]>) -> Run {
    run_with_input(&mut berth(["explain", "-f", "-", "-o", "json"]), input)
}

fn feasible(run: &Run) -> serde_json::Value {
    let report = run.json();
    let pods = report["pods"].as_array().unwrap().iter();
    pods.map(|pod| (pod["name"].as_str().unwrap(), pod["feasible"].clone())).collect()
}

#[test]
fn a_chart_on_stdin_is_judged_against_a_folder_from_powershell() {
    let folder = tempfile::tempdir().unwrap();
    let utf16 = format!("\u{feff}{NODES}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("nodes.yaml", utf16), ("storage.yml", Vec::from(STORAGE))] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let run = run_with_input(berth(["explain", "-o", "json", "-f", "-", "-f"]).arg(folder.path()), CHART).exits(0);
    assert_eq!(feasible(&run), json!({"db-0": ["n2"], "db-1": ["n2"]}));
    assert_eq!(run.stderr, "");
}

#[test]
fn a_typo_is_a_warning_on_stderr_and_the_answer_still_comes() {
    let run = explain([CHART, NODES, STORAGE].join("---").replace("dataSource", "datasource")).exits(0).complains(
        "<stdin>:19: StatefulSet default/db: spec.volumeClaimTemplates[0].spec.datasource: unknown field; \
         did you mean dataSource?",
    );
    assert_eq!(feasible(&run)["db-0"], json!(["n1", "n2"]));
}

#[test]
fn the_namespace_flag_is_the_namespace_of_objects_without_one() {
    let input = format!("{NODES}---\napiVersion: v1\nkind: Pod\nmetadata: {{name: app}}");
    let run = run_with_input(&mut berth(["explain", "-n", "team", "-f", "-", "-o", "json"]), input).exits(0);
    assert_eq!(run.json()["pods"][0]["namespace"], "team");
}

#[test]
fn a_broken_file_exits_2_with_its_name_line_field_and_cause() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("chart.yaml"), CHART.replace("0.5", "half")).unwrap();
    let run = run(berth(["explain", "-f"]).arg(folder.path())).exits(2).complains(
        "chart.yaml:15: StatefulSet default/db: spec.template.spec.containers[0].resources.limits.cpu: \"half\" is not",
    );
    assert_eq!(run.stdout, "");
}

#[test]
fn input_with_no_node_exits_2_after_saying_what_it_skipped() {
    explain("").exits(2).complains("no node");
    explain(NODES.replace("NodeList", "nodeList")).exits(2).complains("did you mean Node").complains("no node");
}

#[test]
fn input_with_no_pending_pod_exits_0() {
    assert_eq!(feasible(&explain(NODES).exits(0)), json!({}));
}
