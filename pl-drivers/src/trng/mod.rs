//! The ring-oscillator noise source, `rtl/trng`.
//!
//! Its bits are raw noise, not random numbers. With the feature `trng-pool` each [`Ring`] is a
//! `trng_pool::Noise`, to be tested and conditioned there under a claim that you have measured on
//! your own board.
//!
//! ```no_run
//! use pl_drivers::trng::{Config, Trng};
//! use pl_drivers::{Error, Registers, Wait};
//!
//! fn capture(regs: &impl Registers, wait: &mut impl Wait, raw: &mut [u8]) -> Result<usize, Error> {
//!     let [mut five, ..] = Trng::new(regs, Config::new(6_000), wait)?.into_rings();
//!     five.read(raw)
//! }
//! ```

#[cfg(feature = "trng-pool")]
mod noise;
mod ring;

use core::time::Duration;

pub use ring::Ring;

use crate::registers::identify;
use crate::{Error, Registers, Wait};

/// The rings' lengths, in the order of [`Trng::into_rings`].
pub const STAGES: [u8; 4] = [5, 7, 9, 11];

const ID: u32 = u32::from_be_bytes(*b"PQRN");
/// A frequency count takes 2^14 cycles.
const TIMEOUT: Duration = Duration::from_millis(5);

/// How the rings are sampled and watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Config {
    interval: u16,
    cutoff: u16,
    adaptive: bool,
}

impl Config {
    /// One sample every `interval` clock cycles. There is no default, because the entropy of a
    /// sample depends on it: published jitter figures suggest thousands of cycles, not a few.
    pub const fn new(interval: u16) -> Self {
        Self {
            interval,
            cutoff: 256,
            adaptive: true,
        }
    }

    /// The run of equal samples that raises the total-failure alarm; at least 2. The default of
    /// 256 gives a false alarm less than once in 2^60 samples at 0.25 bits of entropy each.
    #[must_use]
    pub const fn with_alarm_run(mut self, samples: u16) -> Self {
        self.cutoff = samples;
        self
    }

    /// Stops the core from lengthening the interval by itself, as a capture for assessment needs.
    #[must_use]
    pub const fn with_fixed_interval(mut self) -> Self {
        self.adaptive = false;
        self
    }
}

/// The whole core, tested and running.
#[derive(Debug)]
pub struct Trng<R> {
    rings: [Ring<R>; 4],
}

impl<R: Registers + Clone> Trng<R> {
    /// Checks the core's id and version, tests each FIFO and alarm with known samples, and starts
    /// the rings. A ring that is dead does not fail this call: it reports [`Error::Alarm`] when read.
    ///
    /// Each ring gets a clone of `regs`, so pass a reference if the registers are not `Clone`.
    ///
    /// # Errors
    /// [`Error::Config`], [`Error::NotFound`], [`Error::Version`], [`Error::SelfTest`] or
    /// [`Error::Timeout`].
    pub fn new(regs: R, config: Config, wait: &mut impl Wait) -> Result<Self, Error> {
        if config.interval == 0 || config.cutoff < 2 {
            return Err(Error::Config);
        }
        identify(&regs, ID, 1)?;
        let mut rings = core::array::from_fn(|index| Ring::new(regs.clone(), index, config));
        rings.iter_mut().try_for_each(|ring| ring.self_test(wait))?;
        rings.iter_mut().for_each(Ring::restart);
        // Locking cannot be seen before the first frequency counts are in.
        crate::wait::poll_until(wait, TIMEOUT, || {
            Ok(rings
                .iter()
                .all(|ring| ring.frequency(1).is_some())
                .then_some(()))
        })?;
        Ok(Self { rings })
    }

    /// The pooled output.
    pub fn pooled(&self) -> Pooled<R> {
        Pooled(self.rings[0].regs.clone())
    }

    /// The four raw taps, of 5, 7, 9 and 11 stages.
    pub fn into_rings(self) -> [Ring<R>; 4] {
        self.rings
    }
}

/// The four rings added together and passed through von Neumann's corrector, in hardware.
///
/// These bits come from the same samples as the raw taps'. Give them no credit, and keep them as
/// secret as the raw ones. Health tests here would miss a failed ring.
#[derive(Debug)]
pub struct Pooled<R>(R);

impl<R: Registers> Pooled<R> {
    /// As [`Ring::read`].
    ///
    /// # Errors
    /// [`Error::Alarm`] while any ring has an alarm or is stopped; [`Error::Overflow`];
    /// [`Error::NotFound`].
    pub fn read(&mut self, bits: &mut [u8]) -> Result<usize, Error> {
        ring::read_fifo(&self.0, ring::page(STAGES.len()), STAGES.iter().sum(), bits)
    }
}
