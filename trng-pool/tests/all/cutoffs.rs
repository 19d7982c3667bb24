//! The cutoffs and the two standard tests, against references that share no code with them.

use std::path::Path;

use rand_core::Rng;
use serde_json::Value;
use trng_pool::health::{Level, StandardTests, Test};
use trng_pool::{Claim, ClaimError, Format, Pool, Source};

use crate::common::rng;

/// The smallest c with P(X >= c) <= 2^-alpha, by Pascal's recurrence in floating point.
fn binomial_cutoffs(trials: usize, millibits: u16) -> [u16; 2] {
    let p = (-f64::from(millibits) / 1000.0).exp2();
    let mut mass = vec![0.0; trials + 1];
    mass[0] = 1.0;
    for n in 1..=trials {
        for k in (1..=n).rev() {
            mass[k] = mass[k] * (1.0 - p) + mass[k - 1] * p;
        }
        mass[0] *= 1.0 - p;
    }
    [-30f64, -60.0].map(|alpha| {
        let mut tail = 0.0;
        let common = (0..=trials).rev().find(|&k| {
            tail += mass[k];
            tail > alpha.exp2()
        });
        common.unwrap() as u16 + 1
    })
}

fn cutoffs(claim: &Claim, test: Test) -> [u16; 2] {
    let cutoff = claim.cutoff(test).unwrap();
    [cutoff.intermittent, cutoff.permanent]
}

#[test]
fn cutoffs_equal_an_independent_binomial_sum() {
    let bits = (59..1000).step_by(23).chain([1000]).map(Claim::packed_bits);
    let bytes = (118..8000)
        .step_by(131)
        .chain([8000])
        .map(|h| Claim::samples(8, h));
    for claim in bits.chain(bytes) {
        let (h, window) = (claim.millibits(), claim.window());
        let proportion = cutoffs(&claim, Test::AdaptiveProportion);
        assert_eq!(proportion, binomial_cutoffs(window.into(), h), "{claim:?}");
        assert!(proportion[1] <= window, "{claim:?} can never fire");

        let trials = if window == 1024 { 896 } else { 496 };
        assert_eq!(
            cutoffs(&claim, Test::Lag),
            binomial_cutoffs(trials, h),
            "{claim:?}"
        );
        assert!(usize::from(cutoffs(&claim, Test::Lag)[0]) <= trials);

        let runs = [30e3, 60e3].map(|alpha| 1 + (alpha / f64::from(h)).ceil() as u16);
        assert_eq!(cutoffs(&claim, Test::RepetitionCount), runs);
    }
}

#[test]
fn impossible_claims_are_refused() {
    for (format, millibits, error) in [
        (Format::PackedMsbFirst, 0, ClaimError::TooLow),
        (Format::PackedLsbFirst, 58, ClaimError::TooLow),
        (Format::Samples(8), 117, ClaimError::TooLow),
        (Format::PackedMsbFirst, 1001, ClaimError::TooHigh),
        (Format::Samples(4), 4001, ClaimError::TooHigh),
        (Format::Samples(0), 500, ClaimError::SampleWidth),
        (Format::Samples(9), 500, ClaimError::SampleWidth),
    ] {
        assert_eq!(Claim::new(format, millibits), Err(error));
    }
    assert_eq!(Claim::packed_bits(59).proportion_cutoff_at(64), None);
    assert_eq!(Claim::packed_bits(500).repetition_cutoff_at(0), None);
}

/// SP 800-90B 4.4 to the letter, one sample at a time: each test's level at each sample.
fn reference(claim: &Claim, samples: &[u8]) -> Vec<[Option<Level>; 2]> {
    let level = |test, count| match cutoffs(claim, test) {
        [_, permanent] if count >= usize::from(permanent) => Some(Level::Permanent),
        [intermittent, _] if count >= usize::from(intermittent) => Some(Level::Intermittent),
        _ => None,
    };
    let window = usize::from(claim.window());
    let (mut run, mut count) = (0, 0);
    let judge = |(at, &sample): (usize, &u8)| {
        run = if at > 0 && samples[at - 1] == sample {
            run + 1
        } else {
            1
        };
        let seen = at % window + 1;
        count = if seen == 1 {
            1
        } else {
            count + usize::from(samples[at + 1 - seen] == sample)
        };
        let most = if window == 1024 {
            count.max(seen - count)
        } else {
            count
        };
        [
            level(Test::RepetitionCount, run),
            level(Test::AdaptiveProportion, most),
        ]
    };
    samples.iter().enumerate().map(judge).collect()
}

