//! `berth pull`: saves a guest from an OCI registry.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use berth_distribution::registry_by_default;

use crate::guest::RegistryArgs;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// What to fetch: [oci://]HOST/REPOSITORY, then :TAG or @sha256:DIGEST
    #[arg(value_name = "REF")]
    reference: String,
    /// The file to write. It is replaced in one step, and only by verified bytes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let fetched = berth_distribution::resolve(&registry_by_default(&args.reference), &args.registry.options())?;
    save(&args.output, &fetched.component).with_context(|| format!("cannot write {}", args.output.display()))?;
    // A device may be standard output itself, where the line would spoil the component.
    if let Some(pinned) = fetched.pinned.filter(|_| args.output.is_file()) {
        output::print(&format!("{pinned}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A scheduler may be watching the file, perhaps as another user, and must never see half of it.
fn save(path: &Path, component: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = path.metadata().ok();
    // A device or a pipe is written to, not replaced.
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return fs::write(path, component);
    }
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    // The umask narrows the mode that a file is created with, but not one that is set afterwards.
    if let Some(found) = existing {
        file.as_file().set_permissions(found.permissions())?;
    }
    file.write_all(component)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
