//! The ciphers of TLS 1.3 and DTLS 1.3 records, with the masks that hide DTLS's record numbers.

use core::fmt;

use aes_gcm::aes::Aes128;
use aes_gcm::aes::cipher::BlockCipherEncrypt;
use aes_gcm::{AeadInOut, KeyInit};

use crate::BackendError;
#[cfg(feature = "small")]
use crate::Secret;

/// A record cipher. Both have 12-byte nonces and 16-byte tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Aead {
    /// AEAD_CHACHA20_POLY1305: the faster on a processor without AES instructions.
    ChaCha20Poly1305,
    /// AEAD_AES_128_GCM, which every server has.
    Aes128Gcm,
}

impl Aead {
    /// In the order that suits a microcontroller.
    pub const ALL: [Self; 2] = [Self::ChaCha20Poly1305, Self::Aes128Gcm];

    /// In bytes.
    pub const fn key_len(self) -> usize {
        match self {
            Self::ChaCha20Poly1305 => 32,
            Self::Aes128Gcm => 16,
        }
    }
}

impl fmt::Display for Aead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ChaCha20Poly1305 => "ChaCha20-Poly1305",
            Self::Aes128Gcm => "AES-128-GCM",
        })
    }
}

/// One or both record ciphers. A TLS connection holds up to three keys, and a DTLS one up to five.
pub trait RecordCipher {
    /// A key and its mask key, or a handle to them. Dropping it must wipe both.
    type Key;

    /// Whether the other methods accept `aead`.
    fn supports(&self, aead: Aead) -> bool;

    /// Prepares the first [`Aead::key_len`] bytes of each key. Only DTLS has a mask key.
    fn load(
        &mut self,
        aead: Aead,
        key: &[u8; 32],
        mask_key: Option<&[u8; 32]>,
    ) -> Result<Self::Key, BackendError>;

    /// Encrypts `data` in place and returns the tag.
    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError>;

    /// Decrypts `data` in place. On any error `data` must hold no plaintext; a wrong tag is
    /// [`BackendError::Rejected`].
    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError>;

    /// The first two bytes of the mask of RFC 9147, section 4.2.3, under the mask key.
    fn mask(&mut self, key: &Self::Key, sample: &[u8; 16]) -> Result<[u8; 2], BackendError>;
}

#[allow(unreachable_pub, reason = "named only through `RecordCipher::Key`")]
/// A key and its mask key.
pub struct Keys<K, M>(K, Option<M>);

/// AES-128-GCM alone, from the `aes-gcm` crate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aes128Gcm;

impl RecordCipher for Aes128Gcm {
    type Key = Keys<aes_gcm::Aes128Gcm, Aes128>;

    fn supports(&self, aead: Aead) -> bool {
        aead == Aead::Aes128Gcm
    }

    fn load(
        &mut self,
        aead: Aead,
        key: &[u8; 32],
        mask_key: Option<&[u8; 32]>,
    ) -> Result<Self::Key, BackendError> {
        fn keyed<T: KeyInit<KeySize = aes_gcm::aead::consts::U16>>(key: &[u8; 32]) -> T {
            T::new((&key.as_chunks::<16>().0[0]).into())
        }
        let keys = self
            .supports(aead)
            .then(|| Keys(keyed(key), mask_key.map(keyed)));
        keys.ok_or(BackendError::Unsupported)
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let tag = key.0.encrypt_inout_detached(nonce.into(), aad, data.into());
        tag.map(Into::into).map_err(|_| BackendError::Rejected)
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        let opened = key
            .0
            .decrypt_inout_detached(nonce.into(), aad, data.into(), tag.into());
        opened.map_err(|_| BackendError::Rejected)
    }

    fn mask(&mut self, key: &Self::Key, sample: &[u8; 16]) -> Result<[u8; 2], BackendError> {
        let mut block = (*sample).into();
        key.1
            .as_ref()
            .ok_or(BackendError::Unsupported)?
            .encrypt_block(&mut block);
        Ok([block[0], block[1]])
    }
}

