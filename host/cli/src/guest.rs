//! The flags that choose a guest, and loading it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use berth_builtin::EMBEDDED;
use berth_core::default_cache_dir;
use berth_runtime::{Options, WasmGuest};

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
#[command(next_help_heading = "Guest")]
pub struct GuestArgs {
    /// The component with the placement rules: a path, or a file://, https:// or oci:// URL [default: the embedded one]
    #[arg(long, value_name = "REF")]
    pub plugin: Option<String>,
    /// Refuse the guest unless its bytes have this digest
    #[arg(long, value_name = "DIGEST", requires = "plugin")]
    pub plugin_sha256: Option<String>,
    /// The guest's configuration, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    pub plugin_config: Option<PathBuf>,
    #[command(flatten)]
    pub registry: RegistryArgs,
}

impl RegistryArgs {
    pub fn options(&self) -> berth_distribution::Options {
        let (plain_http, ca_file) = (self.plain_http, self.ca_file.clone());
        berth_distribution::Options { cache_dir: default_cache_dir(), plain_http, ca_file, ..Default::default() }
    }
}

impl GuestArgs {
    pub fn load(&self) -> Result<WasmGuest> {
        load(self.plugin.as_deref(), &self.component()?, self.plugin_config.as_deref())
    }

    /// With this text in place of `--plugin-config`.
    pub fn load_with(&self, config: &str) -> Result<WasmGuest> {
        Ok(WasmGuest::load(&self.component()?, options(config.into()))?)
    }

    fn component(&self) -> Result<Cow<'static, [u8]>> {
        let Some(reference) = self.plugin.as_deref() else { return Ok(EMBEDDED.into()) };
        let options = berth_distribution::Options { sha256: self.plugin_sha256.clone(), ..self.registry.options() };
        Ok(berth_distribution::fetch(reference, &options)?.into())
    }
}

/// Loads a component that came from `reference`, or is the embedded one.
pub fn load(reference: Option<&str>, component: &[u8], config_file: Option<&Path>) -> Result<WasmGuest> {
    let config = config_file.map(berth_manifest::read_text).transpose()?.unwrap_or_default();
    WasmGuest::load(component, options(config)).with_context(|| {
        let guest = reference.map_or("the embedded guest".into(), berth_distribution::redact);
        let with = config_file.map(|path| format!(" with {}", path.display())).unwrap_or_default();
        format!("cannot load {guest}{with}")
    })
}

fn options(config: String) -> Options {
    Options { config, cache_dir: default_cache_dir(), ..Options::default() }
}
