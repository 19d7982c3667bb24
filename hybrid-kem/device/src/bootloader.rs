//! Where an image goes, and how it is started and kept.

use crate::Error;

/// The slot for the next image, and the bootloader that starts it on trial. `()` has no slot.
///
/// Each call that changes something must be safe against a power cut, and safe to repeat. All fail
/// with [`Error::Flash`].
#[allow(clippy::missing_errors_doc, reason = "they are all alike")]
pub trait Bootloader {
    /// The longest image.
    fn capacity(&self) -> u32;

    /// The slot's unit of erasure: a power of two, and at least 128.
    fn page_len(&self) -> u32;

    /// Erases the page that begins here.
    fn erase(&mut self, at: u32) -> Result<(), Error>;

    /// Writes whole [units](crate::WRITE_UNIT) of an erased page.
    fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error>;

    /// Reads whole units.
    fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error>;

    /// The slot begins with a verified image of this length. Has the next reset start it, and the
    /// reset after that go back to the present one unless it has been [confirmed](Self::confirm).
    fn activate(&mut self, len: u32) -> Result<Activation, Error>;

    /// Whether an image has been activated, and since then neither confirmed nor rolled back.
    fn is_unconfirmed(&mut self) -> Result<bool, Error>;

    /// Keeps the image that is running.
    fn confirm(&mut self) -> Result<(), Error>;

    /// The image that is running has failed its trial, and a reset follows. A bootloader that rolls
    /// back by itself has nothing to do.
    fn reject(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// When an image takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// At the next reset, on trial.
    AtReset,
    /// It has been handed to something else to install, and counts as installed.
    Done,
}

impl Bootloader for () {
    fn capacity(&self) -> u32 {
        0
    }

    fn page_len(&self) -> u32 {
        4096
    }

    fn erase(&mut self, _: u32) -> Result<(), Error> {
        Err(Error::Flash)
    }

    fn write(&mut self, _: u32, _: &[u8]) -> Result<(), Error> {
        Err(Error::Flash)
    }

    fn read(&mut self, _: u32, _: &mut [u8]) -> Result<(), Error> {
        Err(Error::Flash)
    }

    fn activate(&mut self, _: u32) -> Result<Activation, Error> {
        Err(Error::Flash)
    }

    fn is_unconfirmed(&mut self) -> Result<bool, Error> {
        Ok(false)
    }

    fn confirm(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

#[cfg(feature = "embassy-boot")]
pub use self::embassy::EmbassyBoot;

#[cfg(feature = "embassy-boot")]
mod embassy {
    use embassy_boot::{BlockingFirmwareState, FirmwareUpdaterError, State};
    use embedded_storage::nor_flash::NorFlash;

    use super::{Activation, Bootloader, Error};
    use crate::flash::Chunk;

    /// The DFU and state partitions of `embassy-boot`, which swaps the image in and back.
    #[derive(Debug)]
    pub struct EmbassyBoot<D, S> {
        dfu: D,
        state: S,
        active_len: u32,
    }

    impl<D: NorFlash, S: NorFlash> EmbassyBoot<D, S> {
        /// `active_len` is the size of the active partition, which is less than that of `dfu`.
        pub const fn new(dfu: D, state: S, active_len: u32) -> Self {
            Self {
                dfu,
                state,
                active_len,
            }
        }

        fn with_state<T>(
            &mut self,
            call: impl FnOnce(&mut BlockingFirmwareState<'_, &mut S>) -> Result<T, FirmwareUpdaterError>,
        ) -> Result<T, Error> {
            let mut chunk = Chunk::erased();
            let word = chunk
                .units(Chunk::LEN)
                .get_mut(..S::WRITE_SIZE)
                .ok_or(Error::Layout)?;
            call(&mut BlockingFirmwareState::new(&mut self.state, word)).map_err(|_| Error::Flash)
        }
    }

    impl<D: NorFlash, S: NorFlash> Bootloader for EmbassyBoot<D, S> {
        fn capacity(&self) -> u32 {
            self.active_len.min(self.dfu.capacity() as u32)
        }

        fn page_len(&self) -> u32 {
            D::ERASE_SIZE as u32
        }

        fn erase(&mut self, at: u32) -> Result<(), Error> {
            (self.dfu.erase(at, at + self.page_len())).map_err(|_| Error::Flash)
        }

        fn write(&mut self, at: u32, bytes: &[u8]) -> Result<(), Error> {
            self.dfu.write(at, bytes).map_err(|_| Error::Flash)
        }

        fn read(&mut self, at: u32, bytes: &mut [u8]) -> Result<(), Error> {
            self.dfu.read(at, bytes).map_err(|_| Error::Flash)
        }

        fn activate(&mut self, _: u32) -> Result<Activation, Error> {
            self.with_state(|it| it.mark_updated())
                .map(|()| Activation::AtReset)
        }

        fn is_unconfirmed(&mut self) -> Result<bool, Error> {
            self.with_state(|it| Ok(it.get_state()? == State::Swap))
        }

        fn confirm(&mut self) -> Result<(), Error> {
            self.with_state(|it| it.mark_booted())
        }
    }
}
