//! ML-KEM's products (FIPS 203, 4.3.1). `kem::poly` states the bounds.

use crate::kem::field::{Factor, reduce, zeta};
use crate::kem::poly::{Blocks, Poly};

pub(crate) static ZETAS: [Factor; 128] = {
    let mut table = [Factor::ONE; 128];
    let mut i = 0;
    while i < 128 {
        table[i] = zeta(i);
        i += 1;
    }
    table
};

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
