//! The ways to say what `berth explain` is asked about.

use serde_json::{Value, json};

use crate::example::{EXAMPLE, explain, patched, plain_claim, pod, restored_claim};
use crate::support::{berth, run, run_with_input};

fn names(answer: &Value) -> String {
    let all = ["pods", "claims"].iter().flat_map(|list| answer[list].as_array().unwrap());
    all.map(|item| item["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn kinds_names_and_labels_choose_as_with_kubectl() {
    let owned = |name, kind: &str, owner: &str| {
        let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "u", "controller": true}]);
        patched(
            pod(name, "scratch", json!({})),
            json!({"metadata": {"labels": {"app": owner}, "ownerReferences": owners}}),
        )
    };
    let objects = [plain_claim("scratch"), owned("pg-0", "StatefulSet", "pg"), owned("web-x", "ReplicaSet", "web-5d9")];
    for (args, expected) in [
        (&["statefulset/pg"][..], "pg-0"),
        (&["sts/pg", "deployments.apps/web", "po/db"], "db pg-0 web-x"),
        (&["pvc/scratch"], "scratch"),
        (&["db", "pvc/db-restored"], "db db-restored"),
        (&["-l", "app in (pg, other)"], "pg-0"),
        (&["-l", "app,app!=pg"], "web-x"),
    ] {
        assert_eq!(names(&explain(&[args, &["-o", "json"]].concat(), &objects).exits(0).json()), expected);
    }
    for (args, fault) in [
        (&["db", "sts/absent"][..], "there is no pod of StatefulSet absent"),
        (&["pvc/db"], "there is no claim db"),
        (&["service/db"], "is not one of pod, "),
        (&["-l", "app=typo"], "no pod or claim in any namespace matches app=typo"),
        (&["-l", "app in ("], "expected"),
    ] {
        explain(args, &objects).exits(2).complains(fault);
    }
}

#[test]
fn a_stuck_claim_with_no_pod_is_listed_and_an_idle_one_is_not() {
    let classless = patched(plain_claim("lonely"), json!({"spec": {"storageClassName": "absent"}}));
    explain(&[], &[plain_claim("idle")]).exits(0);
    let answer = explain(&["-o", "json"], &[classless, plain_claim("idle")]).exits(1).json();
    assert_eq!((names(&answer).as_str(), &answer["claims"][0]["verdict"]), ("db lonely", &json!("stuck")));
}

#[test]
fn with_judges_only_what_it_adds() {
    let with = |objects: &[Value]| {
        let stream: String = objects.iter().map(Value::to_string).collect();
        run_with_input(&mut berth(["explain", "-f", EXAMPLE, "--with", "-", "-o", "json"]), stream)
    };
    let copy = |snapshot| {
        patched(
            restored_claim(json!({}), "20Gi"),
            json!({"metadata": {"name": "copy"}, "spec": {"dataSource": {"name": snapshot}}}),
        )
    };
    let answer = with(&[copy("nightly"), pod("second", "copy", json!({}))]).exits(0).json();
    assert_eq!((names(&answer).as_str(), &answer["pods"][0]["selected"]), ("second", &json!("n2")));
    with(&[copy("weekly")]).exits(1).says("VolumeSnapshot default/weekly is missing");
    with(&[plain_claim("db-restored")]).complains("default/db-restored exists already");
    with(&[]).exits(2).complains("--with adds no pod and no claim");
}

#[test]
fn a_flag_without_effect_gets_a_warning() {
    for flags in [&["--context", "prod"][..], &["--kubeconfig", "absent"], &["--plain-http"], &["--ca-file", "ca.pem"]]
    {
        explain(flags, &[]).exits(0).complains(&format!("warning: {} has no effect", flags[0]));
    }
}

#[test]
fn an_error_about_a_kubeconfig_shows_no_credential() {
    let (dir, contexts) =
        (tempfile::tempdir().unwrap(), "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]");
    let proxied =
        "clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1', proxy-url: 'ftp://me:hunter2@127.0.0.1:1'}}]";
    for (text, cause) in [
        ("users:\n- name: me\n  user:\n    token: hunter2\n   password: a", "at line"),
        ("users: hunter2", "at line 1"),
        (proxied, "the scheme ftp"),
    ] {
        let file = dir.path().join("kubeconfig");
        std::fs::write(&file, format!("{text}\n{contexts}")).unwrap();
        let answer = run(berth(["explain", "--kubeconfig"]).arg(file)).exits(2).complains(cause);
        assert!(!answer.stderr.contains("hunter2"), "{}", answer.stderr);
    }
}
