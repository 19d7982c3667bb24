//! Each fault of a ring or a driver is caught, and how soon. `--nocapture` prints the table.

use rand_core::Rng;
use trng_pool::health::{State, Test};
use trng_pool::model::Ring;
use trng_pool::{Claim, Error, Format, Noise, NoiseError, Pool, Source};

use crate::common::{random, rng};

const RING: Claim = Claim::packed_bits(500);
const SEEDS: u64 = 20;

/// Healthy until `fault` is set; counts the bytes that the fault has delivered.
struct Failing {
    healthy: rand_chacha::ChaCha8Rng,
    fault: Option<Box<dyn Noise>>,
    bytes: usize,
}

impl Noise for Failing {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let Some(fault) = &mut self.fault else {
            self.healthy.fill_bytes(samples);
            return Ok(samples.len());
        };
        // A word at a time, so that the count stops where the pool does.
        let len = fault.read(&mut samples[..4])?;
        self.bytes += len;
        Ok(len)
    }
}

struct Bytes<I>(I);

impl<I: Iterator<Item = u8>> Noise for Bytes<I> {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        samples.fill_with(|| self.0.next().unwrap());
        Ok(samples.len())
    }
}

fn replay(seed: u64, period: usize) -> [impl Noise; 1] {
    [Bytes(random(seed, period).into_iter().cycle())]
}

/// Lets the faults set in on a running pool that reseeds without pause, and checks the worst case.
fn expect<N: Noise + 'static, const LEN: usize>(
    name: &str,
    claim: Claim,
    tests: &[Test],
    most_samples: usize,
    most_seeds: u32,
    faults: impl Fn(u64) -> [N; LEN],
) {
    let per_byte = if claim.format() == Format::PackedMsbFirst {
        8
    } else {
        1
    };
    let (mut samples, mut seeds, mut seen) = (0, 0, Vec::new());
    for seed in 0..SEEDS {
        let sources: [_; LEN] = std::array::from_fn(|index| {
            let healthy = rng(1000 * (index as u64 + 1) + seed);
            Source::new(
                Failing {
                    healthy,
                    fault: None,
                    bytes: 0,
                },
                claim,
            )
        });
        let mut pool = Pool::start_lean(sources).unwrap();
        (0..200 + 3 * seed).for_each(|_| pool.reseed().unwrap());
        for (source, fault) in pool.sources_mut().iter_mut().zip(faults(seed)) {
            source.noise_mut().fault = Some(Box::new(fault));
        }
        let before = pool.seeds();
        // A repeated seed is refused too, but is not final.
        let error = (0..1000).find_map(|_| pool.reseed().err().filter(|error| error.is_final()));
        let Some(Error::Health(test)) = error else {
            panic!("{name}, seed {seed}: {error:?}")
        };
        if !seen.contains(&test) {
            seen.push(test);
        }
        samples = samples.max(pool.sources()[0].noise().bytes * per_byte);
        seeds = seeds.max(pool.seeds() - before);
        assert_eq!(pool.fill(&mut [0; 1]), Err(Error::Health(test)));
    }
    println!("{name}: {seen:?}, shut out within {samples} samples and {seeds} seeds");
    assert!(
        seen.iter().all(|test| tests.contains(test)),
        "{name}: {seen:?}"
    );
    assert!(samples <= most_samples && seeds <= most_seeds, "{name}");
}

#[test]
fn stuck() {
    let ring = |seed| [Ring::new(seed).with_duty(1.0)];
    expect("stuck", RING, &[Test::RepetitionCount], 128, 0, ring);
}

#[test]
fn biased() {
    let ring = |seed| [Ring::new(seed).with_duty(0.85)];
    expect(
        "85 % ones",
        RING,
        &[Test::AdaptiveProportion],
        2048,
        0,
        ring,
    );
}

