//! Decodes bytes to text, a chunk at a time.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Problem;
use crate::files::{name_of, unreadable};
use crate::{Error, limits};

const CHUNK_BYTES: u64 = 256 << 10;

/// Reads a whole file of up to 32 MiB, in UTF-8 or UTF-16, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let name = name_of(path);
    let mut decoder = Decoder::new(File::open(path).map_err(|error| unreadable(path, &error))?);
    let mut text = String::new();
    while decoder.append_chunk(&mut text).map_err(|problem| problem.into_error(&name, ""))? {
        if text.len() > limits::OBJECT_BYTES {
            return Err(Error::in_file(&name, format_args!("is larger than {} MiB", limits::OBJECT_BYTES >> 20)));
        }
    }
    Ok(text)
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

pub(crate) struct Decoder<R> {
    reader: R,
    encoding: Option<Encoding>,
    /// Between chunks, the start of a character that was cut in two.
    bytes: Vec<u8>,
    line: u32,
    ended: bool,
}

impl<R: Read> Decoder<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, encoding: None, bytes: Vec::new(), line: 1, ended: false }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The line that it has decoded up to.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// False if the input had ended already.
    pub fn append_chunk(&mut self, text: &mut String) -> Result<bool, Problem> {
        if self.ended {
            return Ok(false);
        }
        let read = self.reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.bytes);
        let read = read.map_err(|error| Problem::new(0, "", format!("cannot be read: {error}")))?;
        self.ended = (read as u64) < CHUNK_BYTES;
        let encoding = match self.encoding {
            Some(encoding) => encoding,
            None => {
                let (encoding, mark) = detect(&self.bytes).map_err(|cause| Problem::new(0, "", cause))?;
                self.bytes.drain(..mark);
                *self.encoding.insert(encoding)
            }
        };
        let start = text.len();
        let (used, name) = match encoding {
            Encoding::Utf8 => (append_utf8(&self.bytes, text), "UTF-8"),
            Encoding::Utf16(unit) => (append_utf16(&self.bytes, unit, text), "UTF-16"),
        };
        self.line = self.line.saturating_add(count_lines(&text.as_bytes()[start..]));
        self.bytes.drain(..used);
        match self.bytes.first() {
            // No character is longer than four bytes, so more input cannot mend this one.
            Some(byte) if self.ended || self.bytes.len() >= 4 => {
                let cause = format!("the byte {byte:#04x} is not valid {name} here; save the file as UTF-8");
                Err(Problem::new(self.line, "", cause))
            }
            _ => Ok(true),
        }
    }
}

/// The encoding, and the length of the byte order mark.
fn detect(start: &[u8]) -> Result<(Encoding, usize), &'static str> {
    Ok(match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err("is UTF-32; save it as UTF-8"),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            return Err("is compressed; unpack it first");
        }
        [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
        [0xff, 0xfe, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
        [0xfe, 0xff, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
        [1..=0x7f, 0, ..] => (Encoding::Utf16(u16::from_le_bytes), 0),
        [0, 1..=0x7f, ..] => (Encoding::Utf16(u16::from_be_bytes), 0),
        _ => (Encoding::Utf8, 0),
    })
}

/// Appends as much as is valid, and returns how many bytes that took.
fn append_utf8(bytes: &[u8], text: &mut String) -> usize {
    let valid = str::from_utf8(bytes).or_else(|error| str::from_utf8(&bytes[..error.valid_up_to()])).unwrap_or("");
    text.push_str(valid);
    valid.len()
}

/// As [`append_utf8`].
fn append_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, text: &mut String) -> usize {
    let mut used = 0;
    for character in char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).map_while(Result::ok) {
        text.push(character);
        used += 2 * character.len_utf16();
    }
    used
}

fn count_lines(bytes: &[u8]) -> u32 {
    // Sums that fit in a byte let the compiler use vector instructions.
    let in_block = |block: &[u8]| block.iter().fold(0_u8, |sum, &byte| sum + u8::from(byte == b'\n'));
    bytes.chunks(128).map(|block| u32::from(in_block(block))).sum()
}
