//! The window-by-window tests and their policy, at their edges and against plain references.

use rand_core::Rng;
use trng_pool::health::{Level, StandardTests, State, Status, Test};
use trng_pool::{Claim, Error, Noise, NoiseError, Pool, Source};

use crate::common::{Mode, device, random, rng};

const RING: Claim = Claim::packed_bits(500);
const WINDOW: usize = 512;

/// The status after each window of `len` bytes, up to a final failure.
fn statuses(claim: Claim, bytes: &[u8], len: usize) -> Vec<Status> {
    let mut pool = Pool::new_lean(Source::fed(claim));
    let mut alive = true;
    let feed = |window| {
        alive.then(|| {
            alive = pool.feed(0, window).is_ok();
            pool.sources().status()
        })
    };
    bytes.chunks(len).map_while(feed).collect()
}

/// The windows that raise an alarm, all of them for a repeated buffer.
fn replay_alarms(claim: Claim, bytes: &[u8]) -> Vec<(usize, Level)> {
    let mut alarms = Vec::new();
    for (window, status) in statuses(claim, bytes, WINDOW).iter().enumerate() {
        if usize::from(status.alarms) > alarms.len() {
            let alarm = status.last_alarm.unwrap();
            assert_eq!(alarm.test, Test::RepeatedBuffer);
            alarms.push((window, alarm.level));
        }
    }
    alarms
}

fn pack(bits: &[u8]) -> Vec<u8> {
    let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | bit);
    bits.chunks(8).map(byte).collect()
}

/// Each bit is the one `lag` places back, or for lag 0 a zero, flipped `percent` times in 100.
fn correlated(seed: u64, len: usize, lag: usize, percent: u32) -> Vec<u8> {
    let (mut rng, mut bits) = (rng(seed), vec![0; len]);
    for at in 0..len {
        bits[at] = match at.checked_sub(lag) {
            Some(earlier) => bits[earlier] ^ u8::from(rng.next_u32() % 100 < percent),
            None => rng.next_u32() as u8 & 1,
        };
    }
    bits
}

#[test]
fn a_window_that_comes_twice_costs_one_alarm() {
    for window in 1..12 {
        let mut bytes = random(1, 16 * WINDOW);
        bytes.copy_within((window - 1) * WINDOW..window * WINDOW, window * WINDOW);
        let alarms = replay_alarms(Claim::FULL_ENTROPY, &bytes);
        assert_eq!(alarms, [(window, Level::Intermittent)]);
    }
}

#[test]
fn a_cycle_of_up_to_64_windows_is_final_on_its_second_lap() {
    for (healthy, cycle) in [(0, 3), (0, 40), (200, 20), (200, 64), (200, 65)] {
        let bytes = [
            random(1, healthy * WINDOW),
            random(2, cycle * WINDOW).repeat(5),
        ]
        .concat();
        match replay_alarms(Claim::FULL_ENTROPY, &bytes)[..] {
            [(first, Level::Intermittent), (second, Level::Permanent)] => {
                assert!(first <= healthy + 64 + cycle, "{cycle}: {first}");
                assert_eq!(second, first + cycle);
                assert!(cycle <= 64);
            }
            ref other => assert!(other.is_empty() && cycle > 64, "{cycle}: {other:?}"),
        }
    }
}

#[test]
fn a_windows_first_eight_bytes_may_not_recur_if_they_are_rare_enough() {
    for (millibits, len, to, alarms) in [
        (4000, 8, 8, 1),
        (4000, 8, 301, 1),
        (4000, 8, 504, 1),
        (4000, 7, 301, 0),
        (3999, 8, 301, 0),
    ] {
        let mut bytes = random(3, 4 * WINDOW);
        bytes.copy_within(WINDOW..WINDOW + len, WINDOW + to);
        let raised = replay_alarms(Claim::samples(8, millibits), &bytes);
        assert_eq!(raised, vec![(1, Level::Intermittent); alarms]);
    }
}

