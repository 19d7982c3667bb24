//! The key exchange groups. There is no classical one.

use core::fmt;

use hybrid_kem_crypto::Kem;

/// A `NamedGroup`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Group {
    /// ML-KEM-768 with X25519 (RFC 10024), which most servers have.
    X25519MlKem768,
    /// ML-KEM-768 alone (draft-ietf-tls-mlkem).
    MlKem768,
    /// ML-KEM-512 alone, which a server must usually be told to take.
    MlKem512,
}

impl Group {
    /// The strongest first.
    pub const ALL: [Self; 3] = [Self::X25519MlKem768, Self::MlKem768, Self::MlKem512];

    /// The number in the IANA registry.
    pub const fn code(self) -> u16 {
        match self {
            Self::X25519MlKem768 => 0x11ec,
            Self::MlKem768 => 0x0201,
            Self::MlKem512 => 0x0200,
        }
    }

    /// The name in the IANA registry.
    pub const fn name(self) -> &'static str {
        match self {
            Self::X25519MlKem768 => "X25519MLKEM768",
            Self::MlKem768 => "MLKEM768",
            Self::MlKem512 => "MLKEM512",
        }
    }

    pub(crate) const fn kem(self) -> Kem {
        match self {
            Self::X25519MlKem768 | Self::MlKem768 => Kem::MlKem768,
            Self::MlKem512 => Kem::MlKem512,
        }
    }

    /// The bytes that the curve adds to each share and to the secret.
    pub(crate) const fn curve_len(self) -> usize {
        match self {
            Self::X25519MlKem768 => 32,
            Self::MlKem768 | Self::MlKem512 => 0,
        }
    }

    /// Of the client's share.
    pub(crate) const fn share_len(self) -> usize {
        self.kem().public_key_len() + self.curve_len()
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
