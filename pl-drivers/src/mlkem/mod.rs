//! The ML-KEM core (`rtl/mlkem`): all of FIPS 203, with decapsulation keys that stay inside it.
//!
//! ```no_run
//! use pl_drivers::mlkem::{self, Core, MlKem, ParameterSet};
//! use pl_drivers::{DmaMemory, Error, Registers, Wait};
//!
//! fn exchange<R: Registers>(
//!     (core, dma): (R, R),
//!     memory: impl DmaMemory,
//!     wait: impl Wait,
//!     (seed, m): (&[u8; 64], &[u8; 32]), // fresh random bytes
//! ) -> Result<(), Error> {
//!     const SET: ParameterSet = ParameterSet::MlKem768;
//!     let core = Core::new(core)?;
//!     let mut kem = MlKem::new(&core, dma, memory, mlkem::dma_config(), wait)?;
//!
//!     let mut public = [0; SET.encapsulation_key_len()];
//!     let mut ciphertext = [0; SET.ciphertext_len()];
//!     let key = kem.generate(SET, seed, &mut public)?;
//!     let sent = kem.encapsulate(SET, &public, m, &mut ciphertext)?;
//!     let received = kem.decapsulate(&key, &ciphertext)?;
//!     assert_eq!(sent.as_bytes(), received.as_bytes());
//!     Ok(())
//! }
//! ```
//!
//! With the `hybrid-kem` feature, [`MlKem`] is that crate's `KemBackend`.

#[cfg(feature = "hybrid-kem")]
mod backend;
mod device;
mod job;
mod keys;
mod map;
mod params;
mod profile;
mod self_test;

use core::fmt;
use core::time::Duration;

use self::device::Device;
use self::job::Job;
pub use self::job::{Reply, Request, SharedSecret};
pub use self::keys::{Core, Key};
use self::map::Outcome;
pub use self::params::ParameterSet;
pub use self::profile::{Activity, Unit};
use crate::axi_dma::{AxiDma, Config};
use crate::wait::{poll_until, sleep_until};
use crate::{DmaMemory, Error, Registers, Wait};

/// The longest packet in either direction.
const MAX_PACKET: usize = ParameterSet::MlKem1024.expanded_key_len();

/// Some forty times what the longest operation takes at 100 MHz.
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(2);

/// The DMA queues that the driver needs.
pub const fn dma_config() -> Config {
    Config::new(1, MAX_PACKET)
}

/// The driver. It runs one operation at a time.
///
/// [`generate`](Self::generate), [`load`](Self::load), [`encapsulate`](Self::encapsulate) and
/// [`decapsulate`](Self::decapsulate) block. To do other work meanwhile, [`submit`](Self::submit)
/// a request, and then [`poll`](Self::poll) or [`finish`](Self::finish).
///
/// # Errors
/// These refuse one request and change nothing:
/// - [`Error::Length`]: an input or output does not have the parameter set's length.
/// - [`Error::InvalidKey`]: a key failed its check of FIPS 203, section 7.
/// - [`Error::NoKeySlot`]: every slot holds a key.
/// - [`Error::KeyLost`]: the key went in a hardware reset or in [`zeroise`](Self::zeroise).
/// - [`Error::Config`]: the key belongs to another core.
/// - [`Error::Busy`]: a submitted request has not been collected.
///
/// Any other error is a fault of the hardware. It stops the core, and every call repeats it until
/// [`recover`](Self::recover) succeeds.
pub struct MlKem<'c, R: Registers, M: DmaMemory, W> {
    device: Device<'c, R, M>,
    wait: W,
    timeout: Duration,
    /// The core has not confirmed the last [`zeroise`](Self::zeroise).
    owes_wipe: bool,
}

impl<'c, R: Registers, M: DmaMemory, W: Wait> MlKem<'c, R, M, W> {
    /// Starts the core and its DMA engine, and runs the self-test of [`recover`](Self::recover).
    ///
    /// # Errors
    /// [`Error::Config`] if `config` takes shorter packets than [`dma_config`], and those of
    /// [`AxiDma::new`] and `recover`.
    pub fn new(
        core: &'c Core<R>,
        dma: R,
        memory: M,
        config: Config,
        mut wait: W,
    ) -> Result<Self, Error> {
        let dma = AxiDma::new(dma, memory, config, &mut wait)?;
        if dma.max_packet() < MAX_PACKET {
            return Err(Error::Config);
        }
        let mut kem = Self {
            device: Device::new(core, dma),
            wait,
            timeout: DEFAULT_TIMEOUT,
            owes_wipe: false,
        };
        kem.recover()?;
        Ok(kem)
    }

    /// Abandons any operation, restarts the core and the DMA engine, and runs the self-test.
    /// Resident keys are kept.
    ///
    /// The test checks every operation of every parameter set against known answers, and that both
    /// key checks can fail. It takes 5 KB of stack, and 0.5 ms at 100 MHz.
    ///
    /// # Errors
    /// [`Error::SelfTest`], or a fault that persists. The call may be repeated.
    pub fn recover(&mut self) -> Result<(), Error> {
        self.device.fault = None;
        if self.owes_wipe {
            self.zeroise()?;
        }
        let restarted = self.device.restart(&mut self.wait);
        let tested = restarted.and_then(|()| self.device.core.with_spare_slot(|| self.self_test()));
        tested.map_err(|fault| self.device.fail(fault))
    }

    /// The fault that has stopped the core, if any.
    pub fn fault(&self) -> Option<Error> {
        self.device.fault
    }

