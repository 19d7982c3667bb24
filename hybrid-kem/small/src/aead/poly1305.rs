//! Poly1305 (RFC 8439, section 2.5) over whole blocks, in 32-bit limbs.
//!
//! With p = 2¹³⁰ − 5, a product's part at 2¹²⁸ and above comes back multiplied by 5/4. Clamping
//! makes the upper three limbs of r multiples of 4, so for them that is exact; the two low bits of
//! the first limb stay behind, in `top`. Every limb of r is below 2²⁸, so a column of five products
//! is below 2⁶³ and `top` below 2³¹.

use super::read_words;

pub(super) struct Poly1305 {
    /// 5⌊r/4⌋ and then r, limb by limb: the factor of limb j in column i is at 4 + i − j.
    factors: [u32; 8],
    /// r before clamping, and s.
    key: [u32; 8],
    /// The accumulator is `low` + 2¹²⁸ `top`, not fully reduced.
    low: [u32; 4],
    top: u32,
}

impl Poly1305 {
    #[inline(always)]
    pub(super) fn new(one_time_key: &[u8; 32]) -> Self {
        let mut mac = Self {
            factors: [0; 8],
            key: [0; 8],
            low: [0; 4],
            top: 0,
        };
        read_words(&mut mac.key, one_time_key);
        for i in 0..4 {
            let r = mac.key[i] & if i == 0 { 0x0fff_ffff } else { 0x0fff_fffc };
            (mac.factors[i], mac.factors[4 + i]) = ((r >> 2).wrapping_mul(5), r);
        }
        mac
    }

    /// Absorbs `bytes` and the zeros that fill their last block, as section 2.8 pads.
    #[inline(never)]
    pub(super) fn absorb_padded(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (mut padded, mut block) = ([0; 16], [0; 4]);
            if let Some((whole, rest)) = bytes.split_first_chunk() {
                (padded, bytes) = (*whole, rest);
            } else {
                for (i, &byte) in bytes.iter().enumerate() {
                    padded[i % 16] = byte;
                }
                bytes = &[];
            }
            read_words(&mut block, &padded);
            self.add(&block);
            self.multiply(self.top.wrapping_add(1));
        }
    }

    /// Adds 128 bits, having first folded what lies at 2¹³⁰ and above. Leaves `top` at most 5.
    #[inline(never)]
    fn add(&mut self, limbs: &[u32; 4]) {
        let mut carry = u64::from((self.top >> 2).wrapping_mul(5));
        for (i, &limb) in limbs.iter().enumerate() {
            carry = carry
                .wrapping_add(self.low[i].into())
                .wrapping_add(limb.into());
            self.low[i] = carry as u32;
            carry >>= 32;
        }
        self.top = (self.top & 3).wrapping_add(carry as u32);
    }

    /// Multiplies `low` + 2¹²⁸ `top` by r.
    #[inline(always)]
    fn multiply(&mut self, top: u32) {
        let [a, b, c, d] = self.low;
        let mut column = 0u64;
        for i in 0..4 {
            column = column
                .wrapping_add(product(a, self.factors[i + 4]))
                .wrapping_add(product(b, self.factors[i + 3]))
                .wrapping_add(product(c, self.factors[i + 2]))
                .wrapping_add(product(d, self.factors[i + 1]))
                .wrapping_add(product(top, self.factors[i]));
            self.low[i] = column as u32;
            column >>= 32;
        }
        self.top = top
            .wrapping_mul(self.factors[4] & 3)
            .wrapping_add(column as u32);
    }

    #[inline(always)]
    pub(super) fn finish(&mut self) -> [u8; 16] {
        // One fold leaves the accumulator h below 2p. It is p or more exactly if h + 5 reaches 2¹³⁰,
        // and modulo 2¹²⁸, taking p away is adding 5.
        self.add(&[0; 4]);
        let mut carry = 5u64;
        for &limb in &self.low {
            carry = carry.wrapping_add(limb.into()) >> 32;
        }
        // `add` folds bit 130 as just that 5.
        self.top = self.top.wrapping_add(carry as u32);
        let [_, _, _, _, s @ ..] = self.key;
        self.add(&s);
        let mut tag = [0; 16];
        for (i, limb) in self.low.iter().enumerate() {
            tag.as_chunks_mut().0[i] = limb.to_le_bytes();
        }
        tag
    }
}

#[inline(always)]
fn product(a: u32, b: u32) -> u64 {
    u64::from(a).wrapping_mul(b.into())
}

#[cfg(test)]
mod tests {
    use poly1305::universal_hash::KeyInit;
    use rand_core::{Rng, SeedableRng};

    use super::*;

    fn agree(key: &[u8; 32], message: &[u8]) {
        let mut ours = Poly1305::new(key);
        ours.absorb_padded(message);
        let theirs = poly1305::Poly1305::new(key.into()).compute_unpadded(message);
        assert_eq!(ours.finish(), *theirs, "{key:02x?} {message:02x?}");
    }

    /// Random limbs almost never carry far, so these are drawn from the edges.
    #[test]
    fn carries_agree_with_the_poly1305_crate() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(6);
        let mut limb = |_| match rng.next_u32() % 8 {
            0..3 => [0; 4],
            3..6 => [0xff; 4],
            6 => (rng.next_u32() % 16).wrapping_sub(8).to_le_bytes(),
            _ => rng.next_u32().to_le_bytes(),
        };
        for case in 0..100_000 {
            let limbs: [[u8; 4]; 28] = core::array::from_fn(&mut limb);
            let (key, message) = limbs.as_flattened().split_first_chunk().unwrap();
            agree(key, &message[..16 * (case % 6)]);
        }
    }

    /// With r = 1 the accumulator is the sum of the blocks, which can be put on either side of p.
    #[test]
    fn the_final_reduction_is_exact() {
        for s in [0, 0xff] {
            let mut key = [s; 32];
            key[..16].copy_from_slice(&1u128.to_le_bytes());
            for below in 0..12 {
                for last in [0, 1, 2, 3, u128::MAX] {
                    let blocks = [u128::MAX - below, last, 0].map(u128::to_le_bytes);
                    agree(&key, blocks.as_flattened());
                    agree(&key, blocks[..2].as_flattened());
                }
            }
        }
    }
}
