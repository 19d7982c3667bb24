//! The flash under a store.

#![allow(
    unsafe_code,
    reason = "mapped flash changes behind the compiler's back"
)]

use core::ops::Range;
use core::ptr::NonNull;

use embedded_storage::nor_flash::NorFlash;
use hybrid_kem::Shared;
use zeroize::Zeroizing;

use crate::Error;

/// Every write begins at a multiple of this and is a multiple of it long, and no byte is written
/// twice between erasures. That suits flash with words of up to 256 bits and error correction.
pub const WRITE_UNIT: usize = 32;

/// Flash that can be read in place, so that keys, credentials and lists take no RAM. It has two equal
/// halves, each of whole pages. [`Mapped`] makes one of any [`NorFlash`].
pub trait Flash {
    /// All of it, as it is now.
    fn bytes(&self) -> &[u8];

    /// Part of it, for a link to keep.
    ///
    /// # Safety
    /// The result is not read once that part has been erased.
    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]>;

    /// Sets one of the halves to 0xFF.
    ///
    /// # Errors
    /// [`Error::Flash`].
    fn erase(&mut self, half: Range<usize>) -> Result<(), Error>;

    /// Writes erased bytes, which are aligned to a word in memory.
    ///
    /// # Errors
    /// [`Error::Flash`].
    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error>;

    /// Returns once what has been written would survive a power cut. Real flash has nothing to do.
    ///
    /// # Errors
    /// [`Error::Flash`].
    fn sync(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// A partition of NOR flash that the processor can read, directly or through a copy in RAM.
#[derive(Debug)]
pub struct Mapped<F> {
    flash: F,
    view: NonNull<[u8]>,
    is_mirrored: bool,
}

impl<F: NorFlash> Mapped<F> {
    /// Takes a partition that is mapped at `address`, as on an STM32.
    ///
    /// # Errors
    /// [`Error::Layout`] if the partition is not an even number of pages.
    ///
    /// # Safety
    /// The whole partition can be read there for ever, and shows a write or an erasure when that has
    /// returned, so a data cache must not hold it. Nothing else writes it, and its store serves one link.
    pub unsafe fn new(flash: F, address: NonNull<u8>) -> Result<Self, Error> {
        const {
            assert!(
                WRITE_UNIT.is_multiple_of(F::WRITE_SIZE),
                "the flash's words are too wide"
            )
        };
        let len = flash.capacity();
        let is_even = len.is_multiple_of(2 * F::ERASE_SIZE);
        let view = NonNull::slice_from_raw_parts(address, len);
        let is_mirrored = false;
        is_even
            .then_some(Self {
                flash,
                view,
                is_mirrored,
            })
            .ok_or(Error::Layout)
    }

    /// Takes a partition that is not mapped, as on an ESP32 or an SPI chip, and keeps a copy in `ram`.
    ///
    /// # Errors
    /// As for [`new`](Self::new), if `ram` is not of the partition's size, or if reading fails.
    ///
    /// # Safety
    /// Its store serves one link.
    pub unsafe fn mirrored(mut flash: F, ram: &'static mut [u8]) -> Result<Self, Error> {
        if ram.len() != flash.capacity() {
            return Err(Error::Layout);
        }
        flash.read(0, ram).map_err(|_| Error::Flash)?;
        // SAFETY: the copy is ours for ever, and `refresh` keeps it equal to the flash.
        let mapped = unsafe { Self::new(flash, NonNull::from(ram).cast()) }?;
        Ok(Self {
            is_mirrored: true,
            ..mapped
        })
    }

    /// Shows what an operation has left in the flash, whether or not it succeeded.
    fn refresh(&mut self, range: Range<usize>) -> Result<(), Error> {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
        if !self.is_mirrored {
            return Ok(());
        }
        self.bytes().get(range.clone()).ok_or(Error::Flash)?;
        // SAFETY: the range is within the copy. It has just been erased or written, so nothing that was
        // lent from it is read again.
        let copy = unsafe {
            let start = self.view.cast::<u8>().add(range.start);
            NonNull::slice_from_raw_parts(start, range.len()).as_mut()
        };
        (self.flash.read(range.start as u32, copy)).map_err(|_| Error::Flash)
    }
}

impl<F: NorFlash> Flash for Mapped<F> {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the constructor's promise, and only `&mut self` changes the bytes.
        unsafe { self.view.as_ref() }
    }

    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]> {
        let part = NonNull::from(self.bytes().get(range).unwrap_or_default());
        // SAFETY: the mapping lasts for ever, and written bytes change only by being erased.
        unsafe { part.as_ref() }.into()
    }

    fn erase(&mut self, half: Range<usize>) -> Result<(), Error> {
        let erased = self.flash.erase(half.start as u32, half.end as u32);
        self.refresh(half).and(erased.map_err(|_| Error::Flash))
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        let written = self.flash.write(at as u32, bytes);
        (self.refresh(at..at + bytes.len())).and(written.map_err(|_| Error::Flash))
    }
}

/// Flash on the heap: a store's image for a production line, or the contents of a file.
#[cfg(feature = "alloc")]
pub struct HeapFlash(pub Zeroizing<alloc::vec::Vec<u8>>);

#[cfg(feature = "alloc")]
impl HeapFlash {
    /// This many erased bytes.
    pub fn erased(len: usize) -> Self {
        Self(alloc::vec![0xff; len].into())
    }
}

#[cfg(feature = "alloc")]
impl Flash for HeapFlash {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]> {
        self.0.get(range).unwrap_or_default().to_vec().into()
    }

    fn erase(&mut self, half: Range<usize>) -> Result<(), Error> {
        self.0
            .get_mut(half)
            .map(|it| it.fill(0xff))
            .ok_or(Error::Flash)
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        let place = self.0.get_mut(at..at + bytes.len());
        place
            .map(|it| it.copy_from_slice(bytes))
            .ok_or(Error::Flash)
    }
}

#[cfg(feature = "alloc")]
impl core::fmt::Debug for HeapFlash {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "HeapFlash({} bytes)", self.0.len())
    }
}

impl<F: Flash> Flash for &mut F {
    fn bytes(&self) -> &[u8] {
        F::bytes(self)
    }

    unsafe fn lend(&self, range: Range<usize>) -> Shared<'static, [u8]> {
        // SAFETY: the caller's promise.
        unsafe { F::lend(self, range) }
    }

    fn erase(&mut self, half: Range<usize>) -> Result<(), Error> {
        F::erase(self, half)
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<(), Error> {
        F::write(self, at, bytes)
    }

    fn sync(&mut self) -> Result<(), Error> {
        F::sync(self)
    }
}

/// Bytes on their way to or from flash. Drivers want them aligned, and they may be a key.
#[repr(align(8))]
pub(crate) struct Chunk(Zeroizing<[u8; Chunk::LEN]>);

impl Chunk {
    pub(crate) const LEN: usize = 4 * WRITE_UNIT;

    pub(crate) fn erased() -> Self {
        Self([0xff; _].into())
    }

    /// As many of `bytes` as fit.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut chunk = Self::erased();
        chunk
            .0
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
        chunk
    }

    /// The whole write units that hold the first `len` bytes.
    pub(crate) fn units(&mut self, len: usize) -> &mut [u8] {
        &mut self.0[..len.next_multiple_of(WRITE_UNIT).min(Self::LEN)]
    }
}
