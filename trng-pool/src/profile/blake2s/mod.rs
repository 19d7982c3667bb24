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
        0x5d, 0x95, 0x34, 0x19, 0x54, 0x09, 0x36, 0x51, 0x2a, 0x07, 0x03, 0xba, 0x62, 0x5a, 0x62,
        0x95, 0x15, 0xe6, 0xe3, 0x77, 0xcc, 0x40, 0x37, 0xc3, 0x9a, 0x1c, 0xf7, 0x5e, 0xd6, 0x73,
        0xb9, 0x31,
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
