//! Noise's symmetric state (revision 34, section 5.2), on SHA-256.

use crate::mac::{MacKey, Secret, hash};
use crate::provider::{BackendError, CipherBackend};
use crate::{Cipher, Failure, Kem, Pattern, Suite, TAG_LEN, bytes};

pub(super) struct Symmetric {
    cipher: Cipher,
    h: [u8; 32],
    ck: Secret,
    k: Option<Secret>,
    n: u32,
}

/// What a handshake leaves behind.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) send: Secret,
    pub(crate) receive: Secret,
    /// The psk of the next rekey.
    pub(crate) chain: Secret,
    pub(crate) h: [u8; 32],
}

impl Symmetric {
    pub(super) fn new(suite: Suite) -> Self {
        let pattern: &[u8] = match suite.pattern() {
            Pattern::Psk => b"Noise_pqNNpsk2_",
            Pattern::Pinned => b"Noise_pqKK_",
            Pattern::Fleet => b"Noise_pqXX_",
        };
        let kem: &[u8] = match suite.kem() {
            Kem::MlKem512 => b"MLKEM512",
            Kem::MlKem768 => b"MLKEM768",
            Kem::MlKem1024 => b"MLKEM1024",
            Kem::XWing => b"Xwing",
        };
        let rest: &[u8] = match suite.cipher() {
            Cipher::ChaCha => b"_ChaChaPoly_SHA256",
            Cipher::AesGcm => b"_AESGCM_SHA256",
        };
        let mut h = [0; 32];
        if pattern.len() + kem.len() + rest.len() <= h.len() {
            bytes::write(&mut h, &[pattern, kem, rest]);
        } else {
            h = hash(&[pattern, kem, rest]);
        }
        Self {
            cipher: suite.cipher(),
            h,
            ck: h.into(),
            k: None,
            n: 0,
        }
    }

    pub(super) fn mix_hash(&mut self, data: &[u8]) {
        self.h = hash(&[&self.h, data]);
    }

    /// The first two outputs of `HKDF(ck, input)` (section 4.3), and the key for a third.
    fn hkdf(&self, input: &[u8]) -> (Secret, Secret, MacKey) {
        let key = MacKey::new(&self.ck).derive(&[input]);
        let first = key.mac(&[&[1]]);
        let second = key.mac(&[&*first, &[2]]);
        (first, second, key)
    }

    #[inline(never)]
    pub(super) fn mix_key(&mut self, input: &[u8]) {
        let (ck, k, _) = self.hkdf(input);
        (self.ck, self.k, self.n) = (ck, Some(k), 0);
    }

    #[inline(never)]
    pub(super) fn mix_key_and_hash(&mut self, input: &[u8]) {
        let (ck, temp, key) = self.hkdf(input);
        self.mix_hash(&*temp);
        (self.ck, self.k, self.n) = (ck, Some(key.mac(&[&*temp, &[3]])), 0);
    }

    /// What `EncryptAndHash` adds to a field's length.
    pub(super) fn overhead(&self) -> usize {
        if self.k.is_some() { TAG_LEN } else { 0 }
    }

    /// `EncryptAndHash` in place; `field` ends in room for the tag.
    #[inline(never)]
    pub(super) fn encrypt(
        &mut self,
        backend: &mut impl CipherBackend,
        field: &mut [u8],
    ) -> Result<(), Failure> {
        if let (Some(k), Some((data, tag))) = (&self.k, field.split_last_chunk_mut()) {
            let key = backend.load(self.cipher, k).map_err(Failure::Backend)?;
            let nonce = self.cipher.nonce(self.n);
            *tag = backend
                .seal(&key, &nonce, &self.h, data)
                .map_err(Failure::Backend)?;
            self.n += 1;
        }
        self.mix_hash(field);
        Ok(())
    }

    /// `DecryptAndHash` in place.
    #[inline(never)]
    pub(super) fn decrypt(
        &mut self,
        backend: &mut impl CipherBackend,
        field: &mut [u8],
    ) -> Result<(), Failure> {
        let aad = self.h;
        self.mix_hash(field);
        let Some(k) = &self.k else { return Ok(()) };
        let (data, tag) = field.split_last_chunk_mut().ok_or(Failure::NotAuthentic)?;
        let key = backend.load(self.cipher, k).map_err(Failure::Backend)?;
        let nonce = self.cipher.nonce(self.n);
        self.n += 1;
        backend
            .open(&key, &nonce, &aad, data, tag)
            .map_err(|error| match error {
                BackendError::Rejected => Failure::NotAuthentic,
                _ => Failure::Backend(error),
            })
    }

    /// `Split`, with a third output that chains the next rekey to this handshake.
    pub(super) fn split(&self, opener: bool) -> Keys {
        let (k1, k2, key) = self.hkdf(&[]);
        let chain = key.mac(&[&*k2, &[3]]);
        let (send, receive) = if opener { (k1, k2) } else { (k2, k1) };
        Keys {
            send,
            receive,
            chain,
            h: self.h,
        }
    }
}
