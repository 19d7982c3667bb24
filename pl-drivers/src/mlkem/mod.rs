//! The ML-KEM core (`rtl/mlkem`): all of FIPS 203, with decapsulation keys that stay inside it.
//!
//! ```no_run
//! use pl_drivers::axi_dma::AxiDma;
//! use pl_drivers::mlkem::{self, Core, MlKem, ParameterSet};
//! use pl_drivers::{DmaMemory, Error, Registers, Wait};
//!
//! fn exchange<R: Registers>(
//!     (core_regs, dma_regs): (R, R),
//!     memory: impl DmaMemory,
//!     wait: &mut impl Wait,
//!     (seed, m): (&[u8; 64], &[u8; 32]), // fresh random bytes
//! ) -> Result<(), Error> {
//!     const SET: ParameterSet = ParameterSet::MlKem768;
//!     let core = Core::new(core_regs)?;
//!     let dma = AxiDma::new(dma_regs, memory, mlkem::DMA_CONFIG, wait)?;
//!     let mut kem = MlKem::new(&core, dma, wait)?;
//!
//!     let mut public = [0; SET.encapsulation_key_len()];
//!     let mut ciphertext = [0; SET.ciphertext_len()];
//!     let key = kem.generate(SET, seed, &mut public, wait)?;
//!     let sent = kem.encapsulate(SET, &public, m, &mut ciphertext, wait)?;
//!     let received = kem.decapsulate(&key, &ciphertext, wait)?;
//!     assert_eq!(sent.as_bytes(), received.as_bytes());
//!     Ok(())
//! }
//! ```

mod job;
mod keys;
mod map;
mod params;
mod profile;
mod self_test;

use core::time::Duration;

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
const MAX_PACKET: usize = ParameterSet::MlKem1024.decapsulation_key_len();

/// The DMA queues that the driver needs.
pub const DMA_CONFIG: Config = Config::new(1, MAX_PACKET);

/// Forty times what the longest operation takes at 100 MHz.
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(2);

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
/// - [`Error::KeyLost`]: the key went in a hardware reset or in [`zeroize`](Self::zeroize).
/// - [`Error::Config`]: the key belongs to another core.
/// - [`Error::Busy`]: a submitted request has not been collected.
///
/// Any other error is a fault of the hardware. It stops the core, and every call repeats it until
/// [`reset`](Self::reset).
pub struct MlKem<'c, R: Registers, M: DmaMemory> {
    core: &'c Core<R>,
    dma: AxiDma<R, M>,
    job: Option<Job<'c, R>>,
    fault: Option<Error>,
    timeout: Duration,
}

impl<'c, R: Registers, M: DmaMemory> MlKem<'c, R, M> {
    /// Starts the core and runs its [self-test](Self::self_test).
    ///
    /// # Errors
    /// [`Error::Config`] if `dma` takes shorter packets than [`DMA_CONFIG`], and those of
    /// [`reset`](Self::reset) and the self-test.
    pub fn new(core: &'c Core<R>, dma: AxiDma<R, M>, wait: &mut impl Wait) -> Result<Self, Error> {
        if dma.max_packet() < MAX_PACKET {
            return Err(Error::Config);
        }
        let mut kem = Self {
            core,
            dma,
            job: None,
            fault: None,
            timeout: DEFAULT_TIMEOUT,
        };
        kem.reset(wait)?;
        kem.self_test(wait)?;
        Ok(kem)
    }

