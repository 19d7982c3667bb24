//! The fifteen statistical tests of SP 800-22 rev. 1a, with the default parameters of NIST's
//! STS 2.1.2. A pass says nothing about entropy: any cipher's output passes.

mod blocks;
mod patterns;
mod spectrum;
mod summary;
mod walk;

use std::fmt;

use crate::special::chi_square_tail;
use crate::{Error, check_length};

pub use summary::{Row, summarise};

/// The shortest sequence, in bits.
pub const MIN_LENGTH: usize = 100;

/// The longest sequence, in bits. The Fourier transform needs about 32 bytes for each.
pub const MAX_LENGTH: usize = 1 << 25;

/// A sequence fails a test when its p-value is below this.
pub const ALPHA: f64 = 0.01;

/// The tests, in the order of NIST's report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Test {
    /// The balance of ones and zeros (2.1).
    Frequency,
    /// That balance in blocks of 128 bits (2.2).
    BlockFrequency,
    /// The random walk's greatest distance: forward, then in reverse (2.13).
    CumulativeSums,
    /// The number of runs (2.3).
    Runs,
    /// The longest run of ones in each block (2.4).
    LongestRun,
    /// The rank of 32 by 32 matrices (2.5).
    Rank,
    /// Peaks in the spectrum (2.6).
    Fft,
    /// Each of the 148 aperiodic 9-bit templates, ascending, in 8 blocks (2.7).
    NonOverlappingTemplate,
    /// Nine ones in blocks of 1032 bits (2.8).
    OverlappingTemplate,
    /// Maurer's measure of compressibility (2.9).
    Universal,
    /// The frequencies of 10-bit against 11-bit patterns (2.12).
    ApproximateEntropy,
    /// Visits in each cycle of the walk to -4 ... -1, 1 ... 4 (2.14).
    RandomExcursions,
    /// All visits of the walk to -9 ... -1, 1 ... 9 (2.15).
    RandomExcursionsVariant,
    /// The frequencies of 16-bit patterns: first and second difference (2.11).
    Serial,
    /// The shortest LFSR for each block of 500 bits (2.10).
    LinearComplexity,
}

impl Test {
    /// Every test, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        TESTS.iter().map(|facts| facts.0)
    }

    /// The name that NIST's tool uses.
    pub fn name(self) -> &'static str {
        TESTS[self as usize].1
    }

    /// The fewest bits on which the test can be computed.
    pub fn least_length(self) -> usize {
        TESTS[self as usize].3
    }

    /// The fewest bits on which its approximations hold. On fewer, good data can fail.
    pub fn sound_length(self) -> usize {
        TESTS[self as usize].4
    }

    fn p_value_count(self) -> usize {
        TESTS[self as usize].2
    }
}

/// Each test's name, number of p-values, least length and sound length. The sound length is the
/// standard's advice or, for the templates, what puts an expected count of five in every class.
#[rustfmt::skip]
const TESTS: [(Test, &str, usize, usize, usize); 15] = [
    (Test::Frequency,               "Frequency",                 1,     100,     100),
    (Test::BlockFrequency,          "BlockFrequency",            1,     128,     128),
    (Test::CumulativeSums,          "CumulativeSums",            2,     100,     100),
    (Test::Runs,                    "Runs",                      1,     100,     100),
    (Test::LongestRun,              "LongestRun",                1,     128,     128),
    (Test::Rank,                    "Rank",                      1,   1_024,  38_912),
    (Test::Fft,                     "FFT",                       1,     100,   1_000),
    (Test::NonOverlappingTemplate,  "NonOverlappingTemplate",  148,     100,  20_544),
    (Test::OverlappingTemplate,     "OverlappingTemplate",       1,   1_032,  74_304),
    (Test::Universal,               "Universal",                 1, 387_840, 387_840),
    (Test::ApproximateEntropy,      "ApproximateEntropy",        1,     100,  65_536),
    (Test::RandomExcursions,        "RandomExcursions",          8,     100,     100),
    (Test::RandomExcursionsVariant, "RandomExcursionsVariant",  18,     100,     100),
    (Test::Serial,                  "Serial",                    2,     100, 524_288),
    (Test::LinearComplexity,        "LinearComplexity",          1,     500, 100_000),
];

