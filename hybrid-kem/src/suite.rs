//! The 24 suites: a pattern, a KEM and a cipher.

use core::fmt;
use core::str::FromStr;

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

/// A key-encapsulation mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Kem {
    /// ML-KEM-512 (FIPS 203, category 1).
    MlKem512 = 1,
    /// ML-KEM-768 (FIPS 203, category 3), the recommended choice.
    MlKem768 = 2,
    /// ML-KEM-1024 (FIPS 203, category 5).
    MlKem1024 = 3,
    /// X-Wing: ML-KEM-768 and X25519, safe while either holds.
    XWing = 4,
}

/// An AEAD with a 32-byte key, a 12-byte nonce and a 16-byte tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Cipher {
    /// ChaCha20-Poly1305 (RFC 8439).
    ChaCha = 0,
    /// AES-256-GCM (SP 800-38D).
    AesGcm = 1,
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

impl Kem {
    const ALL: [Self; 4] = [Self::MlKem512, Self::MlKem768, Self::MlKem1024, Self::XWing];

    /// The length of a public key in bytes.
    #[inline(always)]
    pub const fn public_key_len(self) -> usize {
        match self {
            Self::MlKem512 => 800,
            Self::MlKem768 => 1184,
            Self::MlKem1024 => 1568,
            Self::XWing => 1216,
        }
    }

    /// The length of a ciphertext in bytes.
    #[inline(always)]
    pub const fn ciphertext_len(self) -> usize {
        match self {
            Self::MlKem512 => 768,
            Self::MlKem768 => 1088,
            Self::MlKem1024 => 1568,
            Self::XWing => 1120,
        }
    }

    /// The KEM with this number in a suite byte or a credential.
    pub fn from_byte(byte: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|&kem| kem as u8 == byte)
    }

    /// The encapsulation-key check of FIPS 203, section 7.2: the length fits, and every
    /// coefficient is below q. Only public data is read.
    pub fn is_valid_public_key(self, key: &[u8]) -> bool {
        const Q: u16 = 3329;
        // The coefficients end where rho begins; X-Wing appends an X25519 key to that.
        let trailer = if self == Self::XWing { 64 } else { 32 };
        key.len() == self.public_key_len()
            && key
                .get(..key.len() - trailer)
                .unwrap_or_default()
                .as_chunks()
                .0
                .iter()
                .all(|&[a, b, c]| {
                    u16::from_le_bytes([a, b]) & 0xfff < Q && u16::from_le_bytes([b, c]) >> 4 < Q
                })
    }

    const fn name(self) -> &'static str {
        match self {
            Self::MlKem512 => "mlkem512",
            Self::MlKem768 => "mlkem768",
            Self::MlKem1024 => "mlkem1024",
            Self::XWing => "xwing",
        }
    }
}

impl Cipher {
    const ALL: [Self; 2] = [Self::ChaCha, Self::AesGcm];

    /// Noise's nonce encoding (revision 34, sections 12.3 and 12.4).
    pub(crate) fn nonce(self, counter: u32) -> [u8; 12] {
        let counter = u64::from(counter);
        let counter = match self {
            Self::ChaCha => counter.to_le_bytes(),
            Self::AesGcm => counter.to_be_bytes(),
        };
        crate::bytes::join![[0; 4], counter]
    }

    const fn name(self) -> &'static str {
        match self {
            Self::ChaCha => "chacha",
            Self::AesGcm => "aesgcm",
        }
    }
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

macro_rules! named {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $kind {
            type Err = ConfigError;

            fn from_str(name: &str) -> Result<Self, ConfigError> {
                let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
                found.ok_or(ConfigError::UnknownName)
            }
        }
    )*};
}
named!(Pattern, Kem, Cipher);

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

    #[test]
    fn the_key_check_reads_every_coefficient_and_nothing_else() {
        for (kem, bytes) in [
            (Kem::MlKem512, 768),
            (Kem::MlKem1024, 1536),
            (Kem::XWing, 1152),
        ] {
            let mut key = std::vec![0; kem.public_key_len()];
            key[bytes..].fill(0xff);
            for (pair, valid) in [
                (3328 << 12 | 3328, true),
                (3329, false),
                (3329 << 12, false),
            ] {
                for at in (0..bytes).step_by(3) {
                    let mut key = key.clone();
                    key[at..at + 3].copy_from_slice(&u32::to_le_bytes(pair)[..3]);
                    assert_eq!(kem.is_valid_public_key(&key), valid);
                }
            }
            assert!(!kem.is_valid_public_key(&key[1..]));
        }
    }
}