    /// Sets the deadline of each operation. At first it is 2 ms.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Derives a key pair from the random seed `d | z`, and writes the encapsulation key.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn generate(
        &mut self,
        set: ParameterSet,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Key<'c, R>, Error> {
        self.run(Request::Generate(set, seed), public)
            .map(Reply::key)
    }

    /// Checks an expanded decapsulation key, and keeps it in the core.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn load(&mut self, set: ParameterSet, key: &[u8]) -> Result<Key<'c, R>, Error> {
        self.run(Request::Load(set, key), &mut []).map(Reply::key)
    }

    /// Checks the encapsulation key `public`, and encapsulates to it with the random bytes `m`.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn encapsulate(
        &mut self,
        set: ParameterSet,
        public: &[u8],
        m: &[u8; 32],
        ciphertext: &mut [u8],
    ) -> Result<SharedSecret, Error> {
        self.run(Request::Encapsulate(set, public, m), ciphertext)
            .map(Reply::secret)
    }

    /// Decapsulates. A forged ciphertext is no error: it gives an unrelated secret.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn decapsulate(
        &mut self,
        key: &Key<'_, R>,
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        self.run(Request::Decapsulate(key, ciphertext), &mut [])
            .map(Reply::secret)
    }

    /// Starts an operation, without waiting. The request's bytes are copied.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn submit(&mut self, request: Request<'_, R>) -> Result<(), Error> {
        self.device.check_idle()?;
        let (job, packet) = Job::new(self.device.core, request)?;
        self.device.start(job, packet)
    }

    /// Collects the submitted operation if it has finished. `output` must have exactly the length
    /// of the [`Request`]'s output. The deadline is the caller's: on missing it, call
    /// [`recover`](Self::recover).
    ///
    /// # Errors
    /// [`Error::Config`] if nothing was submitted; otherwise see [the type](Self#errors).
    pub fn poll(&mut self, output: &mut [u8]) -> Result<Option<Reply<'c, R>>, Error> {
        self.device.poll(output)
    }

    /// Waits for the submitted operation, and collects it as [`poll`](Self::poll) does.
    ///
    /// # Errors
    /// Those of `poll`, and [`Error::Timeout`].
    pub fn finish(&mut self, output: &mut [u8]) -> Result<Reply<'c, R>, Error> {
        let reply = sleep_until(&mut self.wait, self.timeout, || self.device.poll(output));
        reply.map_err(|error| self.device.note(error))
    }

    /// The async form of [`finish`](Self::finish). If the future is dropped, the operation can
    /// still be collected.
    ///
    /// # Errors
    /// Those of `finish`.
    #[cfg(feature = "async")]
    pub async fn finish_async(
        &mut self,
        output: &mut [u8],
        wait: &mut impl crate::wait::AsyncWait,
    ) -> Result<Reply<'c, R>, Error> {
        let reply = crate::wait::sleep_until_async(wait, self.timeout, || self.device.poll(output));
        reply.await.map_err(|error| self.device.note(error))
    }

    /// Abandons the submitted operation, if there is one.
    ///
    /// # Errors
    /// A fault of the hardware.
    pub fn cancel(&mut self) -> Result<(), Error> {
        self.device.fault.map_or(Ok(()), Err)?;
        let restarted = self.device.restart(&mut self.wait);
        restarted.map_err(|fault| self.device.fail(fault))
    }

    /// Waits until the core holds nothing of past operations or of dropped keys. It wipes those
    /// by itself whenever it is idle, in 62 µs at 100 MHz.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn wait_until_clean(&mut self) -> Result<(), Error> {
        self.device.check_idle()?;
        self.await_scrubber()
            .map_err(|fault| self.device.fail(fault))
    }

    /// Abandons any operation, erases every key, and waits until the core and the DMA memory are
    /// wiped. It is tried even after a fault, which it does not clear.
    ///
    /// # Errors
    /// A fault that kept the wipe from being confirmed. [`recover`](Self::recover) then repeats it.
    pub fn zeroise(&mut self) -> Result<(), Error> {
        let regs = &self.device.core.regs;
        self.device.stop();
        regs.write(map::KEYS, u32::MAX);
        let restarted = self.device.restart(&mut self.wait);
        let wiped = match restarted.and_then(|()| self.await_scrubber()) {
            Ok(()) if regs.read(map::KEYS) == 0 => Ok(()),
            wiped => Err(self.device.fail(wiped.err().unwrap_or(Error::Device))),
        };
        self.owes_wipe = wiped.is_err();
        wiped
    }

    fn await_scrubber(&mut self) -> Result<(), Error> {
        poll_until(&mut self.wait, self.timeout, || {
            let status = self.device.core.regs.read(map::STATUS);
            Outcome::from_status(status)?;
            Ok((status & map::CLEAN != 0).then_some(()))
        })
    }

    fn run(&mut self, request: Request<'_, R>, output: &mut [u8]) -> Result<Reply<'c, R>, Error> {
        self.device.check_idle()?;
        let (job, packet) = Job::new(self.device.core, request)?;
        if output.len() != job.output_len {
            return Err(Error::Length);
        }
        self.device.start(job, packet)?;
        self.finish(output)
    }
}

impl<R: Registers, M: DmaMemory, W> fmt::Debug for MlKem<'_, R, M, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MlKem")
            .field("timeout", &self.timeout)
            .field("fault", &self.device.fault)
            .finish_non_exhaustive()
    }
}
