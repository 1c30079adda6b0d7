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

/// Read afresh each time, since a mounted Secret can change.
pub(crate) fn find(host: &str, timeout: Duration) -> Result<Option<DockerCredential>, Cause> {
    let Some(path) = config_path() else { return Ok(None) };
    let unusable = |why: String| Cause::Credentials(format!("cannot use {}: {why}", path.display()));
    let config: Value = match fs::read(&path) {
        Ok(text) if text.trim_ascii().is_empty() => return Ok(None),
        Ok(text) => serde_json::from_slice(&text).map_err(|error| unusable(error.to_string()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(unusable(error.to_string())),
    };
    // Docker files its own hub under this name.
    let server = if host == "index.docker.io" { "https://index.docker.io/v1/" } else { host };
    let helper = config["credHelpers"][server].as_str().or(config["credsStore"].as_str());
    if let Some(helper) = helper.filter(|name| !name.is_empty())
        && let Some(credential) = ask_helper(&format!("docker-credential-{helper}"), server, timeout)?
    {
        return Ok(Some(credential));
    }
    match get_credential_from_reader(json!({"auths": config["auths"]}).to_string().as_bytes(), server) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(_) => Err(unusable(format!("its `auths` has no well-formed entry for {host}"))),
    }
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
