//! The 24 suites: a pattern, a KEM and a cipher.

use core::fmt;
use core::str::FromStr;

use hybrid_kem_crypto::{Cipher, Kem};

use crate::ConfigError;

/// How the two nodes prove who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Pattern {
    /// A secret that only this pair of nodes knows (`pqNNpsk2`).
    Psk = 1,
    /// Each node holds the other's static public key (`pqKK`).
    Pinned = 2,
    /// Each node shows a credential from an issuer that the other trusts (`pqXX`).
    Fleet = 3,
}

/// A pattern, a KEM and a cipher. Both nodes are configured with it; it is never negotiated.
///
/// ```
/// use hybrid_kem::{Cipher, Kem, Pattern, Suite};
///
/// let suite = Suite::new(Pattern::Psk, Kem::MlKem512, Cipher::ChaCha);
/// assert_eq!("psk-mlkem512-chacha".parse(), Ok(suite));
/// assert_eq!(suite.to_byte(), 0x11);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Suite(u8);

impl Pattern {
    const ALL: [Self; 3] = [Self::Psk, Self::Pinned, Self::Fleet];

    const fn name(self) -> &'static str {
        match self {
            Self::Psk => "psk",
            Self::Pinned => "pinned",
            Self::Fleet => "fleet",
        }
    }
}

/// Noise's nonce encoding (revision 34, sections 12.3 and 12.4).
pub(crate) fn nonce(cipher: Cipher, counter: u32) -> [u8; 12] {
    let counter = u64::from(counter);
    let counter = match cipher {
        Cipher::AesGcm => counter.to_be_bytes(),
        _ => counter.to_le_bytes(),
    };
    crate::bytes::join![[0; 4], counter]
}

impl Suite {
    /// Every combination is a suite.
    #[inline(always)]
    pub const fn new(pattern: Pattern, kem: Kem, cipher: Cipher) -> Self {
        Self(16 * pattern as u8 + 8 * cipher as u8 + kem as u8)
    }

    /// All suites.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).filter_map(Self::from_byte)
    }

    /// The suite that this byte names on the wire, unless the value is reserved.
    pub fn from_byte(byte: u8) -> Option<Self> {
        // Each accessor reads a reserved value as some other, which then gives another byte.
        let read = Self(byte);
        Some(read).filter(|_| Self::new(read.pattern(), read.kem(), read.cipher()) == read)
    }

    /// The byte that names this suite on the wire.
    pub const fn to_byte(self) -> u8 {
        self.0
    }

    /// How the nodes authenticate.
    #[inline(always)]
    pub const fn pattern(self) -> Pattern {
        match self.0 >> 4 {
            1 => Pattern::Psk,
            2 => Pattern::Pinned,
            _ => Pattern::Fleet,
        }
    }

    /// The KEM of the handshake and of every rekey.
    #[inline(always)]
    pub const fn kem(self) -> Kem {
        match self.0 & 3 {
            1 => Kem::MlKem512,
            2 => Kem::MlKem768,
            3 => Kem::MlKem1024,
            _ => Kem::XWing,
        }
    }

    /// The cipher of the records.
    #[inline(always)]
    pub const fn cipher(self) -> Cipher {
        match self.0 & 8 {
            0 => Cipher::ChaCha,
            _ => Cipher::AesGcm,
        }
    }

    /// Every suite rekeys with the psk pattern on its own KEM and cipher.
    pub(crate) const fn for_rekey(self) -> Self {
        Self(16 * Pattern::Psk as u8 + self.0 % 16)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Pattern {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let found = Self::ALL
            .into_iter()
            .find(|it| it.name().eq_ignore_ascii_case(name));
        found.ok_or(ConfigError::UnknownName)
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.pattern(), self.kem(), self.cipher())
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Suite {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{}-{}-{}", self.pattern(), self.kem(), self.cipher());
    }
}

impl FromStr for Suite {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let (pattern, rest) = name.split_once('-').ok_or(ConfigError::UnknownName)?;
        let (kem, cipher) = rest.split_once('-').ok_or(ConfigError::UnknownName)?;
        Ok(Self::new(pattern.parse()?, kem.parse()?, cipher.parse()?))
    }
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use super::*;

    #[test]
    fn names_and_bytes_round_trip() {
        assert_eq!(Suite::all().count(), 24);
        for suite in Suite::all() {
            assert_eq!(suite.to_string().parse(), Ok(suite));
            assert_eq!(Suite::from_byte(suite.to_byte()), Some(suite));
        }
        assert_eq!(
            Suite::from_byte(0x3c).unwrap().to_string(),
            "fleet-xwing-aesgcm"
        );
        for name in [
            "",
            "psk",
            "psk-mlkem512",
            "psk-mlkem512-chacha-",
            "psk-kyber-chacha",
        ] {
            assert_eq!(name.parse::<Suite>(), Err(ConfigError::UnknownName));
        }
    }
}
