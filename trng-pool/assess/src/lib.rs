#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

pub mod non_iid;
mod special;
pub mod sts;

use std::fmt;

/// Why data cannot be tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// There are too few samples for any result to mean something.
    #[non_exhaustive]
    TooShort {
        /// How many there are.
        found: usize,
        /// How many are needed.
        least: usize,
    },
    /// There are more samples than the tests hold in memory.
    #[non_exhaustive]
    TooLong {
        /// How many there are.
        found: usize,
        /// How many are allowed.
        most: usize,
    },
    /// The test takes an exact number of samples.
    #[non_exhaustive]
    WrongLength {
        /// How many there are.
        found: usize,
        /// How many are needed.
        expected: usize,
    },
    /// The sample width is not 1 to 8 bits, or a sample does not fit in it.
    SampleWidth,
    /// The entropy to validate is not between zero and the sample width.
    Claim,
    /// The suffix array could not be allocated.
    OutOfMemory,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooShort { found, least } => {
                write!(f, "too short: {found} samples, and the least is {least}")
            }
            Self::TooLong { found, most } => {
                write!(f, "too long: {found} samples, and the limit is {most}")
            }
            Self::WrongLength { found, expected } => {
                write!(f, "{found} samples where exactly {expected} are needed")
            }
            Self::SampleWidth => f.write_str("samples must fit their stated width of 1 to 8 bits"),
            Self::Claim => f.write_str("the entropy must be between zero and the sample width"),
            Self::OutOfMemory => f.write_str("out of memory"),
        }
    }
}

impl std::error::Error for Error {}

fn check_length(found: usize, least: usize, most: usize) -> Result<(), Error> {
    if found < least {
        Err(Error::TooShort { found, least })
    } else if found > most {
        Err(Error::TooLong { found, most })
    } else {
        Ok(())
    }
}

/// The number that these bits spell, most significant first.
fn number<Bit: Copy + Into<usize>>(bits: &[Bit]) -> usize {
    bits.iter().fold(0, |value, &bit| value << 1 | bit.into())
}

#[cfg(test)]
mod testing {
    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    /// Samples below `alphabet`; odd seeds often copy a recent sample, which gives them structure.
    pub(crate) fn samples(seed: u64, length: usize, alphabet: u32) -> Vec<u8> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let lag = 1 + rng.next_u32() as usize % 9;
        let mut samples: Vec<u8> = Vec::new();
        for at in 0..length {
            let copy = seed % 2 == 1 && at >= lag && rng.next_u32() % 4 != 0;
            let fresh = (rng.next_u32() % alphabet) as u8;
            samples.push(if copy { samples[at - lag] } else { fresh });
        }
        samples
    }
}
