//! The STM32F4's generator as a noise source.
//!
//! The HAL's blocking driver restarts the generator silently after a fault, and without limit. This
//! one reports each fault and never waits, so the pool decides how long to go on.

use embassy_stm32::pac::RNG;
use embassy_stm32::{Peri, peripherals, rcc};
use trng_pool::{Claim, Noise, NoiseError};

/// The words have passed through an LFSR, so no test can measure the noise behind them. One bit in
/// each byte is a cautious assumption, not an assessment.
pub const CLAIM: Claim = Claim::whitened(1000);

pub struct Rng {
    _owned: Peri<'static, peripherals::RNG>,
    /// ST's manuals keep the first word after a start for comparison only.
    last: Option<u32>,
}

impl Rng {
    /// The 48 MHz clock must be running.
    pub fn new(peripheral: Peri<'static, peripherals::RNG>) -> Self {
        rcc::enable_and_reset::<peripherals::RNG>();
        let mut rng = Self {
            _owned: peripheral,
            last: None,
        };
        rng.restart();
        rng
    }
}

impl Noise for Rng {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let status = RNG.sr().read();
        if status.seis() || status.ceis() {
            return Err(NoiseError::Transient);
        } else if !status.drdy() {
            return Ok(0);
        }
        let word = RNG.dr().read();
        // A seed error between the two reads spoils this word too.
        if RNG.sr().read().seis() {
            return Err(NoiseError::Transient);
        }
        match self.last.replace(word) {
            None => Ok(0),
            Some(last) if last == word => Err(NoiseError::Transient),
            Some(_) => {
                let len = samples.len().min(4);
                samples[..len].copy_from_slice(&word.to_le_bytes()[..len]);
                Ok(len)
            }
        }
    }

    fn restart(&mut self) {
        RNG.cr().write(|cr| cr.set_rngen(false));
        RNG.sr().modify(|sr| {
            sr.set_seis(false);
            sr.set_ceis(false);
        });
        RNG.cr().write(|cr| cr.set_rngen(true));
        self.last = None;
    }
}
