//! What a real registry cannot be made to do. The `berth` command's tests use a real one.
#![cfg(test)]

mod server;

use std::fs;
use std::time::Duration;

use berth_core::digest;
use berth_distribution::{Options, fetch, resolve};
use serde_json::json;
use tempfile::TempDir;

use crate::server::{Reply, Server, reply};

const GUEST: &[u8] = b"any bytes will do";

fn plain() -> Options {
    Options { plain_http: true, timeout: Duration::from_secs(120), ..Options::default() }
}

fn cached(dir: &TempDir) -> Options {
    Options { cache_dir: Some(dir.path().into()), ..plain() }
}

#[track_caller]
fn assert_refused(reference: &str, options: &Options, cause: &str) {
    let error = fetch(reference, options).unwrap_err();
    assert!(error.to_string().contains(cause), "no {cause:?} in: {error}");
    assert!(!format!("{error} {error:?}").contains("secret"), "{error:?}");
}

fn manifest(layer_digest: &str, size: i64) -> Vec<u8> {
    let layer = json!({"mediaType": "application/wasm", "digest": layer_digest, "size": size});
    json!({"schemaVersion": 2, "config": layer, "layers": [layer]}).to_string().into_bytes()
}

fn registry(request: &str) -> Reply {
    if request.contains("/blobs/") {
        return reply(200, "", GUEST);
    }
    let manifest = manifest(&digest(GUEST), GUEST.len() as i64);
    reply(200, &format!("docker-content-digest: {}\r\n", digest(&manifest)), &manifest)
}

#[test]
fn an_unchanged_tag_costs_one_head_request_and_a_cached_digest_none() {
    let (server, dir) = (Server::start(|request, _| registry(request)), TempDir::new().unwrap());
    let pinned = resolve(&server.tag(), &cached(&dir)).unwrap().pinned.unwrap();
    server.take_requests();
    assert_eq!(fetch(&pinned, &cached(&dir)).unwrap(), GUEST);
    assert_eq!(fetch(&server.tag(), &cached(&dir)).unwrap(), GUEST);
    let requests = server.take_requests();
    assert!(matches!(&requests[..], [only] if only.starts_with("HEAD /v2/berth/manifests/v1")), "{requests:?}");
}

#[test]
fn a_damaged_or_unusable_cache_only_costs_a_download() {
    let (server, dir) = (Server::start(|request, _| registry(request)), TempDir::new().unwrap());
    fetch(&server.tag(), &cached(&dir)).unwrap();
    let blob = dir.path().join("blobs").join(digest(GUEST).replace(':', "-"));
    fs::write(&blob, "damaged").unwrap();
    assert_eq!(fetch(&server.tag(), &cached(&dir)).unwrap(), GUEST);
    assert_eq!(fs::read(&blob).unwrap(), GUEST);
    assert_eq!(fetch(&server.tag(), &Options { cache_dir: Some(blob), ..plain() }).unwrap(), GUEST);
}

#[test]
fn the_cache_drops_old_entries_but_not_one_in_use() {
    let (server, dir) = (Server::start(|request, _| registry(request)), TempDir::new().unwrap());
    let changing = Server::start(|_, number| reply(200, "", &number.to_be_bytes()));
    let pinned = resolve(&server.tag(), &cached(&dir)).unwrap().pinned.unwrap();
    server.take_requests();
    for _ in 0..70 {
        fetch(&changing.url(), &cached(&dir)).unwrap();
        fetch(&pinned, &cached(&dir)).unwrap();
    }
    assert_eq!((fs::read_dir(dir.path().join("blobs")).unwrap().count(), server.take_requests().len()), (64, 0));
}

#[test]
fn an_unchanged_url_is_not_downloaded_again_and_a_changed_one_is() {
    let server = Server::start(|request, number| match number {
        0 => reply(200, "etag: \"one\"\r\n", GUEST),
        1 if request.contains("if-none-match: \"one\"") => reply(304, "", b""),
        _ => reply(200, "etag: \"two\"\r\n", b"newer"),
    });
    let dir = TempDir::new().unwrap();
    for expected in [GUEST, GUEST, b"newer"] {
        assert_eq!(fetch(&server.url(), &cached(&dir)).unwrap(), expected);
    }
}

