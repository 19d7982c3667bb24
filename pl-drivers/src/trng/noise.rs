use trng_pool::{Noise, NoiseError};

use super::Ring;
use crate::{Error, Registers};

/// The samples are `trng_pool::Format::PackedMsbFirst`, as in `Claim::packed_bits`. Reads do not
/// block, so the source's patience has to outlast 32 sampling intervals.
impl<R: Registers> Noise for Ring<R> {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let read = Ring::read(self, samples);
        self.overflowed = read == Err(Error::Overflow);
        read.map_err(|error| match error {
            Error::Alarm => NoiseError::Permanent,
            _ => NoiseError::Transient,
        })
    }

    fn restart(&mut self) {
        // An overflow needs no cure, and a restart would blind the frequency counter for a while.
        if !core::mem::take(&mut self.overflowed) {
            Ring::restart(self);
        }
    }

    fn slow_down(&mut self) -> bool {
        Ring::slow_down(self)
    }
}
