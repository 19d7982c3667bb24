//! The names of the KEMs, ciphers and signatures, and their lengths.

use core::fmt;
use core::str::FromStr;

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

/// A digital signature algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Dsa {
    /// ML-DSA-44 (FIPS 204, category 2).
    MlDsa44,
    /// ML-DSA-65 (FIPS 204, category 3).
    MlDsa65,
    /// ML-DSA-87 (FIPS 204, category 5).
    MlDsa87,
}

impl Dsa {
    /// The length of a public key in bytes.
    pub const fn public_key_len(self) -> usize {
        match self {
            Self::MlDsa44 => 1312,
            Self::MlDsa65 => 1952,
            Self::MlDsa87 => 2592,
        }
    }

    /// The length of a signature in bytes.
    pub const fn signature_len(self) -> usize {
        match self {
            Self::MlDsa44 => 2420,
            Self::MlDsa65 => 3309,
            Self::MlDsa87 => 4627,
        }
    }

    /// The algorithm whose public keys have this one's length.
    pub fn of_public_key(key: &[u8]) -> Option<Self> {
        let all = [Self::MlDsa44, Self::MlDsa65, Self::MlDsa87];
        all.into_iter()
            .find(|dsa| dsa.public_key_len() == key.len())
    }
}

/// A name that is not one of a [`Kem`] or a [`Cipher`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct UnknownName;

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

    /// The KEM with this number, which is its discriminant.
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

    const fn name(self) -> &'static str {
        match self {
            Self::ChaCha => "chacha",
            Self::AesGcm => "aesgcm",
        }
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
            type Err = UnknownName;

            fn from_str(name: &str) -> Result<Self, UnknownName> {
                let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
                found.ok_or(UnknownName)
            }
        }
    )*};
}
named!(Kem, Cipher);

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("unknown name: a KEM is mlkem512, mlkem768, mlkem1024 or xwing, and a cipher is chacha or aesgcm")
    }
}

impl core::error::Error for UnknownName {}

#[cfg(test)]
mod tests {
    use super::*;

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
