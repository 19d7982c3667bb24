//! Key encapsulation.

pub(crate) mod software;

use crate::sizes::Sizes;
use crate::{BackendError, Kem};

/// One or more KEMs. Keys and ciphertexts have the lengths that [`Kem`] gives.
pub trait KemBackend {
    /// A decapsulation key, or a handle to one. Dropping it must wipe the key.
    type Secret;
    /// The marker in [`sizes`](crate::sizes) for the largest KEM supported.
    type Sizes: Sizes;

    /// Whether the other methods accept `kem`.
    fn supports(&self, kem: Kem) -> bool;

    /// Derives a key pair and writes its public key. For ML-KEM the seed is `d | z`
    /// (FIPS 203, algorithm 16); X-Wing takes the first 32 bytes.
    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError>;

    /// As [`generate`](Self::generate), where `public` already holds what that wrote for this seed. A
    /// back end that keeps a key as its seed then has nothing to compute.
    fn restore(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        self.generate(kem, seed, public)
    }

    /// Encapsulates to `public`. For ML-KEM the first 32 bytes of `random` are `m`
    /// (FIPS 203, algorithm 17); X-Wing takes all 64.
    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError>;

    /// Decapsulates, with implicit rejection (FIPS 203, algorithm 18). `public` is what
    /// [`generate`](Self::generate) wrote, so that `Secret` need not hold a second copy.
    fn decapsulate(
        &mut self,
        secret: &Self::Secret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError>;
}

/// A back end that supports exactly one KEM.
pub trait OneKem: KemBackend {
    /// That KEM.
    const KEM: Kem;
}
