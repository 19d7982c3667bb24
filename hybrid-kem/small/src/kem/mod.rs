//! ML-KEM's public calls and their input checks (FIPS 203, section 7).

mod codec;
pub(crate) mod field;
mod internal;
mod pke;
pub(crate) mod poly;
mod sample;

use self::codec::POLY_LEN;
use self::internal::{Workspace, split_expanded};
use self::poly::Poly;
use crate::error::{Error, require};

/// ML-KEM of rank `K`, which is 2, 3 or 4: use [`MlKem512`], [`MlKem768`] or [`MlKem1024`].
///
/// A private key is either the 64-byte seed d ‖ z or the standard's expanded form. The seed needs
/// far less memory and is quicker to make; the expanded key decapsulates a little faster.
///
/// Calls wipe their own memory. Wiping seeds, expanded keys and shared secrets is up to the caller,
/// who owns them. Every slice must have exactly its stated length, or the call fails with
/// [`Error::Length`]. Any other rank does not compile:
///
/// ```compile_fail,E0080
/// hybrid_kem_small::MlKem::<5>::generate(&[0; 64], &mut []);
/// ```
#[derive(Debug)]
pub enum MlKem<const K: usize> {}

/// ML-KEM-512, security category 1.
pub type MlKem512 = MlKem<2>;
/// ML-KEM-768, security category 3.
pub type MlKem768 = MlKem<3>;
/// ML-KEM-1024, security category 5.
pub type MlKem1024 = MlKem<4>;

impl<const K: usize> MlKem<K> {
    const RANK: usize = {
        assert!(2 <= K && K <= 4, "ML-KEM has ranks 2, 3 and 4");
        K
    };

    /// 800, 1184 or 1568 bytes.
    pub const ENCAPSULATION_KEY_LEN: usize = POLY_LEN * Self::RANK + 32;
    /// 1632, 2400 or 3168 bytes.
    pub const EXPANDED_KEY_LEN: usize = 2 * POLY_LEN * Self::RANK + 96;
    /// 768, 1088 or 1568 bytes.
    pub const CIPHERTEXT_LEN: usize = {
        let (du, dv) = pke::widths(K);
        32 * (du as usize * Self::RANK + dv as usize)
    };

    /// Writes the encapsulation key of `seed`, which is 64 secret bytes from a cryptographic
    /// generator.
    pub fn generate(seed: &[u8; 64], encapsulation_key: &mut [u8]) -> Result<(), Error> {
        require_len(encapsulation_key, Self::ENCAPSULATION_KEY_LEN)?;
        Workspace::<[Poly; K]>::lend(|w| w.generate(seed, encapsulation_key, None))
            .ok_or(Error::Length)
    }

    /// The check of section 7.2, for refusing a key as soon as it arrives.
    ///
    /// # Errors
    /// [`Error::EncapsulationKey`] if a coefficient is out of range.
    pub fn check_encapsulation_key(encapsulation_key: &[u8]) -> Result<(), Error> {
        require_len(encapsulation_key, Self::ENCAPSULATION_KEY_LEN)?;
        let in_range =
            (0..K).all(|i| pke::packed(encapsulation_key, i).is_some_and(codec::is_canonical));
        require(in_range, Error::EncapsulationKey)
    }

    /// Writes a shared secret, and the ciphertext that carries it to the key's owner.
    ///
    /// `random` is 32 secret bytes from a cryptographic generator, never used again.
    ///
    /// # Errors
    /// Those of [`check_encapsulation_key`](Self::check_encapsulation_key), which it runs.
    pub fn encapsulate(
        encapsulation_key: &[u8],
        random: &[u8; 32],
        ciphertext: &mut [u8],
        shared_secret: &mut [u8; 32],
    ) -> Result<(), Error> {
        require_len(ciphertext, Self::CIPHERTEXT_LEN)?;
        Self::check_encapsulation_key(encapsulation_key)?;
        Workspace::<[Poly; K]>::lend(|w| {
            w.encapsulate(encapsulation_key, random, ciphertext, shared_secret)
        })
        .ok_or(Error::Length)
    }

    /// Recovers the shared secret. A damaged ciphertext is no error: it gives an unrelated secret,
    /// in the same time (implicit rejection).
    ///
    /// `encapsulation_key` is part of the private key here. Pass your own copy of what
    /// [`generate`](Self::generate) wrote for this seed, **never one that others could alter**:
    /// whoever controls it can defeat the re-encryption check and learn the private key.
    ///
    /// # Errors
    /// [`Error::DecapsulationKey`] if the key's last 32 bytes are not this seed's. That catches a
    /// mix-up, not tampering; checking the rest would cost a whole key generation.
    pub fn decapsulate(
        seed: &[u8; 64],
        encapsulation_key: &[u8],
        ciphertext: &[u8],
        shared_secret: &mut [u8; 32],
    ) -> Result<(), Error> {
        require_len(encapsulation_key, Self::ENCAPSULATION_KEY_LEN)?;
        require_len(ciphertext, Self::CIPHERTEXT_LEN)?;
        Workspace::<[Poly; K]>::lend(|w| {
            w.decapsulate(seed, encapsulation_key, ciphertext, shared_secret)
        })
    }

    /// Like [`generate`](Self::generate), and writes the expanded decapsulation key too.
    pub fn generate_expanded(
        seed: &[u8; 64],
        encapsulation_key: &mut [u8],
        expanded_key: &mut [u8],
    ) -> Result<(), Error> {
        require_len(encapsulation_key, Self::ENCAPSULATION_KEY_LEN)?;
        require_len(expanded_key, Self::EXPANDED_KEY_LEN)?;
        Workspace::<[Poly; K]>::lend(|w| w.generate_expanded(seed, encapsulation_key, expanded_key))
            .ok_or(Error::Length)
    }

    /// The check of section 7.3. Run it once on an expanded key that was made or stored elsewhere.
    ///
    /// # Errors
    /// [`Error::DecapsulationKey`] if the encapsulation key inside it does not match its hash.
    pub fn check_expanded_key(expanded_key: &[u8]) -> Result<(), Error> {
        require_len(expanded_key, Self::EXPANDED_KEY_LEN)?;
        let (_, key, stored, _) = split_expanded(expanded_key, K).ok_or(Error::Length)?;
        let mut hash = [0; 32];
        crate::sha3_256(&[key], &mut hash);
        require(hash == *stored, Error::DecapsulationKey)
    }

    /// Like [`decapsulate`](Self::decapsulate), with an expanded key that
    /// [`generate_expanded`](Self::generate_expanded) wrote or
    /// [`check_expanded_key`](Self::check_expanded_key) passed.
    pub fn decapsulate_expanded(
        expanded_key: &[u8],
        ciphertext: &[u8],
        shared_secret: &mut [u8; 32],
    ) -> Result<(), Error> {
        require_len(expanded_key, Self::EXPANDED_KEY_LEN)?;
        require_len(ciphertext, Self::CIPHERTEXT_LEN)?;
        Workspace::<[Poly; K]>::lend(|w| {
            w.decapsulate_expanded(expanded_key, ciphertext, shared_secret)
        })
        .ok_or(Error::Length)
    }
}

fn require_len(bytes: &[u8], len: usize) -> Result<(), Error> {
    require(bytes.len() == len, Error::Length)
}
