//! Low-stack back ends, from the `hybrid-kem-small` crate.
//!
//! They have the names of the default ones, so a program chooses them by its `use` line.

mod sha256;

use hybrid_kem_small as small;

pub use self::sha256::Sha256;
use crate::cipher::software::Key;
use crate::{
    BackendError, Cipher, CipherBackend, Dsa, Kem, KemBackend, OneCipher, OneKem, Secret,
    SignatureBackend, sizes,
};

fn rejected(_: small::Error) -> BackendError {
    BackendError::Rejected
}

macro_rules! backend {
    ($(#[$doc:meta] $name:ident, $sizes:ty;)*) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl OneKem for $name {
            const KEM: Kem = Kem::$name;
        }

        impl KemBackend for $name {
            /// The key is kept as its seed.
            type Secret = Key<Secret<64>>;
            type Sizes = $sizes;

            fn supports(&self, kem: Kem) -> bool {
                kem == Kem::$name
            }

            fn generate(&mut self, kem: Kem, seed: &[u8; 64], public: &mut [u8]) -> Result<Self::Secret, BackendError> {
                self.supports(kem).then_some(()).ok_or(BackendError::Unsupported)?;
                small::$name::generate(seed, public).map_err(rejected)?;
                Ok(Key(Secret(*seed)))
            }

            fn restore(&mut self, kem: Kem, seed: &[u8; 64], _: &mut [u8]) -> Result<Self::Secret, BackendError> {
                self.supports(kem).then(|| Key(Secret(*seed))).ok_or(BackendError::Unsupported)
            }

            fn encapsulate(
                &mut self,
                kem: Kem,
                public: &[u8],
                random: &[u8; 64],
                ciphertext: &mut [u8],
                shared: &mut [u8; 32],
            ) -> Result<(), BackendError> {
                let m = random.first_chunk().filter(|_| self.supports(kem));
                let m = m.ok_or(BackendError::Unsupported)?;
                small::$name::encapsulate(public, m, ciphertext, shared).map_err(rejected)
            }

            fn decapsulate(
                &mut self,
                secret: &Self::Secret,
                public: &[u8],
                ciphertext: &[u8],
                shared: &mut [u8; 32],
            ) -> Result<(), BackendError> {
                small::$name::decapsulate(&secret.0, public, ciphertext, shared).map_err(rejected)
            }
        }
    )*};
}

backend! {
    /// Low-stack ML-KEM-512.
    MlKem512, sizes::UpTo512;
    /// Low-stack ML-KEM-768.
    MlKem768, sizes::UpTo768;
    /// Low-stack ML-KEM-1024.
    MlKem1024, sizes::UpTo1024;
}

/// ChaCha20-Poly1305 in half the flash of the default, and with no path to a panic.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChaCha;

impl OneCipher for ChaCha {
    const CIPHER: Cipher = Cipher::ChaCha;
}

impl CipherBackend for ChaCha {
    type Key = Key<Secret>;

    fn supports(&self, cipher: Cipher) -> bool {
        cipher == Cipher::ChaCha
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        let key = self.supports(cipher).then(|| Key(Secret(*key)));
        key.ok_or(BackendError::Unsupported)
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        small::ChaCha20Poly1305::seal(&key.0, nonce, aad, data)
            .map_err(|_| crate::cipher::refuse(data))
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        small::ChaCha20Poly1305::open(&key.0, nonce, aad, data, tag).map_err(rejected)
    }
}

/// Low-stack ML-DSA-44 verification, in about 7 KB.
#[derive(Clone, Copy, Debug, Default)]
pub struct MlDsa44;

impl SignatureBackend for MlDsa44 {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        small::MlDsa44::verify(public, context, message, signature).map_err(rejected)
    }
}

/// Verification under every parameter set in under 3.5 KB of stack, a third slower than
/// [`MlDsa44`]. The sets share their code.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeanMlDsa;

impl SignatureBackend for LeanMlDsa {
    fn verify(
        &mut self,
        public: &[u8; 1312],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8; 2420],
    ) -> Result<(), BackendError> {
        small::MlDsa44::verify_lean(public, context, message, signature).map_err(rejected)
    }

    fn verify_as(
        &mut self,
        dsa: Dsa,
        public: &[u8],
        context: &[u8],
        message: &[&[u8]],
        signature: &[u8],
    ) -> Result<(), BackendError> {
        let verdict = match dsa {
            Dsa::MlDsa44 => small::MlDsa44::verify_lean(public, context, message, signature),
            Dsa::MlDsa65 => small::MlDsa65::verify_lean(public, context, message, signature),
            Dsa::MlDsa87 => small::MlDsa87::verify_lean(public, context, message, signature),
        };
        verdict.map_err(rejected)
    }
}
