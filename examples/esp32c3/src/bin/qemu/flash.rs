//! Stand-ins for flash and a bootloader, in RAM that a reset spares. No image is really started: the
//! program goes on as the version in the image's first byte.

use core::ptr::NonNull;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use hybrid_kem_device::{Activation, Bootloader, Error, Mapped, Store};

const PAGE: usize = 4096;

#[repr(C, align(8))]
struct Spare {
    store: [u8; 10 * PAGE],
    slot: [u8; 4 * PAGE],
    retained: [u8; esp32c3_sensor::RETAINED_LEN],
    /// Zero until an update has been confirmed.
    confirmed: u8,
    /// Zero unless an image is on trial.
    trial: u8,
}

unsafe extern "C" {
    static mut SPARE: Spare;
}

/// Call it once in a boot.
pub fn retained() -> &'static mut [u8] {
    let spare = &raw mut SPARE;
    // SAFETY: the linker sets this RAM aside, any contents are valid, and `main` asks once.
    unsafe { &mut (*spare).retained }
}

pub fn store() -> Result<Store<Mapped<Partition>>, Error> {
    // SAFETY: as for `retained`, but only the address is taken.
    let memory = unsafe { NonNull::<[u8]>::new_unchecked(&raw mut SPARE.store) };
    // SAFETY: the RAM can always be read, and the program drops one store before it opens another.
    Store::open(unsafe { Mapped::new(Partition(memory), memory.cast()) }?)
}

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

pub struct Slots {
    slot: Partition,
    confirmed: &'static mut u8,
    trial: &'static mut u8,
    running: u8,
}

impl Slots {
    /// Call it once in a boot.
    pub fn boot() -> Self {
        let spare = &raw mut SPARE;
        // SAFETY: as for `retained`.
        let (slot, confirmed, trial) = unsafe {
            (
                &mut (*spare).slot,
                &mut (*spare).confirmed,
                &mut (*spare).trial,
            )
        };
        Self {
            slot: Partition(NonNull::from(&mut slot[..])),
            running: (*confirmed).max(*trial).max(1),
            confirmed,
            trial,
        }
    }

    pub fn running_version(&self) -> u64 {
        self.running.into()
    }
}

impl Bootloader for Slots {
    fn capacity(&self) -> u32 {
        self.slot.capacity() as u32
    }

    fn page_len(&self) -> u32 {
        PAGE as u32
    }

    fn erase(&mut self, at: u32) -> Result<(), Error> {
        (self.slot.erase(at, at + PAGE as u32)).map_err(|_| Error::Flash)
    }

    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        self.slot.write(at, bytes).map_err(|_| Error::Flash)
    }

    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.slot.read(at, bytes).map_err(|_| Error::Flash)
    }

    fn activate(&mut self, _: u32) -> Result<Activation, Error> {
        let version = core::slice::from_mut(self.trial);
        self.slot.read(0, version).map_err(|_| Error::Flash)?;
        Ok(Activation::AtReset)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        Ok(*self.trial != 0)
    }

    fn confirm(&mut self) -> Result<(), Error> {
        (*self.confirmed, *self.trial) = (self.running, 0);
        Ok(())
    }

    fn reject(&mut self) -> Result<(), Error> {
        *self.trial = 0;
        Ok(())
    }
}
