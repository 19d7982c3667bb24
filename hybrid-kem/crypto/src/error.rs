//! The error of every back end.

use core::fmt;

/// Why a back end did not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum BackendError {
    /// A tag or signature is wrong, or a key or length is malformed.
    Rejected,
    /// The back end lacks this algorithm.
    Unsupported,
    /// The back end has no room for another key.
    NoKeySlot,
    /// The hardware failed or hung.
    Fault,
}

impl fmt::Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rejected => "the input is malformed or not authentic",
            Self::Unsupported => "the back end lacks this algorithm",
            Self::NoKeySlot => "the back end has no free key slot",
            Self::Fault => "the cryptographic hardware failed",
        })
    }
}

impl core::error::Error for BackendError {}