/// The bytes that carry `samples`, and how many each carries.
fn encode(format: Format, samples: &[u8]) -> (Vec<u8>, usize) {
    let packed = samples
        .chunks_exact(8)
        .map(|bits| bits.iter().fold(0u8, |byte, bit| byte << 1 | bit));
    match format {
        Format::PackedMsbFirst => (packed.collect(), 8),
        Format::PackedLsbFirst => (packed.map(u8::reverse_bits).collect(), 8),
        _ => {
            let junk = |at: usize| (at as u8).unbounded_shl(format.bits_per_sample().into());
            (
                samples
                    .iter()
                    .enumerate()
                    .map(|(at, sample)| sample | junk(at))
                    .collect(),
                1,
            )
        }
    }
}

/// Checks every piece against the reference, and returns the gravest level of each test.
fn compare(
    claim: Claim,
    samples: &[u8],
    mut piece_len: impl FnMut() -> usize,
) -> [Option<Level>; 2] {
    let expected = reference(&claim, samples);
    let gravest = |levels: &[[Option<Level>; 2]]| {
        [0, 1].map(|test| levels.iter().filter_map(|level| level[test]).max())
    };
    let (bytes, per_byte) = encode(claim.format(), samples);
    let mut tests = StandardTests::new(claim);
    let mut at = 0;
    while at < bytes.len() {
        let end = bytes.len().min(at + piece_len());
        let [run, count] = gravest(&expected[at * per_byte..end * per_byte]);
        let test = if count > run {
            Test::AdaptiveProportion
        } else {
            Test::RepetitionCount
        };
        let alarm = tests
            .feed(&bytes[at..end])
            .map(|alarm| (alarm.test, alarm.level));
        assert_eq!(
            alarm,
            run.max(count).map(|level| (test, level)),
            "{claim:?}, bytes {at}..{end}"
        );
        at = end;
    }
    gravest(&expected)
}

fn claims() -> impl Iterator<Item = Claim> {
    [
        (Format::PackedMsbFirst, 1000),
        (Format::PackedMsbFirst, 476),
        (Format::PackedMsbFirst, 126),
        (Format::PackedLsbFirst, 800),
        (Format::Samples(1), 500),
        (Format::Samples(4), 2000),
        (Format::Whitened, 8000),
    ]
    .map(|(format, millibits)| Claim::new(format, millibits).unwrap())
    .into_iter()
}

/// The counts on either side of both cutoffs, with the level that each must raise.
fn edges(claim: &Claim, test: Test) -> [(usize, Option<Level>); 4] {
    let [low, high] = cutoffs(claim, test).map(usize::from);
    let intermittent = Some(Level::Intermittent);
    [
        (low - 1, None),
        (low, intermittent),
        (high - 1, intermittent),
        (high, Some(Level::Permanent)),
    ]
}

#[test]
fn a_run_passes_below_the_cutoff_and_alarms_at_it() {
    for claim in claims() {
        for (run, level) in edges(&claim, Test::RepetitionCount) {
            // Every place in a word, and across the end of a window.
            for start in 960..1030 {
                let mut samples: Vec<u8> = (0..1600).map(|at| at as u8 & 1).collect();
                samples[start - 1..=start + run].fill(0);
                samples[start..start + run].fill(1);
                for len in [1, 3, 8, 13, 4096] {
                    assert_eq!(compare(claim, &samples, || len)[0], level);
                }
            }
        }
    }
}

#[test]
fn a_count_passes_below_the_cutoff_and_alarms_at_it() {
    for claim in claims() {
        let window = usize::from(claim.window());
        let others = (1usize << claim.format().bits_per_sample()) - 1;
        for (count, level) in edges(&claim, Test::AdaptiveProportion) {
            // Zeros spread evenly, the first sample among them.
            let sample = |at| {
                if at * count % window < count {
                    0
                } else {
                    1 + (at % others) as u8
                }
            };
            let samples: Vec<u8> = (0..2 * window).map(sample).collect();
            for len in [1, 3, 8, 13, 4096] {
                assert_eq!(compare(claim, &samples, || len), [None, level]);
            }
        }
    }
}

