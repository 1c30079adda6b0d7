//! Runs `docker-registry` on a port of its own choice.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::run;

pub const USER: &str = "operator";
pub const PASSWORD: &str = "correct-horse";
/// The two in base64, as Basic authentication sends them.
pub const ENCODED: &str = "b3BlcmF0b3I6Y29ycmVjdC1ob3JzZQ==";
const PASSWORD_BCRYPT: &str = "$2b$04$berthberthberthberthbejLvu0yCSeK8k3SUMB4eyGIbnHxRTXtq";

pub struct Registry {
    pub host: String,
    process: Child,
    dir: TempDir,
}

impl Registry {
    pub fn plain() -> Self {
        Self::start(TempDir::new().unwrap(), &[])
    }

    pub fn with_password() -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("htpasswd"), format!("{USER}:{PASSWORD_BCRYPT}\n")).unwrap();
        Self::start(dir, &[("/auth", json!({"htpasswd": {"realm": "test", "path": "htpasswd"}}))])
    }

    /// Sends clients to a token service, and then takes any token.
    pub fn with_tokens(realm: &str) -> Self {
        Self::start(TempDir::new().unwrap(), &[("/auth", json!({"silly": {"realm": realm, "service": "test"}}))])
    }

    /// Each setting is a JSON pointer into the registry's configuration, and its value.
    pub fn with_tls(settings: &[(&str, Value)]) -> Self {
        let dir = TempDir::new().unwrap();
        let server = "-subj /CN=registry -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        for certificate in ["-subj /CN=authority -keyout ca.key -out ca.crt", server] {
            let line = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {certificate}");
            run(Command::new("openssl").args(line.split(' ')).current_dir(dir.path())).exits(0);
        }
        Self::start(dir, &[&[("/http/tls", json!({"certificate": "tls.crt", "key": "tls.key"}))], settings].concat())
    }

    fn start(dir: TempDir, settings: &[(&str, Value)]) -> Self {
        let storage = json!({"filesystem": {"rootdirectory": dir.path()}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
        for (pointer, value) in settings {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            config.pointer_mut(parent).unwrap()[key] = value.clone();
        }
        fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "config.yml"]).current_dir(dir.path()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut registry = Self { host: String::new(), process: command.spawn().unwrap(), dir };
        registry.host = registry.await_address();
        registry
    }

    fn await_address(&mut self) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap();
            if let Some((address, _)) =
                log.split_once("listening on ").and_then(|(_, rest)| rest.split_once(['"', ',']))
            {
                return address.to_owned();
            }
            assert!(self.process.try_wait().unwrap().is_none() && Instant::now() < deadline, "no registry:\n{log}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("{}/team/berth:{tag}", self.host)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("ca.crt")
    }

    pub fn blob_path(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        self.dir.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
