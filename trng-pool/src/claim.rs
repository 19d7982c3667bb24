//! What a source is said to deliver, and the cutoffs that follow from it.

use crate::health::{Cutoff, INTERMITTENT_ALPHA_LOG2, PERMANENT_ALPHA_LOG2, Test, lags};
use crate::{ClaimError, binomial};

/// The format and min-entropy of a source's raw samples, with every health-test cutoff.
///
/// Entropy is in millibits (thousandths of a bit) per sample, given all earlier samples. Take it
/// from a model of the source and from an SP 800-90B assessment, and round down.
///
/// Make the claim a `const`: the compiler then sums the binomials, a bad claim stops the build,
/// and none of the arithmetic is linked.
///
/// ```
/// use trng_pool::{Claim, health::Test};
///
/// const RING: Claim = Claim::packed_bits(500);
/// let cutoff = RING.cutoff(Test::AdaptiveProportion).unwrap();
/// assert_eq!((cutoff.intermittent, cutoff.permanent), (810, 847));
/// ```
///
/// ```compile_fail,E0080
/// const TOO_GOOD: trng_pool::Claim = trng_pool::Claim::packed_bits(1001);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Claim {
    format: Format,
    millibits: u16,
    /// 2^-H in units of 2^-16.
    pub(crate) guess_rate: u16,
    pub(crate) repetition: Cutoff,
    pub(crate) proportion: Cutoff,
    pub(crate) prediction: Cutoff,
    pub(crate) word: Cutoff,
}

/// How samples lie in the bytes that a source delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Format {
    /// Eight one-bit samples a byte, the earliest in the most significant bit.
    PackedMsbFirst,
    /// Eight one-bit samples a byte, the earliest in the least significant bit.
    PackedLsbFirst,
    /// One sample a byte, in this many low bits (1 to 8). The tests ignore the other bits.
    Samples(u8),
    /// Bytes from behind a hash, cipher or LFSR. The tests see a dead or repeating generator, but
    /// nothing of the noise behind it; the lag tests, which could add nothing, do not run.
    Whitened,
}

impl Format {
    /// The width of one sample.
    pub const fn bits_per_sample(self) -> u8 {
        match self {
            Self::PackedMsbFirst | Self::PackedLsbFirst => 1,
            Self::Samples(bits) => bits,
            Self::Whitened => 8,
        }
    }

    pub(crate) const fn is_binary(self) -> bool {
        self.bits_per_sample() == 1
    }

    pub(crate) const fn is_packed(self) -> bool {
        matches!(self, Self::PackedMsbFirst | Self::PackedLsbFirst)
    }

    /// SP 800-90B 4.4.2.
    const fn window(self) -> u16 {
        if self.is_binary() { 1024 } else { 512 }
    }

    /// The byte as the tests read it: unused bits cleared, the earliest sample on top.
    pub(crate) const fn normalise(self, byte: u8) -> u8 {
        match self {
            Self::PackedMsbFirst | Self::Whitened => byte,
            Self::PackedLsbFirst => byte.reverse_bits(),
            Self::Samples(bits) => byte & (u8::MAX >> (8 - bits)),
        }
    }
}

impl Claim {
    /// Whitened bytes of eight bits each, such as an operating system's.
    pub const FULL_ENTROPY: Self = Self::whitened(8000);

    /// A claim of `millibits` of min-entropy in each sample.
    ///
    /// # Errors
    /// A sample width outside 1 to 8, more entropy than a sample has bits, or so little that the
    /// proportion test could never fire: under 59 millibits for one-bit samples, 118 for others.
    pub const fn new(format: Format, millibits: u16) -> Result<Self, ClaimError> {
        let bits = format.bits_per_sample();
        if bits == 0 || bits > 8 {
            return Err(ClaimError::SampleWidth);
        }
        if millibits > bits as u16 * 1000 {
            return Err(ClaimError::TooHigh);
        }
        let window = format.window();
        if (window as u32 * millibits as u32) < PERMANENT_ALPHA_LOG2 as u32 * 1000 {
            return Err(ClaimError::TooLow);
        }
        let (trials, per_byte) = (lags::trials(format), millibits_per_byte(format, millibits));
        Ok(Self {
            format,
            millibits,
            guess_rate: binomial::guess_rate(millibits),
            repetition: run_cutoff(1, millibits),
            proportion: count_cutoff(window, millibits),
            prediction: count_cutoff(trials, millibits),
            word: run_cutoff(0, per_byte),
        })
    }

