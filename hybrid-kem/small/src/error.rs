use core::fmt;

/// Why an input was refused. A call that fails has written to none of its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// A slice does not have the length that the parameter set fixes, or a context exceeds 255 bytes.
    Length,
    /// The encapsulation key holds a coefficient of 3329 or more (FIPS 203, 7.2).
    EncapsulationKey,
    /// The seed or expanded key does not belong to the encapsulation key that came with it.
    DecapsulationKey,
    /// The signature is malformed, or was not made by this key over this message and context.
    Signature,
    /// The tag is not that of this key, nonce, associated data and ciphertext.
    Tag,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Length => "wrong length for this parameter set",
            Self::EncapsulationKey => "encapsulation key has a coefficient out of range",
            Self::DecapsulationKey => "decapsulation key does not match its encapsulation key",
            Self::Signature => "signature is not valid",
            Self::Tag => "tag is not valid",
        })
    }
}

impl core::error::Error for Error {}

pub(crate) fn require(condition: bool, error: Error) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(error) }
}