/// ChaCha20-Poly1305 alone, from the `hybrid-kem-small` crate.
#[cfg(feature = "small")]
#[derive(Clone, Copy, Debug, Default)]
pub struct ChaCha;

#[cfg(feature = "small")]
impl RecordCipher for ChaCha {
    type Key = Keys<Secret, Secret>;

    fn supports(&self, aead: Aead) -> bool {
        aead == Aead::ChaCha20Poly1305
    }

    fn load(
        &mut self,
        aead: Aead,
        key: &[u8; 32],
        mask_key: Option<&[u8; 32]>,
    ) -> Result<Self::Key, BackendError> {
        let keys = self
            .supports(aead)
            .then(|| Keys(key.into(), mask_key.map(Secret::from)));
        keys.ok_or(BackendError::Unsupported)
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        let tag = hybrid_kem_small::ChaCha20Poly1305::seal(&key.0, nonce, aad, data);
        tag.map_err(|_| BackendError::Rejected)
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        let opened = hybrid_kem_small::ChaCha20Poly1305::open(&key.0, nonce, aad, data, tag);
        opened.map_err(|_| BackendError::Rejected)
    }

    fn mask(&mut self, key: &Self::Key, sample: &[u8; 16]) -> Result<[u8; 2], BackendError> {
        let key = key.1.as_ref().ok_or(BackendError::Unsupported)?;
        let [first, second, ..] = hybrid_kem_small::chacha20_mask(key, sample);
        Ok([first, second])
    }
}

/// Both ciphers.
#[cfg(feature = "small")]
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyCipher;

#[cfg(feature = "small")]
mod any {
    use super::{Aead, Aes128Gcm, AnyCipher, BackendError, ChaCha, RecordCipher};

    #[allow(unreachable_pub, reason = "named only through `RecordCipher::Key`")]
    #[allow(
        clippy::large_enum_variant,
        reason = "there is no allocator to box with"
    )]
    pub enum AnyKey {
        ChaCha(<ChaCha as RecordCipher>::Key),
        Aes(<Aes128Gcm as RecordCipher>::Key),
    }

    impl RecordCipher for AnyCipher {
        type Key = AnyKey;

        fn supports(&self, _: Aead) -> bool {
            true
        }

        fn load(
            &mut self,
            aead: Aead,
            key: &[u8; 32],
            mask_key: Option<&[u8; 32]>,
        ) -> Result<AnyKey, BackendError> {
            match aead {
                Aead::ChaCha20Poly1305 => ChaCha.load(aead, key, mask_key).map(AnyKey::ChaCha),
                Aead::Aes128Gcm => Aes128Gcm.load(aead, key, mask_key).map(AnyKey::Aes),
            }
        }

        fn seal(
            &mut self,
            key: &AnyKey,
            nonce: &[u8; 12],
            aad: &[u8],
            data: &mut [u8],
        ) -> Result<[u8; 16], BackendError> {
            match key {
                AnyKey::ChaCha(key) => ChaCha.seal(key, nonce, aad, data),
                AnyKey::Aes(key) => Aes128Gcm.seal(key, nonce, aad, data),
            }
        }

        fn open(
            &mut self,
            key: &AnyKey,
            nonce: &[u8; 12],
            aad: &[u8],
            data: &mut [u8],
            tag: &[u8; 16],
        ) -> Result<(), BackendError> {
            match key {
                AnyKey::ChaCha(key) => ChaCha.open(key, nonce, aad, data, tag),
                AnyKey::Aes(key) => Aes128Gcm.open(key, nonce, aad, data, tag),
            }
        }

        fn mask(&mut self, key: &AnyKey, sample: &[u8; 16]) -> Result<[u8; 2], BackendError> {
            match key {
                AnyKey::ChaCha(key) => ChaCha.mask(key, sample),
                AnyKey::Aes(key) => Aes128Gcm.mask(key, sample),
            }
        }
    }
}