    /// [`Format::PackedMsbFirst`], with `millibits` in each bit.
    ///
    /// # Panics
    /// Where [`Claim::new`] gives an error; in a `const`, that stops the build.
    pub const fn packed_bits(millibits: u16) -> Self {
        Self::checked(Format::PackedMsbFirst, millibits)
    }

    /// [`Format::Samples`] of this many `bits`, with `millibits` in each sample.
    ///
    /// # Panics
    /// Where [`Claim::new`] gives an error; in a `const`, that stops the build.
    pub const fn samples(bits: u8, millibits: u16) -> Self {
        Self::checked(Format::Samples(bits), millibits)
    }

    /// [`Format::Whitened`], with `millibits` in each byte.
    ///
    /// # Panics
    /// Where [`Claim::new`] gives an error; in a `const`, that stops the build.
    pub const fn whitened(millibits: u16) -> Self {
        Self::checked(Format::Whitened, millibits)
    }

    const fn checked(format: Format, millibits: u16) -> Self {
        match Self::new(format, millibits) {
            Ok(claim) => claim,
            Err(error) => panic!("{}", error.message()),
        }
    }

    /// How the samples lie in bytes.
    pub const fn format(&self) -> Format {
        self.format
    }

    /// The claimed min-entropy of one sample, in thousandths of a bit.
    pub const fn millibits(&self) -> u16 {
        self.millibits
    }

    /// The samples in one window: 1024 of one bit, otherwise 512.
    pub const fn window(&self) -> u16 {
        self.format.window()
    }

    /// The counts at which `test` raises its alarms, or `None` if it does not run on this format or
    /// is not a count.
    pub const fn cutoff(&self, test: Test) -> Option<Cutoff> {
        match test {
            Test::RepetitionCount => Some(self.repetition),
            Test::AdaptiveProportion => Some(self.proportion),
            Test::RepeatedWord => Some(self.word),
            Test::Transitions | Test::Lag if !matches!(self.format, Format::Whitened) => {
                Some(self.prediction)
            }
            Test::CrossCorrelation if self.format.is_binary() => Some(self.prediction),
            _ => None,
        }
    }

    /// The repetition-count cutoff for a false-alarm probability of 2^-`alpha_log2`, for setting a
    /// test in hardware or comparing with the standard. `None` outside 2^-10 to 2^-64.
    pub const fn repetition_cutoff_at(&self, alpha_log2: u8) -> Option<u16> {
        match alpha_log2 {
            10..=64 => Some(1 + run_length(self.millibits, alpha_log2)),
            _ => None,
        }
    }

    /// The same for the adaptive-proportion test; also `None` if it would exceed the window.
    pub const fn proportion_cutoff_at(&self, alpha_log2: u8) -> Option<u16> {
        if !matches!(alpha_log2, 10..=64) {
            return None;
        }
        let cutoff = binomial::cutoff(self.window(), self.millibits, alpha_log2);
        if cutoff <= self.window() {
            Some(cutoff)
        } else {
            None
        }
    }

    pub(crate) const fn window_bytes(&self) -> usize {
        self.window() as usize / if self.format.is_packed() { 8 } else { 1 }
    }

    pub(crate) const fn millibits_per_byte(&self) -> u16 {
        millibits_per_byte(self.format, self.millibits)
    }
}

const fn millibits_per_byte(format: Format, millibits: u16) -> u16 {
    if format.is_packed() {
        8 * millibits
    } else {
        millibits
    }
}

/// How many right guesses in a row have a probability of at most 2^-`alpha_log2` (SP 800-90B 4.4.1).
const fn run_length(millibits: u16, alpha_log2: u8) -> u16 {
    (alpha_log2 as u32 * 1000).div_ceil(millibits as u32) as u16
}

const fn run_cutoff(first: u16, millibits: u16) -> Cutoff {
    Cutoff {
        intermittent: first + run_length(millibits, INTERMITTENT_ALPHA_LOG2),
        permanent: first + run_length(millibits, PERMANENT_ALPHA_LOG2),
    }
}

const fn count_cutoff(trials: u16, millibits: u16) -> Cutoff {
    Cutoff {
        intermittent: binomial::cutoff(trials, millibits, INTERMITTENT_ALPHA_LOG2),
        permanent: binomial::cutoff(trials, millibits, PERMANENT_ALPHA_LOG2),
    }
}
