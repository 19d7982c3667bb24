//! RAM behind a write-back cache that nothing snoops, so that a missing upkeep call shows.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use pl_drivers::memory::{Aligned, CACHE_LINE};
use pl_drivers::{DmaMemory, Error};

/// What the DMA engine sees.
#[derive(Default)]
pub(crate) struct Ram {
    pub(crate) base: u64,
    pub(crate) bytes: Vec<u8>,
    pub(crate) freed: bool,
}

impl Ram {
    /// `None` is a decode error.
    pub(crate) fn at(&mut self, address: u64, len: usize) -> Option<&mut [u8]> {
        assert!(!self.freed, "DMA to memory that was freed");
        let start = usize::try_from(address.checked_sub(self.base)?).ok()?;
        self.bytes.get_mut(start..start.checked_add(len)?)
    }
}

/// The CPU's view of a bench's RAM. Every line is always cached.
pub struct Memory {
    ram: Rc<RefCell<Ram>>,
    cache: NonNull<[Aligned<CACHE_LINE>]>,
    /// Each line as it was last filled or cleaned; a line that differs is dirty.
    clean: Vec<u8>,
}

impl Memory {
    pub(crate) fn new(ram: Rc<RefCell<Ram>>, base: u64, len: usize) -> Self {
        const GARBAGE: u8 = 0xA5;
        let lines = (0..len.div_ceil(CACHE_LINE)).map(|_| Aligned([GARBAGE; CACHE_LINE]));
        let cache = NonNull::from(Box::leak(lines.collect()));
        let clean = vec![GARBAGE; len.next_multiple_of(CACHE_LINE)];
        let (bytes, freed) = (clean.clone(), false);
        ram.replace(Ram { base, bytes, freed });
        Self { ram, cache, clean }
    }

    /// Calls `upkeep` with the cached, last clean and RAM copies of each line that `range` touches.
    fn lines(&mut self, range: Range<usize>, upkeep: impl Fn(&mut [u8], &mut [u8], &mut [u8])) {
        let mut ram = self.ram.borrow_mut();
        // SAFETY: upkeep takes `&mut self`, so the driver holds no borrow of the memory.
        let cache = unsafe { self.bytes().as_mut() };
        for index in range.start / CACHE_LINE..range.end.div_ceil(CACHE_LINE) {
            let line = || index * CACHE_LINE..(index + 1) * CACHE_LINE;
            upkeep(
                &mut cache[line()],
                &mut self.clean[line()],
                &mut ram.bytes[line()],
            );
        }
    }
}

// SAFETY: the allocation is this value's alone, and lives until `drop`.
unsafe impl DmaMemory for Memory {
    fn bytes(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.cache.cast(), self.clean.len())
    }

    fn bus_address(&self) -> u64 {
        self.ram.borrow().base
    }

    fn sync_for_device(&mut self, range: Range<usize>) -> Result<(), Error> {
        self.lines(range, |cached, clean, ram| {
            // A write of the same value cannot be seen here, so every line counts as dirty.
            ram.copy_from_slice(cached);
            clean.copy_from_slice(cached);
        });
        Ok(())
    }

    fn sync_for_cpu(&mut self, range: Range<usize>) -> Result<(), Error> {
        self.lines(range, |cached, clean, ram| {
            assert_eq!(cached, clean, "a dirty line was invalidated");
            cached.copy_from_slice(ram);
            clean.copy_from_slice(ram);
        });
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.ram.borrow_mut().freed = true;
        // SAFETY: the pointer came from `Box::leak`, and is not used again.
        drop(unsafe { Box::from_raw(self.cache.as_ptr()) });
    }
}
