//! The summary over many sequences (4.2).

use super::{ALPHA, Constants, PValues, Test};
use crate::special::{binomial_tail, chi_square_tail};

/// A chance so small that good data shows it in none of 188 rows, 999 times in 1000.
const DECISIVE: f64 = 0.001 / 188.0;

/// The sequences that the uniformity test needs to be sound (4.2.2).
const UNIFORMITY_SEQUENCES: usize = 55;

/// How one of the 188 p-values fell over all the sequences.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The test that gives this p-value.
    pub test: Test,
    /// Which of that test's p-values it is, from zero.
    pub index: usize,
    /// How many fell in each tenth of the unit interval.
    pub bins: [usize; 10],
    /// The p-value of the bins' uniformity; `None` for fewer than ten sequences.
    pub uniformity: Option<f64>,
    /// The sequences that passed.
    pub passed: usize,
    /// The sequences to which the test applied; zero if it applied to none.
    pub total: usize,
    /// Whether NIST's report would star this row. On good data it often stars one or two.
    pub flagged: bool,
    /// Whether the row is too bad to be chance, even as the worst of 188. Never set for
    /// sequences shorter than [`Test::sound_length`].
    pub failed: bool,
}

/// The 188 rows of NIST's final report, for any number of sequences.
pub fn summarise(sequences: &[PValues], constants: Constants) -> Vec<Row> {
    let slots = Test::all().flat_map(|test| (0..test.p_value_count()).map(move |i| (test, i)));
    let row = |(test, index): (Test, usize)| {
        let results = sequences.iter().filter_map(|sequence| sequence.of(test));
        let p_values: Vec<f64> = results.map(|p_values| p_values[index]).collect();
        let mut row = Row::new(test, index, &p_values, constants);
        row.failed &= sequences.iter().all(|s| s.length >= test.sound_length());
        row
    };
    slots.map(row).collect()
}

impl Row {
    fn new(test: Test, index: usize, p_values: &[f64], constants: Constants) -> Self {
        let (mut bins, mut passed, total) = ([0; 10], 0, p_values.len());
        for p in p_values {
            // NIST's tool reads its p-values back from a file that has six decimals.
            let millionths = (p * 1e6).round() as usize;
            bins[(millionths / 100_000).min(9)] += 1;
            passed += usize::from(millionths as f64 / 1e6 >= ALPHA);
        }
        let n = total as f64;
        let uniformity_given = |expected: f64| {
            let term = |&count: &usize| (count as f64 - expected).powi(2) / expected;
            chi_square_tail(bins.iter().map(term).sum(), 9)
        };
        let uniformity = (total >= 10).then(|| match constants {
            Constants::Nist => uniformity_given((n / 10.0).floor()),
            Constants::Corrected => uniformity_given(n / 10.0),
        });
        // 4.2.1, with both limits truncated as in NIST's tool.
        let (mean, spread) = (n * (1.0 - ALPHA), 3.0 * (n * ALPHA * (1.0 - ALPHA)).sqrt());
        let allowed = (mean - spread) as usize..=(mean + spread) as usize;
        Self {
            test,
            index,
            bins,
            uniformity,
            passed,
            total,
            flagged: !allowed.contains(&passed) || uniformity.is_some_and(|p| p < 0.0001),
            // The tests' approximations are poor far out in the tail, so one p-value among many
            // must clear a bar that rises faster than their number.
            failed: p_values.iter().any(|&p| p < DECISIVE / (n * n))
                || binomial_tail(total - passed, total, ALPHA) < DECISIVE
                || (total >= UNIFORMITY_SEQUENCES && uniformity_given(n / 10.0) < DECISIVE),
        }
    }
}
