//! The queue, the binding, the provisioner and the expectations, through the real guest.
#![cfg(test)]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use berth_builtin::EMBEDDED;
use berth_core::Guest;
use berth_runtime::{Options, WasmGuest};
use berth_simulate::{Actor, Error, Outcome, Scenario, load, play};

static BUILT_IN: LazyLock<WasmGuest> = LazyLock::new(|| WasmGuest::load(EMBEDDED, Options::default()).unwrap());

/// Pod app mounts the empty claim data, on three nodes.
const EMPTY_CLAIM: &str = "\
files: [manifests/three-nodes.yaml, manifests/app.yaml]
objects:
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: local}}
";
/// Pod app fits on none of three nodes.
const PARKED: &str = "files: [manifests/three-nodes.yaml, manifests/wants-gold.yaml]\n";
const ONE_CORE: &str = "\
objects:
- {apiVersion: v1, kind: Node, metadata: {name: small}, status: {allocatable: {cpu: 1, pods: 9}}}
";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/scenarios")
}

fn try_play(text: &str) -> Result<Vec<Outcome>, Error> {
    let scenarios = Scenario::parse(&folder().join("test.yaml"), text)?;
    scenarios.iter().map(|scenario| play(scenario, Some(&*BUILT_IN), &BUILT_IN.declarations().resources)).collect()
}

#[track_caller]
fn passes(parts: &[&str]) -> Outcome {
    let outcome = try_play(&parts.concat()).unwrap().remove(0);
    assert!(outcome.passed, "{outcome:#?}");
    outcome
}

/// When each line of an actor that holds `text` was written.
fn times(outcome: &Outcome, actor: Actor, text: &str) -> String {
    let entries = outcome.timeline.iter().filter(|entry| entry.actor == actor && entry.sentence().contains(text));
    entries.map(|entry| entry.time.to_string()).collect::<Vec<_>>().join(" ")
}

fn pod(name: &str, spec: &str) -> String {
    let containers = "containers: [{name: c, resources: {requests: {cpu: 1}}}]";
    format!("- {{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{{containers}, {spec}}}}}\n")
}

#[test]
fn a_run_is_the_same_every_time() {
    for scenario in load(&[folder()]).unwrap() {
        let [first, second] =
            [(); 2].map(|()| play(&scenario, Some(&*BUILT_IN), &BUILT_IN.declarations().resources).unwrap());
        assert_eq!(first, second);
    }
}

#[test]
fn a_parked_pod_is_flushed_at_the_first_check_after_five_minutes() {
    assert_eq!(times(&passes(&[PARKED, "duration: 12m"]), Actor::Queue, "flush"), "5m30s 11m");
}

