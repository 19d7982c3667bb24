//! Limits, rates, caps and deadlines.

use core::time::Duration;

use fa_kyber::{Cause, Config, Counts, Instant, Policy, Reason};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

const PRESETS: [Config; 3] = [Config::DEFAULT, Config::BATTERY_SENSOR, Config::GATEWAY];
const HOUR: u64 = 3_600_000;

fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

/// Observes `counts` for ten hours and returns the reason for each rotation.
fn ten_hours(config: Config, mut counts: impl FnMut(u64) -> Counts) -> Vec<Reason> {
    let mut policy = Policy::new(config);
    let times = (0..=10 * HOUR).step_by(config.sample_interval().as_millis() as usize);
    times
        .filter_map(|now| {
            policy
                .observe(at(now), counts(now))
                .inspect(|_| policy.rotated(at(now)))
        })
        .collect()
}

#[test]
fn the_presets_are_valid() {
    for preset in PRESETS {
        assert_eq!(preset.validate(), Ok(()));
    }
    assert_eq!(
        Config::DEFAULT
            .with_gamma(f32::NAN)
            .validate()
            .unwrap_err()
            .setting(),
        "gamma"
    );
}

#[test]
fn the_defaults_rotate_twice_an_hour_when_calm_and_five_times_when_congested() {
    let link = |own: u64, others: u64| {
        let counts = Counts::new()
            .with_key_bytes(own * 125_000)
            .with_wire_bytes((own + others) * 125_000);
        ten_hours(Config::DEFAULT, |_| counts)
    };
    // In Mbit/s; 565 is the paper's own throughput.
    assert_eq!(link(0, 0), [Reason::Age; 20]);
    assert_eq!(link(565, 200), [Reason::Age; 20]);
    assert_eq!(link(300, 500), [Reason::Congestion; 36]);
    assert_eq!(link(100, 800), [Reason::Congestion; 50]);
    assert_eq!(link(1000, 0), [Reason::Volume; 50]);
}

#[test]
fn no_stranger_can_cause_more_rotations_than_the_cap() {
    for config in PRESETS {
        let cap = (10 * HOUR) as u128 / config.stressed_age().as_millis() + 1;
        let recovery = config.recovery().as_millis() as u64;
        let attack = Counts::new()
            .with_wire_bytes(u64::MAX)
            .with_bad_tags(u64::MAX);
        for recovery in [0, recovery] {
            for period in [1, 7, 16, 31, 70].map(|minutes| minutes * 60_000) {
                let hasty = config.with_recovery(Duration::from_millis(recovery));
                let hostile = |now| now > HOUR && now % period < (period / 2).min(240_000);
                let rotations = ten_hours(
                    hasty,
                    |now| if hostile(now) { attack } else { Counts::new() },
                );
                assert!(rotations.len() as u128 <= cap, "{period}: {rotations:?}");
                assert!(!rotations.contains(&Reason::Volume));
            }
        }
    }
}

#[test]
fn an_alarm_rotates_at_once_and_then_every_stressed_age() {
    let mut policy = Policy::default();
    let mut rotations = Vec::new();
    for second in 0..2000 {
        let counts = Counts::new().with_replays(if second > 100 { 50 } else { 0 });
        if let Some(reason) = policy.observe(at(second * 1000), counts) {
            assert_eq!(reason, Reason::Anomaly(Cause::Replays));
            rotations.push(second);
            policy.rotated(at(second * 1000));
        }
    }
    assert_eq!(rotations, [103, 823, 1543]);
}

#[test]
fn a_flood_never_raises_the_volume_threshold() {
    let config = Config::DEFAULT
        .with_base_volume(2e10)
        .with_alpha(1e9)
        .with_beta(5e10);
    let mut policy = Policy::new(config);
    let mut calm = 0;
    for second in 0..3000 {
        let bytes = if second < 200 { 100_000 } else { 100_000_000 };
        policy.observe(at(second * 1000), Counts::new().with_key_bytes(bytes));
        if second < 200 {
            calm = policy.volume_threshold();
        }
        assert!(policy.volume_threshold() <= calm);
    }
    assert!(
        calm > config.threshold(0.0, 0.0),
        "honest traffic does raise it"
    );
}

#[test]
fn the_threshold_has_bounds_for_every_bandwidth() {
    for config in PRESETS {
        for rate in [
            0.0,
            1e-30,
            1.0,
            1e9,
            f32::MAX,
            f32::INFINITY,
            f32::NAN,
            -1e9,
        ] {
            assert!(
                (config.min_volume()..=config.max_volume()).contains(&config.threshold(rate, rate))
            );
        }
    }
}

#[test]
fn the_record_that_reaches_the_threshold_says_so() {
    let mut policy = Policy::new(Config::DEFAULT.with_fixed_volume(1000));
    assert!(!policy.count_bytes(at(5), 999));
    assert!(policy.count_bytes(at(5), 1));
    assert_eq!(
        (policy.poll(at(6)), policy.next_deadline()),
        (Some(Reason::Volume), None)
    );
    policy.rotated(at(7));
    assert_eq!((policy.poll(at(7)), policy.key_bytes()), (None, 0));
}

