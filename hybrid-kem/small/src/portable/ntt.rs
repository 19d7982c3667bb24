//! ML-KEM's transforms and products (FIPS 203, 4.3). `kem::poly` states the bounds.

use crate::kem::field::{Factor, reduce, zeta};
use crate::kem::poly::{Blocks, Poly};

static ZETAS: [Factor; 128] = {
    let mut table = [Factor::ONE; 128];
    let mut i = 0;
    while i < 128 {
        table[i] = zeta(i);
        i += 1;
    }
    table
};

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

#[inline(never)]
pub(crate) fn scale(poly: &mut Poly, factor: Factor) {
    for coefficient in poly.coefficients_mut() {
        *coefficient = factor.times(*coefficient);
    }
}

/// Algorithms 11 and 12, for one block.
#[inline(never)]
pub(crate) fn multiply_add<const N: usize>(sum: &mut Poly, a: &Blocks<N>, b: &Poly, index: usize) {
    let index = index % 16;
    let (sum, _) = sum.0[index].as_chunks_mut::<4>();
    let (a, _) = a.0[index % N].as_chunks::<4>();
    let (b, _) = b.0[index].as_chunks::<4>();
    for i in 0..4 {
        // Neighbouring pairs have the moduli X² − ζ and X² + ζ.
        let zeta = ZETAS[64 + 4 * index + i];
        let ([a0, a1, a2, a3], [b0, b1, b2, b3]) = (a[i], b[i]);
        let product = [
            dot([a0, a1], [b0, zeta.times(b1)]),
            dot([a0, a1], [b1, b0]),
            dot([a2, a3], [b2, zeta.negated().times(b3)]),
            dot([a2, a3], [b3, b2]),
        ];
        for (sum, term) in sum[i].iter_mut().zip(product) {
            *sum = sum.wrapping_add(term);
        }
    }
}

#[inline(always)]
fn dot(a: [i16; 2], b: [i16; 2]) -> i16 {
    let product = |i: usize| i32::from(a[i]).wrapping_mul(b[i].into());
    reduce(product(0).wrapping_add(product(1)))
}
