//! Cipher back ends on the `aes-gcm` and `chacha20poly1305` crates, which use the processor's
//! AES, carry-less multiply and vector instructions where it has them.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use chacha20poly1305::ChaCha20Poly1305;

use super::stack::{self, wiping};
use crate::{BackendError, Cipher, CipherBackend, OneCipher};

/// A loaded key. The wrapper keeps other crates' types out of our interface.
#[allow(
    unreachable_pub,
    reason = "named only through the back ends' key types"
)]
pub struct Key<T>(pub(crate) T);

macro_rules! backend {
    (#[$doc:meta] $name:ident, $aead:ty, $depth:expr) => {
        #[$doc]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl OneCipher for $name {
            const CIPHER: Cipher = Cipher::$name;
        }

        impl CipherBackend for $name {
            type Key = Key<$aead>;

            fn supports(&self, cipher: Cipher) -> bool {
                cipher == Cipher::$name
            }

            fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
                self.supports(cipher)
                    .then_some(())
                    .ok_or(BackendError::Unsupported)?;
                Ok(Key(<$aead>::new(key.into())))
            }

            fn seal(
                &mut self,
                key: &Self::Key,
                nonce: &[u8; 12],
                aad: &[u8],
                data: &mut [u8],
            ) -> Result<[u8; 16], BackendError> {
                let tag = wiping::<{ $depth }, _>(|| {
                    key.0.encrypt_inout_detached(nonce.into(), aad, data.into())
                });
                tag.map(Into::into).map_err(|_| super::refuse(data))
            }

            fn open(
                &mut self,
                key: &Self::Key,
                nonce: &[u8; 12],
                aad: &[u8],
                data: &mut [u8],
                tag: &[u8; 16],
            ) -> Result<(), BackendError> {
                let opened = wiping::<{ $depth }, _>(|| {
                    key.0
                        .decrypt_inout_detached(nonce.into(), aad, data.into(), tag.into())
                });
                opened.map_err(|_| BackendError::Rejected)
            }

            fn handling_keys<T>(operation: impl FnOnce() -> T) -> T {
                wiping::<{ stack::KEY_CHANGE }, _>(operation)
            }
        }
    };
}

backend! {
    /// ChaCha20-Poly1305 alone: the faster cipher on a processor without AES instructions.
    ChaCha, ChaCha20Poly1305, stack::CHACHA
}
backend! {
    /// AES-256-GCM alone. On bare-metal AArch64, build with `-C target-feature=+aes`.
    AesGcm, Aes256Gcm, stack::AES_GCM
}

/// Both ciphers.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyCipher;

#[allow(unreachable_pub, reason = "named only through `CipherBackend::Key`")]
#[allow(
    clippy::large_enum_variant,
    reason = "there is no allocator to box with"
)]
pub enum AnyKey {
    ChaCha(Key<ChaCha20Poly1305>),
    AesGcm(Key<Aes256Gcm>),
}

impl CipherBackend for AnyCipher {
    type Key = Key<AnyKey>;

    fn supports(&self, _: Cipher) -> bool {
        true
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        Ok(Key(match cipher {
            Cipher::ChaCha => AnyKey::ChaCha(ChaCha.load(cipher, key)?),
            Cipher::AesGcm => AnyKey::AesGcm(AesGcm.load(cipher, key)?),
        }))
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        match &key.0 {
            AnyKey::ChaCha(key) => ChaCha.seal(key, nonce, aad, data),
            AnyKey::AesGcm(key) => AesGcm.seal(key, nonce, aad, data),
        }
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        match &key.0 {
            AnyKey::ChaCha(key) => ChaCha.open(key, nonce, aad, data, tag),
            AnyKey::AesGcm(key) => AesGcm.open(key, nonce, aad, data, tag),
        }
    }

    fn handling_keys<T>(operation: impl FnOnce() -> T) -> T {
        wiping::<{ stack::KEY_CHANGE }, _>(operation)
    }
}
