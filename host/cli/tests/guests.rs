//! Other people's guests, as the core modules that `cargo build` writes.

use std::path::Path;

use serde_json::json;

use crate::support::{berth, built_guest, run, run_with_input};

#[test]
fn the_built_in_guest_names_no_folder_of_the_machine_that_built_it() {
    let text = String::from_utf8_lossy(berth_runtime::EMBEDDED);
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
fn a_guest_on_the_released_wit_still_places_pods() {
    let scenario = Path::new("testdata/released-guest/scenario.yaml");
    run(berth(["simulate", "--plugin"]).arg(built_guest("released")).arg(scenario)).exits(0);
}

#[test]
fn the_example_stays_short() {
    assert!(include_str!("../../../examples/maintenance/src/lib.rs").lines().count() <= 60);
}

#[test]
fn a_registry_reference_without_its_scheme_gets_a_hint() {
    for reference in ["localhost:0/team/guest:v1", "me:secret@localhost:0/team/guest:v1"] {
        let refused = run(&mut berth(["simulate", "testdata/scenarios", "--plugin", reference]));
        assert!(!refused.exits(2).complains("write oci://localhost:0/team/guest:v1").stderr.contains("secret"));
    }
}
