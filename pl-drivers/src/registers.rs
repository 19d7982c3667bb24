//! Access to a device's 32-bit registers.

use core::ptr::NonNull;

use crate::Error;

/// One device's block of 32-bit registers, addressed by byte offset.
///
/// Accesses reach the device once each and in program order. A read may have side effects.
/// Drivers trust no value that they read.
pub trait Registers {
    /// Reads the register at `offset`, a multiple of four.
    fn read(&self, offset: usize) -> u32;
    /// Writes the register at `offset`, a multiple of four.
    fn write(&self, offset: usize, value: u32);
}

impl<R: Registers + ?Sized> Registers for &R {
    fn read(&self, offset: usize) -> u32 {
        R::read(self, offset)
    }

    fn write(&self, offset: usize, value: u32) {
        R::write(self, offset, value);
    }
}

/// Checks the two registers with which each of our cores begins: its id at offset 0, and its
/// version, `major << 16 | minor`, at offset 4.
///
/// # Errors
/// [`Error::NotFound`] for another id; [`Error::Version`] for another major version.
pub fn identify(regs: &impl Registers, id: u32, major: u16) -> Result<(), Error> {
    if regs.read(0) != id {
        Err(Error::NotFound)
    } else if regs.read(4) >> 16 != u32::from(major) {
        Err(Error::Version)
    } else {
        Ok(())
    }
}

/// Memory-mapped registers.
///
/// An access outside the block, or a misaligned one, panics.
#[derive(Debug)]
pub struct Mmio {
    base: NonNull<u32>,
    len: usize,
}

#[allow(unsafe_code)]
impl Mmio {
    /// The `len` bytes of registers at `base`.
    ///
    /// # Safety
    /// `base` is aligned, and mapped as device memory for as long as the value lives. Nothing else
    /// drives the device. Whoever can write a DMA engine's registers can write any memory, so such
    /// a block goes to its driver and to nothing else.
    ///
    /// # Panics
    /// If `base` is null.
    pub const unsafe fn new(base: *mut u32, len: usize) -> Self {
        let base = NonNull::new(base).expect("registers at address zero");
        Self { base, len }
    }

    fn register(&self, offset: usize) -> NonNull<u32> {
        assert!(offset.is_multiple_of(4) && offset / 4 < self.len / 4);
        // SAFETY: the offset is inside the block that `new` was promised.
        unsafe { self.base.add(offset / 4) }
    }
}

#[allow(unsafe_code)]
impl Registers for Mmio {
    fn read(&self, offset: usize) -> u32 {
        // SAFETY: `register` returns an aligned address in the mapped block.
        u32::from_le(unsafe { self.register(offset).read_volatile() })
    }

    fn write(&self, offset: usize, value: u32) {
        // SAFETY: as in `read`.
        unsafe { self.register(offset).write_volatile(value.to_le()) }
    }
}

#[allow(unsafe_code)]
// SAFETY: the value is the only handle to its device, and the mapping belongs to no one thread.
unsafe impl Send for Mmio {}

#[cfg(test)]
mod tests {
    use super::*;

    #[allow(unsafe_code)]
    fn with_block(mut words: [u32; 2], test: impl FnOnce(&Mmio)) {
        // SAFETY: `words` outlives the block and is reached through it alone.
        test(&unsafe { Mmio::new(words.as_mut_ptr(), 8) });
    }

    #[test]
    fn identify_tells_a_stranger_from_another_version() {
        for (words, expected) in [
            ([7, 0x1_0009], Ok(())),
            ([7, 0x2_0000], Err(Error::Version)),
            ([0, 0], Err(Error::NotFound)),
            ([!0, !0], Err(Error::NotFound)),
        ] {
            with_block(words, |regs| assert_eq!(identify(regs, 7, 1), expected));
        }
    }

    #[test]
    #[should_panic]
    fn an_access_past_the_block_panics() {
        with_block([0; 2], |regs| regs.write(8, 1));
    }
}