#[test]
fn an_idle_or_ordinary_peer_is_woken_only_by_its_keys_age() {
    let mut policy = Policy::new(Config::GATEWAY);
    policy.rotated(at(0));
    for now in (0..HOUR).step_by(45_000) {
        assert!(!policy.count_bytes(at(now), 200));
        assert_eq!(policy.next_deadline(), Some(at(HOUR)));
    }
    assert_eq!(policy.poll(at(HOUR - 1)), None);
    assert_eq!(policy.poll(at(HOUR)), Some(Reason::Age));
}

#[test]
fn errors_on_an_idle_link_ask_for_a_wake_up_to_judge_them() {
    let mut policy = Policy::new(Config::GATEWAY);
    policy.rotated(at(0));
    for now in [600_000, 610_000, 620_000] {
        assert_eq!(policy.count(at(now), Counts::new().with_bad_tags(20)), None);
    }
    assert_eq!(policy.next_deadline(), Some(at(630_000)));
    assert_eq!(
        policy.poll(at(630_000)),
        Some(Reason::Anomaly(Cause::BadTags))
    );
    policy.rotated(at(630_000));
    assert_eq!(policy.poll(at(1000 * HOUR)), Some(Reason::Age));
    assert_eq!(policy.elevated(), None);
}

#[test]
fn a_clock_that_steps_back_counts_as_no_time() {
    let mut policy = Policy::default();
    policy.rotated(at(HOUR));
    assert_eq!(policy.poll(at(HOUR + HOUR / 6)), None);
    // A stale reading does not move the deadline.
    assert_eq!(policy.poll(at(HOUR + HOUR / 6 - 999)), None);
    assert_eq!(policy.next_deadline(), Some(at(HOUR + HOUR / 2)));
    // The key has had ten of its thirty minutes.
    assert!(!policy.count_bytes(at(0), 1));
    assert_eq!(policy.key_age(at(0)), Duration::from_secs(600));
    assert_eq!(policy.next_deadline(), Some(at(HOUR / 3)));
    assert_eq!(policy.poll(at(HOUR / 3 - 1)), None);
    assert_eq!(policy.poll(at(HOUR / 3)), Some(Reason::Age));
}

#[test]
fn seeded_nodes_drift_apart_and_answer_one_alarm_at_different_times() {
    let mut firsts = std::collections::BTreeSet::new();
    let mut answers = std::collections::BTreeSet::new();
    for seed in 0..100 {
        let mut policy = Policy::default().with_seed(seed);
        policy.rotated(at(0));
        firsts.insert(policy.next_deadline().unwrap().as_millis() / 1000);
        for second in 100..104 {
            policy.count(at(second * 1000), Counts::new().with_replays(99));
        }
        answers.insert(
            policy
                .next_deadline()
                .map_or(103, |due| due.as_millis() / 1000),
        );
    }
    assert!(firsts.len() > 60 && firsts.iter().all(|first| (1620..=1800).contains(first)));
    assert!(answers.len() > 25 && answers.iter().all(|answer| (103..=139).contains(answer)));
}

#[test]
fn no_input_delays_a_rotation_past_the_age_or_volume_limit() {
    for seed in 0..300 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut any = |bits: u32| (rng.next_u64() >> (64 - bits)) >> (rng.next_u32() % bits);
        let mut config = PRESETS[seed as usize % 3];
        if seed % 2 == 1 {
            let mut float = || f32::from_bits(any(32) as u32 | (any(2) as u32) << 30);
            config = config
                .with_alpha(float())
                .with_beta(float())
                .with_gamma(float())
                .with_capacity(float());
            config = config
                .with_sample_interval(Duration::from_millis(any(20)))
                .with_min_volume(any(64));
            config = config
                .with_min_window(any(16) as u16)
                .with_max_window(any(16) as u16);
            config = config
                .with_stressed_age(Duration::from_millis(any(30)))
                .with_persistence(any(8) as u8);
        }
        let max_age = config.max_age().as_millis() as u64;
        let mut policy = Policy::new(config).with_seed(seed);
        let (mut now, mut born, mut bytes) = (0, 0, 0u64);
        policy.rotated(at(0));
        for _ in 0..2000 {
            now += any(22);
            let counts = Counts::new()
                .with_key_bytes(any(38))
                .with_wire_bytes(any(64))
                .with_replays(any(40));
            bytes += counts.key_bytes();
            match any(2) {
                0 => _ = policy.count(at(now), counts),
                1 if seed % 4 < 2 => _ = policy.observe(at(now), counts),
                _ => assert!(
                    policy.count_bytes(at(now), counts.key_bytes()) || bytes < config.max_volume()
                ),
            }
            if policy.poll(at(now)).is_some() {
                policy.rotated(at(now));
                (born, bytes) = (now, 0);
            } else {
                assert!(
                    now - born < max_age && bytes < config.max_volume(),
                    "seed {seed}"
                );
                let deadline = policy.next_deadline().unwrap().as_millis();
                assert!(now < deadline && deadline <= born + max_age, "seed {seed}");
            }
        }
    }
}
