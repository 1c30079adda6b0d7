//! Other people's guests, as the core modules that `cargo build` writes.

use serde_json::json;

use crate::example::{explain, node, patched, restored_claim};
use crate::support::{berth, built_guest, run, run_with_input, test_guest};

#[test]
fn the_built_in_guest_names_no_folder_of_the_machine_that_built_it() {
    let text = String::from_utf8_lossy(berth_builtin::EMBEDDED);
    assert!(text.contains("crates/serde_json-"));
    for folder in ["/registry/src/", "/rustlib/", concat!(env!("CARGO_MANIFEST_DIR"), "/")] {
        assert!(!text.contains(folder), "it names {folder}");
    }
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn the_example_passes_its_scenarios_and_berths_own_guest_does_not() {
    let simulate = || berth(["simulate", "examples/maintenance"]);
    run(simulate().arg("--plugin").arg(built_guest("maintenance"))).exits(0).says("3 scenarios passed");
    run(&mut simulate()).exits(1);
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn the_example_keeps_all_of_berths_rules() {
    run(berth(["simulate", "testdata/scenarios", "--plugin"]).arg(built_guest("maintenance"))).exits(0);
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn simulate_gates_only_the_pods_that_the_chart_sends_to_the_webhook() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("scenario.yaml");
    let is_gated = |namespace: &str| {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}});
        let metadata = json!({"name": "app", "namespace": namespace, "annotations": {"example.com/team": "a"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}});
        let scenario = json!({"controller": {"gate": true}, "objects": [node, pod]});
        std::fs::write(&file, scenario.to_string()).unwrap();
        let played = run(berth(["simulate"]).arg(&file).arg("--plugin").arg(built_guest("maintenance")));
        played.exits(0).stdout.contains("gated by the webhook")
    };
    assert!(is_gated("default"));
    assert!(!is_gated("kube-system"));
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn explain_shows_an_added_rules_evidence_and_advice() {
    run(berth(["explain", "-f", "examples/maintenance/cluster.yaml", "--plugin"]).arg(built_guest("maintenance")))
        .exits(1)
        .says("not exempt")
        .says("1 node(s) were under maintenance")
        .says("the pod needs nodes without the annotation example.com/maintenance.\n")
        .says("example.com/maintenance-exempt=true");
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn an_added_rule_makes_no_snapshot_look_lost() {
    let mut audit = berth(["audit", "-f", "testdata/examples/restore.yaml", "-f", "-", "-o", "json", "--plugin"]);
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {
        "name": "n2", "labels": {"topology.hostpath.csi/node": "n2"}, "annotations": {"example.com/maintenance": "yes"}}});
    run_with_input(audit.arg(built_guest("maintenance")), node.to_string()).exits(0);
}

#[test]
#[ignore = "needs scripts/build-test-guests; scripts/test runs it"]
fn a_rule_that_does_not_implement_locate_gets_no_claim_released() {
    let maintained =
        patched(node("n2", json!({})), json!({"metadata": {"annotations": {"example.com/maintenance": "yes"}}}));
    let claim = restored_claim(json!({"volume.kubernetes.io/selected-node": "n2"}), "20Gi");
    let failure = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "failure"}, "reason": "ProvisioningFailed",
                         "involvedObject": {"kind": "PersistentVolumeClaim", "namespace": "default", "name": "db-restored"},
                         "message": "rpc error: code = Internal desc = no"});
    let guest = built_guest("maintenance");
    let answer =
        explain(&["-o", "json", "--plugin", guest.to_str().unwrap()], &[maintained, claim, failure]).exits(1).json();
    assert!(answer["pods"][0]["message"].to_string().contains("under maintenance"), "{answer}");
    let controller = answer["claims"][0]["controller"].to_string();
    assert!(controller.contains("for long enough") && !controller.contains("cannot reach"), "{controller}");
}

#[test]
fn an_old_guest_is_refused_with_both_versions_and_the_cure() {
    let dir = tempfile::tempdir().unwrap();
    run(berth(["inspect"]).arg(test_guest("old-version", dir.path())))
        .exits(2)
        .complains("0.1.0")
        .complains("0.2.0")
        .complains("ebuild");
}

#[test]
fn a_registry_reference_without_its_scheme_gets_a_hint() {
    for reference in ["localhost:0/team/guest:v1", "me:secret@localhost:0/team/guest:v1"] {
        let refused = run(&mut berth(["simulate", "testdata/scenarios", "--plugin", reference]));
        assert!(!refused.exits(2).complains("write oci://localhost:0/team/guest:v1").stderr.contains("secret"));
    }
}
