//! Finds the scenarios in files and folders.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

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
    let mut files = Vec::new();
    walk(folder, &mut HashSet::new(), &mut files)?;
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

/// `visited` stops symbolic links from leading in a circle.
fn walk(folder: &Path, visited: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let unreadable = |error: io::Error| Error::at(folder, 0, format_args!("cannot be read: {error}"));
    if !visited.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    let names = fs::read_dir(folder).map_err(unreadable)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>().map_err(unreadable)?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    for path in names.into_iter().map(|name| folder.join(name)) {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            walk(&path, visited, files)?;
        } else if path.is_file() && matches!(extension.to_str(), Some("yaml" | "yml" | "json")) {
            files.push(path);
        }
    }
    Ok(())
}
