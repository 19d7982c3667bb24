use core::cell::RefCell;
use core::fmt;

use hybrid_kem_crypto::{BackendError, Cipher, CipherBackend, OneCipher};

use super::{Gcm, Key};
use crate::{DmaMemory, Error, Registers, Wait};

/// The core as the cipher of a `hybrid-kem` link.
///
/// The driver stays in the caller's cell, so that the caller can [recover](Gcm::recover) it, share
/// it between links, and queue records: pass [`BackendKey::key`] of a `hybrid_kem::Offload` to
/// [`Gcm::submit_seal`] or [`Gcm::submit_open`].
///
/// # Panics
/// If the cell is borrowed during a call into the link, or while a key is dropped.
pub struct Backend<'a, R: Registers, M: DmaMemory, W>(&'a RefCell<Gcm<R, M, W>>);

impl<'a, R: Registers, M: DmaMemory, W> Backend<'a, R, M, W> {
    /// A back end for the `aesgcm` suites.
    pub const fn new(gcm: &'a RefCell<Gcm<R, M, W>>) -> Self {
        Self(gcm)
    }
}

/// A [`Key`] that is [unloaded](Gcm::unload_key) when dropped, once its queued records are through.
pub struct BackendKey<'a, R: Registers, M: DmaMemory, W: Wait> {
    gcm: &'a RefCell<Gcm<R, M, W>>,
    key: Key,
}

impl<R: Registers, M: DmaMemory, W: Wait> BackendKey<'_, R, M, W> {
    /// The driver's handle.
    pub fn key(&self) -> &Key {
        &self.key
    }
}

impl<R: Registers, M: DmaMemory, W: Wait> Drop for BackendKey<'_, R, M, W> {
    fn drop(&mut self) {
        // A fault stays in the driver, and recovering from it repeats the wipe.
        let _ = self.gcm.borrow_mut().unload_key(Key { ..self.key });
    }
}

impl<R: Registers, M: DmaMemory, W: Wait> OneCipher for Backend<'_, R, M, W> {
    const CIPHER: Cipher = Cipher::AesGcm;
}

impl<'a, R: Registers, M: DmaMemory, W: Wait> CipherBackend for Backend<'a, R, M, W> {
    type Key = BackendKey<'a, R, M, W>;

    fn supports(&self, cipher: Cipher) -> bool {
        cipher == Cipher::AesGcm
    }

    fn load(&mut self, cipher: Cipher, key: &[u8; 32]) -> Result<Self::Key, BackendError> {
        if !self.supports(cipher) {
            return Err(BackendError::Unsupported);
        }
        let key = self.0.borrow_mut().load_key(key)?;
        Ok(BackendKey { gcm: self.0, key })
    }

    fn seal(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
    ) -> Result<[u8; 16], BackendError> {
        Ok(key.gcm.borrow_mut().seal(&key.key, nonce, aad, data)?)
    }

    fn open(
        &mut self,
        key: &Self::Key,
        nonce: &[u8; 12],
        aad: &[u8],
        data: &mut [u8],
        tag: &[u8; 16],
    ) -> Result<(), BackendError> {
        Ok(key.gcm.borrow_mut().open(&key.key, nonce, aad, data, tag)?)
    }
}

/// Only bad input is `Rejected`, so that broken hardware is not taken for an attack.
impl From<Error> for BackendError {
    fn from(error: Error) -> Self {
        match error {
            Error::Tag | Error::InvalidKey | Error::Length => Self::Rejected,
            Error::NoKeySlot => Self::NoKeySlot,
            _ => Self::Fault,
        }
    }
}

impl<R: Registers, M: DmaMemory, W> fmt::Debug for Backend<'_, R, M, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Backend").field(&self.0).finish()
    }
}

impl<R: Registers, M: DmaMemory, W: Wait> fmt::Debug for BackendKey<'_, R, M, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackendKey")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}
