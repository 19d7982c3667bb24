//! Noise's symmetric state (revision 34, section 5.2), on SHA-256.

use crate::mac::{MacKey, hash};
use crate::provider::{BackendError, CipherBackend};
use crate::secret::Secret;
use crate::{Cipher, Failure, Kem, Pattern, Suite, TAG_LEN, bytes};

pub(super) struct Symmetric {
    cipher: Cipher,
    h: [u8; 32],
    ck: Secret,
    /// The cipher state, which has a key once `n` is there.
    k: Secret,
    n: Option<u32>,
}

/// What a handshake leaves behind.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) send: [u8; 32],
    pub(crate) receive: [u8; 32],
    /// The psk of the next rekey.
    pub(crate) chain: [u8; 32],
    pub(crate) h: [u8; 32],
}

impl Drop for Keys {
    fn drop(&mut self) {
        (self.send, self.receive, self.chain, self.h) = ([0; 32], [0; 32], [0; 32], [0; 32]);
        zeroize::optimization_barrier(self);
    }
}

impl Symmetric {
    #[inline(always)]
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
        // A name is padded to 32 bytes, and hashed only if it is longer.
        let (name, mut h) = ([pattern, kem, rest], [0; 32]);
        if bytes::write(&mut h, &name) < pattern.len() + kem.len() + rest.len() {
            h = hash(&name);
        }
        Self {
            cipher: suite.cipher(),
            h,
            ck: Secret(h),
            k: Secret::ZERO,
            n: None,
        }
    }

    pub(super) fn mix_hash(&mut self, data: &[u8]) {
        self.h = hash(&[&self.h, data]);
    }

    /// `HKDF(ck, input)` (section 4.3), into as many outputs as are given.
    #[inline(never)]
    fn hkdf(ck: &[u8; 32], input: &[u8], outputs: &mut [&mut [u8; 32]]) {
        let key = MacKey::new(ck).derive(&[input]);
        let (mut last, mut number): (&[u8], u8) = (&[], 0);
        for output in outputs {
            number += 1;
            **output = *key.mac(&[last, &[number]]);
            last = *output;
        }
    }

    #[inline(never)]
    pub(super) fn mix_key(&mut self, input: &[u8]) {
        Self::hkdf(&self.ck.clone(), input, &mut [&mut self.ck, &mut self.k]);
        self.n = Some(0);
    }

    #[inline(never)]
    pub(super) fn mix_key_and_hash(&mut self, input: &[u8]) {
        let mut temp = Secret::ZERO;
        Self::hkdf(
            &self.ck.clone(),
            input,
            &mut [&mut self.ck, &mut temp, &mut self.k],
        );
        self.mix_hash(&*temp);
        self.n = Some(0);
    }

    /// What `EncryptAndHash` adds to a field's length.
    pub(super) fn overhead(&self) -> usize {
        if self.n.is_some() { TAG_LEN } else { 0 }
    }

    /// `EncryptAndHash` in place; `field` ends in room for the tag.
    #[inline(never)]
    pub(super) fn encrypt(
        &mut self,
        backend: &mut impl CipherBackend,
        field: &mut [u8],
    ) -> Result<(), Failure> {
        if let (Some(n), Some((data, tag))) = (self.n, field.split_last_chunk_mut()) {
            let key = backend
                .load(self.cipher, &self.k)
                .map_err(Failure::Backend)?;
            let nonce = self.cipher.nonce(n);
            *tag = backend
                .seal(&key, &nonce, &self.h, data)
                .map_err(Failure::Backend)?;
            self.n = Some(n + 1);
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
        let Some(n) = self.n else { return Ok(()) };
        let (data, tag) = field.split_last_chunk_mut().ok_or(Failure::NotAuthentic)?;
        let key = backend
            .load(self.cipher, &self.k)
            .map_err(Failure::Backend)?;
        let nonce = self.cipher.nonce(n);
        self.n = Some(n + 1);
        backend
            .open(&key, &nonce, &aad, data, tag)
            .map_err(|error| match error {
                BackendError::Rejected => Failure::NotAuthentic,
                _ => Failure::Backend(error),
            })
    }

    /// `Split`, with a third output that chains the next rekey to this handshake.
    pub(super) fn split(&self, opener: bool) -> Keys {
        let mut keys = Keys {
            send: [0; 32],
            receive: [0; 32],
            chain: [0; 32],
            h: self.h,
        };
        let Keys {
            send,
            receive,
            chain,
            ..
        } = &mut keys;
        let (first, second) = if opener {
            (send, receive)
        } else {
            (receive, send)
        };
        Self::hkdf(&self.ck, &[], &mut [first, second, chain]);
        keys
    }
}
