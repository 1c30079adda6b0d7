//! Keeps downloads on disk, by digest. Trouble with it costs a download, never the fetch.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use berth_core::{private_dir, write_atomically};
use reqwest::Url;

use crate::digest::Digest;
use crate::{Options, read_capped};

const KEPT_ENTRIES: usize = 64;

pub(crate) struct Cache<'a> {
    root: Option<&'a Path>,
    max_size: u64,
}

impl<'a> Cache<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        Self { root: options.cache_dir.as_deref(), max_size: options.max_size }
    }

    /// Checks what it reads, so it does not matter who else can write to the folder.
    pub(crate) fn get(&self, digest: &Digest) -> Option<Vec<u8>> {
        let path = self.blob_path(digest)?;
        let bytes = read_capped(&path, self.max_size).ok().filter(|bytes| Digest::of(bytes) == *digest)?;
        // Spares it from eviction. A read-only cache works without that.
        File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).ok();
        Some(bytes)
    }

    pub(crate) fn put(&self, bytes: &[u8]) {
        if let Some(path) = self.blob_path(&Digest::of(bytes)) {
            store(&path, bytes);
        }
    }

    /// The ETag that a URL last had, and the bytes that came with it.
    pub(crate) fn last_seen(&self, url: &Url) -> Option<(String, Vec<u8>)> {
        let record = fs::read_to_string(self.etag_path(url)?).ok()?;
        let (digest, etag) = record.split_once(' ')?;
        Some((etag.to_owned(), self.get(&Digest::parse(digest)?)?))
    }

    pub(crate) fn remember(&self, url: &Url, etag: &str, bytes: &[u8]) {
        if let Some(path) = self.etag_path(url) {
            store(&path, format!("{} {etag}", Digest::of(bytes)).as_bytes());
        }
    }

    fn blob_path(&self, digest: &Digest) -> Option<PathBuf> {
        Some(self.root?.join("blobs").join(digest.file_name()))
    }

    /// These records are taken on trust, so their folder must be private. The name hides the URL's credentials.
    fn etag_path(&self, url: &Url) -> Option<PathBuf> {
        let dir = self.root?.join("etags");
        private_dir(&dir).ok()?;
        Some(dir.join(Digest::of(url.as_str().as_bytes()).file_name()))
    }
}

fn store(path: &Path, bytes: &[u8]) {
    let Some(dir) = path.parent() else { return };
    let stored = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    if let Err(error) = stored.and_then(|()| write_atomically(path, bytes)).and_then(|()| evict_unused(dir)) {
        tracing::warn!("cannot cache a download in {}: {error}", dir.display());
    }
}

fn evict_unused(dir: &Path) -> io::Result<()> {
    let last_use = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut entries: Vec<_> = fs::read_dir(dir)?.flatten().filter_map(last_use).collect();
    entries.sort();
    entries.truncate(entries.len().saturating_sub(KEPT_ENTRIES));
    for (_, path) in entries {
        // Another process may have been quicker.
        fs::remove_file(path).ok();
    }
    Ok(())
}
