//! SHA-256 and HMAC on `hybrid-kem-small`'s compression function.
//!
//! The padding and HMAC are written out here, because in a build for size the generic ones of the
//! `digest` and `hmac` crates take two kilobytes, and a tenth of a cold start's instructions.

use hybrid_kem_small::sha256_compress;
use zeroize::optimization_barrier;

use crate::{BackendError, HashBackend};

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

/// SHA-256 and HMAC in a tenth of the flash of [`Sha2`](crate::Sha2), and with no path to a panic.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sha256;

#[allow(unreachable_pub, reason = "named only through `HashBackend::State`")]
#[derive(Clone)]
pub struct State {
    words: [u32; 8],
    /// The bytes since the last whole block, and then zeros.
    block: [u8; BLOCK_LEN],
    len: u64,
}

impl State {
    /// The state that the first `blocks` blocks led to.
    const fn after(blocks: u64, words: &[u32; 8]) -> Self {
        Self {
            words: *words,
            block: [0; BLOCK_LEN],
            len: blocks * BLOCK_LEN as u64,
        }
    }

    fn pending(&self) -> usize {
        self.len as usize % BLOCK_LEN
    }

    fn compress(&mut self) {
        sha256_compress(&mut self.words, &self.block);
        self.block = [0; BLOCK_LEN];
    }

    fn update(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            let at = self.pending();
            let room = &mut self.block[at..];
            let piece;
            (piece, data) = data.split_at(data.len().min(room.len()));
            room[..piece.len()].copy_from_slice(piece);
            self.len += piece.len() as u64;
            if self.pending() == 0 {
                self.compress();
            }
        }
    }

    /// Appends `parts` and the padding, after which the state is of no further use.
    fn finish(&mut self, parts: &[&[u8]], out: &mut [u8; 32]) {
        parts.iter().for_each(|part| self.update(part));
        // Section 5.1.1: a one, zeros, and the length in bits in the last eight bytes of a block.
        self.block[self.pending()] = 0x80;
        if self.pending() >= BLOCK_LEN - 8 {
            self.compress();
        }
        self.block.as_chunks_mut().0[7] = (self.len << 3).to_be_bytes();
        self.compress();
        for i in 0..8 {
            out.as_chunks_mut().0[i] = self.words[i].to_be_bytes();
        }
    }

    /// RFC 2104, section 2: a short key is padded with zeros to one block, and XORed with `pad`.
    fn absorb_key(&mut self, key: &[u8; 32], pad: u8) -> [u32; 8] {
        (self.words, self.block) = (INITIAL, [pad; BLOCK_LEN]);
        for (i, byte) in key.iter().enumerate() {
            self.block[i] ^= byte;
        }
        self.compress();
        self.words
    }
}

impl Drop for State {
    fn drop(&mut self) {
        (self.words, self.block) = ([0; 8], [0; BLOCK_LEN]);
        optimization_barrier(self);
    }
}

/// An HMAC key with both padded blocks already hashed, which halves the cost of a short tag and so
/// of a forged datagram.
#[allow(unreachable_pub, reason = "named only through `HashBackend::MacKey`")]
#[derive(Clone)]
pub struct MacKey {
    inner: [u32; 8],
    outer: [u32; 8],
}

impl From<&[u8; 32]> for MacKey {
    fn from(key: &[u8; 32]) -> Self {
        let mut state = State::after(0, &INITIAL);
        Self {
            inner: state.absorb_key(key, 0x36),
            outer: state.absorb_key(key, 0x5c),
        }
    }
}

impl MacKey {
    pub(crate) fn mac(&self, parts: &[&[u8]], out: &mut [u8; 32]) {
        // The inner hash passes through `out`, so that no other copy of it is left to wipe.
        let mut state = State::after(1, &self.inner);
        state.finish(parts, out);
        (state.words, state.len) = (self.outer, BLOCK_LEN as u64);
        state.update(out);
        state.finish(&[], out);
    }
}

impl Drop for MacKey {
    fn drop(&mut self) {
        (self.inner, self.outer) = ([0; 8], [0; 8]);
        optimization_barrier(self);
    }
}

impl Sha256 {
    pub(crate) fn start() -> State {
        State::after(0, &INITIAL)
    }

    pub(crate) fn hash_parts(parts: &[&[u8]], out: &mut [u8; 32]) {
        State::after(0, &INITIAL).finish(parts, out);
    }
}

impl HashBackend for Sha256 {
    type State = State;
    type MacKey = MacKey;

    fn begin(&mut self) -> Result<State, BackendError> {
        Ok(Self::start())
    }

    fn update(&mut self, state: &mut State, data: &[u8]) -> Result<(), BackendError> {
        state.update(data);
        Ok(())
    }

    fn digest(&mut self, state: &State, out: &mut [u8; 32]) -> Result<(), BackendError> {
        state.clone().finish(&[], out);
        Ok(())
    }

    #[inline]
    fn mac(
        &mut self,
        key: &MacKey,
        parts: &[&[u8]],
        out: &mut [u8; 32],
    ) -> Result<(), BackendError> {
        key.mac(parts, out);
        Ok(())
    }

    #[inline]
    fn hash(&mut self, parts: &[&[u8]], out: &mut [u8; 32]) -> Result<(), BackendError> {
        Self::hash_parts(parts, out);
        Ok(())
    }
}
