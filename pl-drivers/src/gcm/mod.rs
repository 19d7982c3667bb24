//! The AES-256-GCM core, `rtl/gcm`.
//!
//! ```no_run
//! use pl_drivers::gcm::{self, Gcm};
//! use pl_drivers::{DmaMemory, Error, Registers, Wait};
//!
//! fn demo<R: Registers>(core: R, dma: R, memory: impl DmaMemory, wait: impl Wait) -> Result<(), Error> {
//!     let mut gcm = Gcm::new(core, dma, memory, gcm::dma_config(8, 12, 1500), wait)?;
//!     let key = gcm.load_key(&[7; 32])?;
//!
//!     let job = gcm.submit_seal(&key, &[0; 12], b"header", b"reading")?;
//!     // ... the CPU is free, and may submit more ...
//!     let mut text = [0; 7];
//!     let tag = gcm.finish_seal(job, &mut text)?;
//!
//!     gcm.open(&key, &[0; 12], b"header", &mut text, &tag)?;
//!     gcm.unload_key(key)
//! }
//! ```

#[cfg(feature = "hybrid-kem")]
mod backend;
mod jobs;
mod packet;
mod queue;

use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

#[cfg(feature = "hybrid-kem")]
pub use backend::{Backend, BackendKey};
use hex_literal::hex;
pub use jobs::{Opening, Pending, Sealing};
use queue::Queue;

use crate::axi_dma::{AxiDma, Config};
use crate::registers::identify;
use crate::wait::poll_until;
use crate::{DmaMemory, Error, Registers, Wait};

/// How many keys can be loaded at once. The core has one more slot, which the self-test uses.
pub const KEY_SLOTS: usize = 31;

const ID: u32 = u32::from_be_bytes(*b"PQGC");
const CONTROL: usize = 0x08;
const STATUS: usize = 0x0C;
const KEY_WORD: usize = 0x10;
const KEY_LOAD: usize = 0x14;
const KEY_WIPE: usize = 0x18;
const KEY_VALID: usize = 0x1C;
const HOLD: u32 = 1;

/// Wiping every slot takes about 2,100 cycles.
const KEY_TIMEOUT: Duration = Duration::from_millis(1);

/// A DMA configuration for `slots` operations at a time, one of them a blocking one, with up to
/// `max_aad` bytes of associated data and `max_text` of text.
pub const fn dma_config(slots: usize, max_aad: usize, max_text: usize) -> Config {
    let (wanted, self_test) = (packet::longest(max_aad, max_text), packet::longest(20, 60));
    Config::new(
        slots,
        if wanted > self_test {
            wanted
        } else {
            self_test
        },
    )
}

/// A key in the core, from which it cannot be read back. It stays until [`Gcm::unload_key`]. Any
/// driver but the one that loaded it refuses it with [`Error::Config`].
#[derive(Debug)]
#[must_use]
pub struct Key {
    driver: u32,
    slot: u8,
}

/// Tells drivers apart. A handle that outlived its driver would otherwise name a later key in the
/// same slot, and repeat that key's nonces.
fn next_driver() -> u32 {
    static DRIVERS: AtomicU32 = AtomicU32::new(0);
    #[cfg(target_has_atomic = "32")]
    return DRIVERS.fetch_add(1, Relaxed);
    // Here two drivers that are made at the same instant may share a number.
    #[cfg(not(target_has_atomic = "32"))]
    {
        let number = DRIVERS.load(Relaxed);
        DRIVERS.store(number.wrapping_add(1), Relaxed);
        number
    }
}

/// The core, and the DMA engine on its streams.
///
/// A *fault* is a failure of the hardware: [`Error::Timeout`], [`Error::Bus`], [`Error::Device`],
/// [`Error::Reset`], [`Error::NotFound`] or [`Error::Os`]. After one, every call repeats it until
/// [`recover`](Self::recover) succeeds. The driver never retries an operation and never falls back
/// to software, so it cannot use a nonce twice. Dropping it wipes the keys and the DMA memory.
pub struct Gcm<R: Registers, M: DmaMemory, W> {
    regs: R,
    queue: Queue<R, M>,
    wait: W,
    /// One bit for each slot that a [`Key`] stands for.
    loaded: u32,
    number: u32,
    /// The core has not confirmed the last [`zeroise`](Self::zeroise).
    owes_wipe: bool,
    fault: Option<Error>,
}

