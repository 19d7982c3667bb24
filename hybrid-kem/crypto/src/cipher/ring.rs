//! A cipher back end on `ring`.

use ring::aead::{AES_256_GCM, Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use super::software::Key;
use super::stack::{self, wiping};
use crate::{BackendError, Cipher, CipherBackend};

/// Both ciphers, from `ring`'s assembly: the fastest choice on a host.
///
/// `ring` does not wipe its keys, so dropping one overwrites it with the schedule of a zero key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ring;

#[allow(unreachable_pub, reason = "named only through `CipherBackend::Key`")]
pub struct Overwritten(LessSafeKey);

impl Overwritten {
    /// `ring`'s ChaCha20 copies the key to the stack. Its AES instructions read the schedule in place.
    #[inline]
    fn run<T>(&self, operation: impl FnOnce(&LessSafeKey) -> T) -> T {
        if self.0.algorithm() == &CHACHA20_POLY1305 {
            wiping::<{ stack::RING_CHACHA }, _>(|| operation(&self.0))
        } else {
            operation(&self.0)
        }
    }
}

impl Drop for Overwritten {
    fn drop(&mut self) {
        if let Ok(blank) = UnboundKey::new(self.0.algorithm(), &[0; 32]) {
            self.0 = LessSafeKey::new(blank);
            // Without this the store is dead and may be removed.
            zeroize::optimization_barrier(&self.0);
        }
    }
}

impl CipherBackend for Ring {
    type Key = Key<Overwritten>;

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        let algorithm = match cipher {
            Cipher::ChaCha => &CHACHA20_POLY1305,
            Cipher::AesGcm => &AES_256_GCM,
        };
        let key = UnboundKey::new(algorithm, key).map_err(|_| BackendError::Rejected)?;
        Ok(Key(Overwritten(LessSafeKey::new(key))))
    }

    fn seal(
        &mut self,
        Key(key): &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let tag = key.run(|key| key.seal_in_place_separate_tag(nonce, Aad::from(aad), data));
        tag.ok()
            .and_then(|tag| tag.as_ref().try_into().ok())
            .ok_or_else(|| super::refuse(data))
    }

    fn open(
        &mut self,
        Key(key): &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        let nonce = Nonce::assume_unique_for_key(*nonce);
        // `ring` zeroes `data` when the tag is wrong.
        let opened = key.run(|key| {
            key.open_in_place_separate_tag(nonce, Aad::from(aad), (*tag).into(), data, 0..)
                .map(drop)
        });
        opened.map_err(|_| BackendError::Rejected)
    }

    fn handling_keys<T>(operation: impl FnOnce() -> T) -> T {
        wiping::<{ stack::RING_KEY_CHANGE }, _>(operation)
    }
}