#[test]
fn the_watermarks_of_wide_samples_are_the_true_peaks() {
    for seed in 0..30 {
        let samples = Vec::from_iter(random(seed, 2 * WINDOW).iter().map(|byte| byte & 3));
        let mut pool = Pool::new_lean(Source::fed(Claim::samples(2, 1000)));
        samples
            .chunks(13)
            .for_each(|piece| pool.feed(0, piece).unwrap());
        let peak = |test| {
            pool.sources()
                .watermark(test)
                .map(|it| usize::from(it.peak))
        };
        let most = |count: &dyn Fn(&[u8]) -> usize| samples.chunks(WINDOW).map(count).max();
        let hits = |window: &[u8], lag| {
            (16..WINDOW)
                .filter(|&at| window[at] == window[at - lag])
                .count()
        };
        let stale = |window: &[u8]| {
            let same = Vec::from_iter(window.windows(5).map(|five| five[0] == five[4]));
            same.split(|same| !same).map(<[bool]>::len).max().unwrap()
        };
        let common = |window: &[u8]| window.iter().filter(|&&it| it == window[0]).count();

        assert_eq!(peak(Test::AdaptiveProportion), most(&common));
        assert_eq!(peak(Test::Transitions), most(&|window| hits(window, 1)));
        assert_eq!(
            peak(Test::Lag),
            most(&|window| (2..=16).map(|lag| hits(window, lag)).max().unwrap())
        );
        assert_eq!(peak(Test::RepeatedWord), most(&stale));
    }
}

#[test]
fn a_run_that_is_a_record_counts_whatever_the_pieces() {
    for len in [1, 3, 8, 128] {
        let bits = correlated(len as u64, 4096, 1, 35);
        let mut pool = Pool::new_lean(Source::fed(Claim::packed_bits(300)));
        for (index, piece) in bits.chunks(8 * len).enumerate() {
            pool.feed(0, &pack(piece)).unwrap();
            let so_far = &bits[..8 * len * index + piece.len()];
            let longest = so_far.chunk_by(|a, b| a == b).map(<[u8]>::len).max();
            let mark = pool.sources().watermark(Test::RepetitionCount);
            assert_eq!(mark.map(|it| usize::from(it.peak)), longest);
        }
    }
}

#[test]
fn the_estimate_scores_each_windows_best_guess_on_the_next() {
    for (lag, percent) in [(0, 25), (0, 75), (1, 30), (2, 72), (33, 25), (128, 75)] {
        let bits = correlated(4, 20 * 1024, lag, percent);
        let right = if percent < 50 { 0 } else { 1 };
        let seen = statuses(Claim::packed_bits(300), &pack(&bits), 128);
        assert_eq!(seen.len(), 20);
        let mut rate = (-0.3f64).exp2();
        for (index, (window, status)) in bits.chunks(1024).zip(seen).enumerate() {
            // Before any window has been seen, the guess is that a bit repeats.
            let (lag, right) = if index == 0 { (1, 0) } else { (lag, right) };
            let guess = |at: usize| {
                if lag == 0 {
                    right
                } else {
                    window[at - lag] ^ right
                }
            };
            let hits = (128..1024).filter(|&at| window[at] == guess(at)).count();
            rate += (hits as f64 / 896.0 - rate) / 8.0;
            let error = f64::from(status.estimate.unwrap()) + 1000.0 * rate.log2();
            assert!(
                (-1.5..0.5).contains(&error),
                "lag {lag}, window {index}: {error}"
            );
        }
    }
}

/// Plays a script of bytes a word at a time, with one transient fault, and notes when it is slowed.
#[derive(Default)]
struct Scripted {
    bytes: Vec<u8>,
    at: usize,
    fault_at: Option<usize>,
    can_slow: bool,
    asked_to_slow: Vec<usize>,
}

impl Noise for Scripted {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        if self.fault_at.take_if(|at| *at == self.at).is_some() {
            return Err(NoiseError::Transient);
        }
        let word = self.bytes.get(self.at..self.at + 4).unwrap_or_default();
        samples[..word.len()].copy_from_slice(word);
        self.at += word.len();
        Ok(word.len())
    }

    fn slow_down(&mut self) -> bool {
        self.asked_to_slow.push(self.at / 128);
        self.can_slow
    }
}

#[test]
fn start_up_takes_1024_consecutive_samples_and_only_start_up_begins_again() {
    for (fault_at, first_tested) in [
        (None, 1024),
        (Some(100), 1124),
        (Some(600), 1624),
        (Some(1100), 1100),
    ] {
        let bytes = random(5, 4096);
        let noise = Scripted {
            bytes: bytes.clone(),
            fault_at,
            ..Scripted::default()
        };
        let (mut source, mut out) = (Source::new(noise, Claim::FULL_ENTROPY), [0; WINDOW]);
        source.read_tested(&mut out).unwrap();
        assert_eq!(out, bytes[first_tested..][..WINDOW], "{fault_at:?}");
    }
}

