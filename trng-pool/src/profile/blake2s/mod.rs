//! A generator from BLAKE2s alone.

mod hash;

use zeroize::Zeroize;

use self::hash::Blake2s;
use super::Block;
use super::sealed::{Generator, Hash};

/// BLAKE2s for both conditioning and output: the profile for small devices. NIST does not approve
/// BLAKE2s.
///
/// The state is one 256-bit key. With H(label, x) for BLAKE2s personalised by `label`:
///
/// - a seed sets key = H("tp1 seed", key || seed);
/// - added bytes set key = H("tp1 stir", key || bytes);
/// - block i of a request, from 1, is H("tp1 draw", key || i), i in 32 bits, little-endian. Block 0
///   then replaces the key, so that no later state gives earlier output away.
///
/// BLAKE2s has no length extension, so a prefixed key makes it a PRF, at one compression a block
/// where its keyed mode takes two.
pub struct Blake2sLean {
    key: [u8; 32],
    seeded: bool,
}

impl Blake2sLean {
    fn prf(&self, label: &[u8; 8], input: &[u8], out: &mut Block) {
        let mut hash = Blake2s::personalised(label);
        hash.update(&self.key);
        hash.update(input);
        hash.finish(out);
    }

    fn rekey(&mut self, label: &[u8; 8], input: &[u8]) {
        let mut key = Block::default();
        self.prf(label, input, &mut key);
        self.key = *key;
    }
}

impl Generator for Blake2sLean {
    type Hash = Blake2s;
    const UNSEEDED: Self = Self {
        key: [0; 32],
        seeded: false,
    };
    /// Computed with Python's `hashlib`.
    const KNOWN_ANSWER: [u8; 32] = [
        0x52, 0x09, 0xb2, 0x27, 0xac, 0x97, 0x30, 0x94, 0xe3, 0x9c, 0x6e, 0xa5, 0xa2, 0x8d, 0x9c,
        0x30, 0x43, 0x41, 0xb7, 0x72, 0x74, 0x82, 0x84, 0xd8, 0xe5, 0x66, 0xa4, 0xe0, 0x3c, 0x03,
        0x2d, 0x1c,
    ];

    fn is_seeded(&self) -> bool {
        self.seeded
    }

    fn reseed(&mut self, block: &[u8; 32]) {
        self.rekey(b"tp1 seed", block);
        self.seeded = true;
    }

    fn stir(&mut self, bytes: &[u8]) {
        self.rekey(b"tp1 stir", bytes);
    }

    fn generate(&mut self, out: &mut [u8]) {
        let mut block = Block::default();
        for (index, chunk) in (1u32..).zip(out.chunks_mut(32)) {
            self.prf(b"tp1 draw", &index.to_le_bytes(), &mut block);
            chunk.copy_from_slice(&block[..chunk.len()]);
        }
        self.prf(b"tp1 draw", &0u32.to_le_bytes(), &mut block);
        self.key = *block;
    }
}

impl Drop for Blake2sLean {
    fn drop(&mut self) {
        self.key.zeroize();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_leaves_none_of_the_state_that_served_it() {
        let mut generator = Blake2sLean::UNSEEDED;
        generator.reseed(&[7; 32]);
        let before = generator.key;
        let mut out = [0; 96];
        generator.generate(&mut out);
        assert_ne!(generator.key, before);
        assert!(out.chunks(32).all(|block| block != generator.key));
    }
}
