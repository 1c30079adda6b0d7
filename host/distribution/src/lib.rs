//! Fetches guests from files, web servers and OCI registries, and publishes them to registries.
//!
//! Every call blocks, and may be made from any thread, even one that runs async tasks.

mod artifact;
mod cache;
mod challenge;
mod credentials;
mod digest;
mod error;
mod http;
mod reference;
mod registry;
mod web;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::Cause;
use crate::reference::{Artifact, Reference};

pub use error::Error;
pub use reference::{is_registry_reference, redact, registry_by_default};

#[derive(Clone, Debug)]
pub struct Options {
    /// Where to keep downloads, such as [`berth_core::default_cache_dir`]. Without it, every fetch downloads.
    pub cache_dir: Option<PathBuf>,
    /// Speak HTTP to registries, and allow `http://` URLs.
    pub plain_http: bool,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// The digest that the component must have, with or without `sha256:`. Empty means any.
    pub sha256: Option<String>,
    /// How long a server or a credential helper may stay silent. A whole request may take eight times as long.
    pub timeout: Duration,
    /// The most bytes that a component may have.
    pub max_size: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cache_dir: None,
            plain_http: false,
            ca_file: None,
            sha256: None,
            timeout: Duration::from_secs(15),
            max_size: 64 << 20,
        }
    }
}

/// A component, and where it can be had again.
#[derive(Debug)]
pub struct Fetched {
    pub component: Vec<u8>,
    /// For a registry's artifact, `oci://HOST/REPOSITORY@` and its manifest's digest.
    pub pinned: Option<String>,
}

/// The bytes behind a path, or a `file://`, `https://` or `oci://` URL.
///
/// With a cache, a manifest's digest needs no network after the first time, and an unchanged tag or
/// ETag costs no download. A tag is never answered from memory: while its registry is down it is an
/// error, unless [`Options::sha256`] names cached bytes.
pub fn fetch(reference: &str, options: &Options) -> Result<Vec<u8>, Error> {
    resolve(reference, options).map(|fetched| fetched.component)
}

/// [`fetch`], which also tells what a tag stood for.
pub fn resolve(reference: &str, options: &Options) -> Result<Fetched, Error> {
    fetch_verified(reference, options).map_err(|cause| Error::new("fetch", reference, cause))
}

/// Uploads a component to an `oci://` reference, with the names of its exports and its imports. Returns the pinned reference.
pub fn push(reference: &str, component: &[u8], names: [&[String]; 2], options: &Options) -> Result<String, Error> {
    let pushed = Artifact::parse(reference)
        .and_then(|target| http::run(async || artifact::push(&target, component, names, options).await));
    pushed.map_err(|cause| Error::new("push to", reference, cause))
}

fn fetch_verified(reference: &str, options: &Options) -> Result<Fetched, Cause> {
    let expected = options.sha256.as_deref().filter(|text| !text.is_empty()).map(Digest::from_user).transpose()?;
    let cache = Cache::new(options);
    let unpinned = |component| Fetched { component, pinned: None };
    let fetched = match Reference::parse(reference)? {
        Reference::File(path) if is_registry_reference(reference) && !path.exists() => {
            Err(Cause::MissingScheme(redact(&registry_by_default(reference))))
        }
        Reference::File(path) => read_capped(&path, options.max_size).map(unpinned),
        Reference::Web(url) => {
            http::run(async || web::download(&url, expected.as_ref(), &cache, options).await).map(unpinned)
        }
        Reference::Registry(source) => http::run(async || artifact::pull(&source, &cache, options).await),
    };
    match (fetched, expected) {
        (Ok(fetched), Some(expected)) => expected.verify("the component", &fetched.component).map(|()| fetched),
        (Err(outage @ (Cause::Unavailable(_) | Cause::Throttled { .. })), Some(expected)) => match cache.get(&expected)
        {
            Some(component) => {
                tracing::warn!("using the cached copy of {}: {outage}", redact(reference));
                Ok(unpinned(component))
            }
            None => Err(outage),
        },
        (fetched, _) => fetched,
    }
}

fn read_capped(path: &Path, limit: u64) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    let mut read = || -> io::Result<usize> { File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes) };
    if read().map_err(Cause::File)? as u64 > limit {
        return Err(Cause::TooLarge { what: "the file", limit });
    }
    Ok(bytes)
}
