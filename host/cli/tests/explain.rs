//! `berth explain -f`.

use serde_json::{Value, json};

use crate::example::{EXAMPLE, explain, node, object, plain_claim, pod, restored_claim};
use crate::support::{Run, berth, run, run_with_input, test_guest};

#[test]
fn json_holds_the_contract_and_the_evidence() {
    let report = explain(&["-o", "json"], &[]).exits(0).json();
    let pod = &report["pods"][0];
    for (field, value) in [("namespace", json!("default")), ("name", json!("db")), ("selected", json!("n2"))] {
        assert_eq!(pod[field], value);
    }
    assert_eq!((&pod["feasible"], &pod["message"], &pod["verdict"]), (&json!(["n2"]), &json!(""), &json!("placeable")));
    let reasons = json!(["node(s) cannot reach a claim's data source"]);
    assert_eq!(pod["nodes"][0], json!({"name": "n1", "feasible": false, "reasons": reasons, "rejectedBy": "Berth"}));
    let evidence = &pod["evidence"][0];
    let chain: Vec<_> = evidence["chain"].as_array().unwrap().iter().map(|link| &link["name"]).collect();
    assert_eq!(chain, ["db", "db-restored", "nightly", "nightly-7f3", "pv-db"]);
    assert_eq!((&evidence["effect"], &evidence["nodes"]), (&json!("required"), &json!(["n2"])));

    let yaml: Value = serde_saphyr::from_str(&explain(&["-o", "yaml"], &[]).stdout).unwrap();
    assert_eq!(yaml, report);
}

#[test]
fn the_stock_scheduler_misplaces_the_restore() {
    explain(&["--stock"], &[]).exits(0).says("goes to n1").says("does not look where that is");
}

#[test]
fn wide_lists_every_node_with_its_plugin() {
    explain(&["-o", "wide"], &[]).exits(0).says("n3  Berth: node(s) cannot reach").says("n2  fit, score");
}

#[test]
fn the_source_is_named_when_a_stock_plugin_rejects_its_node() {
    let tainted = node("n2", json!({"taints": [{"key": "maintenance", "effect": "NoSchedule"}]}));
    insta::assert_snapshot!(explain(&[], &[tainted]).exits(1).stdout);
}

#[test]
fn five_thousand_nodes_fit_on_one_screen() {
    let taint = |n: usize| json!({"taints": [{"key": format!("team-{}", n % 40), "effect": "NoSchedule"}]});
    let mut objects: Vec<_> =
        (4..=5000).map(|n| node(&format!("n{n}"), if n % 2 == 0 { taint(n) } else { json!({}) })).collect();
    objects.extend([plain_claim("scratch"), pod("plain", "scratch", json!({}))]);
    insta::assert_snapshot!(explain(&[], &objects).exits(0).stdout);
}

#[test]
fn a_volume_mode_mismatch_is_said() {
    let spec = json!({"storageClassName": "local", "volumeMode": "Block", "capacity": {"storage": "1Gi"}});
    let objects = [plain_claim("scratch"), pod("plain", "scratch", json!({})), object("PersistentVolume", "raw", spec)];
    explain(&["plain"], &objects)
        .says("Claim scratch has volumeMode Filesystem, and that mismatch alone keeps raw (Block)");
}

#[test]
fn a_pinned_pods_claim_is_said_never_to_be_provisioned() {
    let mut objects = [plain_claim("scratch"), pod("pinned", "scratch", json!({"nodeName": "n3"}))];
    explain(&[], &objects).exits(1).says("claim scratch will never be provisioned").says("The controller would");
    objects[0]["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": "n1"});
    explain(&[], &objects).exits(1).says("the node \"n1\" is already selected");
    objects[0]["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": "n3"});
    explain(&[], &objects).exits(0).says("is on n3 already");
}

#[test]
fn the_controller_is_quoted_once_on_each_claim_that_is_asked_for() {
    let mut unused = plain_claim("unused");
    unused["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": "gone"});
    let objects = [plain_claim("scratch"), pod("pinned", "scratch", json!({"nodeName": "n3"})), unused];
    for (args, expected) in [(&[][..], &["scratch", "unused"][..]), (&["pinned"], &["scratch"]), (&["db"], &[])] {
        let report = explain(&[args, &["-o", "json"]].concat(), &objects).json();
        assert!(report["claims"].as_array().unwrap().iter().map(|claim| &claim["name"]).eq(expected), "{report}");
        let yaml = explain(&[args, &["-o", "yaml"]].concat(), &objects).stdout;
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), report);
        assert_eq!(explain(args, &objects).stdout.matches("The controller would").count(), expected.len());
    }
    explain(&[], &objects).says("Claim default/unused is stuck\n  it is tied to the node gone");
}

#[test]
fn a_pinned_pod_that_no_controller_can_help_is_told_to_move() {
    for (claim, node, why) in
        [("db-restored", "n1", "n1 cannot reach its source"), ("db-restored", "n9", "n9 does not exist")]
    {
        explain(&[], &[pod("db", claim, json!({"nodeName": node}))]).exits(1).says(why).says("Recreate the pod");
    }
    explain(&[], &[pod("db", "absent", json!({"nodeName": "n1"}))]).exits(1).says("claim absent does not exist");
}

#[test]
fn a_wrong_selected_node_gets_advice_of_its_own() {
    let claim = restored_claim(json!({"volume.kubernetes.io/selected-node": "n1"}), "20Gi");
    explain(&[], &[claim]).exits(1).says("Claim db-restored is tied to node \"n1\"");
}

