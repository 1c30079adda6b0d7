//! Reads a stream of YAML documents, and expands their aliases.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use crate::error::Problem;
use crate::read::NextChunk;
use crate::split::Splitter;
use crate::tree::Type;
use crate::{limits, scalar};

/// Where to start, which is in the middle of a file that began as JSON.
pub(crate) struct Start {
    pub text: String,
    pub line: u32,
    /// How many scalars and brackets at the start of `text` the splitter has had already.
    pub skip: usize,
}

pub(crate) fn parse(start: Start, next_chunk: NextChunk, splitter: &mut Splitter) -> Result<(), Problem> {
    let Start { text, line: first_line, skip } = start;
    let line_at = |marker: &Marker| u32::try_from(marker.line()).unwrap_or(u32::MAX).saturating_add(first_line - 1);
    let failure = Cell::new(None);
    let characters = Characters { chunk: text, position: 0, next_chunk, failure: &failure };
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut expander = Expander { splitter, skip, anchors: Anchors::default(), written: 0, copied: 0 };
    for event in Parser::new_from_iter_with_options(characters, options) {
        // The parser took a failure to read for the end of the file.
        if let Some(problem) = failure.take() {
            return Err(problem);
        }
        let (event, span) =
            event.map_err(|error| syntax_problem(&error, line_at(error.marker()), expander.splitter))?;
        expander.receive(event, line_at(&span.start))?;
    }
    failure.take().map_or(Ok(()), Err)
}

fn syntax_problem(error: &ScanError, line: u32, splitter: &Splitter) -> Problem {
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Problem::new(line, "", limits::too_deep()),
        _ => splitter.problem(line, format!("invalid YAML: {}", error.info())),
    }
}

struct Characters<'a, 'b> {
    chunk: String,
    position: usize,
    next_chunk: NextChunk<'a>,
    failure: &'b Cell<Option<Problem>>,
}

impl Iterator for Characters<'_, '_> {
    type Item = char;

    #[inline]
    fn next(&mut self) -> Option<char> {
        match self.chunk.as_bytes().get(self.position) {
            Some(&byte) if byte.is_ascii() => {
                self.position += 1;
                Some(byte.into())
            }
            _ => self.next_slowly(),
        }
    }
}

impl Characters<'_, '_> {
    #[cold]
    fn next_slowly(&mut self) -> Option<char> {
        let starts_line = self.chunk[..self.position].ends_with('\n');
        while self.position == self.chunk.len() {
            self.chunk.clear();
            self.position = 0;
            match (self.next_chunk)(&mut self.chunk) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(problem) => {
                    self.failure.set(Some(problem));
                    self.chunk.clear();
                    return None;
                }
            }
        }
        let character = self.chunk[self.position..].chars().next()?;
        self.position += character.len_utf8();
        // Files that were joined may each have brought a byte order mark.
        if character == '\u{feff}' && starts_line { self.next() } else { Some(character) }
    }
}

#[derive(Clone)]
enum Piece<'a> {
    Scalar(Type, Cow<'a, str>),
    Open(Type),
    Close,
}

impl Piece<'_> {
    /// Roughly the memory that it takes.
    fn weight(&self) -> u64 {
        32 + if let Piece::Scalar(_, text) = self { text.len() as u64 } else { 0 }
    }
}

/// The anchored values of one document. They outlive the list item that they are in.
#[derive(Default)]
struct Anchors<'a> {
    recording: Vec<(Piece<'a>, u32)>,
    complete: HashMap<usize, Range<usize>>,
    /// Each anchor whose value has not ended, with its depth and its start in the recording.
    open: Vec<(usize, isize, usize)>,
    /// From where YAML took over.
    depth: isize,
}

struct Expander<'a, 'b, 'c> {
    splitter: &'a mut Splitter<'b>,
    skip: usize,
    anchors: Anchors<'c>,
    written: u64,
    copied: u64,
}

impl<'c> Expander<'_, '_, 'c> {
    fn receive(&mut self, event: Event<'c>, line: u32) -> Result<(), Problem> {
        let (piece, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let of = scalar_type(&value, style, tag.as_deref());
                (Piece::Scalar(of, if of == Type::Null { "".into() } else { value }), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => (Piece::Open(Type::Mapping), anchor_id),
            Event::SequenceStart { anchor_id, .. } => (Piece::Open(Type::List), anchor_id),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => (Piece::Close, 0),
            Event::Alias { anchor_id, .. } => return self.expand(anchor_id, line),
            Event::DocumentEnd { .. } => {
                self.anchors = Anchors::default();
                return Ok(());
            }
            _ => return Ok(()),
        };
        if self.skip > 0 {
            self.skip -= 1;
            return Ok(());
        }
        if anchor != 0 {
            self.anchors.open.push((anchor, self.anchors.depth, self.anchors.recording.len()));
        }
        self.written += piece.weight();
        self.pass_on(piece, line)
    }

    fn expand(&mut self, anchor: usize, line: u32) -> Result<(), Problem> {
        let Some(range) = self.anchors.complete.get(&anchor).cloned() else {
            return Err(self.splitter.problem(line, "this alias is inside the value that it refers to"));
        };
        for position in range {
            let (piece, written_on) = self.anchors.recording[position].clone();
            let passed = self.count_copy(&piece, line).and_then(|()| self.pass_on(piece, written_on));
            passed.map_err(|problem| Problem::new(line, "", format!("with this alias expanded, {}", problem.cause)))?;
        }
        Ok(())
    }

    fn pass_on(&mut self, piece: Piece<'c>, line: u32) -> Result<(), Problem> {
        match &piece {
            Piece::Scalar(of, text) => self.splitter.scalar(*of, text, line)?,
            Piece::Open(of) => {
                self.splitter.open(*of, line)?;
                self.anchors.depth += 1;
            }
            Piece::Close => {
                self.splitter.close()?;
                self.anchors.depth -= 1;
            }
        }
        if let Some(&(anchor, depth, start)) = self.anchors.open.last() {
            self.count_copy(&piece, line)?;
            self.anchors.recording.push((piece, line));
            if depth == self.anchors.depth {
                self.anchors.open.pop();
                self.anchors.complete.insert(anchor, start..self.anchors.recording.len());
            }
        }
        Ok(())
    }

    fn count_copy(&mut self, piece: &Piece, line: u32) -> Result<(), Problem> {
        self.copied += piece.weight();
        if self.copied > limits::alias_bytes(self.written) {
            return Err(Problem::new(line, "", "the file is past the limit on what anchors and aliases may copy"));
        }
        Ok(())
    }
}

fn scalar_type(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Type {
    match tag.map(Tag::core_suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => scalar::type_of(text),
        Some(Some("int" | "float" | "bool" | "null")) => scalar::type_of(text),
        _ => Type::Text,
    }
}
