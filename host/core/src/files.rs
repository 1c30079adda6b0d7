//! Files that only this user may write, and their digests.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// `sha256:` and the hash in hexadecimal, as OCI writes it.
pub fn digest(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// `$BERTH_CACHE_DIR`, or `berth` in the user's cache folder.
pub fn default_cache_dir() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("BERTH_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("berth")))
        .or_else(|| Some(variable("HOME")?.join(".cache/berth")))
}

/// Creates a folder that only this user can use, or checks that the existing one is such.
pub fn private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let found = fs::symlink_metadata(dir)?;
    // A Kubernetes `fsGroup` lets the group read, which is harmless; writing is not.
    if found.is_dir() && is_private(&found) {
        return Ok(());
    }
    Err(io::Error::other(format!("other users can write to {}", dir.display())))
}

/// Whether no other user can write to it.
pub fn is_private(found: &fs::Metadata) -> bool {
    found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0
}

/// Writes a private file so that readers see all of it or none.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
