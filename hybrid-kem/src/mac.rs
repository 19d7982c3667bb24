//! `H`, `MAC` and `TAG`: SHA-256, HMAC-SHA-256 and its first 16 bytes.

use hmac::block_api::HmacCore;
use hmac::digest::KeyInit;
use hmac::digest::block_api::{Buffer, FixedOutputCore, UpdateCore};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::TAG_LEN;

/// 32 bytes that are wiped when dropped.
pub(crate) type Secret = Zeroizing<[u8; 32]>;

#[inline(never)]
pub(crate) fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().into()
}

/// An HMAC key with both padded blocks already hashed, which halves the cost of a short tag and so
/// of a forged datagram. The hash states wipe themselves.
#[derive(Clone)]
pub(crate) struct MacKey(HmacCore<Sha256>);

impl MacKey {
    #[inline(never)]
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        // RFC 2104, section 2: a short key is padded with zeros to one block.
        let mut block = Zeroizing::new([0; 64]);
        block[..32].copy_from_slice(key);
        Self(HmacCore::new((&*block).into()))
    }

    #[inline(never)]
    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Secret {
        let mut core = self.0.clone();
        let mut buffer = Buffer::<HmacCore<Sha256>>::default();
        for part in parts {
            buffer.digest_blocks(part, |blocks| core.update_blocks(blocks));
        }
        let mut mac = Secret::default();
        core.finalize_fixed_core(&mut buffer, (&mut *mac).into());
        mac
    }

    pub(crate) fn derive(&self, parts: &[&[u8]]) -> Self {
        Self::new(&self.mac(parts))
    }

    pub(crate) fn tag(&self, parts: &[&[u8]]) -> [u8; TAG_LEN] {
        let mac = self.mac(parts);
        core::array::from_fn(|i| mac[i])
    }

    /// Whether `packet` ends in the tag of its earlier bytes followed by `more`.
    pub(crate) fn verifies(&self, packet: &[u8], more: &[u8]) -> bool {
        let Some((signed, tag)) = packet.split_last_chunk::<TAG_LEN>() else {
            return false;
        };
        let expected = u128::from_ne_bytes(self.tag(&[signed, more]));
        expected.ct_eq(&u128::from_ne_bytes(*tag)).into()
    }

    /// Fills the end of `packet` with the tag of its earlier bytes followed by `more`.
    pub(crate) fn sign(&self, packet: &mut [u8], more: &[u8]) {
        if let Some((signed, tag)) = packet.split_last_chunk_mut() {
            *tag = self.tag(&[signed, more]);
        }
    }
}
