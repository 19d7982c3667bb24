//! The tests that measure each block of a sequence.

use super::{Constants, classify, runs_of_ones};
use crate::special::chi_square_tail;

pub(super) fn frequency(bits: &[bool]) -> f64 {
    let blocks = bits.as_chunks::<128>().0;
    let term = |block: &[bool; 128]| {
        let ones: u8 = block.iter().map(|&bit| u8::from(bit)).sum();
        (f64::from(ones) - 64.0).powi(2) / 32.0
    };
    chi_square_tail(blocks.iter().map(term).sum(), blocks.len())
}

pub(super) fn longest_run(bits: &[bool]) -> f64 {
    // 2.4.2 and 3.4, to as many digits as NIST's tool has.
    #[rustfmt::skip]
    let (block, first, probabilities): (_, _, &[f64]) = match bits.len() {
        ..6_272 => (8, 1, &[0.21484375, 0.3671875, 0.23046875, 0.1875]),
        6_272..750_000 => (128, 4, &[0.1174035788, 0.242955959, 0.249363483, 0.17517706, 0.102701071, 0.112398847]),
        _ => (10_000, 10, &[0.0882, 0.2092, 0.2483, 0.1933, 0.1208, 0.0675, 0.0727]),
    };
    let longest = |block| runs_of_ones(block).fold(0, usize::max);
    classify(bits.chunks_exact(block).map(longest), first, probabilities)
}

pub(super) fn rank(bits: &[bool]) -> f64 {
    // 3.5: the probability that a random 32 by 32 matrix has rank `r`.
    let probability = |r: i32| {
        let factor = |i: i32| (1.0 - 2f64.powi(i - 32)).powi(2) / (1.0 - 2f64.powi(i - r));
        2f64.powi(r * (64 - r) - 1024) * (0..r).map(factor).product::<f64>()
    };
    let (full, one_less) = (probability(32), probability(31));
    let ranks = bits.as_chunks::<1024>().0.iter().map(|matrix| {
        let rows = matrix.as_chunks::<32>().0;
        matrix_rank(std::array::from_fn(|row| crate::number(&rows[row]) as u32))
    });
    classify(ranks, 30, &[1.0 - full - one_less, one_less, full])
}

fn matrix_rank(mut rows: [u32; 32]) -> usize {
    for index in 0..rows.len() {
        let row = rows[index];
        let pivot = row & row.wrapping_neg();
        for later in &mut rows[index + 1..] {
            *later ^= if *later & pivot == 0 { 0 } else { row };
        }
    }
    rows.iter().filter(|&&row| row != 0).count()
}

const LFSR_BLOCK: usize = 500;

pub(super) fn linear_complexity(bits: &[bool], constants: Constants) -> f64 {
    let first = match constants {
        Constants::Nist => 0.01047,
        Constants::Corrected => 0.010417,
    };
    let probabilities = [first, 0.03125, 0.125, 0.5, 0.25, 0.0625, 0.020833];
    // For an even block length, T of 2.10.4 is the complexity less half the length.
    let lengths = bits.as_chunks().0.iter().map(shortest_lfsr);
    classify(lengths, LFSR_BLOCK / 2 - 3, &probabilities)
}

/// Berlekamp and Massey's algorithm, for the length alone.
///
/// In place of the two connection polynomials it keeps their products with the sequence, shifted
/// so that bit 0 is the discrepancy at the current step.
fn shortest_lfsr(block: &[bool; LFSR_BLOCK]) -> usize {
    let mut current = [0u64; LFSR_BLOCK.div_ceil(64)];
    for (word, bits) in current.iter_mut().zip(block.chunks(64)) {
        *word = bits
            .iter()
            .rfold(0, |word, &bit| word << 1 | u64::from(bit));
    }
    let mut previous = current;
    let (mut length, mut step) = (0, 0);
    while step < LFSR_BLOCK {
        // Pass the steps without a discrepancy, and the one with, in a single shift.
        let zeros = current[0].trailing_zeros().min(62);
        let discrepancy = current[0] >> zeros & 1 == 1;
        step += zeros as usize;
        current = std::array::from_fn(|index| {
            let above = current.get(index + 1).unwrap_or(&0);
            current[index] >> (zeros + 1) | above << (63 - zeros)
        });
        if discrepancy && step < LFSR_BLOCK {
            let corrected = std::array::from_fn(|index| current[index] ^ previous[index]);
            if 2 * length <= step {
                (length, previous) = (step + 1 - length, current);
            }
            current = corrected;
        }
        step += 1;
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_one_needs_a_register_as_long_as_its_place() {
        assert_eq!(shortest_lfsr(&[false; LFSR_BLOCK]), 0);
        for place in 0..LFSR_BLOCK {
            let block = std::array::from_fn(|at| at == place);
            assert_eq!(shortest_lfsr(&block), place + 1);
        }
    }

    #[test]
    fn primitive_trinomials_give_their_degree() {
        for (degree, tap) in [(7, 1), (31, 3), (89, 38), (127, 1)] {
            let seed = crate::testing::samples(0, LFSR_BLOCK, 2);
            let mut block = std::array::from_fn(|at| at == 0 || seed[at] == 1);
            for at in degree..LFSR_BLOCK {
                block[at] = block[at - degree] ^ block[at - tap];
            }
            assert_eq!(shortest_lfsr(&block), degree);
        }
    }
}
