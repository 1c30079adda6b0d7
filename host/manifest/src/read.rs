//! Parses the sources on this thread, while another takes the items.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, mpsc};
use std::{mem, thread};

use berth_cluster::Kind;

use crate::error::Problem;
use crate::files::{Content, Source, has_extension};
use crate::split::{Item, Splitter, Usage};
use crate::text::Chunks;
use crate::{Error, Options, json, limits};

/// Appends more text. False at the end of the file.
pub(crate) type NextChunk<'a> = &'a mut dyn FnMut(&mut String) -> Result<bool, Problem>;

/// Items cross between the threads in parcels of about this size, since each crossing may cost a system call.
const PARCEL_BYTES: usize = 256 << 10;
const PARCELS_IN_FLIGHT: usize = 8;

/// Gives `receive` every item with its file's name, in order, up to the first error. Returns a warning for each
/// broken file that was skipped for having none of `kinds`.
pub(crate) fn read_all(
    sources: &[Source],
    options: &Options,
    kinds: &[&Kind],
    mut receive: impl FnMut(&Arc<str>, Item) -> Result<(), Error> + Send,
) -> Result<Vec<String>, Error> {
    let (sender, parcels) = mpsc::sync_channel::<Vec<(Arc<str>, Item)>>(PARCELS_IN_FLIGHT);
    thread::scope(|scope| {
        let receive_all = move || parcels.into_iter().flatten().try_for_each(|(file, item)| receive(&file, item));
        let receiver = thread::Builder::new().name("manifest".into()).spawn_scoped(scope, receive_all);
        let receiver = receiver.map_err(|error| Error::in_file("", format_args!("cannot start a thread: {error}")))?;

        let total = sources.iter().map(Source::size).sum::<Option<u64>>().unwrap_or(0);
        let mut reader = Reader { options, total, done: 0, usage: Usage::default() };
        let (mut parcel, mut bytes, mut skipped) = (Vec::new(), 0, Vec::new());
        let read = sources.iter().try_for_each(|source| {
            let outcome = reader.read(source, &mut |item| {
                bytes += item.tree.bytes() + item.tree.values();
                parcel.push((source.name.clone(), item));
                if bytes < PARCEL_BYTES {
                    return Ok(());
                }
                bytes = 0;
                sender.send(mem::take(&mut parcel)).map_err(|_| Problem::default())
            });
            match outcome {
                Err(problem) if problem.is_syntax() && source.is_of_other_kinds(kinds) => {
                    let problem = problem.describe(&source.name, "");
                    skipped.push(format!("{problem}; skipped, since the file has no kind that is read"));
                    Ok(())
                }
                outcome => outcome.map_err(|problem| problem.into_error(&source.name, "")),
            }
        });
        // Sending fails only after an error on the other side, which is earlier in the input and so is reported.
        let _ = sender.send(parcel);
        drop(sender);
        receiver.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(read).map(|()| skipped)
    })
}

struct Reader<'a> {
    options: &'a Options,
    total: u64,
    done: u64,
    usage: Usage,
}

impl Reader<'_> {
    fn read(&mut self, source: &Source, emit: &mut dyn FnMut(Item) -> Result<(), Problem>) -> Result<(), Problem> {
        tracing::debug!(file = ?source.name, "reading");
        match &source.content {
            Content::Inline { line, value } => json::replay(value, *line, &mut Splitter::new(&self.usage, emit)),
            Content::Stdin => self.parse(&mut io::stdin().lock(), false, emit),
            Content::File { path, .. } => {
                let mut file =
                    File::open(path).map_err(|error| Problem::new(0, "", format!("cannot be read: {error}")))?;
                self.parse(&mut file, has_extension(path, "json"), emit)
            }
        }
    }

    fn parse(
        &mut self,
        bytes: &mut dyn Read,
        named_json: bool,
        emit: &mut dyn FnMut(Item) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let Self { options, total, done, usage } = self;
        let mut chunks = Chunks::new(Metered { bytes, options, total: *total, done });
        let mut has_actions = None;
        usage.object_bytes.set(0);
        let mut next_chunk = |text: &mut String| {
            if usage.object_bytes.get() > limits::OBJECT_BYTES {
                return Err(Problem::new(chunks.line, "", limits::object_too_large()));
            }
            let count = chunks.append_to(text)?;
            usage.object_bytes.update(|bytes| bytes + count);
            has_actions.get_or_insert_with(|| text.lines().any(has_template_action));
            Ok(count > 0)
        };
        json::parse(&mut next_chunk, named_json, &mut Splitter::new(usage, emit)).map_err(|mut problem| {
            if has_actions == Some(true) && problem.is_syntax() {
                problem.cause += "; if this is a template, render it first, as `helm template` does";
            }
            problem
        })
    }
}

fn has_template_action(line: &str) -> bool {
    line.contains("{{") && !line.trim_start().starts_with('"')
}

/// Reports progress, and ends a pipe that never would.
struct Metered<'a> {
    bytes: &'a mut dyn Read,
    options: &'a Options,
    total: u64,
    done: &'a mut u64,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        *self.done += count as u64;
        if *self.done > limits::INPUT_BYTES {
            return Err(io::Error::other(limits::input_too_large()));
        }
        if let Some(progress) = &self.options.progress {
            progress(*self.done, self.total);
        }
        Ok(count)
    }
}
