//! Why there is no output.

use core::fmt;

use crate::health::Test;

/// Why a pool or a source gave no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// A seed is due and the pool has no credited source that it can read by itself. Feed it.
    NeedsEntropy,
    /// The source was not ready within its patience. A later call waits again.
    Stalled,
    /// The driver kept reporting [`NoiseError::Transient`]. A later call tries again.
    Device,
    /// The driver reported [`NoiseError::Permanent`]. Final.
    DeviceFailed,
    /// The source failed this health test at the permanent level. Final.
    Health(Test),
    /// The hash or the generator gave a wrong known answer. Final.
    SelfTest,
    /// The conditioner gave the same seed twice running, and it was thrown away.
    RepeatedSeed,
    /// A stored seed is blank, torn, or of an unknown version; or trusted bytes are blank.
    BadSeed,
    /// The stored seed could not be replaced, so it was not used.
    SeedNotReplaced,
    /// The pool has no source with this index.
    NoSuchSource,
}

impl Error {
    /// Whether the pool or source that gave this error will never give output again.
    pub const fn is_final(self) -> bool {
        matches!(self, Self::DeviceFailed | Self::Health(_) | Self::SelfTest)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeedsEntropy => "the pool needs credited entropy and has no source to read",
            Self::Stalled => "the noise source gave no samples in time; check its clock",
            Self::Device => "the noise source keeps reporting errors",
            Self::DeviceFailed => "the noise source reported a permanent failure",
            Self::Health(test) => return write!(f, "the noise source failed the {test} test"),
            Self::SelfTest => "the generator failed its known-answer test",
            Self::RepeatedSeed => "the same entropy input arrived twice",
            Self::BadSeed => "the seed is blank, damaged or of an unknown version",
            Self::SeedNotReplaced => "the stored seed could not be replaced, so it was not used",
            Self::NoSuchSource => "the pool has no source with that index",
        })
    }
}

impl core::error::Error for Error {}

/// What a driver reports when it cannot deliver samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum NoiseError {
    /// A fault that a restart may clear: a clock or seed error, a FIFO overflow, a failed read.
    /// The unfinished window earns nothing.
    Transient,
    /// The source is dead, say by an on-chip total-failure alarm. It is shut out for good.
    Permanent,
}

impl fmt::Display for NoiseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Transient => "transient fault in the noise source",
            Self::Permanent => "permanent failure of the noise source",
        })
    }
}

impl core::error::Error for NoiseError {}

/// Why a [`Claim`](crate::Claim) cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ClaimError {
    /// Samples are 1 to 8 bits wide.
    SampleWidth,
    /// The claim exceeds the width of a sample.
    TooHigh,
    /// The claim is so low that even a constant window would agree with it.
    TooLow,
}

impl ClaimError {
    pub(crate) const fn message(self) -> &'static str {
        match self {
            Self::SampleWidth => "a sample must be 1 to 8 bits wide",
            Self::TooHigh => "a sample cannot hold more than 1000 millibits for each of its bits",
            Self::TooLow => {
                "under 59 millibits a one-bit sample, or 118 a wider one, the proportion test can \
                 never fire; sample more slowly"
            }
        }
    }
}

impl fmt::Display for ClaimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for ClaimError {}