#[test]
fn a_fault_does_not_erase_an_alarm_in_its_window() {
    // Start-up and three windows pass. The fifth has a run between the cutoffs of 301 and 601.
    let mut bytes = random(5, 4 * 128 + 64);
    bytes[4 * 128..][..50].fill(0);
    let noise = Scripted {
        fault_at: Some(bytes.len()),
        bytes,
        ..Scripted::default()
    };
    let mut pool = Pool::new_lean(Source::new(noise, Claim::packed_bits(100)));
    (0..4).for_each(|_| assert_eq!(pool.poll(), Ok(false)));
    assert_eq!(pool.sources().status().credit, 307);
    assert_eq!(pool.poll(), Ok(false));
    let status = pool.sources().status();
    assert_eq!(status.last_alarm.unwrap().test, Test::RepetitionCount);
    assert_eq!((status.alarms, status.credit), (1, 0));
    assert_eq!(status.state, State::StartUp);
}

#[test]
fn a_fading_source_gets_16_windows_to_recover_and_may_refuse_to_slow_only_once() {
    for can_slow in [true, false] {
        // 0.40 bits a sample: clearly below the claim, and too good for any other test.
        let bytes = pack(&correlated(6, 100 * 1024, 0, 24));
        let noise = Scripted {
            bytes,
            can_slow,
            ..Scripted::default()
        };
        let mut source = Source::new(noise, RING).with_patience(1);
        let error = source.read_tested(&mut [0; 100 * 128]).unwrap_err();
        let asked = &source.noise().asked_to_slow;
        assert!(
            asked.windows(2).all(|pair| pair[1] - pair[0] == 16),
            "{asked:?}"
        );
        if can_slow {
            assert!(
                error == Error::Stalled && asked.len() > 3,
                "{error}, {asked:?}"
            );
            assert_eq!(usize::from(source.status().slowdowns), asked.len());
        } else {
            assert_eq!((error, asked.len()), (Error::Health(Test::Estimate), 2));
        }
    }
}

#[test]
fn an_estimate_under_half_the_claim_is_an_alarm() {
    // Any cutoff allows for chance, so a source can stay under them all and yet hold far too little.
    let seen = statuses(Claim::packed_bits(100), &pack(&weak_but_regular(33)), 128);
    for pair in seen.windows(2) {
        let alarmed = pair[1].alarms > pair[0].alarms;
        assert_eq!(alarmed, pair[1].estimate.unwrap() < 50, "{:?}", pair[1]);
    }
    let last = seen.last().unwrap();
    assert_eq!(last.state, State::Failed(Error::Health(Test::Estimate)));
}

#[test]
fn a_low_claim_slows_the_source_once_the_estimate_is_under_half_of_it() {
    // So near to always right, the guess never gets the usual margin above the claim's rate.
    let noise = Scripted {
        bytes: pack(&weak_but_regular(39)),
        can_slow: true,
        ..Scripted::default()
    };
    let mut source = Source::new(noise, Claim::packed_bits(81)).with_patience(1);
    assert!(source.read_tested(&mut [0; 60 * 128]).is_err());
    assert_eq!(source.status().slowdowns, 1);
}

#[test]
fn the_window_that_shuts_a_fading_source_out_is_withheld() {
    let noise = Scripted {
        bytes: pack(&correlated(6, 100 * 1024, 0, 24)),
        ..Scripted::default()
    };
    let mut source = Source::new(noise, RING).with_patience(1);
    let delivered = std::iter::from_fn(|| source.read_tested(&mut [0; 128]).ok()).count();
    // So is the start-up window.
    assert_eq!(delivered, source.noise().at / 128 - 2);
}

#[test]
fn three_bad_windows_in_a_row_are_forgiven_and_the_fourth_is_not() {
    let mut bytes = random(3, 4 * WINDOW);
    for window in bytes.chunks_mut(WINDOW) {
        window.copy_within(..8, 300);
    }
    let levels = replay_alarms(Claim::samples(8, 4000), &bytes);
    let level = |window| {
        if window < 3 {
            Level::Intermittent
        } else {
            Level::Permanent
        }
    };
    assert_eq!(levels, [0, 1, 2, 3].map(|window| (window, level(window))));
}

