//! Arithmetic modulo q = 3329 on signed 16-bit representatives.
//!
//! There is no division, comparison or mask here for a compiler to turn into a branch, and no
//! 64-bit product but on RISC-V, since its time varies on a Cortex-M3. Operations wrap explicitly, so that a build
//! with overflow checks does not branch on secrets either.

pub(crate) const Q: i32 = 3329;

/// −2³² mod q, by which [`reduce`] divides.
pub(crate) const R: i32 = (-1i64 << 32).rem_euclid(Q as i64) as i32;

/// q⁻¹ mod 2³².
pub(crate) const Q_INVERSE: i32 = 1_806_234_369;
const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1);

/// x / R within ±q/2, for x within ±2³⁰ (Plantard's reduction).
///
/// With p = x q⁻¹ mod 2³², pq = x + 2³²k for a k ≡ x / R. So k is pq / 2³² rounded, and neither x
/// nor the low half of p is large enough to change that rounding.
#[cfg(not(armv7em))]
#[inline(always)]
pub(crate) fn reduce(x: i32) -> i16 {
    round_product(x.wrapping_mul(Q_INVERSE))
}

#[cfg(not(armv7em))]
#[inline(always)]
fn round_product(p: i32) -> i16 {
    if cfg!(rv32im) {
        return round_wide_product(p);
    }
    ((p >> 16).wrapping_mul(Q).wrapping_add(1 << 15) >> 16) as i16
}

/// Times q, it outweighs any x and leaves room for it below 2³².
#[cfg(not(armv7em))]
pub(crate) const ROUNDING: i32 = 1 << 19;

/// The same in two instructions, where one gives the high word of a product. If the sum wraps, the
/// result is less by q, and so may be −1665.
#[cfg(not(armv7em))]
#[inline(always)]
fn round_wide_product(p: i32) -> i16 {
    (i64::from(p.wrapping_add(ROUNDING)).wrapping_mul(Q.into()) >> 32) as i16
}

/// A constant c, held as (cR mod q) q⁻¹ so that one product both multiplies and starts to reduce.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Factor(i32);

impl Factor {
    pub(crate) const ONE: Self = Self::new(1);

    /// For constants only: it divides.
    pub(crate) const fn new(c: i32) -> Self {
        Self((c * R % Q).wrapping_mul(Q_INVERSE))
    }

    #[cfg(armv7em)]
    pub(crate) const fn bits(self) -> i32 {
        self.0
    }

    /// cx within ±q/2.
    #[cfg(not(armv7em))]
    #[inline(always)]
    pub(crate) fn times(self, x: i16) -> i16 {
        round_product(self.0.wrapping_mul(x.into()))
    }

    #[cfg(not(armv7em))]
    #[inline(always)]
    pub(crate) fn negated(self) -> Self {
        Self(self.0.wrapping_neg())
    }
}

/// 17^BitRev₇(i), for building tables (4.3).
pub(crate) const fn zeta(i: usize) -> Factor {
    let mut exponent = (i as u8).reverse_bits() >> 1;
    let mut power = 1;
    while exponent > 0 {
        power = power * 17 % Q;
        exponent -= 1;
    }
    Factor::new(power)
}

/// 2³² / q in fixed point: the whole part, and 16 bits of the fraction.
const RECIPROCAL: (i32, i32) = {
    let fixed = (1 << 48) / Q as i64;
    ((fixed >> 16) as i32, (fixed & 0xffff) as i32)
};

/// The representative of x in 0..q.
#[inline(always)]
pub(crate) fn canonical(x: i16) -> u32 {
    // Overflow drops the whole part of x / q. The bias outweighs both truncations, and stays far
    // below the distance between two residues.
    let fraction = RECIPROCAL.0.wrapping_mul(x.into()).wrapping_add(1 << 17) as u32;
    (fraction >> 16).wrapping_mul(Q as u32) >> 16
}

/// Compress_d (4.7) of any representative, for d from 1 to 11: the top d bits of x / q, rounded.
#[inline(always)]
pub(crate) fn compress(x: i16, d: u32) -> u32 {
    let coarse = RECIPROCAL.0.wrapping_mul(x.into());
    let fine = RECIPROCAL.1.wrapping_mul(x.into()) >> 16;
    (coarse.wrapping_add(fine).wrapping_add(1 << (31 - d)) as u32) >> (32 - d)
}

/// Decompress_d (4.8).
#[inline(always)]
pub(crate) fn decompress(y: u32, d: u32) -> i16 {
    (y.wrapping_mul(Q as u32).wrapping_add(1 << (d - 1)) >> d) as i16
}

#[cfg(test)]
mod tests {
    use super::*;

    fn centred(x: i32) -> i16 {
        ((x + Q / 2).rem_euclid(Q) - Q / 2) as i16
    }

    #[test]
    #[ignore = "billions of inputs; `cargo xtask check small` runs it"]
    fn exhaustive_reduce() {
        // The answers repeat with period q, so each multiple of q is compared with one table.
        let period: [i16; Q as usize] = core::array::from_fn(|x| reduce(x as i32));
        for (x, &k) in period.iter().enumerate() {
            assert_eq!(centred(k.into()), k);
            assert_eq!((i32::from(k) * R).rem_euclid(Q), x as i32);
        }
        let periods = (1 << 30) / Q + 1;
        for start in (-periods..periods).map(|n| n * Q) {
            let mut wrong = 0;
            for (offset, k) in period.iter().enumerate() {
                wrong |= reduce(start.wrapping_add(offset as i32)) ^ k;
            }
            assert_eq!(wrong, 0, "from {start}");
        }
    }

    #[test]
    #[ignore = "billions of inputs; `cargo xtask check small` runs it"]
    fn exhaustive_wide_rounding() {
        let wrong = (-1 << 30..=1 << 30).fold(false, |wrong, x: i32| {
            let p = x.wrapping_mul(Q_INVERSE);
            let (wide, exact) = (round_wide_product(p), round_product(p));
            wrong | (wide != exact) & ((wide, exact) != (-1665, 1664))
        });
        assert!(!wrong);
    }

    #[test]
    #[ignore = "200 million inputs; `cargo xtask check small` runs it"]
    fn exhaustive_factors() {
        for c in 0..Q {
            let factor = Factor::new(c);
            for x in i16::MIN..=i16::MAX {
                assert_eq!(factor.times(x), centred(c * i32::from(x)));
            }
            assert_eq!(factor.negated().times(i16::MIN), centred(c << 15));
        }
    }

    #[test]
    fn canonical_and_compress_are_exact_for_every_representative() {
        for x in i16::MIN..=i16::MAX {
            let residue = i32::from(x).rem_euclid(Q);
            assert_eq!(canonical(x), residue as u32);
            for d in 1..=11 {
                let rounded = (f64::from(residue << d) / f64::from(Q) + 0.5) as u32;
                assert_eq!(compress(x, d), rounded % (1 << d), "{x} to {d} bits");
            }
        }
    }

    #[test]
    fn decompress_is_exact_for_every_value() {
        for d in 1..=11 {
            for y in 0..1 << d {
                let rounded = (f64::from(y * Q as u32) / f64::from(1 << d) + 0.5) as i16;
                assert_eq!(decompress(y, d), rounded);
            }
        }
    }
}
