//! `push`, `pull` and `inspect`, against a real registry on loopback.

mod server;
mod user;

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use berth_builtin::EMBEDDED;
use berth_core::digest;
use serde_json::{Value, json};

use self::server::{ENCODED, PASSWORD, Registry, USER};
use self::user::{User, without_secrets};
use crate::support::{built_guest, run, test_guest};

#[test]
fn inspect_shows_the_embedded_plugin_and_files_alike() {
    let user = User::new();
    user.berth("inspect").exits(0).says(&digest(EMBEDDED)).says("berth:scheduler@0.2.0").says("update-annotation");
    user.berth("inspect -o yaml").exits(0).says("source: embedded");
    for reference in ["plugin.wasm".into(), format!("file://{}", user.path("plugin.wasm").display())] {
        let report = user.berth(&format!("inspect {reference} -o json")).exits(0).json();
        assert_eq!((&report["digest"], &report["interfaceVersion"]), (&json!(digest(EMBEDDED)), &json!("0.2.0")));
        let volumes =
            json!({"name": "persistentvolumes", "version": "v1", "kind": "PersistentVolume", "namespaced": false});
        assert!(report["resources"].as_array().unwrap().contains(&volumes), "{report}");
        assert!(report["events"].as_array().unwrap().iter().any(|event| event["resource"] == "nodes"), "{report}");
    }
}

#[test]
fn inspect_shows_which_pods_a_plugin_is_asked_about() {
    let user = User::new();
    test_guest("idle", &user.path("."));
    let berths = json!({"claims": true, "annotationPrefixes": ["berth.sched/"]});
    for (file, text, pods) in [
        ("plugin.wasm", "those with a claim or an annotation berth.sched/*", berths),
        ("idle.wasm", "all", Value::Null),
    ] {
        user.berth(&format!("inspect {file}")).exits(0).says(&format!("Pods:      {text}\n"));
        assert_eq!(user.berth(&format!("inspect {file} -o json")).exits(0).json().get("pods"), Some(&pods));
    }
}

#[test]
fn bad_references_and_files_are_refused_before_any_request() {
    let user = User::new();
    fs::write(user.path("notes.txt"), "hello").unwrap();
    test_guest("other-version", &user.path("."));
    for (line, complaint) in [
        ("push notes.txt localhost:0/berth:v1", "not a WebAssembly file"),
        ("push other-version.wasm localhost:0/berth:v1", "but this host runs version"),
        ("push missing.wasm localhost:0/berth:v1", "missing.wasm: No such file"),
        ("push plugin.wasm https://localhost:0/berth", "not an oci:// reference"),
        ("pull localhost:0/Berth -o out", "in lower case"),
        ("pull localhost:0/berth@sha256:abc -o out", "@sha256:DIGEST"),
        (&format!("pull {USER}:{PASSWORD}@localhost:0/berth -o out"), "credentials belong in the Docker"),
        (&format!("inspect {USER}:{PASSWORD}@localhost:0/berth"), "credentials belong in the Docker"),
        (&format!("inspect http://{USER}:{PASSWORD}@localhost:0/a.wasm"), "plain HTTP was not asked for"),
        ("inspect localhost:0/berth --ca-file notes.txt", "holds no PEM certificate"),
        ("inspect file://plugins/berth.wasm", "needs an absolute path"),
        ("inspect dist/berth", "No such file"),
    ] {
        user.berth(line).exits(2).complains(complaint);
    }
}

