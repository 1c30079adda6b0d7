//! `berth push`: publishes a guest as an OCI artifact.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use berth_distribution::{redact, registry_by_default};
use berth_runtime::to_component;

use crate::guest::{self, RegistryArgs};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The guest: a WebAssembly component, or the core module that cargo builds
    file: String,
    /// Where to put it: [oci://]HOST/REPOSITORY[:TAG]
    #[arg(value_name = "REF")]
    reference: String,
    /// The configuration to check it with, if it needs one. It is not published
    #[arg(long, value_name = "FILE")]
    plugin_config: Option<PathBuf>,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.registry.options();
    let bytes = berth_distribution::fetch(&args.file, &options)?;
    let component = to_component(&bytes).with_context(|| format!("cannot load {}", redact(&args.file)))?;
    let guest = guest::load(Some(&args.file), &component, args.plugin_config.as_deref())?;
    let pinned = berth_distribution::push(
        &registry_by_default(&args.reference),
        &component,
        [guest.exports(), guest.imports()],
        &options,
    )?;
    output::print(&format!("{pinned}\n"))?;
    Ok(ExitCode::SUCCESS)
}