#[test]
fn a_doubtful_download_is_not_kept_under_its_etag() {
    let server = Server::start(|request, number| match number {
        _ if request.contains("if-none-match") => reply(304, "", b""),
        0 => reply(200, "etag: x\r\n", b"corrupt"),
        1 => Reply::Send(b"HTTP/1.0 200 OK\r\netag: x\r\n\r\nany by".into()),
        _ => reply(200, "etag: x\r\n", GUEST),
    });
    let dir = TempDir::new().unwrap();
    assert_refused(&server.url(), &Options { sha256: Some(digest(GUEST)), ..cached(&dir) }, "has the digest");
    assert_eq!(fetch(&server.url(), &cached(&dir)).unwrap(), b"any by");
    assert_eq!(fetch(&server.url(), &cached(&dir)).unwrap(), GUEST);
}

#[test]
fn the_expected_digest_may_be_written_in_any_usual_way() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("a guest.wasm");
    fs::write(&path, GUEST).unwrap();
    let url = format!("file://{}", path.display()).replace(' ', "%20");
    let expecting = |sha256: &str| Options { sha256: Some(sha256.into()), ..plain() };
    let right = digest(GUEST);
    for sha256 in [&right, &right[7..], &right.to_uppercase(), ""] {
        assert_eq!(fetch(&url, &expecting(sha256)).unwrap(), GUEST);
    }
    assert_refused(&url, &expecting(&digest(b"other")), &format!("has the digest {right}"));
    assert_refused(&url, &expecting("../../x"), "64 hexadecimal digits");
    assert_refused(&url, &Options { max_size: 3, ..plain() }, "larger than the limit of 3 bytes");
}

#[test]
fn during_an_outage_a_tag_is_served_only_if_its_digest_is_given() {
    let server = Server::start(|request, number| if number < 3 { registry(request) } else { reply(503, "", b"") });
    let dir = TempDir::new().unwrap();
    fetch(&server.tag(), &cached(&dir)).unwrap();
    assert_refused(&server.tag(), &cached(&dir), "503");
    assert_eq!(fetch(&server.tag(), &Options { sha256: Some(digest(GUEST)), ..cached(&dir) }).unwrap(), GUEST);
}

#[test]
fn only_outages_are_retried_and_only_twice() {
    for (status, requests) in [(500, 3), (429, 3), (404, 1), (403, 1)] {
        let server = Server::start(move |_, _| reply(status, "", b""));
        let url = format!("http://me:secret@{}/berth.wasm?signature=secret", server.host);
        assert_refused(&url, &plain(), &format!("fetch {}: the server answered {status}", server.url()));
        assert_eq!(server.take_requests().len(), requests, "{status}");
    }
    let flaky = Server::start(|request, number| if number < 2 { Reply::Send(Vec::new()) } else { registry(request) });
    assert_eq!(fetch(&flaky.tag(), &plain()).unwrap(), GUEST);
}

#[test]
fn a_silent_server_and_a_stalled_or_cut_body_fail_and_cache_nothing() {
    const HALF: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nhalf";
    let dir = TempDir::new().unwrap();
    let impatient = Options { timeout: Duration::from_millis(200), ..cached(&dir) };
    assert_refused(&Server::start(|_, _| Reply::Stall(Vec::new())).tag(), &impatient, "timed out");
    assert_refused(&Server::start(|_, _| Reply::Stall(HALF.into())).url(), &impatient, "timed out");
    let cut = Server::start(|request, _| match request.contains("/blobs/") {
        true => Reply::Send(HALF.into()),
        false => registry(request),
    });
    assert_refused(&cut.tag(), &cached(&dir), "the layer was cut short");
    assert!(!dir.path().join("blobs").exists());
}

