//! Polynomials of ML-KEM's ring, and the bounds that let them go unreduced.
//!
//! Every product is reduced to within ±q/2. The forward transform takes coefficients within ±q and
//! adds a product in each of seven layers, ending within ±4.5q. A dot product of two such pairs is
//! below 2³⁰, as the reduction needs. A sum holds at most one transform and four reduced products:
//! ±6.5q, and 16 bits hold ±9.8q.

use super::field::{Factor, Q, R};
use crate::backend;

/// Sixteen coefficients, the unit in which the matrix and the keys are streamed.
pub(crate) type Block = [i16; 16];

/// `N` blocks, aligned so that the assembly can load coefficients in pairs.
#[repr(C, align(4))]
pub(crate) struct Blocks<const N: usize>(pub(crate) [Block; N]);

pub(crate) type Poly = Blocks<16>;

impl<const N: usize> Blocks<N> {
    pub(crate) const ZERO: Self = Self([[0; 16]; N]);

    #[inline]
    pub(crate) fn coefficients(&self) -> &[i16] {
        self.0.as_flattened()
    }

    #[inline]
    pub(crate) fn coefficients_mut(&mut self) -> &mut [i16] {
        self.0.as_flattened_mut()
    }
}

impl Poly {
    pub(crate) fn clear(&mut self) {
        *self = Self::ZERO;
    }

    pub(crate) fn ntt(&mut self) {
        backend::ntt(self);
    }

    /// Transforms a sum of products back, and cancels their factor 1/R. The result is within ±4q.
    pub(crate) fn inverse_ntt(&mut self) {
        // 3303 is 1/128 (Algorithm 10). Scaling first also brings the input into range.
        self.scale(const { Factor::new(3303 * R % Q) });
        backend::inverse_butterflies(self);
    }

    pub(crate) fn scale(&mut self, factor: Factor) {
        backend::scale(self, factor);
    }

    /// Adds a ∘ b / R to block `index`. `a` is a window that slides along its polynomial, holding
    /// block `index` at `index % N`.
    #[inline]
    pub(crate) fn multiply_add<const N: usize>(&mut self, a: &Blocks<N>, b: &Poly, index: usize) {
        backend::multiply_add(self, a, b, index);
    }
}

#[cfg(test)]
mod tests {
    use rand_core::{Rng, SeedableRng};

    use super::*;

    fn schoolbook(a: &Poly, b: &Poly) -> [i64; 256] {
        let mut product = [0; 256];
        for (i, &a) in a.coefficients().iter().enumerate() {
            for (j, &b) in b.coefficients().iter().enumerate() {
                let sign = if i + j < 256 { 1 } else { -1 };
                product[(i + j) % 256] += sign * i64::from(a) * i64::from(b);
            }
        }
        product
    }

    #[test]
    fn products_of_extreme_polynomials_match_the_schoolbook() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for case in 0..200 {
            let [mut a, mut b, mut sum] = [Poly::ZERO; 3];
            for c in a.coefficients_mut().iter_mut().chain(b.coefficients_mut()) {
                let negative = case > 0 && rng.next_u32() % 2 == 0;
                *c = if negative { -Q } else { Q } as i16 - (1 + case % 7);
            }
            let expected = schoolbook(&a, &b);
            a.ntt();
            b.ntt();
            (0..4 * 16).for_each(|i| sum.multiply_add(&a, &b, i % 16));
            sum.inverse_ntt();
            for (&got, expected) in sum.coefficients().iter().zip(expected) {
                assert_eq!((i64::from(got) - 4 * expected) % i64::from(Q), 0);
                assert!(i32::from(got).abs() <= 4 * Q);
            }
        }
    }
}
