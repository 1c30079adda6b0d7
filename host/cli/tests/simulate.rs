//! `berth simulate`.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Run, berth, run, test_guest};

const CLONE: &str = "testdata/scenarios/01-clone-and-restore.yaml";
const ANNOTATION: &str = "testdata/scenarios/02-node-annotation.yaml";
const NODE: &str = "{apiVersion: v1, kind: Node, metadata: {name: n1}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: app}}";

fn simulate(path: impl AsRef<OsStr>, flags: &[&str]) -> Run {
    run(berth(["simulate"]).arg(path).args(flags))
}

fn with_guest(name: &str, path: &str) -> Run {
    let dir = tempfile::tempdir().unwrap();
    simulate(path, &["--plugin", test_guest(name, dir.path()).to_str().unwrap()])
}

fn simulate_text(text: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("scenario.yaml");
    fs::write(&file, text).unwrap();
    simulate(file, flags)
}

fn small_scenario() -> String {
    format!("name: Zürich\nobjects:\n- {NODE}\n- {POD}\nexpect:\n- {{pod: app, node: n1}}\n")
}

#[test]
fn every_scenario_in_the_project_passes_without_a_warning() {
    let run = simulate("testdata/scenarios", &["--quiet"]).exits(0).says(" scenarios passed\n");
    assert_eq!((run.stdout.lines().count(), run.stderr.as_str()), (1, ""));
}

#[test]
fn the_manual_shows_what_its_example_prints() {
    let manual = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/scenarios.md")).unwrap();
    let block = |fence: &str| manual.split_once(fence).unwrap().1.split_once("```").unwrap().0;
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("gold.yaml"), block("```yaml\n")).unwrap();
    let run = run(berth(["simulate", "gold.yaml"]).current_dir(dir.path())).exits(0);
    assert_eq!(format!("$ berth simulate gold.yaml\n{}", run.stdout), block("```console\n"));
}

#[test]
fn the_stock_scheduler_leaves_a_clone_and_a_restore_stuck() {
    simulate(CLONE, &["--stock"])
        .exits(1)
        .says("failed: NotFound: the data of pvc/source is not on n1")
        .says("failed: NotFound: the data of snapshot/nightly is not on n1")
        .says("8 more lines like these until 8m41.01s")
        .says("FAIL  expected by 5s: pod/app runs on n2")
        .says("actual   at 5s: pending (waiting on n1 for pvc/data to be provisioned)")
        .says("2 of 2 scenarios failed with the stock scheduler");
    assert_eq!(simulate(CLONE, &["--stock", "-o", "wide"]).stdout.matches("failed: NotFound").count(), 20);
}

#[test]
fn compare_shows_both_outcomes_and_exits_by_the_plugins() {
    simulate(CLONE, &["--compare"]).exits(0).says("not running, 2 attempts  on n2 at 1.01s, 1 attempt  pod/app");
    let report = simulate(CLONE, &["--compare", "-o", "json"]).exits(0).json();
    assert_eq!([&report["scenarios"][0]["passed"], &report["scenarios"][0]["stock"]["passed"]], [true, false]);
}

#[test]
fn without_the_annotation_event_the_pod_waits_for_the_flush() {
    with_guest("no-annotation-event", ANNOTATION)
        .exits(1)
        .says("woken by the flush")
        .says("5m30.01s  scheduler  pod/app  attempt 2: n3 chosen");
}

#[test]
fn a_failing_guest_costs_a_backoff_and_a_failing_hint_wakes_the_pod() {
    with_guest("trap-in-pre-filter", CLONE).exits(1).says("attempt 1: the guest failed in pre-filter");
    with_guest("trap-in-node-hint", "testdata/scenarios/03-autoscaled-node.yaml")
        .says("woken by Berth: node/n4 was created, and the guest failed in node-hint");
}

#[test]
fn a_guest_that_spins_ends_the_run() {
    with_guest("spin-in-pre-filter", CLONE).exits(2).complains("ran past its deadline 3 times");
}