    /// Sets the deadline of each operation. At first it is 2 ms.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// The fault that has stopped the core, if any.
    pub fn fault(&self) -> Option<Error> {
        self.fault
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
        wait: &mut impl Wait,
    ) -> Result<Key<'c, R>, Error> {
        self.run_for_key(Request::Generate(set, seed), public, wait)
    }

    /// Checks an expanded decapsulation key, and keeps it in the core.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn load(
        &mut self,
        set: ParameterSet,
        key: &[u8],
        wait: &mut impl Wait,
    ) -> Result<Key<'c, R>, Error> {
        self.run_for_key(Request::Load(set, key), &mut [], wait)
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
        wait: &mut impl Wait,
    ) -> Result<SharedSecret, Error> {
        self.run_for_secret(Request::Encapsulate(set, public, m), ciphertext, wait)
    }

    /// Decapsulates. A forged ciphertext is no error: it gives an unrelated secret.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn decapsulate(
        &mut self,
        key: &Key<'_, R>,
        ciphertext: &[u8],
        wait: &mut impl Wait,
    ) -> Result<SharedSecret, Error> {
        self.run_for_secret(Request::Decapsulate(key, ciphertext), &mut [], wait)
    }

    /// Starts an operation, without waiting. The request's bytes are copied.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn submit(&mut self, request: Request<'_, R>) -> Result<(), Error> {
        self.check_idle()?;
        let (job, packet) = Job::new(self.core, request)?;
        self.start(job, packet)
    }

    /// Collects the submitted operation if it has finished. `output` must have exactly the length
    /// of the [`Request`]'s output. The deadline is the caller's: on missing it, call
    /// [`reset`](Self::reset).
    ///
    /// # Errors
    /// [`Error::Config`] if nothing was submitted; otherwise see [the type](Self#errors).
    pub fn poll(&mut self, output: &mut [u8]) -> Result<Option<Reply<'c, R>>, Error> {
        self.fault.map_or(Ok(()), Err)?;
        let job = self.job.as_mut().ok_or(Error::Config)?;
        if output.len() != job.output_len {
            return Err(Error::Length);
        }
        let core = self.core;
        let arrived = self.dma.receive(|packet| match outcome(core)? {
            Outcome::Done => job.reply(packet, output),
            Outcome::BadKey => Err(Error::InvalidKey),
            _ => Err(Error::Device),
        });
        let result = match arrived {
            Ok(Some(reply)) => {
                self.job = None;
                reply.map(Some)
            }
            // The core may be done while its packet is still on the way.
            Ok(None) => outcome(core).and_then(|outcome| match outcome {
                Outcome::Running | Outcome::Done | Outcome::BadKey => Ok(None),
                Outcome::NoCommand | Outcome::NoKey => Err(Error::Device),
            }),
            Err(error) => Err(error),
        };
        result.map_err(|error| self.note(error))
    }

    /// Waits for the submitted operation, and collects it as [`poll`](Self::poll) does.
    ///
    /// # Errors
    /// Those of `poll`, and [`Error::Timeout`].
    pub fn finish(
        &mut self,
        output: &mut [u8],
        wait: &mut impl Wait,
    ) -> Result<Reply<'c, R>, Error> {
        sleep_until(wait, self.timeout, || self.poll(output)).map_err(|error| self.note(error))
    }

    /// The async form of [`finish`](Self::finish). If it is cancelled, the operation can still be
    /// collected.
    ///
    /// # Errors
    /// Those of `finish`.
    #[cfg(feature = "async")]
    pub async fn finish_async(
        &mut self,
        output: &mut [u8],
        wait: &mut impl crate::wait::AsyncWait,
    ) -> Result<Reply<'c, R>, Error> {
        let reply = crate::wait::sleep_until_async(wait, self.timeout, || self.poll(output)).await;
        reply.map_err(|error| self.note(error))
    }

    /// Abandons any operation, and restarts the core and the DMA engine. Resident keys are kept.
    ///
    /// # Errors
    /// A fault that persists. The call may be repeated.
    pub fn reset(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        self.stop();
        let result = self.dma.reset(wait).and_then(|()| {
            crate::registers::identify(&self.core.regs, map::ID, map::MAJOR)?;
            self.core.regs.write(map::CONTROL, map::ENABLED);
            match outcome(self.core)? {
                Outcome::NoCommand => Ok(()),
                _ => Err(Error::Device),
            }
        });
        self.fault = result.err();
        result
    }

    /// Waits until the core holds nothing of past operations or of dropped keys. It wipes those
    /// by itself whenever it is idle, in 56 µs at 100 MHz.
    ///
    /// # Errors
    /// See [the type](Self#errors).
    pub fn wait_until_clean(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        self.check_idle()?;
        let clean = poll_until(wait, self.timeout, || {
            let status = self.core.regs.read(map::STATUS);
            Outcome::from_status(status)?;
            Ok((status & map::CLEAN != 0).then_some(()))
        });
        clean.map_err(|error| self.note(error))
    }

    /// Abandons any operation, erases every key, and waits until the core and the DMA memory are
    /// wiped. The keys are erased first, even if the rest then fails.
    ///
    /// # Errors
    /// A fault of the hardware.
    pub fn zeroize(&mut self, wait: &mut impl Wait) -> Result<(), Error> {
        self.stop();
        self.core.regs.write(map::KEYS, u32::MAX);
        self.reset(wait)?;
        self.wait_until_clean(wait)?;
        match self.core.regs.read(map::KEYS) {
            0 => Ok(()),
            _ => Err(self.note(Error::Device)),
        }
    }

    fn check_idle(&self) -> Result<(), Error> {
        match (self.fault, &self.job) {
            (Some(fault), _) => Err(fault),
            (None, Some(_)) => Err(Error::Busy),
            (None, None) => Ok(()),
        }
    }

    /// The command goes first, so that a refusal leaves no packet behind in the DMA engine.
    fn start(&mut self, job: Job<'c, R>, [head, tail]: [&[u8]; 2]) -> Result<(), Error> {
        self.core.regs.write(map::COMMAND, job.command);
        let sent = outcome(self.core).and_then(|outcome| match outcome {
            Outcome::Running => self.dma.send(head.len() + tail.len(), |packet| {
                packet[..head.len()].copy_from_slice(head);
                packet[head.len()..].copy_from_slice(tail);
            }),
            Outcome::NoKey => Err(Error::KeyLost),
            _ => Err(Error::Device),
        });
        match sent {
            Ok(()) => self.job = Some(job),
            Err(Error::KeyLost) => {}
            Err(fault) => self.fail(fault),
        }
        sent
    }

    fn run(
        &mut self,
        request: Request<'_, R>,
        output: &mut [u8],
        wait: &mut impl Wait,
    ) -> Result<Reply<'c, R>, Error> {
        self.check_idle()?;
        let (job, packet) = Job::new(self.core, request)?;
        if output.len() != job.output_len {
            return Err(Error::Length);
        }
        self.start(job, packet)?;
        self.finish(output, wait)
    }

    fn run_for_key(
        &mut self,
        request: Request<'_, R>,
        output: &mut [u8],
        wait: &mut impl Wait,
    ) -> Result<Key<'c, R>, Error> {
        match self.run(request, output, wait)? {
            Reply::Key(key) => Ok(key),
            Reply::Secret(_) => unreachable!("the request decides the kind of reply"),
        }
    }

    fn run_for_secret(
        &mut self,
        request: Request<'_, R>,
        output: &mut [u8],
        wait: &mut impl Wait,
    ) -> Result<SharedSecret, Error> {
        match self.run(request, output, wait)? {
            Reply::Secret(secret) => Ok(secret),
            Reply::Key(_) => unreachable!("the request decides the kind of reply"),
        }
    }

    /// Passes an error on, and latches it if it is the hardware's.
    fn note(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Length | Error::InvalidKey | Error::Config) {
            self.fail(error);
        }
        error
    }

    fn fail(&mut self, fault: Error) {
        self.stop();
        self.fault = Some(fault);
    }

    /// In this order, so that a half-made key is erased after the core can no longer install it.
    fn stop(&mut self) {
        self.core.regs.write(map::CONTROL, 0);
        self.job = None;
    }
}

impl<R: Registers, M: DmaMemory> Drop for MlKem<'_, R, M> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn outcome(core: &Core<impl Registers>) -> Result<Outcome, Error> {
    Outcome::from_status(core.regs.read(map::STATUS))
}