#[test]
fn size_limits_hold_when_no_length_is_announced() {
    let server = Server::start(|_, _| Reply::Stall([b"HTTP/1.1 200 OK\r\n\r\n", &vec![b' '; 5 << 20][..]].concat()));
    assert_refused(&server.tag(), &plain(), "the manifest is larger than the limit");
    assert_refused(&server.url(), &Options { max_size: 1000, ..plain() }, "the component is larger than the limit");
}

#[test]
fn a_bad_manifest_is_refused_before_its_layer_is_asked_for() {
    for (manifest, cause) in [
        (manifest(&digest(GUEST), 1 << 40), "the layer is larger than the limit"),
        (manifest(&digest(GUEST), -1), "needs a SHA-256 digest and a size"),
        (manifest("sha256:../../x", 1), "needs a SHA-256 digest and a size"),
        (br#"{"schemaVersion": 2, "manifests": []}"#.into(), "an index of images"),
        (b"<html>".into(), "not an OCI manifest"),
        (vec![b'['; 100_000], "not an OCI manifest"),
    ] {
        let server = Server::start(move |_, _| reply(200, "", &manifest));
        assert_refused(&server.tag(), &plain(), cause);
        assert_eq!(server.take_requests().len(), 1);
    }
    let server = Server::start(|request, _| registry(request));
    assert_refused(&format!("{}@{}", server.tag(), digest(b"other")), &plain(), "the manifest has the digest");
}

#[test]
fn a_token_is_fetched_for_the_registry_and_kept_from_its_blob_store() {
    let tokens = Server::start(|_, _| reply(200, "", br#"{"token": "secret"}"#));
    let store = Server::start(|_, _| reply(200, "", GUEST));
    let challenge = format!("www-authenticate: Bearer realm=\"http://{}/t\",service=\"s\"\r\n", tokens.host);
    let location = format!("location: {}\r\n", store.url());
    let server = Server::start(move |request, _| match request {
        _ if !request.contains("authorization: Bearer secret") => reply(401, &challenge, b""),
        _ if request.contains("/blobs/") => reply(307, &location, b""),
        _ => registry(request),
    });
    assert_eq!(fetch(&server.tag(), &plain()).unwrap(), GUEST);
    assert!(tokens.take_requests()[0].starts_with("GET /t?scope=repository%3Aberth%3Apull&service=s "));
    assert!(!store.take_requests()[0].contains("secret"));
}

#[tokio::test]
async fn fetch_may_be_called_from_an_async_task() {
    assert_eq!(fetch(&Server::start(|request, _| registry(request)).tag(), &plain()).unwrap(), GUEST);
}

#[test]
fn credentials_never_follow_a_redirect_to_another_host() {
    let store = Server::start(|request, _| match request.contains("/moved") {
        true => reply(200, "", GUEST),
        false => reply(307, "location: /moved\r\n", b""),
    });
    let location = format!("location: {}\r\n", store.url());
    let front = Server::start(move |_, _| reply(307, &location, b""));
    assert_eq!(fetch(&front.url().replace("://", "://user:secret@"), &plain()).unwrap(), GUEST);
    assert!(front.take_requests()[0].contains("authorization"));
    let requests = store.take_requests();
    assert!(requests.len() == 2 && !requests.concat().contains("authorization"), "{requests:?}");
}

#[test]
fn retry_after_is_waited_for_unless_it_is_long() {
    let throttled = |wait: &'static str| {
        Server::start(move |request, number| match number {
            0 => reply(429, &format!("retry-after: {wait}\r\n"), b""),
            _ => registry(request),
        })
    };
    let started = std::time::Instant::now();
    assert_eq!(fetch(&throttled("2").tag(), &plain()).unwrap(), GUEST);
    assert!(started.elapsed() >= Duration::from_secs(2));
    for wait in ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let server = throttled(wait);
        assert_refused(&server.tag(), &plain(), "asks to wait");
        assert_eq!(server.take_requests().len(), 1);
    }
}
