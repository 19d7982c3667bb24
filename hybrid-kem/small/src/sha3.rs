//! The sponge of FIPS 202, over the back end's permutation.

use crate::backend::Keccak;
use crate::secret::wiping_frames;

/// SHA3-256 of the concatenation of `parts`. The hash state is wiped.
pub fn sha3_256(parts: &[&[u8]], digest: &mut [u8; 32]) {
    hash_once(SHA3_256, parts, digest);
}

/// Fills `output` with SHAKE256 of the concatenation of `parts`. The hash state is wiped.
pub fn shake256(parts: &[&[u8]], output: &mut [u8]) {
    hash_once(SHAKE256, parts, output);
}

#[inline(never)]
fn hash_once(function: Function, parts: &[&[u8]], output: &mut [u8]) {
    let mut sponge = Sponge::new();
    wiping_frames(|| sponge.hash(function, parts).squeeze(output));
    sponge = Sponge::new();
    zeroize::optimization_barrier(&sponge);
}

#[derive(Clone, Copy)]
pub(crate) struct Function {
    /// In bytes; always whole lanes.
    rate: u8,
    /// The domain bits and the first bit of the padding (B.2).
    suffix: u8,
}

pub(crate) const SHA3_256: Function = Function::new(136, 0x06);
pub(crate) const SHA3_512: Function = Function::new(72, 0x06);
pub(crate) const SHAKE128: Function = Function::new(168, 0x1f);
pub(crate) const SHAKE256: Function = Function::new(136, 0x1f);

impl Function {
    const fn new(rate: u8, suffix: u8) -> Self {
        Self { rate, suffix }
    }
}

/// One state that serves hash after hash: `start`, `absorb`, `finish`, `squeeze`.
///
/// There is no block buffer. Bytes go straight into and out of the lanes, fastest in multiples of 8.
pub(crate) struct Sponge {
    state: Keccak,
    function: Function,
    /// Bytes of the block that are used. A full block is permuted only once more is needed.
    used: u8,
}

impl Sponge {
    /// All zeros, and unusable until [`start`](Self::start).
    pub(crate) const fn new() -> Self {
        Self {
            state: Keccak::ZERO,
            function: Function::new(0, 0),
            used: 0,
        }
    }

    /// Hashes the concatenation of `parts`, ready for squeezing.
    #[inline(never)]
    pub(crate) fn hash(&mut self, function: Function, parts: &[&[u8]]) -> &mut Self {
        self.start(function);
        for part in parts {
            self.absorb(part);
        }
        self.finish()
    }

    pub(crate) fn start(&mut self, function: Function) {
        self.state = Keccak::ZERO;
        self.function = function;
        self.used = 0;
    }

    #[inline(never)]
    pub(crate) fn absorb(&mut self, mut input: &[u8]) {
        while !input.is_empty() {
            let (lane, offset, len) = self.advance(input.len());
            let Some((piece, rest)) = input.split_at_checked(len) else {
                return;
            };
            if len >= 8 {
                self.state.xor_lanes(lane, piece.as_chunks().0);
            } else {
                let mut padded = [0; 8];
                for (i, &byte) in piece.iter().enumerate() {
                    padded[(offset + i) % 8] = byte;
                }
                self.state.xor_lanes(lane, &[padded]);
            }
            input = rest;
        }
    }

    pub(crate) fn finish(&mut self) -> &mut Self {
        let Function { rate, suffix } = self.function;
        self.absorb(&[suffix]);
        let last_lane = usize::from(rate / 8) - 1;
        self.state
            .xor_lanes(last_lane, &[[0, 0, 0, 0, 0, 0, 0, 0x80]]);
        self.used = rate;
        self
    }

    #[inline(never)]
    pub(crate) fn squeeze(&mut self, mut output: &mut [u8]) {
        while !output.is_empty() {
            let (lane, offset, len) = self.advance(output.len());
            let Some((piece, rest)) = output.split_at_mut_checked(len) else {
                return;
            };
            if len >= 8 {
                self.state.read_lanes(lane, piece.as_chunks_mut().0);
            } else {
                let mut whole = [[0; 8]];
                self.state.read_lanes(lane, &mut whole);
                for (i, byte) in piece.iter_mut().enumerate() {
                    *byte = whole[0][(offset + i) % 8];
                }
            }
            output = rest;
        }
    }

    /// Claims up to `wanted` bytes of the block: either whole lanes or a part of one.
    /// Returns the first lane, the offset into it and the number of bytes.
    ///
    /// The checks that callers and back ends make on these never fail; they stand in for panics.
    #[inline(always)]
    fn advance(&mut self, wanted: usize) -> (usize, usize, usize) {
        if self.used == self.function.rate {
            self.state.permute();
            self.used = 0;
        }
        let used = usize::from(self.used);
        let len = if used % 8 == 0 && wanted >= 8 {
            (wanted & !7).min(usize::from(self.function.rate) - used)
        } else {
            wanted.min(8 - used % 8)
        };
        self.used += len as u8;
        (used / 8, used % 8, len)
    }
}
