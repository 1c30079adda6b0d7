//! The flags that choose a guest, and loading it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_runtime::{EMBEDDED, Options, Plugin, default_cache_dir};

#[derive(clap::Args)]
pub struct RegistryArgs {
    /// Talk to the registry over plain HTTP
    #[arg(long)]
    pub plain_http: bool,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Plugin")]
pub struct GuestArgs {
    /// The plugin to run: a path, or a file://, https:// or oci:// URL [default: the embedded one]
    #[arg(long, value_name = "REF")]
    pub plugin: Option<String>,
    /// The plugin's configuration, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    pub plugin_config: Option<PathBuf>,
    #[command(flatten)]
    pub registry: RegistryArgs,
}

impl RegistryArgs {
    pub fn options(&self) -> berth_source::Options {
        let (plain_http, ca_file) = (self.plain_http, self.ca_file.clone());
        berth_source::Options { cache_dir: default_cache_dir(), plain_http, ca_file, ..Default::default() }
    }
}

impl GuestArgs {
    pub fn load(&self) -> Result<Plugin> {
        let config = match &self.plugin_config {
            Some(path) => std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => String::new(),
        };
        load(self.plugin.as_deref(), config, &self.registry)
    }
}

/// Loads the guest behind a reference, or the embedded one.
pub fn load(reference: Option<&str>, config: String, registry: &RegistryArgs) -> Result<Plugin> {
    let options = Options { config, cache_dir: default_cache_dir(), ..Options::default() };
    let Some(reference) = reference else {
        return Ok(Plugin::load(EMBEDDED, options)?);
    };
    let component = berth_source::fetch(reference, &registry.options())?;
    Plugin::load(&component, options).with_context(|| format!("cannot load {reference}"))
}