#[test]
fn pull_replaces_the_file_behind_a_link_and_keeps_its_mode() {
    let user = User::new();
    let served = user.path("served.wasm");
    symlink(&served, user.path("pulled.wasm")).unwrap();
    // The second has bits that every usual umask takes away.
    for mode in [0o600, 0o666] {
        fs::write(&served, "old").unwrap();
        fs::set_permissions(&served, Permissions::from_mode(mode)).unwrap();
        user.pull(&format!("file://{}", user.path("plugin.wasm").display())).exits(0);
        assert_eq!(digest(&fs::read(&served).unwrap()), digest(EMBEDDED));
        assert_eq!(served.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
#[ignore = "needs docker-registry and oras; scripts/test runs it"]
fn oras_finds_the_wasm_layout_and_the_same_bytes_give_the_same_digest() {
    let (registry, user) = (Registry::plain(), User::new());
    let reference = registry.reference("v1");
    let pinned = user.push("plugin.wasm", &reference);
    fs::copy(user.path("plugin.wasm"), user.path("renamed.wasm")).unwrap();
    assert_eq!(user.push("renamed.wasm", &format!("oci://{}", registry.reference("v2"))), pinned);

    let manifest = user.oras(&format!("manifest fetch {reference}"));
    assert!(pinned.ends_with(&digest(manifest.as_bytes())), "{pinned}");
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"].as_array().unwrap().len(), 1);
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config: Value = serde_json::from_str(&user.oras(&format!("manifest fetch-config {reference}"))).unwrap();
    let component = json!({"imports": ["berth:scheduler/cluster@0.2.0"], "exports": ["berth:scheduler/hooks@0.2.0"]});
    assert_eq!((&config["component"], &config["layerDigests"]), (&component, &json!([digest(EMBEDDED)])));

    user.oras(&format!("pull {reference}"));
    assert_eq!(digest(&fs::read(user.path("berth.wasm")).unwrap()), digest(EMBEDDED));
}

#[test]
#[ignore = "needs docker-registry and oras; scripts/test runs it"]
fn what_oras_pushed_can_be_pulled_inspected_and_run_if_it_is_wasm() {
    let (registry, user) = (Registry::plain(), User::new());
    let (wasm, tar) = (registry.reference("wasm"), registry.reference("tar"));
    user.oras(&format!("push {wasm} plugin.wasm:application/wasm"));
    let pinned = format!("oci://{}/team/berth@{}", registry.host, user.oras(&format!("resolve {wasm}")).trim());
    user.pull(&wasm).exits(0).says(&pinned);
    assert_eq!(user.pulled(), digest(EMBEDDED));
    user.berth(&format!("inspect {wasm} --plain-http")).exits(0).says(&pinned).says(&digest(EMBEDDED));
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/examples/restore.yaml");
    let explain = format!("explain --plugin {pinned} --plain-http -o json -f");
    assert_eq!(run(user.command(&explain).arg(example)).exits(0).json()["pods"][0]["feasible"], json!(["n2"]));

    user.oras(&format!("push {tar} plugin.wasm"));
    user.pull(&tar).exits(2).complains("needs one layer of type application/wasm");
    user.pull(&registry.reference("absent")).exits(2).complains("404 Not Found: manifest unknown");
}

#[test]
#[ignore = "needs docker-registry and scripts/build-test-guests; scripts/test runs it"]
fn a_core_module_is_published_as_the_component_that_inspect_names() {
    let (registry, user) = (Registry::plain(), User::new());
    fs::copy(built_guest("maintenance"), user.path("module.wasm")).unwrap();
    let preamble = |file| fs::read(user.path(file)).unwrap()[..8].to_vec();
    assert_ne!(preamble("module.wasm"), EMBEDDED[..8]);

    user.pull(&user.push("module.wasm", &registry.reference("v1"))).exits(0);
    assert_eq!(preamble("pulled.wasm"), EMBEDDED[..8]);
    assert_eq!(user.berth("inspect module.wasm -o json").exits(0).json()["digest"], user.pulled());
}

#[test]
#[ignore = "needs docker-registry; scripts/test runs it"]
fn a_moved_tag_is_noticed_and_only_a_digest_outlives_the_registry() {
    let (registry, user) = (Registry::plain(), User::new());
    let tag = registry.reference("stable");
    let first = user.push("plugin.wasm", &tag);
    user.pull(&tag).exits(0).says(&first);

    let idle = fs::read(test_guest("idle", &user.path("."))).unwrap();
    let second = user.push("idle.wasm", &tag);
    user.pull(&tag).exits(0).says(&second);
    assert_eq!(user.pulled(), digest(&idle));

    drop(registry);
    user.pull(&tag).exits(2).complains("Connection refused");
    assert_eq!(user.pulled(), digest(&idle));
    user.pull(&first).exits(0);
    assert_eq!(user.pulled(), digest(EMBEDDED));
}

#[test]
#[ignore = "needs docker-registry; scripts/test runs it"]
fn a_corrupt_or_cut_short_blob_is_refused_and_not_cached() {
    let (registry, user) = (Registry::plain(), User::new());
    let pinned = user.push("plugin.wasm", &registry.reference("v1"));
    let stored = registry.blob_path(&digest(EMBEDDED));
    let mut corrupt = EMBEDDED.to_vec();
    corrupt[100] ^= 1;
    for (bytes, complaint) in [(&corrupt[..], "the layer has the digest"), (&EMBEDDED[..100], "has 100 bytes")] {
        fs::write(&stored, bytes).unwrap();
        user.pull(&pinned).exits(2).complains(complaint);
        assert!(!user.path("pulled.wasm").exists() && !user.path("cache/blobs").exists());
    }
    fs::write(&stored, EMBEDDED).unwrap();
    user.pull(&pinned).exits(0);
}

#[test]
#[ignore = "needs docker-registry; scripts/test runs it"]
fn a_password_comes_from_the_docker_configuration_and_is_never_shown() {
    let (registry, user) = (Registry::with_password(), User::new());
    let (host, tag) = (registry.host.as_str(), registry.reference("v1"));
    let push = || without_secrets(run(user.command(&format!("push plugin.wasm {tag} --plain-http")).arg("-vv")));
    push().exits(2).complains("has no credentials for");
    user.configure(json!({"auths": {host: {"username": "nobody", "password": PASSWORD}}}));
    push().exits(2).complains("refused the credentials");
    user.configure(json!({"auths": {host: {"auth": PASSWORD}}}));
    push().exits(2).complains("no well-formed entry");
    fs::write(user.path("config.json"), format!(r#"{{"auths": "{PASSWORD}"#)).unwrap();
    push().exits(2).complains("config.json: EOF while parsing");

    user.configure(json!({"auths": {format!("http://{host}/v2/"): {"auth": ENCODED}}}));
    push().exits(0);
    let mut pull = user.command(&format!("pull {tag} -o pulled.wasm --plain-http"));
    assert!(!without_secrets(run(pull.env("BERTH_LOG", "trace"))).exits(0).stderr.contains(ENCODED));
    assert_eq!(user.pulled(), digest(EMBEDDED));
}

#[test]
#[ignore = "needs docker-registry; scripts/test runs it"]
fn a_credential_helper_is_asked_and_never_quoted() {
    let (registry, user) = (Registry::with_password(), User::new());
    let (host, tag) = (registry.host.as_str(), registry.reference("v1"));
    user.configure(json!({"credHelpers": {host: "test"}, "credsStore": "other"}));
    user.pull(&tag).exits(2).complains("docker-credential-test cannot be run");
    for (script, complaint) in [
        (format!("echo {PASSWORD}; echo {PASSWORD} >&2; exit 1"), "docker-credential-test failed"),
        ("echo credentials not found in native keychain; exit 1".into(), "has no credentials for"),
        ("exec sleep 600".into(), "gave no answer within"),
    ] {
        user.install_helper(&script);
        user.pull(&tag).exits(2).complains(complaint);
    }
    let answer = json!({"Username": USER, "Secret": PASSWORD});
    user.install_helper(&format!(r#"[ "$1 $(cat)" = "get {host}" ] && echo '{answer}'"#));
    user.push("plugin.wasm", &tag);
    user.configure(json!({"auths": {host: {}}, "credsStore": "test"}));
    user.pull(&tag).exits(0);
}

#[test]
#[ignore = "needs docker-registry and openssl; scripts/test runs it"]
fn tls_needs_a_trusted_authority_but_no_system_bundle() {
    let (secure, plain, user) = (Registry::with_tls(&[]), Registry::plain(), User::new());
    let bare = |line: &str| run(user.command(line).env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", "/none"));
    let (tag, trust) = (secure.reference("v1"), format!("--ca-file {}", secure.ca_file().display()));
    user.berth(&format!("push plugin.wasm {tag}")).exits(2).complains("unknown authority");
    bare(&format!("push plugin.wasm {tag}")).exits(2).complains("No CA certificates");
    bare(&format!("push plugin.wasm {tag} {trust}")).exits(0);
    user.berth(&format!("pull {tag} -o pulled.wasm {trust}")).exits(0);
    assert_eq!(user.pulled(), digest(EMBEDDED));

    user.pull(&tag).exits(2).complains("the registry speaks HTTPS");
    let posing = Registry::with_tls(&[("/http/tls", json!({"certificate": "ca.crt", "key": "ca.key"}))]);
    let mut pull = user.command(&format!("pull {} -o out --ca-file", posing.reference("v1")));
    run(pull.arg(posing.ca_file())).exits(2).complains("CA:FALSE");

    let url = format!("https://{}/v2/team/berth/blobs/{}", secure.host, digest(EMBEDDED));
    user.berth(&format!("inspect {url}?signature={PASSWORD} {trust}")).exits(0).says("berth:scheduler@");

    let tag = plain.reference("v1");
    user.berth(&format!("push plugin.wasm {tag}")).exits(2).complains("plain HTTP was not asked for");
    bare(&format!("push plugin.wasm {tag} --plain-http")).exits(0);
}

#[test]
#[ignore = "needs docker-registry and openssl; scripts/test runs it"]
fn a_tls_server_cannot_send_the_client_to_plain_http() {
    let (plain, user) = (Registry::plain(), User::new());
    let insecure = format!("http://{}", plain.host);
    let trusting =
        |registry: &Registry, line: String| run(user.command(&line).arg("--ca-file").arg(registry.ca_file()));

    let redirect = json!({"storage": [{"name": "redirect", "options": {"baseurl": insecure}}]});
    let registry = Registry::with_tls(&[("/middleware", redirect)]);
    let tag = registry.reference("v1");
    trusting(&registry, format!("push plugin.wasm {tag}")).exits(0);
    let blob = format!("https://{}/v2/team/berth/blobs/{}", registry.host, digest(EMBEDDED));
    for reference in [tag, blob] {
        trusting(&registry, format!("pull {reference} -o out")).exits(2).complains("from HTTPS to plain HTTP");
    }

    for (setting, complaint) in [
        (("/http/host", json!(insecure)), "wants the upload over plain HTTP"),
        (("/auth", json!({"silly": {"realm": insecure, "service": "test"}})), "token service uses plain HTTP"),
    ] {
        let registry = Registry::with_tls(&[setting]);
        trusting(&registry, format!("push plugin.wasm {}", registry.reference("v1"))).exits(2).complains(complaint);
    }
}

#[test]
#[ignore = "needs docker-registry; scripts/test runs it"]
fn a_token_service_is_given_the_password_or_the_identity_token() {
    let user = User::new();
    for (entry, proof) in [
        (json!({"username": USER, "password": PASSWORD}), format!("authorization: Basic {ENCODED}")),
        (json!({"identitytoken": "a b&c"}), "grant_type=refresh_token&client_id=berth&refresh_token=a+b%26c".into()),
    ] {
        let service = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Registry::with_tokens(&format!("http://{}/token", service.local_addr().unwrap()));
        let issuing = std::thread::spawn(move || {
            let (mut stream, mut request) = (service.accept().unwrap().0, String::new());
            while !request.contains(&proof) {
                let mut buffer = [0; 4096];
                let count = stream.read(&mut buffer).unwrap();
                assert!(count > 0, "no {proof:?} in {request}");
                request += str::from_utf8(&buffer[..count]).unwrap();
            }
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n{\"access_token\": \"issued\"}").unwrap();
            request
        });
        user.configure(json!({"auths": {&registry.host: entry}}));
        user.push("plugin.wasm", &registry.reference("v1"));
        assert!(issuing.join().unwrap().contains("scope=repository%3Ateam%2Fberth%3Apull%2Cpush&service=test"));
    }
}