#[test]
fn a_run_at_the_cutoff_is_an_alarm_though_it_is_no_record() {
    let claim = Claim::packed_bits(1000);
    let cutoff = usize::from(claim.cutoff(Test::RepetitionCount).unwrap().intermittent);
    let mut word = [0, 1].repeat(32);
    word[3..=3 + cutoff].fill(1);
    word[3 + cutoff] = 0;
    let mut tests = StandardTests::new(claim);
    for _ in 0..2 {
        assert_eq!(
            tests.feed(&pack(&word)).unwrap().test,
            Test::RepetitionCount
        );
    }
}

/// Bits that repeat the one 128 places back, but for one in every `period`.
fn weak_but_regular(period: usize) -> Vec<u8> {
    let mut bits = correlated(7, 60 * 1024, 1, 50);
    for at in (0..bits.len()).filter(|at| at % 1024 >= 128) {
        bits[at] = bits[at - 128] ^ u8::from(at % 1024 % period == 0 && at % 1024 < 1023);
    }
    bits
}

#[test]
fn each_call_has_its_full_patience() {
    for (mode, error, reads) in [
        (Mode::NeverReady, Error::Stalled, 50),
        (Mode::Error(NoiseError::Transient), Error::Device, 8),
    ] {
        let (noise, controls) = device(1, mode);
        let mut source = Source::new(noise, RING).with_patience(50);
        for _ in 0..3 {
            assert_eq!(source.read_tested(&mut [0; 4]), Err(error));
            assert_eq!(controls.reads.take(), reads);
        }
    }
}

#[test]
fn a_capture_stops_after_its_patience_and_at_a_drivers_lie() {
    for (mode, outcome, reads) in [
        (Mode::NeverReady, Err(Error::Stalled), 3),
        (Mode::Overlong, Err(Error::Device), 1),
        (
            Mode::Error(NoiseError::Permanent),
            Err(Error::DeviceFailed),
            1,
        ),
        (Mode::Trickle, Ok(()), 19),
    ] {
        let (noise, controls) = device(1, mode);
        let mut source = Source::new(noise, RING).with_patience(3);
        assert_eq!(source.capture(&mut [0; 40]), outcome);
        assert_eq!(controls.reads.get(), reads);
    }
}

#[test]
fn a_borrowed_driver_is_read_restarted_and_slowed_like_an_owned_one() {
    let (mut noise, controls) = device(1, Mode::Good);
    let mut row = [0; 4];
    let mut source = Source::new(&mut noise, RING);
    source.capture_restart(&mut row).unwrap();
    assert_eq!(row, random(1, 4)[..]);
    assert_eq!(controls.restarts.get(), 1);
    assert!(!Noise::slow_down(&mut &mut noise));
    let mut noise = Scripted {
        can_slow: true,
        ..Scripted::default()
    };
    assert!(Noise::slow_down(&mut &mut noise));
}

#[test]
fn the_status_shows_the_credit_in_bits() {
    let seen = statuses(Claim::packed_bits(100), &random(8, 3 * 128), 128);
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| it.credit)),
        [0, 102, 204]
    );
}

#[test]
fn the_status_shows_that_an_uncredited_source_earns_nothing() {
    let millibits = |source: Source<_>| source.status().millibits;
    assert_eq!(millibits(Source::fed(RING).uncredited()), 0);
    assert!(millibits(Source::fed(RING)) > 490);
}

#[test]
fn a_source_without_patience_is_never_read() {
    let (noise, controls) = device(1, Mode::Good);
    let mut source = Source::new(noise, RING).with_patience(0);
    assert_eq!(source.read_tested(&mut [0; 4]), Err(Error::NeedsEntropy));
    assert_eq!(controls.reads.get(), 0);
}

#[test]
fn a_bias_is_not_counted_as_a_lag() {
    let mut pool = Pool::new_lean(Source::fed(Claim::packed_bits(300)));
    pool.feed(0, &pack(&correlated(9, 1024, 0, 25))).unwrap();
    // Guessing zero is right 672 times in 896, and guessing from an earlier bit 560 times.
    assert!(pool.sources().watermark(Test::Lag).unwrap().peak < 630);
}
