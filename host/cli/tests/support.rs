//! Runs the built command.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The command, run from the repository's root, with no way to the user's cluster or credentials.
pub fn berth(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("HOME", scratch.join("no-home")).env("BERTH_CACHE_DIR", scratch.join("cache"));
    command
}

pub fn run(command: &mut Command) -> Run {
    run_with_input(command, b"")
}

pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let output = command.stdin(stdin).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Writes one of `berth_testkit`'s guests into a folder.
pub fn test_guest(name: &str, dir: &Path) -> PathBuf {
    let path = dir.join(format!("{name}.wasm"));
    std::fs::write(&path, berth_testkit::guest(name).unwrap()).unwrap();
    path
}

/// One of the guests that `scripts/build-test-guests` compiles.
pub fn built_guest(name: &str) -> PathBuf {
    let dir =
        std::env::var_os("BERTH_TEST_GUESTS").expect("set BERTH_TEST_GUESTS to scripts/build-test-guests' folder");
    Path::new(&dir).join(format!("{name}.wasm"))
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in stdout:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr:\n{}", self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