#[test]
fn a_claim_smaller_than_its_snapshot_is_pointed_out() {
    let status = json!({"readyToUse": true, "boundVolumeSnapshotContentName": "nightly-7f3", "restoreSize": "50Gi"});
    let snapshot = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot",
                          "metadata": {"name": "nightly"}, "status": status});
    explain(&[], &[restored_claim(json!({}), "20Gi"), snapshot])
        .exits(1)
        .says("asks for 20Gi, but its source needs 50Gi");
}

#[test]
fn what_is_not_modelled_is_said() {
    let gang = json!({"schedulingGroup": {"podGroupName": "gang"}});
    let answer =
        explain(&[], &[pod("member", "db-restored", gang)]).exits(0).says("Not modelled").says("schedulingGroup");
    assert_eq!(answer.stderr, "");
}

#[test]
fn a_name_or_a_namespace_picks_pods() {
    let mut other = pod("lost", "absent", json!({}));
    other["metadata"]["namespace"] = "shop".into();
    let objects = [other];
    explain(&[], &objects).exits(1).says("1 of 2 pods can be scheduled");
    explain(&["pod/db"], &objects).exits(0).says("default/db");
    explain(&["-n", "default"], &objects).exits(0);
    explain(&["-n", "default", "-A"], &objects).exits(1).says("shop/lost");
    explain(&["-n", "default", "lost"], &objects).exits(2).complains("there is no pod lost in namespace default");
}

#[test]
fn input_without_a_node_is_an_error_and_without_a_pending_pod_is_not() {
    let from_stdin = |object: Value| run_with_input(&mut berth(["explain", "-f", "-"]), object.to_string());
    from_stdin(pod("db", "data", json!({}))).exits(2).complains("the input has no node");
    from_stdin(node("n1", json!({}))).exits(0).says("No pending pod");
}

#[test]
fn the_plugins_configuration_is_read_from_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("config.yaml");
    let args = ["--plugin-config", config.to_str().unwrap()];
    explain(&args, &[]).exits(2).complains("config.yaml");
    std::fs::write(&config, "\u{feff}drivers:\r\n  hostpath.csi.k8s.io: {restore: preferred}\r\n").unwrap();
    explain(&args, &[]).exits(0).says("the best of 3 nodes").says("preferred: the guest's configuration");
    std::fs::write(&config, "drivers: {hostpath.csi.k8s.io: {restore: maybe}}").unwrap();
    explain(&args, &[]).exits(2).complains("config.yaml").complains("maybe");
}

#[test]
fn a_bad_guest_exits_2_with_the_cause() {
    let dir = tempfile::tempdir().unwrap();
    let with = |name| explain(&["--plugin", test_guest(name, dir.path()).to_str().unwrap()], &[]);
    with("idle").exits(0).says("goes to n1");
    with("trap-in-filter").exits(2).says("cannot be judged").complains("the guest failed in filter: it trapped");
    with("other-version").exits(2).complains("other-version.wasm: built for version 9.0.0");
    explain(&["--plugin", EXAMPLE], &[]).exits(2).complains("not a WebAssembly file");
}

#[test]
fn a_bad_value_on_a_claim_is_a_warning() {
    let mut claim = plain_claim("scratch");
    claim["metadata"]["annotations"] = json!({"berth.sched/rejected-nodes": "n1"});
    let objects = [claim, pod("plain", "scratch", json!({}))];
    explain(&[], &objects).exits(0).complains("warning: PersistentVolumeClaim default/scratch: ignoring");
}

#[test]
fn text_from_objects_stays_text_in_every_format() {
    // Each by itself too, since one that needs quotes in YAML gets the others escaped.
    for control in ["\x1b[2J\u{9b}\u{202e}\n", "\u{202e}", "\n"] {
        let hostile = &format!("x{control}forged");
        let mut warned_of = plain_claim(hostile);
        warned_of["metadata"]["annotations"] = json!({"berth.sched/rejected-nodes": "n1"});
        let objects = [
            node("n2", json!({"taints": [{"key": hostile, "effect": "NoSchedule"}]})),
            pod("lost", &format!("{hostile}-absent"), json!({})),
            pod(hostile, hostile, json!({})),
            warned_of,
        ];
        let [.., json, yaml] = [&[][..], &["-o", "wide"], &["-o", "json"], &["-o", "yaml"]].map(|format| {
            let Run { stdout, stderr, .. } = explain(format, &objects).exits(1).says("forged").complains("forged");
            assert_eq!(stderr.lines().count(), 2, "{stderr:?}");
            let all = stderr + &stdout;
            let has_control = all.contains(|c| c != '\n' && berth_model::is_unprintable(c));
            assert!(!has_control && !all.contains("\nforged"), "{all:?}");
            stdout
        });
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), serde_json::from_str::<Value>(&json).unwrap());
    }
}

#[test]
fn colour_is_used_only_when_a_terminal_or_the_user_asks() {
    let mut command = berth(["explain", "-f", EXAMPLE]);
    assert!(!run(&mut command).stdout.contains('\x1b'));
    run(command.env("CLICOLOR_FORCE", "1")).says("\x1b[32m");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = berth(["explain", "-f", EXAMPLE]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_gated_pod_is_judged_as_the_gate_would_judge_it() {
    let gated = |claim| pod("db", claim, json!({"schedulingGates": [{"name": "berth.sched/placement"}]}));
    explain(&[], &[gated("db-restored")]).exits(0).says("goes to n2").says("topology.hostpath.csi/node=n2");
    explain(&[], &[gated("absent")]).exits(1).says("holds it: claim absent is missing");
    explain(&["--stock"], &[gated("db-restored")]).exits(1).says("waiting for scheduling gates");

    let mut forgotten = gated("db-restored");
    forgotten["metadata"]["creationTimestamp"] = json!("2020-01-01T00:00:00Z");
    explain(&[], &[forgotten]).exits(1).says("berth ungate -n default");
}
