//! `H`, `MAC` and `TAG`: SHA-256, HMAC-SHA-256 and its first 16 bytes.
//!
//! The compression function is the `sha2` crate's, or on bare metal with the `small` feature that
//! crate's, which gives the same results in a tenth of the flash. The padding and HMAC are written
//! out here: in a build for size the generic ones take two kilobytes, and a tenth of a cold start's
//! instructions.

#[cfg(all(feature = "small", target_os = "none"))]
use hybrid_kem_small::sha256_compress;
use subtle::ConstantTimeEq;
use zeroize::optimization_barrier;

use crate::secret::Secret;
use crate::{TAG_LEN, bytes};

const BLOCK_LEN: usize = 64;
/// FIPS 180-4, section 5.3.3.
const INITIAL: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];

#[cfg(not(all(feature = "small", target_os = "none")))]
fn sha256_compress(state: &mut [u32; 8], block: &[u8; 64]) {
    sha2::block_api::compress256(state, core::slice::from_ref(block));
}

#[inline(never)]
pub(crate) fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut digest = [0; 32];
    let mut hasher = Hasher::ZERO;
    hasher.digest(&INITIAL, 0, parts, &mut digest);
    digest
}

/// All that hashing writes to, so that it is wiped at once.
struct Hasher {
    state: [u32; 8],
    block: [u8; BLOCK_LEN],
}

impl Hasher {
    const ZERO: Self = Self {
        state: [0; 8],
        block: [0; BLOCK_LEN],
    };

    /// Compresses the block, and leaves it zero.
    fn compress(&mut self) {
        sha256_compress(&mut self.state, &self.block);
        self.block = [0; BLOCK_LEN];
    }

    /// Hashes `parts` to the end, from the state that the first `len` bytes, whole blocks, led to.
    #[inline(never)]
    fn digest(&mut self, start: &[u32; 8], mut len: usize, parts: &[&[u8]], out: &mut [u8; 32]) {
        self.state = *start;
        for mut part in parts.iter().copied() {
            while let Some(piece @ [_, ..]) =
                part.split_off(..part.len().min(BLOCK_LEN - len % BLOCK_LEN))
            {
                len += bytes::put(&mut self.block, len % BLOCK_LEN, piece);
                if len.is_multiple_of(BLOCK_LEN) {
                    self.compress();
                }
            }
        }
        // Section 5.1.1: a one, zeros, and the length in bits in the last eight bytes of a block.
        self.block[len % BLOCK_LEN] = 0x80;
        if len % BLOCK_LEN >= BLOCK_LEN - 8 {
            self.compress();
        }
        self.block.as_chunks_mut().0[7] = (8 * len as u64).to_be_bytes();
        self.compress();
        for i in 0..8 {
            out.as_chunks_mut().0[i] = self.state[i].to_be_bytes();
        }
    }

    /// RFC 2104, section 2: a short key is padded with zeros to one block, and XORed with `pad`.
    fn absorb_key(&mut self, key: &[u8; 32], pad: u8) -> [u32; 8] {
        (self.state, self.block) = (INITIAL, [pad; BLOCK_LEN]);
        for (i, byte) in key.iter().enumerate() {
            self.block[i] ^= byte;
        }
        self.compress();
        self.state
    }
}

impl Drop for Hasher {
    fn drop(&mut self) {
        (self.state, self.block) = ([0; 8], [0; BLOCK_LEN]);
        optimization_barrier(self);
    }
}

/// An HMAC key with both padded blocks already hashed, which halves the cost of a short tag and so
/// of a forged datagram.
#[derive(Clone)]
pub(crate) struct MacKey {
    inner: [u32; 8],
    outer: [u32; 8],
}

impl MacKey {
    #[inline(never)]
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        let mut hasher = Hasher::ZERO;
        Self {
            inner: hasher.absorb_key(key, 0x36),
            outer: hasher.absorb_key(key, 0x5c),
        }
    }

    #[inline(never)]
    pub(crate) fn mac(&self, parts: &[&[u8]]) -> Secret {
        let (mut hasher, mut inner, mut mac) = (Hasher::ZERO, Secret::ZERO, Secret::ZERO);
        hasher.digest(&self.inner, BLOCK_LEN, parts, &mut inner);
        hasher.digest(&self.outer, BLOCK_LEN, &[&*inner], &mut mac);
        mac
    }

    pub(crate) fn derive(&self, parts: &[&[u8]]) -> Self {
        Self::new(&self.mac(parts))
    }

    pub(crate) fn tag(&self, parts: &[&[u8]]) -> [u8; TAG_LEN] {
        self.mac(parts).as_chunks().0[0]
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

impl Drop for MacKey {
    fn drop(&mut self) {
        (self.inner, self.outer) = ([0; 8], [0; 8]);
        optimization_barrier(self);
    }
}

#[cfg(test)]
mod tests {
    use hmac::{Hmac, KeyInit, Mac};
    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn agrees_with_the_crates_at_every_length_however_it_is_cut() {
        let mut rng = ChaCha8Rng::seed_from_u64(4);
        let (mut key, mut bytes) = ([0; 32], [0; 300]);
        for len in (0..=bytes.len()).flat_map(|len| [len; 8]) {
            rng.fill_bytes(&mut key);
            rng.fill_bytes(&mut bytes);
            let message = &bytes[..len];
            let (first, rest) = message.split_at(rng.next_u32() as usize % (len + 1));
            let (second, third) = rest.split_at(rng.next_u32() as usize % (rest.len() + 1));
            let parts = [first, second, third];
            assert_eq!(hash(&parts), *Sha256::digest(message));
            let theirs = Hmac::<Sha256>::new_from_slice(&key).unwrap();
            let theirs = theirs.chain_update(message).finalize().into_bytes();
            assert_eq!(*MacKey::new(&key).mac(&parts), *theirs);
        }
    }
}
