//! The tests that count patterns of bits.

use super::{Constants, classify, runs_of_ones};
use crate::number;
use crate::special::{chi_square_tail, normal_two_sided};

/// The length of a template.
const TEMPLATE: usize = 9;

/// Counts the `width`-bit pattern that ends at each of `bits`, which come after `lead`.
fn count_patterns(lead: &[bool], bits: &[bool], width: usize) -> Vec<u32> {
    let mut counts = vec![0; 1 << width];
    let mut pattern = number(lead);
    for &bit in bits {
        pattern = pattern << 1 | usize::from(bit);
        counts[pattern & ((1 << width) - 1)] += 1;
    }
    counts
}

pub(super) fn non_overlapping(bits: &[bool]) -> Vec<f64> {
    const BLOCKS: usize = 8;
    let length = bits.len() / BLOCKS;
    // An aperiodic template cannot overlap itself, so one count of all patterns serves them all.
    let blocks = bits.chunks_exact(length).take(BLOCKS).map(|block| {
        let (lead, rest) = block.split_at(TEMPLATE - 1);
        count_patterns(lead, rest, TEMPLATE)
    });
    let blocks: Vec<_> = blocks.collect();
    let chance = 0.5f64.powi(TEMPLATE as i32);
    let mean = (length - TEMPLATE + 1) as f64 * chance;
    let variance = length as f64 * (chance - (2 * TEMPLATE - 1) as f64 * chance * chance);
    let aperiodic = |template: &usize| {
        (1..TEMPLATE).all(|ends| template >> (TEMPLATE - ends) != template & ((1 << ends) - 1))
    };
    let test = |template: usize| {
        let term = |counts: &Vec<u32>| (f64::from(counts[template]) - mean).powi(2) / variance;
        chi_square_tail(blocks.iter().map(term).sum(), BLOCKS)
    };
    (0..1 << TEMPLATE).filter(aperiodic).map(test).collect()
}

pub(super) fn overlapping(bits: &[bool], constants: Constants) -> f64 {
    let probabilities = match constants {
        Constants::Nist => {
            // The compound Poisson approximation of 3.8, at eta = 1.
            let first = [1.0, 1.0 / 2.0, 3.0 / 8.0, 13.0 / 48.0, 73.0 / 384.0];
            let [a, b, c, d, e] = first.map(|factor| factor / std::f64::consts::E);
            [a, b, c, d, e, 1.0 - (a + b + c + d + e)]
        }
        Constants::Corrected => [0.364091, 0.185659, 0.139381, 0.100571, 0.0704323, 0.139865],
    };
    let matches = |block| runs_of_ones(block).filter(|&run| run >= TEMPLATE).count();
    classify(bits.chunks_exact(1032).map(matches), 0, &probabilities)
}

pub(super) fn universal(bits: &[bool]) -> Option<f64> {
    // 2.9.4: a block length, and the statistic's mean and variance. Longer blocks would need more
    // bits than a sequence may have.
    const TABLE: [(usize, f64, f64); 6] = [
        (6, 5.2177052, 2.954),
        (7, 6.1962507, 3.125),
        (8, 7.1836656, 3.238),
        (9, 8.1764248, 3.311),
        (10, 9.1723243, 3.356),
        (11, 10.170032, 3.384),
    ];
    let enough = |row: &(usize, _, _)| bits.len() >= (1010 * row.0) << row.0;
    let (width, mean, variance) = TABLE.into_iter().rfind(enough)?;
    let warm_up = 10 << width;
    let mut last_seen = vec![0; 1 << width];
    let mut sum = 0.0;
    for (block, at) in bits.chunks_exact(width).zip(1..) {
        let previous = std::mem::replace(&mut last_seen[number(block)], at);
        if at > warm_up {
            sum += ((at - previous) as f64).log2();
        }
    }
    let (k, l) = ((bits.len() / width - warm_up) as f64, width as f64);
    let c = 0.7 - 0.8 / l + (4.0 + 32.0 / l) * k.powf(-3.0 / l) / 15.0;
    Some(normal_two_sided(
        (sum / k - mean) / (c * (variance / k).sqrt()),
    ))
}

/// The counts of 16-bit patterns in the sequence joined end to start. Those of shorter patterns
/// are sums of them.
pub(super) struct Cyclic {
    counts: Vec<u32>,
    length: f64,
}

impl Cyclic {
    const WIDTH: usize = 16;

    pub(super) fn new(bits: &[bool]) -> Self {
        Self {
            counts: count_patterns(&bits[bits.len() - Self::WIDTH..], bits, Self::WIDTH),
            length: bits.len() as f64,
        }
    }

    fn counts(&self, width: usize) -> impl Iterator<Item = f64> {
        let groups = self.counts.chunks(1 << (Self::WIDTH - width));
        groups.map(|group| f64::from(group.iter().sum::<u32>()))
    }

    pub(super) fn serial(&self) -> Vec<f64> {
        let [a, b, c] = [16, 15, 14].map(|width| {
            let squares: f64 = self.counts(width).map(|count| count * count).sum();
            squares * f64::from(1 << width) / self.length - self.length
        });
        vec![
            chi_square_tail(a - b, 1 << 15),
            chi_square_tail(a - 2.0 * b + c, 1 << 14),
        ]
    }

    pub(super) fn approximate_entropy(&self) -> f64 {
        let [short, long] = [10, 11].map(|width| -> f64 {
            let seen = self.counts(width).filter(|&count| count > 0.0);
            seen.map(|count| count * (count / self.length).ln()).sum()
        });
        let statistic = 2.0 * (self.length * std::f64::consts::LN_2 - (short - long));
        chi_square_tail(statistic, 1 << 10)
    }
}