#[test]
fn any_chunking_of_any_stream_agrees_with_the_reference() {
    let mut rng = rng(1);
    let mut outcomes = std::collections::BTreeSet::new();
    for claim in claims() {
        let mask = u8::MAX >> (8 - claim.format().bits_per_sample());
        for _ in 0..150 {
            let (sticky, biased) = (rng.next_u32() % 100, rng.next_u32() % 60);
            let mut last = 0;
            let samples: Vec<u8> = (0..4096)
                .map(|_| {
                    if rng.next_u32() % 100 >= sticky {
                        last = rng.next_u32() as u8
                            & (mask * u8::from(rng.next_u32() % 100 >= biased));
                    }
                    last
                })
                .collect();
            let longest = 1 << (1 + rng.next_u32() % 9);
            outcomes.insert(compare(claim, &samples, || {
                rng.next_u32() as usize % longest
            }));
        }
    }
    assert_eq!(
        outcomes.len(),
        9,
        "the streams must reach every pair of levels"
    );
}

#[test]
fn watermarks_are_the_true_peaks() {
    for seed in 0..50 {
        let mut rng = rng(seed);
        let samples: Vec<u8> = (0..8192).map(|_| rng.next_u32() as u8 & 1).collect();
        let mut pool = Pool::new_lean(Source::fed(Claim::packed_bits(500)));
        pool.feed(0, &encode(Format::PackedMsbFirst, &samples).0)
            .unwrap();
        let peak = |test| usize::from(pool.sources().watermark(test).unwrap().peak);

        let longest = samples.chunk_by(|a, b| a == b).map(<[u8]>::len).max();
        assert_eq!(Some(peak(Test::RepetitionCount)), longest);
        let hits = |lags: std::ops::RangeInclusive<usize>| {
            let same = samples.chunks(1024).flat_map(|window| {
                lags.clone().map(|lag| {
                    (128..1024)
                        .filter(|&at| window[at] == window[at - lag])
                        .count()
                })
            });
            same.map(|same| same.max(896 - same)).max().unwrap()
        };
        assert_eq!(peak(Test::Transitions), hits(1..=1));
        assert_eq!(peak(Test::Lag), hits(2..=128));

        pool.sources_mut().clear_watermarks();
        assert_eq!(pool.sources().watermark(Test::Lag).unwrap().peak, 0);
    }
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "reads $PQLINK_DATA"]
fn conformance_proportion_cutoffs() {
    let mut cases = 0;
    let dir = test_data::path("sp800-90b");
    for entry in dir.read_dir().unwrap().map(Result::unwrap) {
        if !entry
            .file_name()
            .to_string_lossy()
            .starts_with("apt-cutoffs")
        {
            continue;
        }
        for case in json(&entry.path())["cases"].as_array().unwrap() {
            let number = |key| case[key].as_f64().unwrap();
            let bits = if number("W") == 1024.0 { 1 } else { 8 };
            let claim = Claim::samples(bits, (number("H") * 1000.0).round() as u16);
            let cutoff = claim.proportion_cutoff_at(-number("alpha_log2") as u8);
            assert_eq!(cutoff, Some(number("C") as u16), "{case}");
            cases += 1;
        }
    }
    assert!(cases > 0, "no table of cutoffs found");
}

#[test]
#[ignore = "reads $PQLINK_DATA; `cargo xtask check pool` runs it"]
fn nist_ring_lives_at_its_assessed_entropy_and_dies_at_half_a_bit() {
    let samples = std::fs::read(test_data::path("sp800-90b/ringOsc-nist.bin")).unwrap();
    let run = |millibits| {
        let mut pool = Pool::new(Source::fed(Claim::samples(1, millibits)));
        (
            pool.feed(0, &samples).is_ok(),
            pool.seeds() > 0,
            pool.sources().status().alarms > 0,
        )
    };
    assert_eq!(run(126), (true, true, false));
    assert_eq!(run(500), (false, false, true));
}
