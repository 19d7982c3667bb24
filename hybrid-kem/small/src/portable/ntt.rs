//! ML-KEM's transforms (FIPS 203, 4.3). `kem::poly` states the bounds.

use super::{ZETAS, scale};
use crate::kem::field::Factor;
use crate::kem::poly::Poly;

/// Calls `butterfly` on each pair of coefficients `1 << level` apart, with its group's `zeta`.
#[inline(always)]
fn layer(
    poly: &mut Poly,
    level: u32,
    zeta: impl Fn(usize) -> Factor,
    butterfly: impl Fn(&mut i16, &mut i16, Factor),
) {
    // Two at a time, which every layer allows, halves the cost of the loop.
    let mut rest = poly.coefficients_mut().as_chunks_mut::<2>().0;
    let len = 1 << (level - 1);
    let mut group = 0;
    while let Some(low) = rest.split_off_mut(..len)
        && let Some(high) = rest.split_off_mut(..len)
    {
        let zeta = zeta(group);
        group += 1;
        for ([a0, a1], [b0, b1]) in low.iter_mut().zip(high) {
            butterfly(a0, b0, zeta);
            butterfly(a1, b1, zeta);
        }
    }
}

/// Algorithm 9.
#[inline(never)]
pub(crate) fn ntt(poly: &mut Poly) {
    for level in (1..8).rev() {
        let zeta = |group| ZETAS[((128 >> level) + group) % 128];
        layer(poly, level, zeta, |a, b, zeta| {
            let t = zeta.times(*b);
            (*a, *b) = (a.wrapping_add(t), a.wrapping_sub(t));
        });
    }
}

/// Algorithm 10 without its final scaling, for coefficients within ±q/2.
#[inline(never)]
pub(crate) fn inverse_butterflies(poly: &mut Poly) {
    for level in 1..8 {
        if level == 5 {
            // Sums double with each layer, and a fifth would pass 2^15.
            scale(poly, Factor::ONE);
        }
        let zeta = |group| ZETAS[((256 >> level) - 1 - group) % 128];
        layer(poly, level, zeta, |a, b, zeta| {
            (*a, *b) = (a.wrapping_add(*b), zeta.times(b.wrapping_sub(*a)));
        });
    }
}