impl<R: Registers, M: DmaMemory, W: Wait> Gcm<R, M, W> {
    /// Checks the core's id and version, wipes its keys and runs a self-test. `config` comes from
    /// [`dma_config`], and says how long `memory` must be.
    ///
    /// # Errors
    /// Those of [`AxiDma::new`] and [`recover`](Self::recover).
    pub fn new(core: R, dma: R, memory: M, config: Config, mut wait: W) -> Result<Self, Error> {
        identify(&core, ID, 1)?;
        core.write(CONTROL, HOLD);
        let mut gcm = Self {
            regs: core,
            queue: Queue::new(AxiDma::new(dma, memory, config, &mut wait)?),
            wait,
            loaded: 0,
            number: next_driver(),
            owes_wipe: false,
            fault: None,
        };
        gcm.recover()?;
        Ok(gcm)
    }

    /// Drops every job, resets the streams and the DMA engine, and runs the self-test. Loaded keys
    /// stay, unless the PL itself was reset.
    ///
    /// # Errors
    /// [`Error::Version`], [`Error::SelfTest`] or a fault. The call may be repeated.
    pub fn recover(&mut self) -> Result<(), Error> {
        self.fault = None;
        let result = identify(&self.regs, ID, 1).and_then(|()| {
            self.regs.write(CONTROL, HOLD);
            if self.owes_wipe {
                self.zeroise()?;
            }
            self.regs.write(KEY_WIPE, !self.loaded);
            self.queue.reset(&mut self.wait)?;
            self.regs.write(CONTROL, 0);
            self.self_test()
        });
        self.note(result)
    }

    /// The fault that awaits [`recover`](Self::recover), if any.
    pub fn fault(&self) -> Option<Error> {
        self.fault
    }

    /// Whether some [`Key`] would give [`Error::KeyLost`], as after a reset of the PL.
    pub fn has_lost_keys(&self) -> bool {
        self.loaded & !self.regs.read(KEY_VALID) != 0
    }

    /// Expands a key into a free slot. Jobs may be in flight.
    ///
    /// # Errors
    /// [`Error::NoKeySlot`], or a fault.
    pub fn load_key(&mut self, key: &[u8; 32]) -> Result<Key, Error> {
        self.check()?;
        let slot = self.loaded.trailing_ones() as u8;
        if usize::from(slot) == KEY_SLOTS {
            return Err(Error::NoKeySlot);
        }
        let stored = self.store(slot, key);
        self.note(stored)?;
        self.loaded |= 1 << slot;
        let driver = self.number;
        Ok(Key { driver, slot })
    }

    /// Lets the core finish the jobs under `key`, and then wipes it. Their results can still be
    /// collected.
    ///
    /// # Errors
    /// [`Error::Config`] for another driver's key. After a fault the wipe has been ordered all the
    /// same, and [`recover`](Self::recover) repeats it.
    pub fn unload_key(&mut self, key: Key) -> Result<(), Error> {
        let last = self.queue.last_user(self.slot(&key)?);
        let drained = last.map_or(Ok(()), |serial| self.wait_for(serial));
        self.loaded &= !(1 << key.slot);
        drained.and(self.wipe(1 << key.slot))
    }

    /// Wipes every key at once, as on a tamper alarm, whatever state the driver is in. Every
    /// [`Key`], and every job that the core has not finished, then gives [`Error::KeyLost`].
    ///
    /// # Errors
    /// A fault: the core did not confirm the wipe, and [`recover`](Self::recover) repeats it.
    pub fn zeroise(&mut self) -> Result<(), Error> {
        let wiped = self.wipe(u32::MAX);
        self.owes_wipe = wiped.is_err();
        wiped
    }

    fn slot(&self, key: &Key) -> Result<u8, Error> {
        let ours = key.driver == self.number;
        ours.then_some(key.slot).ok_or(Error::Config)
    }

