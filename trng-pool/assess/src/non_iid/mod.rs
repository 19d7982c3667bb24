//! Min-entropy on the non-IID track of SP 800-90B (3.1.3, 6.3), and its restart test (3.1.4).

mod contexts;
mod counting;
mod lz78y;
mod predictors;
mod restart;
mod scoreboard;
mod tuples;

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::{Error, check_length};

pub use restart::{RESTARTS, Restart, restart};

/// The fewest samples that [`assess`] takes.
pub const MIN_SAMPLES: usize = 100;

/// The samples that a validation needs (3.1.1). Fewer give a wider margin, so a lower estimate.
pub const REQUIRED_SAMPLES: usize = 1_000_000;

/// The most bits that [`assess`] takes. It needs 10 to 13 bytes of memory for each.
pub const MAX_BITS: usize = 1 << 28;

/// The 99.5% point of the normal distribution. The standard prints 2.576; NIST's tool uses this.
const Z: f64 = 2.575_829_303_548_901;

/// The estimators of 6.3.1 to 6.3.10.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Estimator {
    /// The frequency of the most common value.
    MostCommonValue,
    /// The mean time to a repeated value; binary data only.
    Collision,
    /// The likeliest path of a first-order chain; binary data only.
    Markov,
    /// The distance between repeats of 6-bit blocks; binary data only.
    Compression,
    /// The frequency of the most common tuples.
    TTuple,
    /// The collision rate of tuples, up to the longest repeated substring.
    LongestRepeatedSubstring,
    /// Predicts the most common value in a recent window.
    MultiMcw,
    /// Predicts the value up to 128 samples back.
    Lag,
    /// Predicts with Markov models of orders 1 to 16.
    MultiMmc,
    /// Predicts from a dictionary of strings.
    Lz78y,
}

impl Estimator {
    /// A short name, such as `t_tuple`, that will not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::MostCommonValue => "most_common_value",
            Self::Collision => "collision",
            Self::Markov => "markov",
            Self::Compression => "compression",
            Self::TTuple => "t_tuple",
            Self::LongestRepeatedSubstring => "lrs",
            Self::MultiMcw => "multimcw",
            Self::Lag => "lag",
            Self::MultiMmc => "multimmc",
            Self::Lz78y => "lz78y",
        }
    }
}

/// One estimator's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    estimator: Estimator,
    min_entropy: f64,
    details: Vec<(&'static str, f64)>,
}