#[test]
fn locked_to_the_sampling_clock() {
    let ring = |seed| [Ring::new(seed).with_cycles(0.5).with_jitter(0.0)];
    expect("0101...", RING, &[Test::Transitions], 1024, 0, ring);
}

#[test]
fn almost_no_jitter() {
    let ring = |seed| [Ring::new(seed).with_jitter(0.0001)];
    expect("Q = 0.0001", RING, &[Test::Lag], 1024, 0, ring);
}

#[test]
fn too_little_jitter() {
    let ring = |seed| [Ring::new(seed).with_cycles(0.25).with_jitter(0.01)];
    expect(
        "Q = 0.01",
        RING,
        &[Test::Lag, Test::Estimate],
        48 * 1024,
        48,
        ring,
    );
}

#[test]
fn injection() {
    let ring = |seed| [Ring::new(seed).with_injection(0.2871, 0.9)];
    expect("injection", RING, &[Test::Lag], 1024, 0, ring);
}

#[test]
fn rings_locked_to_each_other() {
    let rings = |seed| {
        [
            Ring::new(seed),
            Ring::new(seed + 100).locked_to(Ring::new(seed), 0.9),
        ]
    };
    expect(
        "mutual lock",
        RING,
        &[Test::CrossCorrelation],
        1024,
        0,
        rings,
    );
    // Neither shows anything alone.
    for ring in rings(0) {
        let mut source = Source::new(ring, RING);
        source.read_tested(&mut [0; 8192]).unwrap();
        assert_eq!(source.status().alarms, 0);
    }
}

#[test]
fn a_delayed_and_inverted_copy() {
    let rings = |seed| {
        [0, 19].map(|delay| {
            let mut ring = Ring::new(seed);
            (0..delay).for_each(|_| _ = ring.sample());
            let bit = move |ring: &mut Ring| u8::from(ring.sample() ^ (delay > 0));
            Bytes(std::iter::repeat_with(move || {
                (0..8).fold(0, |byte, _| byte << 1 | bit(&mut ring))
            }))
        })
    };
    expect(
        "copy 19 samples apart",
        RING,
        &[Test::CrossCorrelation],
        1024,
        0,
        rings,
    );
}

#[test]
fn stale_register() {
    let word = |seed| replay(seed, 4);
    expect(
        "stale word",
        Claim::FULL_ENTROPY,
        &[Test::RepeatedWord, Test::AdaptiveProportion],
        512,
        0,
        word,
    );
}

#[test]
fn replayed_buffers() {
    let tests = [Test::RepeatedBuffer, Test::AdaptiveProportion];
    expect(
        "100-byte replay",
        Claim::FULL_ENTROPY,
        &tests,
        2048,
        0,
        |seed| replay(seed, 100),
    );
    expect(
        "512-byte replay",
        Claim::FULL_ENTROPY,
        &tests,
        2560,
        1,
        |seed| replay(seed, 512),
    );
    expect(
        "4 KiB replay",
        Claim::FULL_ENTROPY,
        &tests,
        41_000,
        80,
        |seed| replay(seed, 4096),
    );
}

#[test]
fn wide_samples_that_cycle() {
    // An ADC that sees only hum: no value is common, none repeats at once.
    let hum = |seed| {
        let mut rng = rng(seed);
        [Bytes((0..).map(move |at: u32| {
            (at % 7 * 16 + u32::from(rng.next_u32().is_multiple_of(8))) as u8
        }))]
    };
    expect("hum", Claim::samples(8, 1500), &[Test::Lag], 512, 0, hum);
}

#[test]
fn one_repeated_word_costs_a_window_and_no_more() {
    let mut bytes = random(1, 4096);
    bytes.copy_within(1100..1104, 1104);
    let mut pool = Pool::new_lean(Source::fed(Claim::FULL_ENTROPY));
    pool.feed(0, &bytes[..1536]).unwrap();
    let status = pool.sources().status();
    assert_eq!(
        (status.state, status.last_alarm.unwrap().test),
        (State::StartUp, Test::RepeatedWord)
    );
    assert!(!pool.is_ready());
    pool.feed(0, &bytes[1536..]).unwrap();
    assert!(pool.is_ready());
}

