//! Reads JSON with `serde_json`, for speed, and leaves the rest of a file to `yaml` from where it stops being JSON.

use std::cell::Cell;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::error::Problem;
use crate::read::NextChunk;
use crate::split::Splitter;
use crate::tree::Type;
use crate::yaml::{self, Start};

/// Unless `is_strict`, a value may turn out to be YAML, which looks like JSON until its first comment or bare word.
pub(crate) fn parse(next_chunk: NextChunk, is_strict: bool, splitter: &mut Splitter) -> Result<(), Problem> {
    let cursor = Cursor::on_line(1);
    let mut bytes = Bytes { text: String::new(), next_chunk, cursor: &cursor, after_newline: false };
    let mut values = Values { splitter, cursor: &cursor, scalars: 0, has_closed: false, has_key: false };
    let mut json_problem = None;
    while json_problem.is_none() && bytes.is_at_collection()? {
        (values.has_closed, values.has_key) = (false, false);
        let first_line = cursor.line.get();
        let Err(error) = values.deserialize(&mut serde_json::Deserializer::from_reader(&mut bytes)) else { continue };
        cursor.failure.take().map_or(Ok(()), Err)?;
        let cause = format!("invalid JSON: {}", error.to_string().split(" at line ").next().unwrap_or(""));
        // The cursor has moved on by now. In column 0, the fault is the newline before.
        let lines = error.line().saturating_sub(1 + usize::from(error.column() == 0 && !error.is_eof()));
        let problem = values.splitter.problem(first_line.saturating_add(lines.try_into().unwrap_or(u32::MAX)), cause);
        if is_strict && values.has_key {
            return Err(problem);
        }
        json_problem = Some(problem);
    }

    let (mark, line) = cursor.mark.get();
    let mut rest = bytes.text.split_off(mark);
    if values.has_key && rest.trim_start().starts_with("====") {
        let cause = "these are logs; run `kubectl cluster-info dump` with --output-directory, and give that folder";
        return Err(Problem::new(cursor.line.get(), "", cause));
    }
    // YAML takes over at the last bracket, after a prefix that reopens the mappings and lists that are open there.
    values.splitter.forget_scalars(values.scalars);
    let (prefix, skip) = values.splitter.yaml_prefix(values.has_closed);
    rest.insert_str(0, &prefix);
    yaml::parse(Start { text: rest, line, skip }, bytes.next_chunk, values.splitter)
        .map_err(|problem| json_problem.filter(|_| values.has_key && problem.is_syntax()).unwrap_or(problem))
}

/// Feeds in a value that is parsed already, all of it on one line.
pub(crate) fn replay(value: &Value, line: u32, splitter: &mut Splitter) -> Result<(), Problem> {
    let cursor = Cursor::on_line(line);
    let mut values = Values { splitter, cursor: &cursor, scalars: 0, has_closed: false, has_key: false };
    values.deserialize(value).map_err(|_| cursor.failure.take().unwrap_or_default())
}

/// What the two ends of `serde_json` share, since it passes on neither a value's line nor our errors.
struct Cursor {
    position: Cell<usize>,
    line: Cell<u32>,
    /// The position and the line after the last bracket.
    mark: Cell<(usize, u32)>,
    failure: Cell<Option<Problem>>,
}

impl Cursor {
    fn on_line(line: u32) -> Self {
        Self { position: 0.into(), line: line.into(), mark: (0, line).into(), failure: None.into() }
    }
}

/// Gives out one byte at a time, so that the cursor is never ahead of the parser.
struct Bytes<'a, 'b> {
    /// Kept from the mark on.
    text: String,
    next_chunk: NextChunk<'a>,
    cursor: &'b Cursor,
    after_newline: bool,
}

impl Bytes<'_, '_> {
    /// Between values. Files that were joined may each have brought a byte order mark.
    fn is_at_collection(&mut self) -> Result<bool, Problem> {
        loop {
            match self.text[self.cursor.position.get()..].chars().next() {
                None if self.refill()? => {}
                Some(blank @ (' ' | '\t' | '\r' | '\n' | '\u{feff}')) => {
                    self.cursor.position.update(|position| position + blank.len_utf8());
                    self.cursor.line.update(|line| line.saturating_add((blank == '\n').into()));
                }
                next => return Ok(matches!(next, Some('{' | '['))),
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<bool, Problem> {
        let (mark, line) = self.cursor.mark.get();
        self.text.drain(..mark);
        self.cursor.mark.set((0, line));
        self.cursor.position.update(|position| position - mark);
        (self.next_chunk)(&mut self.text)
    }

    /// Over half of what kubectl prints is indentation, which the parser need not see.
    fn start_line(&mut self) {
        self.cursor.line.update(|line| line.saturating_add(1));
        let rest = &self.text.as_bytes()[self.cursor.position.get()..];
        self.cursor.position.update(|position| position + rest.iter().take_while(|&&byte| byte == b' ').count());
    }
}

impl io::Read for Bytes<'_, '_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.after_newline) {
            self.start_line();
        }
        if self.cursor.position.get() == self.text.len()
            && let Err(problem) = self.refill()
        {
            self.cursor.failure.set(Some(problem));
            return Err(io::ErrorKind::Other.into());
        }
        let position = self.cursor.position.get();
        let (Some(&byte), [first, ..]) = (self.text.as_bytes().get(position), buffer) else { return Ok(0) };
        self.cursor.position.set(position + 1);
        (*first, self.after_newline) = (byte, byte == b'\n');
        Ok(1)
    }
}

/// Passes each value to the splitter, whose limit on nesting bounds the recursion.
struct Values<'a, 'b> {
    splitter: &'a mut Splitter<'b>,
    cursor: &'a Cursor,
    /// How many came after the last bracket.
    scalars: usize,
    /// Whether that bracket was a closing one.
    has_closed: bool,
    /// Whether the document has a quoted key, and so was probably meant as JSON.
    has_key: bool,
}

impl Values<'_, '_> {
    fn scalar<E: de::Error>(&mut self, of: Type, text: &str) -> Result<(), E> {
        self.scalars += 1;
        self.splitter.scalar(of, text, self.cursor.line.get()).map_err(|problem| self.fail(problem))
    }

    /// Opens a mapping or a list, or closes one.
    fn bracket<E: de::Error>(&mut self, opens: Option<Type>) -> Result<(), E> {
        let line = self.cursor.line.get();
        self.cursor.mark.set((self.cursor.position.get(), line));
        (self.scalars, self.has_closed) = (0, opens.is_none());
        let passed = match opens {
            Some(of) => self.splitter.open(of, line),
            None => self.splitter.close(),
        };
        passed.map_err(|problem| self.fail(problem))
    }

    #[cold]
    fn fail<E: de::Error>(&self, problem: Problem) -> E {
        self.cursor.failure.set(Some(problem));
        E::custom("")
    }
}

impl<'de> DeserializeSeed<'de> for &mut Values<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_literals {
    ($($visit:ident($of:ty)),*) => {$(
        fn $visit<E: de::Error>(self, value: $of) -> Result<(), E> {
            self.scalar(Type::Literal, &Value::from(value).to_string())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Values<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    visit_literals!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Type::Null, "")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.scalar(Type::Text, text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.bracket(Some(Type::List))?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.bracket(None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.bracket(Some(Type::Mapping))?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            self.has_key = true;
            entries.next_value_seed(&mut *self)?;
        }
        self.bracket(None)
    }
}