impl Estimate {
    /// From `p`, the chance of guessing `symbols` symbols in a row.
    fn new(estimator: Estimator, p: f64, symbols: f64, details: &[(&'static str, f64)]) -> Self {
        Self {
            estimator,
            min_entropy: p.recip().log2() / symbols,
            details: details.to_vec(),
        }
    }

    /// Which estimator this is.
    pub fn estimator(&self) -> Estimator {
        self.estimator
    }

    /// Bits of min-entropy in each symbol.
    pub fn min_entropy(&self) -> f64 {
        self.min_entropy
    }

    /// Intermediate values, under the names that NIST's tool prints.
    pub fn details(&self) -> &[(&'static str, f64)] {
        &self.details
    }
}

/// A stretch of samples that occurs twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repeat {
    /// The index at which the earlier copy starts.
    pub first: usize,
    /// The index at which the later copy starts. The copies overlap if the data is periodic.
    pub second: usize,
    /// Its length in samples.
    pub length: usize,
}

/// What [`assess`] found.
#[derive(Clone, Debug)]
pub struct Assessment {
    samples: usize,
    bits: u8,
    distinct: usize,
    literal: Findings,
    bitstring: Findings,
}

impl Assessment {
    /// Bits of min-entropy in each sample: the lower of [`h_original`](Self::h_original) and the
    /// width times [`h_bitstring`](Self::h_bitstring).
    pub fn min_entropy(&self) -> f64 {
        let from_bits = f64::from(self.bits) * self.h_bitstring().unwrap_or(1.0);
        self.h_original().min(from_bits)
    }

    /// The lowest estimate on the samples, in bits a sample.
    pub fn h_original(&self) -> f64 {
        self.literal.lowest().unwrap_or(0.0)
    }

    /// The lowest estimate on the samples' bits, in bits a bit; `None` for binary data.
    pub fn h_bitstring(&self) -> Option<f64> {
        self.bitstring.lowest()
    }

    /// The estimates on the samples. An estimator that lacks the data it needs is absent.
    pub fn literal(&self) -> &[Estimate] {
        &self.literal.estimates
    }

    /// The estimates on the samples' bits, most significant first; empty for binary data.
    pub fn bitstring(&self) -> &[Estimate] {
        &self.bitstring.estimates
    }

    /// How many different values occur.
    pub fn distinct_symbols(&self) -> usize {
        self.distinct
    }

    /// The longest repeat, if it is too long to be chance: a replayed buffer, a stuck or locked
    /// source, or one capture saved twice.
    pub fn long_repeat(&self) -> Option<Repeat> {
        // Chance gives repeats of about 2 log2(n) bits. The overall rates of correct guesses say
        // how many bits a sample holds without being dragged down by the repeat itself.
        let overall = |e: &&Estimate| e.estimator != Estimator::LongestRepeatedSubstring;
        let details = self
            .literal()
            .iter()
            .filter(overall)
            .flat_map(Estimate::details);
        let rates = details.filter(|(name, _)| matches!(*name, "p-hat" | "P_global"));
        let bits = -rates.fold(0.0, |most, rate| rate.1.max(most)).log2();
        let chance = 2.0 * (self.samples as f64).log2() + 64.0;
        self.literal.repeat.filter(|repeat| {
            repeat.length as f64 * bits > chance || repeat.length > 64 + self.samples / 8
        })
    }
}

/// Runs every estimator on `samples`, each of which is `bits` wide.
///
/// `progress` is called, from any thread, with the steps done and the steps in all.
///
/// # Errors
///
/// Fewer than [`MIN_SAMPLES`], more than [`MAX_BITS`], or a sample that does not fit in `bits`.
pub fn assess(
    samples: &[u8],
    bits: u8,
    progress: impl Fn(usize, usize) + Sync,
) -> Result<Assessment, Error> {
    check_width(samples, bits)?;
    check_length(samples.len(), MIN_SAMPLES, MAX_BITS / usize::from(bits))?;
    let literal = Symbols::ranked(samples);
    let bitstring = (literal.alphabet > 2).then(|| Symbols::bits_of(samples, bits));
    let total = STEPS.len() * (1 + usize::from(bitstring.is_some()));
    let done = AtomicUsize::new(0);
    let step = || progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
    let (from_bits, from_samples) = rayon::join(
        || bitstring.map(|symbols| symbols.examine(&step)).transpose(),
        || literal.examine(&step),
    );
    Ok(Assessment {
        samples: samples.len(),
        bits,
        distinct: literal.alphabet,
        literal: from_samples?,
        bitstring: from_bits?.unwrap_or_default(),
    })
}

fn check_width(samples: &[u8], bits: u8) -> Result<(), Error> {
    let used = samples.iter().fold(0, |all, sample| all | sample);
    let fits = (1..=8).contains(&bits) && u32::from(used) >> bits == 0;
    fits.then_some(()).ok_or(Error::SampleWidth)
}

/// The upper end of the 99% confidence interval of a proportion.
fn upper_bound(p: f64, trials: usize) -> f64 {
    (p + Z * (p * (1.0 - p) / (trials - 1) as f64).sqrt()).min(1.0)
}

/// The point in `low..1` at which `holds` stops being true.
fn bisect(mut low: f64, holds: impl Fn(f64) -> bool) -> f64 {
    let mut high = 1.0;
    for _ in 0..48 {
        let middle = (low + high) / 2.0;
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    high
}

#[derive(Clone, Debug, Default)]
struct Findings {
    estimates: Vec<Estimate>,
    repeat: Option<Repeat>,
}

impl Findings {
    fn of(estimates: impl IntoIterator<Item = Estimate>) -> Self {
        Self {
            estimates: estimates.into_iter().collect(),
            repeat: None,
        }
    }

    fn lowest(&self) -> Option<f64> {
        let estimates = self.estimates.iter().map(Estimate::min_entropy);
        estimates.reduce(f64::min)
    }
}

type Step = fn(&Symbols) -> Result<Findings, Error>;

/// Independent pieces of work, the slowest first.
const STEPS: [Step; 6] = [
    tuples::estimate,
    |symbols| Ok(Findings::of([predictors::multi_mmc(symbols)])),
    |symbols| Ok(Findings::of([lz78y::estimate(symbols)])),
    |symbols| Ok(Findings::of(predictors::multi_mcw(symbols))),
    |symbols| Ok(Findings::of([predictors::lag(symbols)])),
    |symbols| Ok(Findings::of(counting::estimate(symbols))),
];

/// At least [`MIN_SAMPLES`] values, all below `alphabet`.
struct Symbols {
    values: Vec<u8>,
    alphabet: usize,
}

impl Symbols {
    /// Replaces each sample by its rank among the values that occur.
    fn ranked(samples: &[u8]) -> Self {
        let mut alphabet = 0;
        let ranks = counting::histogram(samples).map(|count| {
            let rank = alphabet as u8;
            alphabet += usize::from(count > 0);
            rank
        });
        let values = samples.iter().map(|&s| ranks[usize::from(s)]).collect();
        Self { values, alphabet }
    }

    fn bits_of(samples: &[u8], bits: u8) -> Self {
        let mut values = Vec::with_capacity(samples.len() * usize::from(bits));
        for sample in samples {
            values.extend((0..bits).rev().map(|bit| sample >> bit & 1));
        }
        Self {
            values,
            alphabet: 2,
        }
    }

    fn is_binary(&self) -> bool {
        self.alphabet <= 2
    }

    fn examine(&self, step_done: &(impl Fn() + Sync)) -> Result<Findings, Error> {
        let run = |step: &Step| step(self).inspect(|_| step_done());
        let steps = STEPS.par_iter().with_max_len(1);
        let mut all = Findings::default();
        for part in steps.map(run).collect::<Result<Vec<_>, _>>()? {
            all.estimates.extend(part.estimates);
            all.repeat = all.repeat.or(part.repeat);
        }
        all.estimates.sort_by_key(Estimate::estimator);
        Ok(all)
    }
}
