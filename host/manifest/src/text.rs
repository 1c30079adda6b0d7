//! Reads text, a chunk at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::error::Problem;
use crate::files::{name_of, unreadable};
use crate::{Error, limits};

const CHUNK_BYTES: u64 = 256 << 10;

/// Reads a whole file of up to 32 MiB, in UTF-8 or UTF-16, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let name = name_of(path);
    let mut chunks = Chunks::new(File::open(path).map_err(|error| unreadable(path, &error))?);
    let mut text = String::new();
    while chunks.append_to(&mut text).map_err(|problem| problem.into_error(&name, ""))? > 0 {
        if text.len() > limits::OBJECT_BYTES {
            return Err(Error::in_file(&name, format_args!("is larger than {} MiB", limits::OBJECT_BYTES >> 20)));
        }
    }
    Ok(text)
}

pub(crate) struct Chunks<R> {
    utf8: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    chunk: Vec<u8>,
    /// The line that it has read up to.
    pub line: u32,
}

impl<R: Read> Chunks<R> {
    pub fn new(bytes: R) -> Self {
        let utf8 = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Self { utf8: BufReader::new(utf8), chunk: Vec::new(), line: 1 }
    }

    /// Returns how many bytes it appended, which is 0 at the end.
    pub fn append_to(&mut self, text: &mut String) -> Result<usize, Problem> {
        self.read_chunk().map_err(|error| Problem::new(0, "", format!("cannot be read: {error}")))?;
        let chunk = str::from_utf8(&self.chunk);
        let valid = &self.chunk[..chunk.map_or_else(|error| error.valid_up_to(), str::len)];
        self.line = self.line.saturating_add(memchr::memchr_iter(b'\n', valid).count() as u32);
        *text += chunk.map_err(|_| Problem::new(self.line, "", "not UTF-8 text; unpack or convert the file first"))?;
        Ok(valid.len())
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        self.chunk.clear();
        self.utf8.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.chunk)?;
        // The rest of a character that was cut in two.
        for _ in 1..char::MAX_LEN_UTF8 {
            let Some(&byte @ 0x80..0xc0) = self.utf8.fill_buf()?.first() else { break };
            self.chunk.push(byte);
            self.utf8.consume(1);
        }
        Ok(())
    }
}
