//! Writes every test guest into a folder, for the Go tests.

use std::path::PathBuf;

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(1).context("usage: write-guests DIR")?);
    std::fs::create_dir_all(&dir)?;
    for name in berth_testkit::names() {
        std::fs::write(dir.join(format!("{name}.wasm")), berth_testkit::guest(&name)?)?;
    }
    Ok(())
}
