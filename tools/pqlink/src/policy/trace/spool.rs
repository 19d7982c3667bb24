//! Rows of numbers in a temporary file, to be read again in either order without filling memory.

use std::fs::File;
use std::io::{BufWriter, Read, Result, Seek, SeekFrom};

/// The rows that are read at once.
const BLOCK: usize = 512;

pub(super) struct Spool {
    /// It must be flushed before it is read.
    pub(super) file: BufWriter<File>,
    pub(super) width: usize,
    pub(super) rows: usize,
}

impl Spool {
    /// Several of these may be in progress at once: each seeks before it reads.
    pub(super) fn read(&self, backwards: bool) -> impl Iterator<Item = Result<Vec<u128>>> {
        let (mut file, size) = (self.file.get_ref(), 16 * self.width);
        let (mut block, mut bytes) = (None, Vec::new());
        (0..self.rows).map(move |row| {
            let row = if backwards { self.rows - 1 - row } else { row };
            if block.replace(row / BLOCK) != Some(row / BLOCK) {
                let first = row - row % BLOCK;
                bytes.resize(size * BLOCK.min(self.rows - first), 0);
                file.seek(SeekFrom::Start(first as u64 * size as u64))?;
                file.read_exact(&mut bytes)?;
            }
            let (numbers, _) = bytes[row % BLOCK * size..][..size].as_chunks();
            Ok(numbers.iter().copied().map(u128::from_le_bytes).collect())
        })
    }
}
