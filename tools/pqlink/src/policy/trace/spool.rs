//! Rows of numbers in a temporary file, to be read again in either order without filling memory.

use std::fs::File;
use std::io::{BufWriter, Read, Result, Seek, SeekFrom, Write};

/// The rows that are read at once.
const CHUNK: u64 = 512;

pub(super) struct Spool {
    file: BufWriter<File>,
    width: usize,
    rows: u64,
}

impl Spool {
    pub(super) fn new(width: usize) -> Result<Self> {
        let (file, rows) = (BufWriter::new(tempfile::tempfile()?), 0);
        Ok(Self { file, width, rows })
    }

    pub(super) fn push(&mut self, row: &[f64]) -> Result<()> {
        self.rows += 1;
        let mut numbers = row.iter().map(|number| number.to_le_bytes());
        numbers.try_for_each(|bytes| self.file.write_all(&bytes))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }

    /// Several of these may be in progress at once: each seeks before it reads.
    pub(super) fn read(&self, backwards: bool) -> impl Iterator<Item = Result<Vec<f64>>> {
        let chunks = self.rows.div_ceil(CHUNK);
        (0..chunks).flat_map(move |index| {
            let chunk = self.chunk(if backwards { chunks - 1 - index } else { index });
            let mut chunk = chunk.unwrap_or_else(|error| vec![Err(error)]);
            if backwards {
                chunk.reverse();
            }
            chunk
        })
    }

    fn chunk(&self, index: u64) -> Result<Vec<Result<Vec<f64>>>> {
        let (mut file, mut bytes) = (self.file.get_ref(), Vec::new());
        let size = 8 * self.width as u64 * CHUNK;
        file.seek(SeekFrom::Start(index * size))?;
        file.take(size).read_to_end(&mut bytes)?;
        let row = |row: &[[u8; 8]]| Ok(row.iter().copied().map(f64::from_le_bytes).collect());
        Ok(bytes.as_chunks().0.chunks(self.width).map(row).collect())
    }
}
