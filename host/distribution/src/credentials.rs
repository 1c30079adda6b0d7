//! Finds a registry's credentials where `docker login` leaves them.
//!
//! Helpers are run here, not by docker_credential, which waits for one for ever and quotes its output in errors.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use serde_json::{Value, json};

use crate::error::Cause;

const HUB: &str = "index.docker.io";

/// Read afresh each time, since a mounted Secret can change.
pub(crate) fn find(host: &str, repository: &str, timeout: Duration) -> Result<Option<DockerCredential>, Cause> {
    let Some(path) = config_path() else { return Ok(None) };
    let unusable = |why: String| Cause::Credentials(format!("cannot use {}: {why}", path.display()));
    let config: Value = match fs::read(&path) {
        Ok(text) if text.trim_ascii().is_empty() => return Ok(None),
        Ok(text) => serde_json::from_slice(&text).map_err(|error| unusable(error.to_string()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(unusable(error.to_string())),
    };
    // Docker files its own hub under this name.
    let server = if host == HUB { "https://index.docker.io/v1/" } else { host };
    let helper = best_entry(&config["credHelpers"], host, repository).unwrap_or(&config["credsStore"]).as_str();
    if let Some(helper) = helper.filter(|name| !name.is_empty())
        && let Some(credential) = ask_helper(&format!("docker-credential-{helper}"), server, timeout)?
    {
        return Ok(Some(credential));
    }
    let Some(entry) = best_entry(&config["auths"], host, repository) else { return Ok(None) };
    if let (Some(user), Some(password), "") =
        (entry["username"].as_str(), entry["password"].as_str(), entry["auth"].as_str().unwrap_or_default())
    {
        return Ok(Some(DockerCredential::UsernamePassword(user.into(), password.into())));
    }
    match get_credential_from_reader(json!({"auths": {server: entry}}).to_string().as_bytes(), server) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(_) => Err(unusable(format!("its `auths` has no well-formed entry for {host}"))),
    }
}

/// As the kubelet chooses: by the longest path that the repository starts with, and a plain host before a pattern.
fn best_entry<'a>(entries: &'a Value, host: &str, repository: &str) -> Option<&'a Value> {
    let rank = |key: &str| {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (pattern, path) = key.split_once('/').unwrap_or((key, ""));
        let path = ["v1/", "v2/"].iter().find_map(|api| path.strip_prefix(api)).unwrap_or(path);
        let [pattern, host] =
            [pattern, host].map(|name| if matches!(name, "docker.io" | "registry-1.docker.io") { HUB } else { name });
        (names_host(pattern, host) && repository.starts_with(path)).then_some((path.len(), !pattern.contains('*')))
    };
    let ranked = entries.as_object()?.iter().filter_map(|(key, entry)| Some((rank(key)?, entry)));
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}

/// A `*` stands for any part of one label, and never for a port.
fn names_host(pattern: &str, host: &str) -> bool {
    let [(pattern, port), (host, wanted_port)] = [pattern, host].map(|name| name.split_once(':').unwrap_or((name, "")));
    let fits = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    port == wanted_port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(fits)
}

fn config_path() -> Option<PathBuf> {
    let folder = match env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir()?.join(".docker"),
    };
    Some(folder.join("config.json"))
}

fn ask_helper(program: &str, server: &str, timeout: Duration) -> Result<Option<DockerCredential>, Cause> {
    let failed = |how: String| Cause::Credentials(format!("the credential helper {program} {how}"));
    let mut command = Command::new(program);
    let started = command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut helper = started.map_err(|error| failed(format!("cannot be run: {error}")))?;
    let output = converse(&mut helper, server, timeout);
    // Its output says all that its exit status would, so it is never waited for.
    helper.kill().and_then(|()| helper.wait()).ok();

    let output = output.ok_or_else(|| failed(format!("gave no answer within {timeout:?}")))?;
    if output.contains("credentials not found") {
        return Ok(None);
    }
    let answer: Value = serde_json::from_str(&output).unwrap_or_default();
    match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (_, Some("")) => Ok(None),
        (Some("<token>"), Some(token)) => Ok(Some(DockerCredential::IdentityToken(token.into()))),
        (Some(user), Some(password)) => Ok(Some(DockerCredential::UsernamePassword(user.into(), password.into()))),
        _ => Err(failed(format!("failed; to see why, run `echo {server} | {program} get`"))),
    }
}

fn converse(helper: &mut Child, server: &str, timeout: Duration) -> Option<String> {
    // A helper need not read its input.
    helper.stdin.take()?.write_all(server.as_bytes()).ok();
    let mut stdout = helper.stdout.take()?.take(1 << 20);
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        let mut output = String::new();
        stdout.read_to_string(&mut output).ok();
        sender.send(output).ok();
    };
    thread::Builder::new().spawn(read).ok()?;
    receiver.recv_timeout(timeout).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_as_the_kubelet_finds_it() {
        for (keys, host, expected) in [
            (&["docker.io"][..], HUB, Some("docker.io")),
            (&["https://index.docker.io/v1/"], HUB, Some("https://index.docker.io/v1/")),
            (&["r.example", "r.example/team", "r.example/other"], "r.example", Some("r.example/team")),
            (&["https://r.example/v2/team/berth"], "r.example", Some("https://r.example/v2/team/berth")),
            (&["*.example", "r.example"], "r.example", Some("r.example")),
            (&["*.example:5000"], "r.example:5000", Some("*.example:5000")),
            (&["*.example", "a.r.example:1", "a.r.example/other", "docker.io"], "a.r.example", None),
        ] {
            let entries = keys.iter().map(|key| (*key, *key)).collect();
            assert_eq!(best_entry(&entries, host, "team/berth").and_then(Value::as_str), expected, "{keys:?}");
        }
    }
}
