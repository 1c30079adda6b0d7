//! Runs `berth` and `oras` in a folder of their own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use berth_builtin::EMBEDDED;
use berth_core::digest;
use serde_json::Value;
use tempfile::TempDir;

use super::server::PASSWORD;
use crate::support::{Run, berth, run};

/// Someone with a Docker configuration and a download cache of their own.
pub struct User(TempDir);

impl User {
    pub fn new() -> Self {
        let user = Self(TempDir::new().unwrap());
        fs::write(user.path("plugin.wasm"), EMBEDDED).unwrap();
        user
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = berth(line.split(' '));
        command.current_dir(self.0.path()).env("DOCKER_CONFIG", self.0.path());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.path().display()));
        // Only pulls are given an empty cache, since the rest would have to compile the guest anew.
        if line.starts_with("pull") {
            command.env("BERTH_CACHE_DIR", self.path("cache"));
        }
        command
    }

    pub fn berth(&self, line: &str) -> Run {
        without_secrets(run(&mut self.command(line)))
    }

    pub fn oras(&self, line: &str) -> String {
        let mut oras = Command::new("oras");
        oras.args(line.split(' ')).arg("--plain-http").current_dir(self.0.path()).env("DOCKER_CONFIG", self.0.path());
        run(&mut oras).exits(0).stdout
    }

    /// Returns the pinned reference.
    pub fn push(&self, file: &str, reference: &str) -> String {
        self.berth(&format!("push {file} {reference} --plain-http")).exits(0).stdout.trim().to_owned()
    }

    pub fn pull(&self, reference: &str) -> Run {
        self.berth(&format!("pull {reference} -o pulled.wasm --plain-http"))
    }

    pub fn pulled(&self) -> String {
        digest(&fs::read(self.path("pulled.wasm")).unwrap())
    }

    pub fn configure(&self, config: Value) {
        fs::write(self.path("config.json"), config.to_string()).unwrap();
    }

    pub fn install_helper(&self, script: &str) {
        // Written by another process: a descriptor of ours, inherited by a sibling test's child, would make it busy.
        let path = self.path("docker-credential-test");
        run(Command::new("sh").args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#]).arg(&path).arg(script)).exits(0);
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    }
}

pub fn without_secrets(run: Run) -> Run {
    assert!(!run.stdout.contains(PASSWORD) && !run.stderr.contains(PASSWORD), "{}{}", run.stdout, run.stderr);
    run
}
