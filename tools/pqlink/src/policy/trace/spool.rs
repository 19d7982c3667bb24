//! Parsed rows in a temporary file, to be read again in either order without filling memory.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

const ENTRY_BYTES: usize = 8 * (2 + 2 * 6);
const CHUNK_ENTRIES: u64 = 512;

/// A row under both readings of its time, and both readings of its numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) times: [u64; 2],
    /// Bytes, bytes a second, and the four kinds of error.
    pub(super) values: [[f64; 6]; 2],
}

pub(super) struct Writer {
    file: BufWriter<File>,
    entries: u64,
}

impl Writer {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile()?),
            entries: 0,
        })
    }

    pub(super) fn push(&mut self, entry: &Entry) -> io::Result<()> {
        self.entries += 1;
        let values = entry
            .values
            .as_flattened()
            .iter()
            .map(|value| value.to_bits());
        entry
            .times
            .into_iter()
            .chain(values)
            .try_for_each(|word| self.file.write_all(&word.to_le_bytes()))
    }

    pub(super) fn finish(self) -> io::Result<Spool> {
        Ok(Spool {
            file: self.file.into_inner()?,
            entries: self.entries,
        })
    }
}

pub(super) struct Spool {
    file: File,
    entries: u64,
}

impl Spool {
    /// Several of these may be in progress at once: each seeks before it reads.
    pub(super) fn read(&self, backwards: bool) -> impl Iterator<Item = io::Result<Entry>> {
        let chunks = self.entries.div_ceil(CHUNK_ENTRIES);
        (0..chunks).flat_map(move |index| {
            let mut chunk = match self.chunk(if backwards { chunks - 1 - index } else { index }) {
                Ok(bytes) => bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|entry| Ok(decode(entry)))
                    .collect(),
                Err(error) => vec![Err(error)],
            };
            if backwards {
                chunk.reverse();
            }
            chunk
        })
    }

    fn chunk(&self, index: u64) -> io::Result<Vec<u8>> {
        let first = index * CHUNK_ENTRIES;
        let mut bytes = vec![0; (self.entries - first).min(CHUNK_ENTRIES) as usize * ENTRY_BYTES];
        let mut file = &self.file;
        file.seek(SeekFrom::Start(first * ENTRY_BYTES as u64))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn decode(bytes: &[u8; ENTRY_BYTES]) -> Entry {
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    let values = |first: usize| std::array::from_fn(|index| f64::from_bits(word(first + index)));
    Entry {
        times: [word(0), word(1)],
        values: [values(2), values(8)],
    }
}
