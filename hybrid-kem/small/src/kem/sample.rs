//! The samplers of FIPS 203, 4.2.2. Neither stores what it samples; both add it to a sum.

use super::codec::{PackedBlock, decode};
use super::field::Q;
use super::poly::{Blocks, Poly};
use crate::sha3::{SHAKE128, SHAKE256, Sponge};

/// Adds SampleNTT(ρ ‖ indices) ∘ b / R to `sum` (Algorithm 7). Timing depends on ρ, which is public.
#[inline(never)]
pub(super) fn add_matrix_product(
    sponge: &mut Sponge,
    rho: &[u8; 32],
    indices: [u8; 2],
    b: &Poly,
    sum: &mut Poly,
) {
    sponge.hash(SHAKE128, &[rho, &indices]);
    // A ring: fewer than 16 coefficients wait in it when up to 16 more arrive.
    let mut window = Blocks::<2>::ZERO;
    let mut bytes: PackedBlock = [[0; 3]; 8];
    let mut accepted = 0;
    for index in 0..16 {
        while accepted < 16 * (index + 1) {
            sponge.squeeze(bytes.as_flattened_mut());
            let mut candidates = [0; 16];
            decode(&bytes, &mut candidates);
            for candidate in candidates {
                window.coefficients_mut()[accepted % 32] = candidate;
                accepted += usize::from(candidate < Q as i16);
            }
        }
        sum.multiply_add(&window, b, index);
    }
}

/// Adds SamplePolyCBD_η(PRF_η(seed, counter)) to `sum`, for η of 2 or 3 (Algorithm 8).
#[inline(never)]
pub(super) fn add_noise(
    sponge: &mut Sponge,
    seed: &[u8; 32],
    counter: u8,
    eta: u8,
    sum: &mut Poly,
) {
    sponge.hash(SHAKE256, &[seed, &[counter]]);
    match eta {
        2 => add_binomial::<2>(sponge, sum),
        _ => add_binomial::<3>(sponge, sum),
    }
}

/// Four coefficients come from η bytes, which are eight fields of η bits.
#[inline(always)]
fn add_binomial<const ETA: usize>(sponge: &mut Sponge, sum: &mut Poly) {
    let field = const { (1 << ETA) - 1 };
    let lowest_bits = const { ((1 << (8 * ETA)) - 1) / ((1 << ETA) - 1) };
    let mut bytes = [[0; ETA]; 8];
    for run in sum.coefficients_mut().as_chunks_mut::<32>().0 {
        sponge.squeeze(bytes.as_flattened_mut());
        for (four, bytes) in run.as_chunks_mut::<4>().0.iter_mut().zip(&bytes) {
            let bits = bytes.iter().rfold(0, |bits, &b| bits << 8 | u32::from(b));
            // Each field becomes the count of its own ones.
            let ones = (0..ETA).fold(0u32, |n, i| n.wrapping_add(bits >> i & lowest_bits));
            for (i, x) in four.iter_mut().enumerate() {
                let plus = (ones >> (2 * ETA * i) & field) as i16;
                let minus = (ones >> (2 * ETA * i + ETA) & field) as i16;
                *x = x.wrapping_add(plus).wrapping_sub(minus);
            }
        }
    }
}
