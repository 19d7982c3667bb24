//! Noise's symmetric state (revision 34, section 5.2), on SHA-256.

use crate::provider::{BackendError, CipherBackend, HashBackend, Provider};
use crate::secret::Secret;
use crate::suite::nonce;
use crate::{Cipher, Failure, Kem, Pattern, Suite, TAG_LEN, bytes};

pub(super) struct Symmetric {
    cipher: Cipher,
    h: [u8; 32],
    ck: Secret,
    /// The cipher state, which has a key once `n` is there.
    k: Secret,
    n: Option<u8>,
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
    pub(super) const fn new(cipher: Cipher) -> Self {
        Self {
            cipher,
            h: [0; 32],
            ck: Secret::ZERO,
            k: Secret::ZERO,
            n: None,
        }
    }

    /// `InitializeSymmetric`, with the suite's protocol name.
    pub(super) fn initialize(
        &mut self,
        hash: &mut impl HashBackend,
        suite: Suite,
    ) -> Result<(), BackendError> {
        let pattern: &[u8] = match suite.pattern() {
            Pattern::Psk => b"Noise_pqNNpsk2_",
            Pattern::Pinned => b"Noise_pqKK_",
            Pattern::Fleet => b"Noise_pqXX_",
        };
        let kem: &[u8] = match suite.kem() {
            Kem::MlKem512 => b"MLKEM512",
            Kem::MlKem768 => b"MLKEM768",
            Kem::MlKem1024 => b"MLKEM1024",
            _ => b"Xwing",
        };
        let rest: &[u8] = match suite.cipher() {
            Cipher::ChaCha => b"_ChaChaPoly_SHA256",
            _ => b"_AESGCM_SHA256",
        };
        // A name is padded to 32 bytes, and hashed only if it is longer.
        let name = [pattern, kem, rest];
        if bytes::write(&mut self.h, &name) < pattern.len() + kem.len() + rest.len() {
            hash.hash(&name, &mut self.h)?;
        }
        *self.ck = self.h;
        Ok(())
    }

    pub(super) fn mix_hash(
        &mut self,
        hash: &mut impl HashBackend,
        data: &[u8],
    ) -> Result<(), BackendError> {
        let before = self.h;
        hash.hash(&[&before, data], &mut self.h)
    }

    pub(super) fn mix_key(
        &mut self,
        hash: &mut impl HashBackend,
        input: &[u8],
    ) -> Result<(), BackendError> {
        self.n = Some(0);
        hkdf(
            hash,
            &self.ck.clone(),
            input,
            &mut [&mut self.ck, &mut self.k],
        )
    }

    pub(super) fn mix_key_and_hash(
        &mut self,
        hash: &mut impl HashBackend,
        input: &[u8],
    ) -> Result<(), BackendError> {
        let mut temp = Secret::ZERO;
        self.n = Some(0);
        hkdf(
            hash,
            &self.ck.clone(),
            input,
            &mut [&mut self.ck, &mut temp, &mut self.k],
        )?;
        self.mix_hash(hash, &*temp)
    }

    /// What `EncryptAndHash` adds to a field's length.
    pub(super) fn overhead(&self) -> usize {
        if self.n.is_some() { TAG_LEN } else { 0 }
    }

    /// `EncryptAndHash` in place; `field` ends in room for the tag.
    pub(super) fn encrypt(
        &mut self,
        provider: &mut impl Provider,
        field: &mut [u8],
    ) -> Result<(), BackendError> {
        if let (Some(n), Some((data, tag))) = (self.n, field.split_last_chunk_mut()) {
            let backend = provider.cipher();
            let key = backend.load(self.cipher, &self.k)?;
            *tag = backend.seal(&key, &nonce(self.cipher, n.into()), &self.h, data)?;
            self.n = Some(n + 1);
        }
        self.mix_hash(provider.hash(), field)
    }

    /// `DecryptAndHash` in place.
    pub(super) fn decrypt(
        &mut self,
        provider: &mut impl Provider,
        field: &mut [u8],
    ) -> Result<(), Failure> {
        let aad = self.h;
        self.mix_hash(provider.hash(), field)?;
        let Some(n) = self.n else { return Ok(()) };
        let (data, tag) = field.split_last_chunk_mut().ok_or(Failure::NotAuthentic)?;
        let backend = provider.cipher();
        let key = backend.load(self.cipher, &self.k)?;
        self.n = Some(n + 1);
        backend
            .open(&key, &nonce(self.cipher, n.into()), &aad, data, tag)
            .map_err(|error| match error {
                BackendError::Rejected => Failure::NotAuthentic,
                _ => Failure::Backend(error),
            })
    }

    /// `Split`, with a third output that chains the next rekey to this handshake.
    pub(super) fn split(
        &self,
        hash: &mut impl HashBackend,
        opener: bool,
    ) -> Result<Keys, BackendError> {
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
        hkdf(hash, &self.ck, &[], &mut [first, second, chain])?;
        Ok(keys)
    }
}

/// `HKDF(ck, input)` (section 4.3), into as many outputs as are given.
fn hkdf<H: HashBackend>(
    hash: &mut H,
    ck: &[u8; 32],
    input: &[u8],
    outputs: &mut [&mut [u8; 32]],
) -> Result<(), BackendError> {
    let mut temp_key = Secret::ZERO;
    hash.mac(&ck.into(), &[input], &mut temp_key)?;
    let key = H::MacKey::from(&temp_key);
    let (mut last, mut number): (&[u8], u8) = (&[], 0);
    for output in outputs {
        number += 1;
        hash.mac(&key, &[last, &[number]], output)?;
        last = *output;
    }
    Ok(())
}
