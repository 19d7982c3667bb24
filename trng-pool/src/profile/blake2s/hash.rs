//! BLAKE2s-256 (RFC 7693) with a personalisation and no key.
//!
//! The `blake2` crate takes 6 KB of flash on a Cortex-M4, or 3 KB at twice the instructions; these
//! loops take under 1 KB. A test compares the two.

use zeroize::optimization_barrier;

use crate::profile::sealed::Hash;

const BLOCK_LEN: usize = 64;

/// Section 2.6.
const IV: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];

/// Section 2.7, a hex digit for each word of the message. One byte is the two words of one G.
static SIGMA: [[u8; 8]; 10] = [
    0x0123_4567_89ab_cdef_u64.to_be_bytes(),
    0xea48_9fd6_1c02_b753_u64.to_be_bytes(),
    0xb8c0_52fd_ae36_7194_u64.to_be_bytes(),
    0x7931_dcbe_265a_40f8_u64.to_be_bytes(),
    0x9057_24af_e1bc_683d_u64.to_be_bytes(),
    0x2c6a_0b83_4d75_fe19_u64.to_be_bytes(),
    0xc51f_ed4a_0763_928b_u64.to_be_bytes(),
    0xdb7e_c139_50f4_862a_u64.to_be_bytes(),
    0x6fe9_b308_c2d7_14a5_u64.to_be_bytes(),
    0xa284_7615_fb9e_3cd0_u64.to_be_bytes(),
];

/// Section 3.2: the four words of each G, as hex digits. Four columns, then four diagonals.
static GROUPS: [u16; 8] = [
    0x048c, 0x159d, 0x26ae, 0x37bf, 0x05af, 0x16bc, 0x278d, 0x349e,
];

#[allow(
    unreachable_pub,
    missing_debug_implementations,
    reason = "named only through the sealed trait"
)]
pub struct Blake2s {
    h: [u32; 8],
    /// A full block waits here, since it may turn out to be the last.
    block: [u8; BLOCK_LEN],
    used: usize,
    /// The bytes in the blocks before it.
    done: u64,
}

impl Blake2s {
    /// The parameter block of section 2.5, whose last eight bytes are the personalisation.
    pub(super) fn personalised(&[a, b, c, d, e, f, g, h]: &[u8; 8]) -> Self {
        let mut hash = Self {
            h: IV,
            block: [0; BLOCK_LEN],
            used: 0,
            done: 0,
        };
        hash.h[0] ^= 0x0101_0020;
        hash.h[6] ^= u32::from_le_bytes([a, b, c, d]);
        hash.h[7] ^= u32::from_le_bytes([e, f, g, h]);
        hash
    }

    /// F of section 3.2, on the waiting block. `last` is all ones for the final one.
    #[inline(never)]
    fn compress(&mut self, last: u32) {
        self.done = self.done.wrapping_add(self.used as u64);
        let mut work = [self.h, IV];
        let v = work.as_flattened_mut();
        v[12] ^= self.done as u32;
        v[13] ^= (self.done >> 32) as u32;
        v[14] ^= last;
        let (m, _) = self.block.as_chunks();
        for round in &SIGMA {
            for g in 0..8 {
                // G of section 3.1.
                let (at, words) = (usize::from(GROUPS[g]), usize::from(round[g]));
                let (i, j, k, l) = (at >> 12, at >> 8 & 15, at >> 4 & 15, at & 15);
                let (mut a, mut b, mut c, mut d) = (v[i], v[j], v[k], v[l]);
                a = a
                    .wrapping_add(b)
                    .wrapping_add(u32::from_le_bytes(m[words >> 4]));
                d = (d ^ a).rotate_right(16);
                c = c.wrapping_add(d);
                b = (b ^ c).rotate_right(12);
                a = a
                    .wrapping_add(b)
                    .wrapping_add(u32::from_le_bytes(m[words & 15]));
                d = (d ^ a).rotate_right(8);
                c = c.wrapping_add(d);
                b = (b ^ c).rotate_right(7);
                (v[i], v[j], v[k], v[l]) = (a, b, c, d);
            }
        }
        for i in 0..8 {
            self.h[i] ^= v[i] ^ v[i + 8];
        }
        (self.block, self.used) = ([0; BLOCK_LEN], 0);
        v.fill(0);
        optimization_barrier(v);
    }
}

impl Hash for Blake2s {
    fn new() -> Self {
        Self::personalised(&[0; 8])
    }

    #[inline(never)]
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.used == BLOCK_LEN {
                self.compress(0);
            }
            let room = &mut self.block[self.used % BLOCK_LEN..];
            let len = room.len().min(bytes.len());
            room[..len].copy_from_slice(&bytes[..len]);
            bytes = &bytes[len..];
            self.used += len;
        }
    }

    fn finish(&mut self, digest: &mut [u8; 32]) {
        self.compress(u32::MAX);
        for i in 0..8 {
            digest.as_chunks_mut().0[i] = self.h[i].to_le_bytes();
        }
    }
}

impl Drop for Blake2s {
    fn drop(&mut self) {
        (self.h, self.block) = ([0; 8], [0; BLOCK_LEN]);
        optimization_barrier(self);
    }
}

#[cfg(test)]
mod tests {
    use blake2::digest::{CustomizedInit, Digest};
    use rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_the_blake2_crate_at_every_length_however_it_is_cut() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut bytes, mut digest) = ([0; 300], [0; 32]);
        for len in 0..=bytes.len() {
            rng.fill_bytes(&mut bytes);
            let (message, label) = (&bytes[..len], rng.next_u64().to_le_bytes());
            let (first, second) = message.split_at(rng.next_u32() as usize % (len + 1));
            for (mut ours, theirs) in [
                (Blake2s::new(), blake2::Blake2s256::new()),
                (
                    Blake2s::personalised(&label),
                    blake2::Blake2s256::new_customized(&label),
                ),
            ] {
                ours.update(first);
                ours.update(second);
                ours.finish(&mut digest);
                assert_eq!(digest, *theirs.chain_update(message).finalize());
            }
        }
    }
}
