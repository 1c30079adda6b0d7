//! Compiles the guest to a component, so that no wasm binary has to be committed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const TARGET: &str = "wasm32-unknown-unknown";
const STACK_SIZE: &str = "-Clink-arg=-zstack-size=524288";

fn main() -> Result<()> {
    for package in ["model", "sdk", "rules", "plugin"] {
        println!("cargo::rerun-if-changed=../../{package}/src");
        println!("cargo::rerun-if-changed=../../{package}/Cargo.toml");
    }
    println!("cargo::rerun-if-changed=../../wit");
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    println!("cargo::rerun-if-changed=../../Cargo.toml");

    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo did not set OUT_DIR")?);
    let module = compile_guest(&guest_target_dir(&out))?;
    let component = wit_component::ComponentEncoder::default().module(&module)?.validate(true).encode()?;
    Ok(fs::write(out.join("berth.wasm"), component)?)
}

/// The outer build holds its own folder's lock. This one lies beside the profiles' folders, so that
/// builds, tests and clippy compile the guest once between them.
fn guest_target_dir(out: &Path) -> PathBuf {
    // `out` is <target>/<profile>/build/<package>/out.
    out.ancestors().nth(4).unwrap_or(out).join("guest-build")
}

/// Panic messages name source files. Without these flags they would hold the builder's folders, and change the digest.
fn remap_flags() -> Result<Vec<String>> {
    let rustc = |argument| -> Result<String> {
        let output = Command::new(env::var_os("RUSTC").context("cargo did not set RUSTC")?).arg(argument).output()?;
        Ok(String::from_utf8(output.stdout)?)
    };
    // With the component rust-src, the standard library's files go by their local path.
    let (sysroot, version) = (rustc("--print=sysroot")?, rustc("-vV")?);
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    let mut flags = vec![format!("--remap-path-prefix={}/lib/rustlib/src/rust=/rustc/{commit}", sysroot.trim())];
    // Each registry has a folder, named after its address. Vendored sources have none.
    for registry in fs::read_dir(home::cargo_home()?.join("registry/src")).into_iter().flatten() {
        flags.push(format!("--remap-path-prefix={}=crates", registry?.path().display()));
    }
    Ok(flags)
}

fn compile_guest(target_dir: &Path) -> Result<Vec<u8>> {
    let flags = [vec![STACK_SIZE.to_owned()], remap_flags()?].concat();
    let status = Command::new(env::var_os("CARGO").context("cargo did not set CARGO")?)
        .args(["build", "--package=berth-plugin", "--profile=guest", "--target", TARGET])
        .arg("--target-dir")
        .arg(target_dir)
        // Flags and lint drivers meant for the host must not reach the guest.
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_BUILD_BUILD_DIR")
        .stdout(std::io::stderr())
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "cannot compile the guest; if the target is missing, run `rustup target add {TARGET}`");
    let module = target_dir.join(TARGET).join("guest/berth_plugin.wasm");
    fs::read(&module).with_context(|| format!("cannot read {}", module.display()))
}
