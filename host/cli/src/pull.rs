//! `berth pull`: saves a plugin from an OCI registry.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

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
    let fetched = berth_source::resolve(&with_scheme(&args.reference), &args.registry.options())?;
    save(&args.output, &fetched.component).with_context(|| format!("cannot write {}", args.output.display()))?;
    if let Some(pinned) = fetched.pinned.filter(|_| args.output.is_file()) {
        output::print(&format!("{pinned}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn with_scheme(reference: &str) -> String {
    if reference.contains("://") { reference.to_owned() } else { format!("oci://{reference}") }
}

/// A scheduler may be watching the file, perhaps as another user, and must never see half of it.
fn save(path: &Path, component: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = path.metadata().ok();
    // A device or a pipe is written to, not replaced.
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return fs::write(path, component);
    }
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path))?;
    file.write_all(component)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
