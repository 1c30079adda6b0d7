//! Reads a stream of JSON values. `serde_json` is no use here, as it tells the line of an error but not of a value.

use std::mem;

use berth_model::excerpt;
use serde_json::Value;

use crate::error::Problem;
use crate::read::NextChunk;
use crate::split::Splitter;
use crate::tree::Type;
use crate::yaml;

pub(crate) fn parse(head: String, next_chunk: NextChunk, splitter: &mut Splitter) -> Result<(), Problem> {
    let mut parser = Parser { chunk: head, position: 0, line: 1, next_chunk, splitter, token: String::new() };
    while let Some(byte) = parser.peek()? {
        // A `---` after a dump, as from `kubectl get -o json; echo ---; cat pod.yaml`.
        if byte == b'-' {
            let rest = parser.chunk.split_off(parser.position);
            return yaml::parse_from(parser.line, rest, parser.next_chunk, parser.splitter);
        }
        if byte == b'=' {
            let cause = "these are logs; run `kubectl cluster-info dump` with --output-directory, and give that folder";
            return Err(Problem::new(parser.line, "", cause));
        }
        // Files that were joined may each have brought a byte order mark.
        if parser.chunk[parser.position..].starts_with('\u{feff}') {
            parser.position += '\u{feff}'.len_utf8();
        } else {
            parser.value()?;
        }
    }
    Ok(())
}

/// Feeds in a value that is parsed already, all of it on one line.
pub(crate) fn replay(value: &Value, line: u32, splitter: &mut Splitter) -> Result<(), Problem> {
    match value {
        Value::Null => splitter.scalar(Type::Null, "", line),
        Value::String(text) => splitter.scalar(Type::Text, text, line),
        Value::Bool(_) | Value::Number(_) => splitter.scalar(Type::Literal, &value.to_string(), line),
        Value::Array(items) => {
            splitter.open(Type::List, line)?;
            items.iter().try_for_each(|item| replay(item, line, splitter))?;
            splitter.close()
        }
        Value::Object(entries) => {
            splitter.open(Type::Mapping, line)?;
            for (key, value) in entries {
                splitter.scalar(Type::Text, key, line)?;
                replay(value, line, splitter)?;
            }
            splitter.close()
        }
    }
}

struct Parser<'a, 'b> {
    chunk: String,
    position: usize,
    line: u32,
    next_chunk: NextChunk<'a>,
    splitter: &'a mut Splitter<'b>,
    /// A string or a word that cannot be passed on straight from the chunk.
    token: String,
}

impl Parser<'_, '_> {
    /// The splitter's limit on nesting bounds the recursion.
    fn value(&mut self) -> Result<(), Problem> {
        match self.peek()? {
            Some(b'"') => self.string(),
            Some(b'{') => self.collection(Type::Mapping, b'}', Self::entry),
            Some(b'[') => self.collection(Type::List, b']', Self::value),
            Some(byte) if is_in_word(byte) => self.word(),
            _ => Err(self.expected("a value")),
        }
    }

    fn collection(
        &mut self,
        of: Type,
        end: u8,
        member: impl Fn(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.splitter.open(of, self.line)?;
        self.position += 1;
        if !self.take(end)? {
            member(self)?;
            while self.take(b',')? {
                member(self)?;
            }
            if !self.take(end)? {
                return Err(self.expected(&format!("`,` or `{}`", char::from(end))));
            }
        }
        self.splitter.close()
    }

    fn entry(&mut self) -> Result<(), Problem> {
        if self.peek()? != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        self.string()?;
        if !self.take(b':')? {
            return Err(self.expected("`:`"));
        }
        self.value()
    }

    fn string(&mut self) -> Result<(), Problem> {
        let start = self.position + 1;
        let end = start + plain_length(&self.chunk.as_bytes()[start..]);
        if self.chunk.as_bytes().get(end) == Some(&b'"') {
            self.position = end + 1;
            return self.splitter.scalar(Type::Text, &self.chunk[start..end], self.line);
        }
        let (mut quotes, mut escaped) = (0, false);
        self.collect_while(|byte| {
            let inside = quotes < 2 && byte != b'\n';
            quotes += usize::from(byte == b'"' && !escaped);
            escaped = byte == b'\\' && !escaped;
            inside
        })?;
        let text: String = serde_json::from_str(&self.token).map_err(|error| {
            let fault = error.to_string();
            let fault = if quotes < 2 {
                "a string has no closing quote"
            } else {
                fault.split(" at line ").next().unwrap_or("")
            };
            self.splitter.problem(self.line, format!("invalid JSON: {fault}"))
        })?;
        self.splitter.scalar(Type::Text, &text, self.line)
    }

    fn word(&mut self) -> Result<(), Problem> {
        self.collect_while(is_in_word)?;
        match self.token.as_str() {
            "null" => self.splitter.scalar(Type::Null, "", self.line),
            word if matches!(word, "true" | "false") || word.parse::<serde_json::Number>().is_ok() => {
                self.splitter.scalar(Type::Literal, word, self.line)
            }
            word => {
                let cause = format!("invalid JSON: expected a value, found `{}`", excerpt(word, 40));
                Err(self.splitter.problem(self.line, cause))
            }
        }
    }

    /// Moves bytes to `token`, across chunks. `wanted` must not stop inside a character.
    fn collect_while(&mut self, mut wanted: impl FnMut(u8) -> bool) -> Result<(), Problem> {
        self.token.clear();
        loop {
            let rest = &self.chunk[self.position..];
            let length = rest.bytes().take_while(|&byte| wanted(byte)).count();
            self.token.push_str(&rest[..length]);
            self.position += length;
            if self.position < self.chunk.len() || !self.refill()? {
                return Ok(());
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Result<bool, Problem> {
        let found = self.peek()? == Some(byte);
        self.position += usize::from(found);
        Ok(found)
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Result<Option<u8>, Problem> {
        match self.chunk.as_bytes().get(self.position) {
            Some(&byte) if byte > b' ' => Ok(Some(byte)),
            _ => self.skip_space(),
        }
    }

    fn skip_space(&mut self) -> Result<Option<u8>, Problem> {
        loop {
            let rest = &self.chunk.as_bytes()[self.position..];
            match rest.first().copied() {
                Some(b' ') => self.position += leading_spaces(rest),
                Some(b'\n') => (self.position, self.line) = (self.position + 1, self.line.saturating_add(1)),
                Some(b'\r' | b'\t') => self.position += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.refill()? => {}
                None => return Ok(None),
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<bool, Problem> {
        let mut chunk = mem::take(&mut self.chunk);
        chunk.clear();
        let more = (self.next_chunk)(&mut chunk)?;
        (self.chunk, self.position) = (chunk, 0);
        Ok(more)
    }

    #[cold]
    fn expected(&self, what: &str) -> Problem {
        let found = match self.chunk[self.position..].chars().next() {
            Some(character) => format!("`{character}`"),
            None => "the end of the file".into(),
        };
        self.splitter.problem(self.line, format!("invalid JSON: expected {what}, found {found}"))
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

/// How many bytes come before a quote, a backslash or a control character.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ').unwrap_or(bytes.len())
}

/// At least one, and up to 16 at a time: over half of what kubectl prints is indentation.
#[inline]
fn leading_spaces(bytes: &[u8]) -> usize {
    let differences = |block: &[u8; 16]| u128::from_le_bytes(*block) ^ u128::from_le_bytes([b' '; 16]);
    bytes.first_chunk().map_or(1, |block| differences(block).trailing_zeros() as usize / 8)
}