#[test]
fn only_the_plugins_that_rejected_a_pod_can_wake_it() {
    // NodeAffinity rejects every node first, so Berth is not asked about the annotation.
    passes(&["\
files: [manifests/three-nodes.yaml, manifests/wants-gold.yaml]
steps:
- {at: 0s, patch: pod/app, with: {spec: {nodeSelector: {disk: ssd}}}}
- {at: 10s, patch: node/n2, with: {metadata: {annotations: {example.com/tier: gold}}}}
- {at: 20s, patch: node/n2, with: {metadata: {labels: {disk: ssd}}}}
expect:
- {pod: app, attempts: 1, until: 19s}
- {pod: app, node: n2, attempts: 2, by: 21s}"]);
}

#[test]
fn correcting_its_own_annotation_wakes_a_pod() {
    let fix = "steps: [{at: 9s, patch: pod/app, with: {metadata: {annotations: null}}}]\n";
    let outcome = passes(&[PARKED, fix, "expect: [{pod: app, pending: false, by: 10s}]"]);
    assert_eq!(times(&outcome, Actor::Queue, "woken by Berth: pod/app changed"), "9s");
}

#[test]
fn priority_goes_first_and_a_deleted_pod_makes_room() {
    let rest = "\
steps: [{at: 1m, delete: pod/urgent}]
expect:
- {pod: urgent, node: small, attempts: 1, by: 10ms}
- {pod: early, pending: Insufficient cpu, until: 1m}
- {pod: early, node: small, by: 61s}";
    passes(&[ONE_CORE, &pod("early", ""), &pod("urgent", "priority: 9"), rest]);
}

#[test]
fn an_active_pod_goes_before_one_that_is_backing_off() {
    let steps = "steps:\n- {at: 500ms, delete: pod/old}\n- at: 500ms\n  apply:\n  ";
    let expect = "expect: [{pod: fresh, node: small}, {pod: urgent, pending: true}]";
    let objects = pod("old", "nodeName: small") + &pod("urgent", "priority: 9");
    passes(&[ONE_CORE, &objects, steps, &pod("fresh", ""), expect]);
}

#[test]
fn a_gated_pod_has_no_attempt_until_its_gates_go() {
    let rest = "\
steps: [{at: 6m, patch: pod/app, with: {spec: {schedulingGates: null}}}]
expect: [{pod: app, pending: gates, attempts: 0, until: 359s}, {pod: app, node: small, by: 361s}]";
    passes(&[ONE_CORE, &pod("app", "schedulingGates: [{name: a}]"), rest]);
}

#[test]
fn a_pod_being_bound_holds_its_resources_until_the_timeout() {
    let objects = "\
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: c}, provisioner: p, \
   volumeBindingMode: WaitForFirstConsumer}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: c}}
";
    let rest = "\
scheduler: {bindTimeout: 2m}
provisioner: {faults: [{outcome: hang}]}
expect:
- {pod: next, pending: Insufficient cpu, until: 2m}
- {pod: next, node: small, by: 121s}
- {claim: data, annotations: {volume.kubernetes.io/selected-node: small}, from: 1s}
- {claim: data, event: {reason: Provisioning, count: 1}}
- {claim: data, event: {reason: ProvisioningFailed, count: 0}}";
    let app = pod("app", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    let outcome = passes(&[ONE_CORE, objects, &app, &pod("next", ""), rest]);
    assert_eq!(times(&outcome, Actor::Scheduler, "context deadline exceeded"), "2m0.01s");
}

#[test]
fn a_claim_that_is_handed_back_fails_the_binding_and_the_pod_backs_off() {
    let rest = "\
scheduler: {attemptTime: 1s}
provisioner: {faults: [{outcome: hand-back, times: 6}]}
expect:
- {claim: data, annotations: {volume.kubernetes.io/selected-node: null}, at: 2s}
- {pod: app, pending: provisioning failed for PVC, at: 2s}
- {claim: data, event: {reason: ProvisioningFailed, message: code = ResourceExhausted, count: 6}}
- {pod: app, node: n1, attempts: 7}";
    // Two seconds for each attempt and call, then a backoff of 1, 2, 4, 8, 10 and 10.
    assert_eq!(times(&passes(&[EMPTY_CLAIM, rest]), Actor::Scheduler, "n1 chosen"), "1s 4s 8s 14s 24s 36s 48s");
}

#[test]
fn a_final_error_is_retried_with_backoff_and_at_once_when_the_claim_changes() {
    let rest = "\
scheduler: {attemptTime: 1s}
provisioner: {faults: [{node: n1, outcome: fail, code: InvalidArgument, until: 25s}]}
steps: [{at: 26s, patch: pvc/data, with: {metadata: {labels: {a: b}}}}]
expect: [{claim: data, bound: false, until: 26s}, {pod: app, node: n1, attempts: 1, at: 27s}]";
    assert_eq!(times(&passes(&[EMPTY_CLAIM, rest]), Actor::Provisioner, "InvalidArgument"), "2s 4s 7s 12s 21s");
}

#[test]
fn a_call_that_hangs_ends_when_its_fault_does() {
    let rest = "\
provisioner: {faults: [{claim: data, outcome: hang, until: 3m}]}
expect: [{pod: app, pending: to be provisioned, until: 179s}, {pod: app, node: n1, at: 3m}]";
    passes(&[EMPTY_CLAIM, rest]);
}

#[test]
fn the_provisioner_believes_the_scenario_and_not_the_objects() {
    passes(&["\
files: [manifests/three-nodes.yaml, manifests/app.yaml, manifests/source.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec: {storageClassName: local, dataSource: {kind: PersistentVolumeClaim, name: source}}
provisioner: {data: {pvc/source: n3}}
expect:
- {claim: data, bound: false, annotations: {volume.kubernetes.io/selected-node: n2}}
- {claim: data, event: {reason: ProvisioningFailed, message: 'rpc error: code = NotFound desc ='}}"]);
}

#[test]
fn a_copy_that_is_smaller_than_its_source_or_of_another_mode_fails() {
    for (spec, why) in
        [("resources: {requests: {storage: 512Mi}}", "asks for 512Mi"), ("volumeMode: Block", "has volumeMode Block")]
    {
        passes(&[&format!(
            "\
files: [manifests/three-nodes.yaml, manifests/app.yaml, manifests/source.yaml]
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {{name: data}}
  spec: {{storageClassName: local, dataSource: {{kind: PersistentVolumeClaim, name: source}}, {spec}}}
expect: [{{claim: data, bound: false, event: {{reason: ProvisioningFailed, message: {why}}}}}]"
        )]);
    }
}

#[test]
fn a_pinned_pod_waits_for_its_claim_unless_the_controller_is_up() {
    let pin = "steps: [{at: 0s, patch: pod/app, with: {spec: {nodeName: n3}}}]\n";
    let stuck = "expect: [{pod: app, pending: pvc/data, attempts: 0, from: 0s}]";
    for controller in ["", "controller: {disable: [pin]}\n"] {
        passes(&[EMPTY_CLAIM, pin, controller, stuck]);
    }
    passes(&[EMPTY_CLAIM, pin, "controller:\n", "expect: [{pod: app, node: n3, by: 2s}]"]);
    let late = "expect: [{pod: app, pending: true, until: 1m}, {claim: data, event: {reason: NodeSelected}, at: 1m}]";
    passes(&[EMPTY_CLAIM, pin, "controller: {down: [{until: 1m}]}\n", late]);
}

#[test]
fn apply_takes_out_what_it_set_before_and_keeps_what_others_set() {
    passes(&["\
objects: [{apiVersion: v1, kind: Node, metadata: {name: n1, annotations: {a: x}}}]
steps:
- {at: 1s, patch: node/n1, with: {metadata: {annotations: {b: x}}}}
- {at: 2s, apply: {apiVersion: v1, kind: Node, metadata: {name: n1, annotations: {c: x}}}}
expect: [{object: node/n1, annotations: {a: null, b: x, c: '*'}}]"]);
}

#[test]
fn a_repeated_step_numbers_its_objects() {
    let rest = "\
steps: [{at: 1s, repeat: 3, every: 1s, apply: {apiVersion: v1, kind: Pod, metadata: {name: web-$i, namespace: shop}}}]
expect: [{pod: shop/web-3, pending: true, until: 3s}, {pod: shop/web-3, node: small, by: 4s}]";
    assert_eq!(passes(&[ONE_CORE, rest]).pods.len(), 3);
}

#[test]
fn each_kind_of_expectation_can_fail() {
    for (expectation, finding) in [
        ("{pod: app, node: [n2, n3]}", "at 11m: running on n1"),
        ("{pod: app, pending: true, until: 5s}", "at 1.01s: running on n1"),
        ("{pod: app, pending: taint, by: 5s}", "at 5s: running on n1"),
        ("{pod: app, attempts: 2, at: 5s}", "at 5s: 1 attempt"),
        ("{claim: data, bound: true, by: 1s}", "at 1s: not bound; as expected only from 1.01s"),
        ("{claim: data, bound: true, from: 1s, until: 9s}", "at 1s: not bound"),
        ("{object: no/n1, annotations: {a: '*'}, at: 0s}", "at 0s: no a"),
        ("{claim: data, event: {reason: Provisioning, count: 0}, from: 0s}", "at 0.01s: the Event Provisioning 1 time"),
        ("{claim: data, event: {reason: ProvisioningFailed}, at: 2s}", "at 2s: no Event ProvisioningFailed"),
    ] {
        let outcome = try_play(&format!("{EMPTY_CLAIM}expect: [{expectation}]")).unwrap().remove(0);
        assert_eq!((outcome.passed, outcome.expectations[0].finding().as_str()), (false, finding), "{expectation}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_cause() {
    for (text, cause) in [
        ("version: 2\nnovelty: 1", "version 2 is unknown"),
        ("expects: []", "unknown field `expects`"),
        ("expect: [{pod: app, nod: n1}]", "unknown field `nod`"),
        ("expect: [{pod: ap, node: n1}]", "the scenario has no pod/ap"),
        ("expect: [{pod: app, node: n9}]", "the scenario has no node/n9"),
        ("expect: [{claim: data, volume: x}]", "the scenario has no pv/x"),
        ("expect: [{pod: app, by: 1s}]", "this expects nothing"),
        ("expect: [{claim: data, node: n1}]", "are for a `pod`"),
        ("expect: [{pod: app, node: n1, at: 1s, by: 2s}]", "takes `at`, or `by`"),
        ("expect: [{pod: app, node: n1, by: 10}]", "\"10\" is not a time"),
        ("steps: [{at: 25h, delete: pod/app}]", "past the limit of 24h"),
        ("steps: [{at: 2m, delete: pod/app}]\nduration: 1m", "2m is after the scenario's end at 1m"),
        ("steps: [{at: 1s, delete: pod/app, repeat: 10001}]", "`repeat` must be from 1 to 10000"),
        ("steps: [{at: 1s, delete: pod/app, repeat: 9999, every: 24h}]", "is after the scenario's end"),
        ("steps: [{at: 1s, delete: pod/other}]", "there is no pod/other at 1s"),
        ("steps: [{at: 1s, delete: widget/a}]", "unknown kind \"widget\""),
        ("steps: [{at: 1s, patch: pod/app}]", "`patch` and `with` go together"),
        ("steps: [{at: 1s, patch: pod/app, with: {metadata: {name: b}}}]", "cannot change"),
        ("steps: [{at: 1s, patch: node/n1, with: {spec: {unschedulable: 3}}}]", "spec.unschedulable"),
        ("steps: [{at: 1s, apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]", "applies no object"),
        ("provisioner: {data: {snapshot/none: n1}}", "the scenario has no snapshot/none"),
        ("provisioner: {data: {node/n1: n1}}", "node/n1 is no source"),
        ("provisioner: {faults: [{claim: dta, outcome: fail}]}", "the scenario has no pvc/dta"),
        ("controller: {disable: [everything]}", "unknown repair"),
        ("controller: {down: [{from: 2s, until: 1s}]}", "must be in order"),
    ] {
        let error = try_play(&format!("{EMPTY_CLAIM}{text}")).unwrap_err().to_string();
        assert!(error.contains("test.yaml:4: ") && error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn an_error_names_the_slip_that_led_to_it() {
    let misspelt = [ONE_CORE, &pod("app", "").replace("Pod", "POD"), "expect: [{pod: app, node: small}]"].concat();
    for (text, cause) in [(&*misspelt, "did you mean Pod"), ("name:\u{a0}pasted", "no-break space")] {
        let error = try_play(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_misspelt_field_in_a_patch_gets_a_warning() {
    let outcome = passes(&[PARKED, "steps: [{at: 1s, patch: node/n1, with: {spec: {unschedulabel: true}}}]"]);
    assert!(matches!(&outcome.warnings[..], [only] if only.contains("spec.unschedulabel")), "{:?}", outcome.warnings);
}

#[test]
fn the_work_for_a_crowd_of_pods_grows_no_faster_than_they_do() {
    // Going through the other pods for each of them would pass the limit on a run's work.
    let crowd = Scenario::parse(&folder().join("../crowd.yaml"), include_str!("../../../testdata/crowd.yaml")).unwrap();
    let outcome = play(&crowd[0], Some(&*BUILT_IN), &BUILT_IN.declarations().resources).unwrap();
    assert!(outcome.passed, "{:?}", outcome.expectations);
    assert_eq!(outcome.pods.iter().filter(|pod| pod.node.as_deref() == Some("n2")).count(), 3000);
}

#[test]
fn a_run_that_would_go_on_too_long_is_stopped() {
    let crowd =
        "duration: 24h\nsteps: [{at: 0s, repeat: 10000, apply: {apiVersion: v1, kind: Pod, metadata: {name: p$i}}}]";
    let error = try_play(&[ONE_CORE, crowd].concat()).unwrap_err().to_string();
    assert!(error.contains("too much happens"), "{error}");
}

#[test]
fn no_mutation_of_a_scenario_panics() {
    const SCRAPS: [&str; 22] = [
        "",
        "null",
        "[]",
        "{}",
        "''",
        "0",
        "-1",
        "0s",
        "1ms",
        "4294967295",
        "1e99",
        "true",
        "[[x]]",
        "*a",
        "&a x",
        "$i",
        "/",
        "pod/app",
        "n1",
        "anywhere",
        "\"\\e\\0é\"",
        "9999999999999999999999h",
    ];
    let mut files: Vec<PathBuf> = [folder(), folder().join("controller")]
        .iter()
        .flat_map(|folder| folder.read_dir().unwrap().map(|entry| entry.unwrap().path()))
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    let texts = files.iter().map(|file| std::fs::read_to_string(file).unwrap().replace("../manifests", "manifests"));
    let texts: Vec<String> = texts.map(|text| text.replace("repeat: 1000", "repeat: 10")).collect();
    let originals: Vec<&str> = texts.iter().flat_map(|text| text.split("\n---\n")).collect();

    let (mut played, mut refused) = (0, 0);
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let original = random.choice(&originals).unwrap().lines().filter(|line| !line.starts_with('#'));
        let mut lines: Vec<String> = original.map(str::to_owned).collect();
        for _ in 0..random.usize(1..3) {
            let (at, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
            let line = lines[at].clone();
            let value = random.choice(line.match_indices(": ").collect::<Vec<_>>()).map(|(colon, _)| colon + 2);
            lines[at] = match (random.u8(..6), value) {
                (0, _) => lines[other].clone(),
                (1, _) => line.chars().take(random.usize(..=line.len())).collect(),
                (2, _) | (_, None) => String::new(),
                (_, Some(start)) => {
                    let end = line[start..].find([',', '}']).map_or(line.len(), |length| start + length);
                    [&line[..start], random.choice(SCRAPS).unwrap(), &line[end..]].concat()
                }
            };
        }
        let text = lines.join("\n");
        match std::panic::catch_unwind(|| try_play(&text)).unwrap_or_else(|_| panic!("seed {seed}:\n{text}")) {
            Ok(_) => played += 1,
            Err(error) => {
                assert!(!error.to_string().contains(char::is_control), "seed {seed}: {error:?}");
                refused += 1;
            }
        }
    }
    assert!(played > 50 && refused > 50, "{played} were played and {refused} refused");
}
