//! Turns the paths that were given into the files to read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use berth_cluster::Kind;
use serde_json::Value;

use crate::error::Problem;
use crate::warnings::Warnings;
use crate::{Error, Input, limits};

pub(crate) struct Source<'a> {
    /// As messages show it.
    pub name: Arc<str>,
    pub content: Content<'a>,
}

pub(crate) enum Content<'a> {
    /// A pipe has no size.
    File {
        path: PathBuf,
        size: Option<u64>,
        /// Whether it was found in a folder, and not asked for by name.
        is_found: bool,
    },
    Stdin,
    Inline {
        line: u32,
        value: &'a Value,
    },
}

impl Source<'_> {
    pub fn size(&self) -> Option<u64> {
        match self.content {
            Content::File { size, .. } => size,
            Content::Stdin => None,
            Content::Inline { .. } => Some(0),
        }
    }

    /// Whether it is a folder's file that names kinds, but none of these. Its syntax need not be right.
    pub fn is_of_other_kinds(&self, kinds: &[&Kind]) -> bool {
        let Content::File { path, size: Some(size), is_found: true } = &self.content else { return false };
        let is_small = *size <= limits::OBJECT_BYTES as u64;
        let text = is_small.then(|| crate::read_text(path).ok()).flatten().unwrap_or_default();
        let mut named = kinds_of_objects(&text).into_iter().map(|name| name.trim_end_matches("List")).peekable();
        named.peek().is_some() && named.all(|name| kinds.iter().all(|kind| kind.name != name))
    }
}

/// The kinds that text which cannot be parsed seems to hold, to judge by its indentation. A `kind` under another key
/// than `items` belongs to a reference, such as to an owner.
fn kinds_of_objects(text: &str) -> Vec<&str> {
    let (mut kinds, mut parents) = (Vec::new(), Vec::<(usize, &str)>::new());
    for line in text.lines() {
        let content = line.trim_start_matches([' ', '\t', '-']);
        let words = Vec::from_iter(content.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
        let Some(&key) = words.first().filter(|_| !content.starts_with('#')) else { continue };
        let indent = line.len() - content.len();
        parents.truncate(parents.partition_point(|(other, _)| *other < indent));
        let may_be_own = ["kind", "items"].contains(&key) || content.starts_with(['{', '[']);
        if may_be_own && parents.iter().all(|(_, parent)| *parent == "items") {
            kinds.extend(words.windows(2).filter(|pair| pair[0] == "kind").map(|pair| pair[1]));
        }
        // A line that opens an object is no parent of the keys that follow in it.
        parents.extend((!content.starts_with(['{', '['])).then_some((indent, key)));
    }
    kinds
}

pub(crate) fn expand<'a>(inputs: &'a [Input], warnings: &mut Warnings) -> Result<Vec<Source<'a>>, Error> {
    let mut sources = Vec::new();
    for input in inputs {
        match input {
            Input::Inline { file, line, value } => {
                sources.push(Source { name: name_of(file), content: Content::Inline { line: *line, value } });
            }
            Input::Path(path) if path.as_os_str() == "-" => {
                sources.push(Source { name: "<stdin>".into(), content: Content::Stdin });
            }
            Input::Path(path) if path.is_dir() => {
                let paths = files_in(path)?;
                if paths.is_empty() {
                    let problem = Problem::new(0, "", "this folder has no .yaml, .yml or .json file");
                    warnings.add("empty folder".into(), || problem.describe(&name_of(path), ""));
                }
                for path in paths {
                    sources.push(file(path, true)?);
                }
            }
            Input::Path(path) => sources.push(file(path.clone(), false)?),
        }
    }
    let mut total = 0_u64;
    for source in &sources {
        total = total.saturating_add(source.size().unwrap_or(0));
        if total > limits::INPUT_BYTES {
            return Err(Error::in_file(&source.name, limits::input_too_large()));
        }
    }
    Ok(sources)
}

/// The `.yaml`, `.yml` and `.json` files at any depth of a folder, sorted by name.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    add_folder(folder, &mut HashSet::new(), &mut files)?;
    Ok(files)
}

/// `visited` keeps symbolic links from leading in circles.
fn add_folder(folder: &Path, visited: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let failed = |error| unreadable(folder, &error);
    if !visited.insert(folder.canonicalize().map_err(failed)?) {
        return Ok(());
    }
    let entries = fs::read_dir(folder).map_err(failed)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
    names.sort();
    // Hidden entries are such things as .git, editors' locks and the second copy in a mounted ConfigMap.
    for name in names.into_iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
        let path = folder.join(name);
        if path.is_dir() {
            add_folder(&path, visited, files)?;
        } else if ["yaml", "yml", "json"].iter().any(|extension| has_extension(&path, extension)) {
            // A pipe that nobody asked for by name would block for ever.
            let is_plain = fs::metadata(&path).map_err(|error| unreadable(&path, &error))?.is_file();
            files.extend(is_plain.then_some(path));
        }
    }
    Ok(())
}

fn file<'a>(path: PathBuf, is_found: bool) -> Result<Source<'a>, Error> {
    let metadata = fs::metadata(&path).map_err(|error| unreadable(&path, &error))?;
    let size = metadata.is_file().then_some(metadata.len());
    Ok(Source { name: name_of(&path), content: Content::File { path, size, is_found } })
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::in_file(&name_of(path), format_args!("cannot be read: {error}"))
}

pub(crate) fn name_of(path: &Path) -> Arc<str> {
    path.to_string_lossy().into()
}
