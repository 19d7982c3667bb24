//! Stand-ins for flash and a bootloader, in RAM that a reset spares.

use core::ptr::NonNull;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use hybrid_kem_device::{Activation, Bootloader, Error, Mapped, Store};

const PAGE: usize = 4096;
/// The STM32F405 has room for one small slot, so there an update overwrites the one before.
const SLOTS: usize = if cfg!(target_arch = "arm") { 1 } else { 2 };
const SLOT_LEN: usize = if cfg!(target_arch = "arm") {
    4 * PAGE
} else {
    128 * PAGE
};

/// QEMU starts it as zeros.
#[repr(C, align(8))]
struct Spare {
    store: [u8; 10 * PAGE],
    slots: [[u8; SLOT_LEN]; SLOTS],
    state: State,
}

#[repr(C)]
struct State {
    /// How many updates have been confirmed. They take the slots in turn.
    confirmed: usize,
    /// The image in the next slot is to be tried at the next reset.
    is_activated: bool,
    /// It is running.
    is_on_trial: bool,
    /// The program was started by the one before it, and not by a reset.
    is_handed_over: bool,
}

unsafe extern "C" {
    static mut SPARE: Spare;
}

/// The device's store. Drop it before you ask again.
pub fn store() -> Result<Store<Mapped<Partition>>, Error> {
    // SAFETY: the linker sets this RAM aside, and only its address is taken.
    let memory = unsafe { NonNull::<[u8]>::new_unchecked(&raw mut SPARE.store) };
    // SAFETY: the RAM can always be read, and the program drops one store before it opens another.
    Store::open(unsafe { Mapped::new(Partition(memory), memory.cast()) }?)
}

/// RAM that behaves as NOR flash.
pub struct Partition(NonNull<[u8]>);

impl Partition {
    fn part(&mut self, at: u32, len: usize) -> Result<&mut [u8], NorFlashErrorKind> {
        if at as usize + len > self.0.len() {
            return Err(NorFlashErrorKind::OutOfBounds);
        }
        // SAFETY: it is within the partition, and a store lends out only what it does not change.
        Ok(unsafe { NonNull::slice_from_raw_parts(self.0.cast().add(at as usize), len).as_mut() })
    }
}

impl ErrorType for Partition {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Partition {
    const READ_SIZE: usize = 1;

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.part(at, bytes.len())
            .map(|it| bytes.copy_from_slice(it))
    }

    fn capacity(&self) -> usize {
        self.0.len()
    }
}

impl NorFlash for Partition {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = PAGE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        self.part(from, (to - from) as usize)
            .map(|it| it.fill(0xff))
    }

    /// As in NOR flash, a write only clears bits.
    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let cells = self.part(at, bytes.len())?.iter_mut();
        cells.zip(bytes).for_each(|(cell, byte)| *cell &= byte);
        Ok(())
    }
}

/// A bootloader with two slots, which gives a new image one boot in which to confirm itself.
pub struct Slots(&'static mut State);

impl Slots {
    /// Call it once in a boot.
    pub fn boot() -> Self {
        let spare = &raw mut SPARE;
        // SAFETY: the linker sets this RAM aside, zeros are valid, and the program asks once.
        let state = unsafe { &mut (*spare).state };
        if !state.is_handed_over {
            state.is_on_trial = core::mem::take(&mut state.is_activated);
        }
        Self(state)
    }

    /// The update that ought to be running, if there has been one.
    pub fn image(&self) -> Option<&[u8]> {
        let number = (self.0.confirmed + usize::from(self.0.is_on_trial)).checked_sub(1)?;
        // SAFETY: the slot is set aside, and only `&mut self` writes it.
        Some(unsafe { slot(number).0.as_ref() })
    }

    /// Starts that [`image`](Self::image) in place of the program that QEMU has loaded. It returns if
    /// there is none, or if this is it.
    #[cfg(target_arch = "riscv32")]
    pub fn start_newest(self) -> Self {
        self.0.is_handed_over = !self.0.is_handed_over && self.image().is_some();
        match self.image() {
            Some(image) if self.0.is_handed_over => crate::cpu::start_image(image),
            _ => self,
        }
    }

    fn next(&self) -> Partition {
        slot(self.0.confirmed)
    }
}

fn slot(number: usize) -> Partition {
    // SAFETY: the linker sets this RAM aside, and only its address is taken.
    let slots = unsafe { NonNull::new_unchecked(&raw mut SPARE.slots) };
    // SAFETY: the index is within the array.
    Partition(unsafe {
        slots
            .cast::<[u8; SLOT_LEN]>()
            .add(number.checked_rem(SLOTS).unwrap_or(0))
    })
}

impl Bootloader for Slots {
    fn capacity(&self) -> u32 {
        SLOT_LEN as u32
    }

    fn page_len(&self) -> u32 {
        PAGE as u32
    }

    fn erase(&mut self, at: u32) -> Result<(), Error> {
        (self.next().erase(at, at + PAGE as u32)).map_err(|_| Error::Flash)
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        self.next().write(at, bytes).map_err(|_| Error::Flash)
    }

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.next().read(at, bytes).map_err(|_| Error::Flash)
    }

    fn activate(&mut self, _: u32) -> Result<Activation, Error> {
        self.0.is_activated = true;
        Ok(Activation::AtReset)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        Ok(self.0.is_activated || self.0.is_on_trial)
    }

    fn confirm(&mut self) -> Result<(), Error> {
        self.0.confirmed += usize::from(core::mem::take(&mut self.0.is_on_trial));
        Ok(())
    }
}
