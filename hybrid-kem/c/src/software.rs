//! The algorithms that the features select, all from the low-stack back ends.

use hybrid_kem::Kem;
use hybrid_kem::provider::{self, BackendError, KemBackend, small};

#[cfg(not(feature = "aesgcm"))]
pub(crate) type Ciphers = small::ChaCha;
#[cfg(feature = "aesgcm")]
pub(crate) type Ciphers = provider::AnyCipher;

#[derive(Default)]
pub(crate) struct Kems;

macro_rules! dispatch {
    ($kem:expr, $method:ident($($argument:expr),*)) => {
        match $kem {
            Kem::MlKem512 => small::MlKem512.$method($($argument),*),
            #[cfg(feature = "mlkem768")]
            Kem::MlKem768 => small::MlKem768.$method($($argument),*),
            #[cfg(feature = "mlkem1024")]
            Kem::MlKem1024 => small::MlKem1024.$method($($argument),*),
            _ => Err(BackendError::Unsupported),
        }
    };
}

impl KemBackend for Kems {
    type Secret = (Kem, <small::MlKem512 as KemBackend>::Secret);
    #[cfg(not(any(feature = "mlkem768", feature = "mlkem1024")))]
    type Sizes = provider::sizes::UpTo512;
    #[cfg(all(feature = "mlkem768", not(feature = "mlkem1024")))]
    type Sizes = provider::sizes::UpTo768;
    #[cfg(feature = "mlkem1024")]
    type Sizes = provider::sizes::UpTo1024;

    fn supports(&self, kem: Kem) -> bool {
        kem == Kem::MlKem512
            || cfg!(feature = "mlkem768") && kem == Kem::MlKem768
            || cfg!(feature = "mlkem1024") && kem == Kem::MlKem1024
    }

    fn generate(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        Ok((kem, dispatch!(kem, generate(kem, seed, public))?))
    }

    fn restore(
        &mut self,
        kem: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<Self::Secret, BackendError> {
        Ok((kem, dispatch!(kem, restore(kem, seed, public))?))
    }

    fn encapsulate(
        &mut self,
        kem: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        dispatch!(kem, encapsulate(kem, public, random, ciphertext, shared))
    }

    fn decapsulate(
        &mut self,
        (kem, secret): &Self::Secret,
        public: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        dispatch!(kem, decapsulate(secret, public, ciphertext, shared))
    }
}
