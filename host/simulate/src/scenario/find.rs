//! Finds the scenarios in files and folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::{Error, Scenario};

/// Reads the scenarios in these files, and anywhere below these folders. Each path must hold some.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Scenario>, Error> {
    let mut all = Vec::new();
    for path in paths {
        let found = if path.is_dir() { in_folder(path)? } else { in_file(path)? };
        if found.is_empty() {
            let cause = "no scenario here; a scenario has `files` or `objects`, then `steps` and `expect`";
            return Err(Error::at(path, 0, cause));
        }
        all.extend(found);
    }
    Ok(all)
}

fn in_file(path: &Path) -> Result<Vec<Scenario>, Error> {
    Scenario::parse(path, &berth_manifest::read_text(path)?)
}

fn in_folder(folder: &Path) -> Result<Vec<Scenario>, Error> {
    let files = berth_manifest::files_in(folder)?;
    let read: Vec<_> = files.iter().map(|file| in_file(file)).collect();
    // A manifest that a scenario names need not even parse here: it may be a huge dump or a JSON stream.
    let named = read.iter().flatten().flatten().flat_map(Scenario::files);
    let named: HashSet<PathBuf> = named.filter_map(|(_, path)| path.canonicalize().ok()).collect();
    let is_named = |file: &Path| file.canonicalize().is_ok_and(|file| file.ancestors().any(|up| named.contains(up)));
    let mut scenarios = Vec::new();
    for (file, read) in files.iter().zip(read) {
        if read.is_ok() || !is_named(file) {
            scenarios.extend(read?);
        }
    }
    Ok(scenarios)
}
