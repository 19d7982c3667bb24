//! The samplers of FIPS 204, 7.3, that verification needs.

use super::poly::{Poly, Q, multiply};
use crate::sha3::{SHAKE128, SHAKE256, Sponge};

/// Sets `c` to `scale` times SampleInBall(seed), which has `tau` nonzero coefficients (Algorithm 29).
#[inline(never)]
pub(super) fn challenge(sponge: &mut Sponge, seed: &[u8], tau: usize, scale: i32, c: &mut Poly) {
    *c = [0; 256];
    let mut signs = [0; 8];
    sponge.hash(SHAKE256, &[seed]).squeeze(&mut signs);
    let mut signs = u64::from_le_bytes(signs);
    let (mut i, mut candidates) = (256usize.saturating_sub(tau), [0; 8]);
    while i < 256 {
        sponge.squeeze(&mut candidates);
        for &j in &candidates {
            let j = usize::from(j);
            if j <= i && i < 256 {
                c[i] = c[j];
                c[j] = if signs & 1 == 0 { scale } else { -scale };
                signs >>= 1;
                i += 1;
            }
        }
    }
}

/// Adds RejNTTPoly(ρ ‖ indices) ∘ z to `sum` as the coefficients appear (Algorithm 30).
#[inline(never)]
pub(super) fn add_matrix_product(
    sponge: &mut Sponge,
    rho: &[u8; 32],
    indices: [u8; 2],
    z: &Poly,
    sum: &mut Poly,
) {
    sponge.hash(SHAKE128, &[rho, &indices]);
    let mut triples = [[0; 3]; 24];
    let mut i = 0;
    while i < 256 {
        sponge.squeeze(triples.as_flattened_mut());
        for &[low, middle, high] in &triples {
            let a = i32::from_le_bytes([low, middle, high & 0x7f, 0]);
            if a < Q && i < 256 {
                sum[i] += multiply(a, z[i]);
                i += 1;
            }
        }
    }
}
