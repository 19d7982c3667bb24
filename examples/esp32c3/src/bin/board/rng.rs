//! The ESP32-C3's generator as a noise source.

use esp_hal::delay::Delay;
use esp_hal::rng::Trng;
use trng_pool::{Claim, Noise, NoiseError};

/// The words are whitened, so no test can measure the noise behind them. Two bits in each byte is
/// a cautious assumption, not an assessment.
pub const CLAIM: Claim = Claim::whitened(2000);

/// Within the rate that Espressif gives for every chip of the family; the HAL reads faster.
const MICROS_A_WORD: u32 = 25;

/// With the radio and the ADC off, the generator is only pseudo-random and nothing shows it. A
/// `Trng` can be made only while one of them is on, so each read asks for one.
pub struct Paced;

impl Noise for Paced {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let trng = Trng::try_new().map_err(|_| NoiseError::Transient)?;
        for word in samples.chunks_mut(4) {
            Delay::new().delay_micros(MICROS_A_WORD);
            trng.read(word);
        }
        Ok(samples.len())
    }
}