/// Whether to repeat the slips of NIST's tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Constants {
    /// As STS 2.1.2 and Appendix B of the standard: the superseded class probabilities of the
    /// overlapping template, 0.01047 for 0.010417 in linear complexity, and a summary that rounds
    /// each bin's expected count down.
    Nist,
    /// With those put right.
    Corrected,
}

/// The tests, planned for sequences of one length. Threads can share it.
pub struct Suite {
    length: usize,
    constants: Constants,
    spectrum: spectrum::Plan,
}

impl Suite {
    /// Plans for sequences of `length` bits.
    ///
    /// # Errors
    ///
    /// A length outside [`MIN_LENGTH`] to [`MAX_LENGTH`].
    pub fn new(length: usize, constants: Constants) -> Result<Self, Error> {
        check_length(length, MIN_LENGTH, MAX_LENGTH)?;
        Ok(Self {
            length,
            constants,
            spectrum: spectrum::Plan::new(length),
        })
    }

    /// Runs every test on one sequence.
    ///
    /// # Errors
    ///
    /// A sequence of another length than the one planned for.
    pub fn run(&self, bits: &[bool]) -> Result<PValues, Error> {
        let (found, expected) = (bits.len(), self.length);
        if found != expected {
            return Err(Error::WrongLength { found, expected });
        }
        let walk = walk::Walk::new(bits);
        let cyclic = patterns::Cyclic::new(bits);
        let run = |test| match test {
            Test::Frequency => Some(vec![walk.frequency()]),
            Test::BlockFrequency => Some(vec![blocks::frequency(bits)]),
            Test::CumulativeSums => Some(walk.cumulative_sums()),
            Test::Runs => Some(vec![walk.runs(bits)]),
            Test::LongestRun => Some(vec![blocks::longest_run(bits)]),
            Test::Rank => Some(vec![blocks::rank(bits)]),
            Test::Fft => Some(vec![self.spectrum.test(bits)]),
            Test::NonOverlappingTemplate => Some(patterns::non_overlapping(bits)),
            Test::OverlappingTemplate => Some(vec![patterns::overlapping(bits, self.constants)]),
            Test::Universal => patterns::universal(bits).map(|p| vec![p]),
            Test::ApproximateEntropy => Some(vec![cyclic.approximate_entropy()]),
            Test::RandomExcursions => walk.excursions(),
            Test::RandomExcursionsVariant => walk.excursions_variant(),
            Test::Serial => Some(cyclic.serial()),
            Test::LinearComplexity => Some(vec![blocks::linear_complexity(bits, self.constants)]),
        };
        let results = Test::all().map(|test| (found >= test.least_length()).then(|| run(test))?);
        Ok(PValues {
            length: found,
            results: results.collect(),
        })
    }
}

/// The p-values of one sequence: 188 when every test applies.
#[derive(Clone, Debug, PartialEq)]
pub struct PValues {
    length: usize,
    results: Vec<Option<Vec<f64>>>,
}

impl PValues {
    /// One test's p-values, or `None` if it does not apply: the sequence is too short or, for the
    /// two excursion tests, its walk has fewer than 500 cycles.
    pub fn of(&self, test: Test) -> Option<&[f64]> {
        self.results[test as usize].as_deref()
    }
}

/// The p-value of Pearson's test of `counts` against the probabilities of their classes.
fn goodness_of_fit(counts: &[usize], probabilities: &[f64]) -> f64 {
    let total = counts.iter().sum::<usize>() as f64;
    let term = |(&count, p): (&usize, &f64)| (count as f64 - total * p).powi(2) / (total * p);
    let statistic = counts.iter().zip(probabilities).map(term).sum();
    chi_square_tail(statistic, counts.len() - 1)
}

/// Sorts values into classes, of which the first takes all up to `first` and the last the rest.
fn classify(values: impl Iterator<Item = usize>, first: usize, probabilities: &[f64]) -> f64 {
    let mut counts = vec![0; probabilities.len()];
    for value in values {
        counts[value.saturating_sub(first).min(probabilities.len() - 1)] += 1;
    }
    goodness_of_fit(&counts, probabilities)
}

/// The length of the run of ones that ends at each bit.
fn runs_of_ones(bits: &[bool]) -> impl Iterator<Item = usize> {
    bits.iter().scan(0, |run, &bit| {
        *run = (*run + 1) & usize::from(bit).wrapping_neg();
        Some(*run)
    })
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("length", &self.length)
            .field("constants", &self.constants)
            .finish_non_exhaustive()
    }
}
