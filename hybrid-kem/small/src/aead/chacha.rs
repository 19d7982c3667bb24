//! ChaCha20 (RFC 8439, sections 2.1 to 2.4).

use super::read_words;
#[cfg(rv32im)]
use crate::backend::pqlink_chacha_mix as mix;

const COUNTER: usize = 12;

pub(super) struct ChaCha20([u32; 16]);

impl ChaCha20 {
    /// The state of section 2.3, with the counter at 0.
    #[inline(always)]
    pub(super) fn new(key: &[u8; 32], nonce: &[u8; 12]) -> Self {
        let mut state = [0; 16];
        read_words(&mut state, b"expand 32-byte k");
        read_words(&mut state[4..], key);
        read_words(&mut state[COUNTER + 1..], nonce);
        Self(state)
    }

    #[inline(always)]
    pub(super) fn seek(&mut self, block: u32) {
        self.0[COUNTER] = block;
    }

    /// XORs the next blocks into `data`. What it leaves of the last block is never used.
    #[inline(never)]
    pub(super) fn apply(&mut self, mut data: &mut [u8]) {
        while !data.is_empty() {
            let mut x = self.0;
            mix(&mut x);
            for (i, word) in x.iter().enumerate() {
                let stream = word.wrapping_add(self.0[i]);
                data = match data {
                    [a, b, c, d, rest @ ..] => {
                        let word = u32::from_le_bytes([*a, *b, *c, *d]) ^ stream;
                        [*a, *b, *c, *d] = word.to_le_bytes();
                        rest
                    }
                    tail => {
                        let mut stream = stream;
                        for byte in tail {
                            *byte ^= stream as u8;
                            stream >>= 8;
                        }
                        &mut []
                    }
                };
            }
            self.0[COUNTER] = self.0[COUNTER].wrapping_add(1);
        }
    }
}

/// The twenty rounds: columns, then diagonals, in turn.
#[cfg(not(rv32im))]
#[inline(never)]
fn mix(x: &mut [u32; 16]) {
    for _ in 0..10 {
        for slant in 0..2 {
            for i in 0..4 {
                let (j, k, l) = (
                    4 + (i + slant) % 4,
                    8 + (i + 2 * slant) % 4,
                    12 + (i + 3 * slant) % 4,
                );
                let (mut a, mut b, mut c, mut d) = (x[i], x[j], x[k], x[l]);
                a = a.wrapping_add(b);
                d = (d ^ a).rotate_left(16);
                c = c.wrapping_add(d);
                b = (b ^ c).rotate_left(12);
                a = a.wrapping_add(b);
                d = (d ^ a).rotate_left(8);
                c = c.wrapping_add(d);
                b = (b ^ c).rotate_left(7);
                (x[i], x[j], x[k], x[l]) = (a, b, c, d);
            }
        }
    }
}