#[test]
fn json_has_the_expectations_the_pods_and_the_timeline() {
    let report = simulate(ANNOTATION, &["-o", "json"]).exits(0).json();
    let scenario = &report["scenarios"][0];
    assert_eq!(report["passed"], true);
    assert_eq!(
        scenario["pods"],
        json!([{"namespace": "default", "name": "app", "node": "n3", "started": 60.01, "message": "", "attempts": 2}])
    );
    assert_eq!(scenario["expectations"][1]["actual"], "running on n3; 2 attempts");
    let text = "woken by Berth: node/n3 changed";
    let woken = json!({"time": 60.0, "actor": "queue", "object": "pod/app", "text": text, "tone": "plain"});
    assert_eq!(scenario["timeline"][3], woken);
}

#[test]
fn junit_has_a_case_for_each_scenario() {
    simulate(CLONE, &["-o", "junit"]).exits(0).says(r#"<testsuites name="berth simulate" tests="2" failures="0""#);
    simulate(CLONE, &["-o", "junit", "--stock"])
        .exits(1)
        .says(r#"tests="2" failures="2""#)
        .says(r#"<failure message="expected by 5s: pod/app runs on n2 and has had 1 attempt">"#);
}

#[test]
fn hostile_text_stays_text() {
    let hostile = r#""\e[2J\n\0\u202e]]></x>&\"""#;
    let text = format!(
        "name: {hostile}\nobjects: [{NODE}]\n\
         steps: [{{at: 1s, patch: node/n1, with: {{metadata: {{annotations: {{{hostile}: {hostile}}}}}}}}}]\n\
         expect: [{{object: node/n1, annotations: {{{hostile}: null}}}}]"
    );
    for flags in [&[][..], &["--compare"], &["-o", "json"], &["-o", "junit"]] {
        let run = simulate_text(&text, flags).exits(1).says("[2J\\n");
        assert!(!run.stdout.contains(['\x1b', '\0', '\u{202e}']), "{flags:?}: {:?}", run.stdout);
        assert_eq!(run.stdout.contains("</x>"), !flags.contains(&"junit"), "{flags:?}: {}", run.stdout);
    }
}

#[test]
fn a_scenario_reads_the_same_as_windows_saves_it() {
    let text = format!("\u{feff}{}", small_scenario().replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        simulate_text(bytes, &["--stock"]).exits(0).says("Zürich").says("running on n1");
    }
}

#[test]
fn folders_are_searched_in_depth_and_manifests_in_them_are_not_scenarios() {
    let dir = tempfile::tempdir().unwrap();
    let deep = dir.path().join("a/b");
    fs::create_dir_all(&deep).unwrap();
    let stream = r#"{"apiVersion":"v1","kind":"Node","metadata":{"name":"n2"}}{"apiVersion":"v1","kind":"Secret"}"#;
    fs::write(dir.path().join("stream.json"), stream).unwrap();
    fs::write(dir.path().join("unused.yaml"), NODE).unwrap();
    fs::write(deep.join("one.yml"), small_scenario() + "files: [../../stream.json]").unwrap();
    simulate(dir.path(), &["--stock"]).exits(0).says("2/2 nodes fit").says("1 scenario passed");

    fs::write(deep.join("typo.yaml"), "object: []").unwrap();
    simulate(dir.path(), &["--stock"]).exits(2).complains("typo.yaml:1: unknown field `object`");
}

#[test]
fn bad_input_exits_2() {
    simulate("testdata/scenarios/manifests", &[]).exits(2).complains("no scenario here");
    simulate("testdata/scenarios/manifests/app.yaml", &[]).exits(2).complains("no scenario here");
    simulate("missing.yaml", &[]).exits(2).complains("missing.yaml: cannot be read");
    simulate_text("", &[]).exits(2).complains("no scenario here");
    simulate_text("\nfiles: [gone.yaml]", &["--stock"]).exits(2).complains("scenario.yaml:2: cannot read");
    simulate_text(small_scenario().replace("pod: app", "pod: ap"), &["--stock"])
        .exits(2)
        .complains("scenario.yaml:6: the scenario has no pod/ap");
}
