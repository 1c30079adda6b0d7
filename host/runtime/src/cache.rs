//! Keeps compiled code on disk.
//!
//! Loading an entry runs the machine code in it. So the folder must be the user's alone, and each
//! entry starts with a checksum that covers its name too.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use berth_core::{is_private, private_dir, write_atomically};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const KEPT_ENTRIES: usize = 32;

/// The file for one component's compiled code.
pub(crate) struct Entry {
    dir: PathBuf,
    name: String,
}

impl Entry {
    pub(crate) fn open(cache_dir: &Path, engine: &Engine, digest: &str) -> io::Result<Self> {
        let dir = cache_dir.join("compiled");
        private_dir(&dir)?;
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        Ok(Self { dir, name: format!("{}-{:016x}", digest.replace(':', "-"), settings.finish()) })
    }

    /// `None` if the entry is missing, damaged or not ours.
    pub(crate) fn load(&self, engine: &Engine) -> Option<Component> {
        // Checking the open file leaves no moment in which another could be swapped in.
        let mut file = fs::File::open(self.dir.join(&self.name)).ok()?;
        file.metadata().ok().filter(|found| found.is_file() && is_private(found))?;
        let mut stored = Vec::new();
        io::Read::read_to_end(&mut file, &mut stored).ok()?;
        let (checksum, code) = stored.split_first_chunk()?;
        if *checksum != self.checksum(code) {
            return None;
        }
        #[expect(unsafe_code, reason = "wasmtime has no safe way to load compiled code")]
        // SAFETY: only this user can have written the file, and the checksum shows that it holds
        // what `store` serialised. Wasmtime itself refuses the code of another version or setting.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub(crate) fn store(&self, component: &Component) -> wasmtime::Result<()> {
        let code = component.serialize()?;
        write_atomically(&self.dir.join(&self.name), &[&self.checksum(&code)[..], &code].concat())?;
        Ok(self.evict_oldest()?)
    }

    fn checksum(&self, code: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(code).finalize().into()
    }

    fn evict_oldest(&self) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.dir)?
            .flatten()
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .collect();
        entries.sort();
        for (_, path) in entries.iter().rev().skip(KEPT_ENTRIES) {
            // Another process may be evicting the same entry.
            fs::remove_file(path).ok();
        }
        Ok(())
    }
}
