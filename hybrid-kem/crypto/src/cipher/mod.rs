//! Authenticated encryption.

#[cfg(feature = "ring")]
pub(crate) mod ring;
pub(crate) mod software;
mod stack;

use crate::{BackendError, Cipher};

/// One or both ciphers.
///
/// A `hybrid-kem` session keeps two keys loaded. Handshakes, and records of the epochs before and after the
/// current one, load a third for the length of one call; a change of epoch holds four for a moment.
pub trait CipherBackend {
    /// A key schedule, or a handle to one. Dropping it must wipe the key.
    type Key;

    /// Whether the other methods accept `cipher`.
    fn supports(&self, cipher: Cipher) -> bool;

    /// Prepares a key for use.
    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError>;

    /// Encrypts `data` in place and returns the tag. On any error `data` must hold no plaintext.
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

    /// Runs code that derives, loads or moves keys, which leaves copies of them on the stack. A back
    /// end that can spare the stack wipes those afterwards.
    #[inline]
    fn handling_keys<T>(operation: impl FnOnce() -> T) -> T
    where
        Self: Sized,
    {
        operation()
    }
}
/// A back end that supports exactly one cipher.
pub trait OneCipher: CipherBackend {
    /// That cipher.
    const CIPHER: Cipher;
}

/// The error of a `seal` that was refused, whose plaintext is now gone from the buffer to be sent.
pub(crate) fn refuse(data: &mut [u8]) -> BackendError {
    data.fill(0);
    BackendError::Rejected
}
