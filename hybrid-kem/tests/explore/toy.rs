//! Back ends that cost almost nothing and hide nothing. Keys still agree, and tags still verify,
//! exactly when real ones would.

use hybrid_kem::provider::{
    Algorithms, BackendError, CipherBackend, Fleet, KemBackend, SignatureBackend, sizes,
};
use hybrid_kem::{Cipher, Kem};
use sha2::{Digest, Sha256};

pub(crate) type Toys = Algorithms<Toy, ToyCipher, Fleet<Toy>>;

/// A digest of a key and a nonce.
pub(crate) type Sealing = [u8; 16];

#[derive(Default)]
pub(crate) struct Toy;

/// Authenticates, and leaves the data readable for a counterexample to show.
#[derive(Default)]
pub(crate) struct ToyCipher {
    pub(crate) sealings: Vec<Sealing>,
}

fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut hasher = Sha256::new();
    parts.iter().for_each(|part| hasher.update(part));
    *hasher.finalize().first_chunk().unwrap()
}

impl KemBackend for Toy {
    type Secret = [u8; 32];
    type Sizes = sizes::UpTo512;

    fn supports(&self, kem: Kem) -> bool {
        kem == Kem::MlKem512
    }

    fn generate(
        &mut self,
        _: Kem,
        seed: &[u8; 64],
        public: &mut [u8],
    ) -> Result<[u8; 32], BackendError> {
        // The mask keeps every coefficient in range for the check of FIPS 203, section 7.2.
        let key = std::array::from_fn(|i| seed[i] & 0x77);
        public.fill(0x11);
        public[..32].copy_from_slice(&key);
        Ok(key)
    }

    fn encapsulate(
        &mut self,
        _: Kem,
        public: &[u8],
        random: &[u8; 64],
        ciphertext: &mut [u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        ciphertext.fill(0);
        ciphertext[..32].copy_from_slice(&random[..32]);
        *shared = digest(&[&public[..32], &random[..32]]);
        Ok(())
    }

    fn decapsulate(
        &mut self,
        secret: &[u8; 32],
        _: &[u8],
        ciphertext: &[u8],
        shared: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        *shared = digest(&[secret, &ciphertext[..32]]);
        Ok(())
    }
}

impl SignatureBackend for Toy {
    fn verify(
        &mut self,
        _: &[u8; 1312],
        _: &[u8],
        _: &[&[u8]],
        _: &[u8; 2420],
    ) -> Result<(), BackendError> {
        Ok(())
    }
}

impl CipherBackend for ToyCipher {
    type Key = [u8; 32];

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, _: Cipher, key: &[u8; 32]) -> Result<[u8; 32], BackendError> {
        Ok(*key)
    }

    fn seal(
        &mut self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        self.sealings.push(digest(&[key, nonce]));
        Ok(digest(&[key, nonce, aad, data]))
    }

    fn open(
        &mut self,
        key: &[u8; 32],
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        let authentic = digest(&[key, nonce, aad, data]) == *tag;
        authentic.then_some(()).ok_or(BackendError::Rejected)
    }
}