    fn wipe(&mut self, slots: u32) -> Result<(), Error> {
        self.regs.write(KEY_WIPE, slots);
        let wiped = self.expect_valid(slots, 0);
        self.note(wiped)
    }

    fn store(&mut self, slot: u8, key: &[u8; 32]) -> Result<(), Error> {
        let bit = 1 << slot;
        // Were an old key still there, a lost load would go unnoticed and repeat its nonces.
        self.expect_valid(bit, 0)?;
        for word in key.as_chunks().0 {
            self.regs.write(KEY_WORD, u32::from_be_bytes(*word));
        }
        self.regs.write(KEY_LOAD, slot.into());
        self.expect_valid(bit, bit)
    }

    /// Waits for the key store to be idle, and checks which of `slots` hold a key.
    fn expect_valid(&mut self, slots: u32, valid: u32) -> Result<(), Error> {
        poll_until(&mut self.wait, KEY_TIMEOUT, || {
            match self.regs.read(STATUS) {
                0 => Ok(Some(())),
                1 => Ok(None),
                _ => Err(Error::NotFound),
            }
        })?;
        let found = self.regs.read(KEY_VALID) & slots;
        // Registers that read zero would pass for an idle, empty store.
        identify(&self.regs, ID, 1)?;
        if found == valid {
            Ok(())
        } else {
            Err(Error::Device)
        }
    }

    /// Test case 16 of McGrew and Viega's GCM specification, both ways, and a forgery.
    fn self_test(&mut self) -> Result<(), Error> {
        const KEY: [u8; 32] =
            hex!("feffe9928665731c6d6a8f9467308308" "feffe9928665731c6d6a8f9467308308");
        const NONCE: [u8; 12] = hex!("cafebabefacedbaddecaf888");
        const AAD: [u8; 20] = hex!("feedfacedeadbeeffeedfacedeadbeefabaddad2");
        const PLAINTEXT: [u8; 60] = hex!(
            "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a31"
            "8a721c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
        );
        const CIPHERTEXT: [u8; 60] = hex!(
            "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555"
            "d1aa8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
        );
        const TAG: [u8; 16] = hex!("76fc6ece0f4e1768cddf8853bb2d551b");

        let key = Key {
            driver: self.number,
            slot: KEY_SLOTS as u8,
        };
        self.store(key.slot, &KEY)?;
        let (mut text, mut forged) = (PLAINTEXT, TAG);
        forged[15] ^= 1;
        let passed = self.seal(&key, &NONCE, &AAD, &mut text)? == TAG
            && text == CIPHERTEXT
            && self.open(&key, &NONCE, &AAD, &mut text, &forged) == Err(Error::Tag)
            && self.open(&key, &NONCE, &AAD, &mut text, &TAG) == Ok(())
            && text == PLAINTEXT;
        self.check()?;
        self.wipe(1 << key.slot)?;
        if passed { Ok(()) } else { Err(Error::SelfTest) }
    }

    /// Twenty times what a full queue takes at 100 MHz, and a millisecond for the memory system.
    fn timeout(&self) -> Duration {
        let bytes = self.queue.dma.slots() * self.queue.dma.max_packet();
        Duration::from_micros(1_000 + bytes as u64 / 10)
    }

    fn check(&self) -> Result<(), Error> {
        self.fault.map_or(Ok(()), Err)
    }

    /// Records the first fault.
    fn note<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| {
            // A core that was reset holds its streams, and so looks hung.
            let reset = error == Error::Timeout && self.regs.read(CONTROL) == HOLD;
            let error = if reset && self.queue.dma.unsent().is_ok() {
                Error::Reset
            } else {
                error
            };
            *self.fault.get_or_insert(error)
        })
    }
}

impl<R: Registers, M: DmaMemory, W> Drop for Gcm<R, M, W> {
    fn drop(&mut self) {
        self.regs.write(CONTROL, HOLD);
        self.regs.write(KEY_WIPE, u32::MAX);
    }
}

impl<R: Registers, M: DmaMemory, W> fmt::Debug for Gcm<R, M, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gcm")
            .field("keys", &self.loaded.count_ones())
            .field("fault", &self.fault)
            .finish_non_exhaustive()
    }
}
