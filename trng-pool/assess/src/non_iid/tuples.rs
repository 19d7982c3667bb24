//! The t-tuple and longest-repeated-substring estimators (6.3.5, 6.3.6).
//!
//! Both need the counts of tuples of every length. One pass over the suffix array gives them all,
//! so the time is linear however long a repeat is.

use libsais::SuffixArrayConstruction;

use super::{Estimate, Estimator, Findings, Repeat, Symbols, upper_bound};
use crate::Error;

/// A tuple must occur this often for the t-tuple estimator to trust its frequency.
const COMMON: u32 = 35;

pub(super) fn estimate(symbols: &Symbols) -> Result<Findings, Error> {
    let n = symbols.values.len();
    let (shared, repeat) = shared_prefixes(&symbols.values)?;
    let v = repeat.map_or(0, |repeat| repeat.length);
    let Counts { most, pairs } = Counts::new(&shared, v);
    let t = most[1..].partition_point(|&count| count >= COMMON);
    let places = |length: usize| (n - length + 1) as f64;
    let root = |p: f64, length: usize| p.powf((length as f64).recip());

    let common = (1..=t).map(|length| root(f64::from(most[length]) / places(length), length));
    let t_tuple = common.reduce(f64::max).map(|p_hat| {
        let p = upper_bound(p_hat, n);
        let details = [("t", t as f64), ("p-hat_max", p_hat), ("p_u", p)];
        Estimate::new(Estimator::TTuple, p, 1.0, &details)
    });
    let rare = (t + 1..=v).map(|length| {
        let all_pairs = places(length) * (places(length) - 1.0) / 2.0;
        root(pairs[length] as f64 / all_pairs, length)
    });
    let lrs = rare.reduce(f64::max).map(|p_hat| {
        let (u, v, p) = ((t + 1) as f64, v as f64, upper_bound(p_hat.min(1.0), n));
        let details = [("u", u), ("v", v), ("p-hat", p_hat), ("p_u", p)];
        Estimate::new(Estimator::LongestRepeatedSubstring, p, 1.0, &details)
    });
    Ok(Findings {
        estimates: t_tuple.into_iter().chain(lrs).collect(),
        repeat,
    })
}

/// How many symbols each suffix shares with the one before it in sorted order, and the longest.
fn shared_prefixes(values: &[u8]) -> Result<(Vec<i32>, Option<Repeat>), Error> {
    let sorted = SuffixArrayConstruction::for_text(values)
        .in_owned_buffer32()
        .single_threaded()
        .run()
        .and_then(|sorted| sorted.plcp_construction().single_threaded().run());
    let (mut suffixes, by_position, _) = sorted.map_err(|_| Error::OutOfMemory)?.into_parts();
    let (mut repeat, mut longest, mut previous) = (None, 0, 0);
    for slot in &mut suffixes {
        let start = *slot as usize;
        *slot = by_position[start];
        if *slot > longest {
            longest = *slot;
            repeat = Some(Repeat {
                first: start.min(previous),
                second: start.max(previous),
                length: longest as usize,
            });
        }
        previous = start;
    }
    Ok((suffixes, repeat))
}

/// For each tuple length up to the longest repeat:
struct Counts {
    /// how often the most common tuple occurs;
    most: Vec<u32>,
    /// how many pairs of places hold equal tuples.
    pairs: Vec<u64>,
}

impl Counts {
    fn new(shared: &[i32], longest: usize) -> Self {
        let (mut most, mut pairs) = (vec![0; longest + 1], vec![0; longest + 1]);
        // Each open group is a run of suffixes that share `length` symbols, from rank `start`.
        let mut open: Vec<(u32, u32)> = Vec::new();
        let (mut length, mut start) = (0, 0);
        for (&next, rank) in shared[1..].iter().chain([&0]).zip(1..) {
            let next = next as u32;
            let mut child = rank - 1;
            loop {
                if next > length {
                    open.push((length, start));
                    (length, start) = (next, child);
                    break;
                }
                // Suffixes `child..rank` part from the group's earlier ones after `length` symbols.
                let at = length as usize;
                pairs[at] += u64::from(rank - child) * u64::from(child - start);
                if next == length {
                    break;
                }
                most[at] = most[at].max(rank - start);
                child = start;
                (length, start) = open.pop().unwrap_or_default();
            }
        }
        for length in (1..longest).rev() {
            most[length] = most[length].max(most[length + 1]);
            pairs[length] += pairs[length + 1];
        }
        Self { most, pairs }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn counts_equal_those_of_listing_every_tuple() {
        for seed in 0..60 {
            let values = crate::testing::samples(seed, 150, 1 + seed as u32 % 5);
            let (shared, repeat) = shared_prefixes(&values).unwrap();
            let repeat = repeat.unwrap();
            let copy = |start: usize| &values[start..][..repeat.length];
            assert_eq!(copy(repeat.first), copy(repeat.second));
            let counts = Counts::new(&shared, repeat.length);
            for length in 1..=repeat.length + 1 {
                let mut tuples = HashMap::<_, u64>::new();
                for tuple in values.windows(length) {
                    *tuples.entry(tuple).or_default() += 1;
                }
                let most = counts.most.get(length).map_or(1, |&most| u64::from(most));
                assert_eq!(Some(&most), tuples.values().max(), "seed {seed}");
                let pairs: u64 = tuples.values().map(|n| n * (n - 1) / 2).sum();
                assert_eq!(counts.pairs.get(length).unwrap_or(&0), &pairs);
            }
        }
    }
}
