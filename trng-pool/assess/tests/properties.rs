//! What must hold for any data, and for sources whose answer is known.

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use trng_pool_assess::sts::{self, Constants, Suite, Test};
use trng_pool_assess::{Error, non_iid};

fn noise(seed: u64, length: usize, bits: u8) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes.iter().map(|byte| byte >> (8 - bits)).collect()
}

fn assess(samples: &[u8], bits: u8) -> non_iid::Assessment {
    non_iid::assess(samples, bits, |_, _| {}).unwrap()
}

fn as_bits(samples: &[u8]) -> Vec<bool> {
    samples.iter().map(|sample| sample & 1 == 1).collect()
}

/// Constant, alternating, nearly constant, counting and random data.
fn extremes(length: usize) -> [Vec<u8>; 6] {
    let of = |sample: fn(usize) -> usize| (0..length).map(|at| sample(at) as u8).collect();
    [
        of(|_| 0),
        of(|_| 255),
        of(|at| at % 2),
        of(|at| usize::from(at == 0)),
        of(|at| at),
        noise(length as u64, length, 8),
    ]
}

#[test]
fn every_estimate_is_an_entropy() {
    for length in [100, 101, 128, 752, 4095, 4096, 6011, 6012] {
        for samples in extremes(length) {
            let found = assess(&samples, 8);
            for (estimates, most) in [(found.literal(), 8.0), (found.bitstring(), 1.0)] {
                for estimate in estimates {
                    let entropy = estimate.min_entropy();
                    assert!(entropy.is_sign_positive(), "{length}: {estimate:?}");
                    assert!(entropy <= most, "{length}: {estimate:?}");
                }
            }
        }
    }
}

#[test]
fn every_p_value_is_a_probability() {
    for length in [100, 101, 127, 128, 499, 500, 1024, 1032, 6272, 387_840] {
        let suite = Suite::new(length, Constants::Nist).unwrap();
        for samples in extremes(length) {
            let found = suite.run(&as_bits(&samples)).unwrap();
            for test in Test::all() {
                let mut p_values = found.of(test).into_iter().flatten();
                assert!(p_values.all(|p| (0.0..=1.0).contains(p)), "{test:?}");
            }
            assert_eq!(sts::summarise(&[found], Constants::Nist).len(), 188);
        }
    }
}

#[test]
fn a_biased_source_is_estimated_a_little_below_its_entropy() {
    let samples = noise(1, 100_000, 2).into_iter().map(|v| u8::from(v > 0));
    let estimate = assess(&samples.collect::<Vec<_>>(), 1).min_entropy();
    let entropy = -0.75f64.log2();
    assert!((entropy / 2.0..entropy).contains(&estimate), "{estimate}");
}

#[test]
fn a_replayed_buffer_is_located() {
    let mut samples = noise(2, 20_000, 8);
    assert_eq!(assess(&samples, 8).long_repeat(), None);
    samples.copy_within(3000..3064, 9000);
    let repeat = assess(&samples, 8).long_repeat().unwrap();
    assert_eq!(
        (repeat.first, repeat.second, repeat.length),
        (3000, 9000, 64)
    );
}

#[test]
fn restarts_pass_unless_they_share_a_sample() {
    let mut samples = noise(3, 1_000_000, 1);
    let good = non_iid::restart(&samples, 1, 0.8).unwrap();
    assert!(good.min_entropy().is_some_and(|h| h > 0.7), "{good:?}");
    // Every restart begins with a one: no row looks odd, but the first column does.
    samples
        .iter_mut()
        .step_by(1000)
        .for_each(|first| *first = 1);
    let bad = non_iid::restart(&samples, 1, 1.0).unwrap();
    assert_eq!((bad.highest_count, bad.cutoff), (1000, 572));
    assert_eq!(bad.min_entropy(), None);
}

#[test]
fn restarts_that_copy_each_other_fail_though_their_counts_are_fair() {
    let samples = noise(4, 500_000, 1).repeat(2);
    let found = non_iid::restart(&samples, 1, 0.5).unwrap();
    assert!(found.highest_count <= found.cutoff);
    assert_eq!(found.min_entropy(), None);
}

#[test]
fn one_stuck_sequence_among_good_ones_fails_the_summary() {
    let suite = Suite::new(20_000, Constants::Nist).unwrap();
    let run = |samples: &[u8]| suite.run(&as_bits(samples)).unwrap();
    let failed = |all: &[_]| {
        sts::summarise(all, Constants::Nist)
            .iter()
            .any(|r| r.failed)
    };
    let mut all: Vec<_> = (0..60).map(|seed| run(&noise(seed, 20_000, 1))).collect();
    assert!(!failed(&all));
    all[7] = run(&[0; 20_000]);
    assert!(failed(&all));
}

#[test]
fn bad_arguments_are_refused() {
    let refusal = |samples: &[u8], bits| non_iid::assess(samples, bits, |_, _| {}).unwrap_err();
    assert_eq!(refusal(&[2; 100], 1), Error::SampleWidth);
    assert_eq!(refusal(&[0; 100], 0), Error::SampleWidth);
    assert_eq!(refusal(&[0; 100], 200), Error::SampleWidth);
    assert!(matches!(refusal(&[0; 99], 1), Error::TooShort { .. }));
    let restarts = vec![0; 1_000_000];
    assert_eq!(non_iid::restart(&restarts, 1, f64::NAN), Err(Error::Claim));
    let too_long = Suite::new(sts::MAX_LENGTH + 1, Constants::Nist);
    assert!(matches!(too_long, Err(Error::TooLong { .. })));
    let suite = Suite::new(100, Constants::Nist).unwrap();
    assert!(matches!(suite.run(&[]), Err(Error::WrongLength { .. })));
}