#[test]
fn a_source_cannot_live_on_by_passing_now_and_then() {
    let outcome = |period| {
        let mut bytes = random(2, 128 * 1000);
        // A run of 64 to 80 bits: above the intermittent cutoff, below the permanent one.
        for window in bytes.chunks_mut(128).step_by(period) {
            window[39..49].copy_from_slice(&[1, 0, 0, 0, 0, 0, 0, 0, 0, 0x80]);
        }
        Pool::new_lean(Source::fed(RING)).feed(0, &bytes)
    };
    for period in [1, 2, 16] {
        assert_eq!(outcome(period), Err(Error::Health(Test::RepetitionCount)));
    }
    assert_eq!(outcome(17), Ok(()));
}

#[test]
fn ageing_shows_in_watermarks_then_slows_the_source_then_stops_it() {
    let ring = Ring::new(3).with_cycles(0.5).with_ageing(200_000.0);
    let mut pool = Pool::start_lean(Source::new(ring, RING)).unwrap();
    let (mut warned, mut slowed) = (None, None);
    while pool.reseed().is_ok() {
        let (source, status) = (pool.sources(), pool.sources().status());
        let now = source.noise().samples();
        assert!(status.millibits <= RING.millibits() && now < 4_000_000);
        // Halfway from fair bits' 448 hits to the alarm.
        let mark = source.watermark(Test::Transitions).unwrap();
        warned = warned.or((2 * mark.peak > 448 + mark.cutoff.intermittent).then_some(now));
        slowed = slowed.or((status.slowdowns > 0).then_some(now));
    }
    let (warned, slowed) = (warned.unwrap(), slowed.unwrap());
    let failed = pool.sources().noise().samples();
    println!("ageing: watermark at {warned}, slowed at {slowed}, shut out at {failed}");
    assert!(warned < slowed && slowed + 500_000 < failed);
    assert_eq!(pool.failure(), Some(Error::Health(Test::Estimate)));
    assert_eq!(pool.sources().status().slowdowns, 4);
}

#[test]
fn the_estimate_follows_the_bias_and_caps_the_credit() {
    for (duty, claim) in [(0.5, 1000), (0.5, 300), (0.6, 500), (0.73, 500)] {
        let ring = Ring::new(4).with_jitter(1.0).with_duty(duty);
        let mut source = Source::new(ring, Claim::packed_bits(claim));
        source.read_tested(&mut [0; 128 * 60]).unwrap();
        let status = source.status();
        let estimate = status.estimate.unwrap();
        assert!(
            (f64::from(estimate) + 1000.0 * f64::log2(duty)).abs() < 30.0,
            "{duty}: {estimate}"
        );
        assert_eq!(status.millibits, estimate.min(claim));
    }
}

#[test]
fn the_model_has_the_published_entropy() {
    for (jitter, bits) in [(0.01, 0.018), (0.1, 0.765), (0.25, 0.987)] {
        assert!((Ring::new(0).with_jitter(jitter).min_entropy() - bits).abs() < 1e-3);
    }
}

/// The hardest case for false alarms: bits that hold no more than is claimed for them.
#[test]
fn perfect_sources_live() {
    let sources = [1, 2].map(|seed| Source::from_rng(rng(seed), Claim::packed_bits(1000)));
    let whitened = Source::from_rng(rng(3), Claim::FULL_ENTROPY);
    let mut pool = Pool::start_lean((sources, whitened)).unwrap();
    (0..10_000).for_each(|_| pool.reseed().unwrap());
    for status in (0..3).map(|index| pool.source(index).unwrap().status()) {
        assert_eq!((status.state, status.alarms), (State::Healthy, 0));
        assert!(status.windows > 10_000 && status.millibits > 950);
    }
}
