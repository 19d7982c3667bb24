//! The samplers of FIPS 203, 4.2.2. Neither stores what it samples; both add it to a sum.

use super::codec::{PackedBlock, split};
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
            accepted = accept(&bytes, &mut window, accepted);
        }
        sum.multiply_add(&window, b, index);
    }
}

/// Appends the candidates below q to the ring, and returns the new count. It is a function of its
/// own so that its spills are not on the stack while the permutation is.
#[inline(never)]
fn accept(bytes: &PackedBlock, window: &mut Blocks<2>, mut count: usize) -> usize {
    let mut offer = |candidate| {
        window.coefficients_mut()[count % 32] = candidate;
        count += usize::from(candidate < Q as i16);
    };
    for &triple in bytes {
        let [first, second] = split(triple);
        offer(first);
        offer(second);
    }
    count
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

/// Four coefficients come from η bytes, which are eight fields of η bits. They are spelt out,
/// because a build for size would leave a loop over them rolled and take three times as long.
#[inline]
fn add_binomial<const ETA: usize>(sponge: &mut Sponge, sum: &mut Poly) {
    let lowest_bits = const { ((1 << (8 * ETA)) - 1) / ((1 << ETA) - 1) };
    let mut bytes = [[0; ETA]; 8];
    for run in sum.coefficients_mut().as_chunks_mut::<32>().0 {
        sponge.squeeze(bytes.as_flattened_mut());
        for ([a, b, c, d], bytes) in run.as_chunks_mut().0.iter_mut().zip(&bytes) {
            let third = if ETA == 3 { bytes[ETA - 1] } else { 0 };
            let bits = u32::from_le_bytes([bytes[0], bytes[1], third, 0]);
            // Each field becomes the count of its own ones.
            let mut ones = (bits & lowest_bits).wrapping_add(bits >> 1 & lowest_bits);
            if ETA == 3 {
                ones = ones.wrapping_add(bits >> 2 & lowest_bits);
            }
            add_difference::<ETA>(a, ones);
            add_difference::<ETA>(b, ones >> (2 * ETA));
            add_difference::<ETA>(c, ones >> (4 * ETA));
            add_difference::<ETA>(d, ones >> (6 * ETA));
        }
    }
}

/// Adds the lowest field and subtracts the next.
#[inline]
fn add_difference<const ETA: usize>(x: &mut i16, fields: u32) {
    let mask = const { (1 << ETA) - 1 };
    *x = x.wrapping_add((fields & mask).wrapping_sub(fields >> ETA & mask) as i16);
}
