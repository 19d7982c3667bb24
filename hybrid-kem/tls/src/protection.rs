//! Record payload protection (RFC 8446, sections 5.2 to 5.5), which both record layers share.

use crate::provider::{Aead, BackendError, RecordCipher};
use crate::schedule::{TrafficSecret, expand_label};
use crate::wire::{MAX_INNER_PLAINTEXT, Protocol, copy};
use crate::{Error, Misbehaviour};

pub(crate) const TAG_LEN: usize = 16;
/// What protection adds to a record's content: its type, and the tag. Nothing is padded.
pub(crate) const EXPANSION: usize = 1 + TAG_LEN;

/// A key seals no more records than this. Section 5.5 allows AES-GCM 2^24.5.
pub(crate) const RECORD_LIMIT: u32 = 1 << 24;
/// A KeyUpdate starts by itself after this many.
pub(crate) const UPDATE_AFTER: u32 = RECORD_LIMIT / 2;

/// The keys of one direction (section 7.3).
pub(crate) struct TrafficKeys<C: RecordCipher> {
    secret: TrafficSecret,
    key: C::Key,
    iv: [u8; 12],
}

/// The content of a record that was authentic.
pub(crate) struct Opened<'r> {
    pub(crate) kind: u8,
    pub(crate) content: &'r [u8],
    /// With the type and the padding.
    pub(crate) inner_len: usize,
}

impl<C: RecordCipher> TrafficKeys<C> {
    #[inline(never)]
    pub(crate) fn new(
        cipher: &mut C,
        protocol: Protocol,
        aead: Aead,
        secret: TrafficSecret,
    ) -> Result<Self, Error> {
        let expand = |label: &[u8], len| expand_label(protocol, &secret.0, label, &[], len);
        let len = aead.key_len() as u8;
        // RFC 9147, section 4.2.3.
        let mask_key = (protocol == Protocol::Dtls).then(|| expand(b"sn", len));
        let key = cipher.load(aead, &expand(b"key", len), mask_key.as_deref())?;
        let mut iv = [0; 12];
        copy(&mut iv, &*expand(b"iv", 12));
        Ok(Self { secret, key, iv })
    }

    pub(crate) fn secret(&self) -> &TrafficSecret {
        &self.secret
    }

    /// Encrypts `payload`, which is the content followed by [`EXPANSION`] spare bytes.
    pub(crate) fn seal(
        &self,
        cipher: &mut C,
        sequence: u32,
        header: &[u8],
        kind: u8,
        payload: &mut [u8],
    ) -> Result<(), Error> {
        if sequence >= RECORD_LIMIT {
            return Err(Error::Exhausted);
        }
        let Some((inner @ [.., _], tag)) = payload.split_last_chunk_mut() else {
            return Err(Error::RecordBuffer);
        };
        if let Some(last) = inner.last_mut() {
            *last = kind;
        }
        let sealed = cipher.seal(&self.key, &self.nonce(sequence.into()), header, inner);
        // The buffer is meant for the network, so no plaintext stays in it.
        *tag = sealed.inspect_err(|_| inner.fill(0))?;
        Ok(())
    }

    /// Decrypts `payload` in place. `None` says that it is not authentic.
    pub(crate) fn open<'r>(
        &self,
        cipher: &mut C,
        sequence: u64,
        header: &[u8],
        payload: &'r mut [u8],
    ) -> Result<Option<Opened<'r>>, Error> {
        let Some((inner, tag)) = payload.split_last_chunk_mut() else {
            return Ok(None);
        };
        match cipher.open(&self.key, &self.nonce(sequence), header, inner, tag) {
            Err(BackendError::Rejected) => return Ok(None),
            outcome => outcome?,
        }
        if inner.len() > MAX_INNER_PLAINTEXT {
            return Err(Misbehaviour::RecordOverflow.into());
        }
        // Section 5.4: the type is the last byte that is not zero.
        let mut padded = &*inner;
        while let [content @ .., kind] = padded {
            if *kind != 0 {
                let (kind, inner_len) = (*kind, inner.len());
                return Ok(Some(Opened {
                    kind,
                    content,
                    inner_len,
                }));
            }
            padded = content;
        }
        Err(Misbehaviour::UnexpectedMessage.into())
    }

    /// What hides a DTLS record's sequence number, given the start of its payload.
    pub(crate) fn mask(&self, cipher: &mut C, sample: &[u8; 16]) -> Result<[u8; 2], Error> {
        Ok(cipher.mask(&self.key, sample)?)
    }

    /// Section 5.3.
    fn nonce(&self, sequence: u64) -> [u8; 12] {
        let mut nonce = self.iv;
        for (byte, count) in nonce.iter_mut().rev().zip(sequence.to_le_bytes()) {
            *byte ^= count;
        }
        nonce
    }
}

impl<C: RecordCipher> Drop for TrafficKeys<C> {
    fn drop(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.iv);
    }
}
