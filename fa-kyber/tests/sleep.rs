//! A policy that sleeps in its block, beside one that stays in memory.

use core::time::Duration;

use fa_kyber::{Cause, Config, Counts, Instant, Policy, Reason, ResumeError};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

type Block = [u8; Policy::SAVED_LEN];

const SENSOR: Config = Config::BATTERY_SENSOR.with_fixed_volume(20_000);

fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

/// One wake that begins at `start`. Returns why it rotated, if it did.
fn wake(policy: &mut Policy, start: u64, counts: Counts) -> Option<Reason> {
    policy.count_bytes(at(start + 10), counts.key_bytes());
    let reason = policy.count(at(start + 20), counts.with_key_bytes(0));
    reason.inspect(|_| policy.rotated(at(start + 30)))
}

fn saved(policy: &mut Policy, now: u64) -> Block {
    let mut block = [0xaa; Policy::SAVED_LEN];
    policy.suspend(at(now), &mut block);
    block
}

#[test]
fn a_sleeper_learns_alarms_and_rotates_exactly_as_one_that_stayed_awake() {
    for seed in 0..20 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let boot = || Policy::new(SENSOR).with_seed(seed);
        let (mut awake, mut block) = (boot(), [0; Policy::SAVED_LEN]);
        let (mut time, mut slept, mut reasons) = (0, 0, Vec::new());
        for number in 0..1500 {
            // The link is in the habit of a few duplicates, which would alarm an untaught policy.
            let counts = Counts::new()
                .with_key_bytes(if number < 700 { 64 } else { 400 })
                .with_replays((2 + rng.next_u32() % 2).into())
                .with_bad_tags(if (400..410).contains(&number) { 5 } else { 0 });
            let mut sleeper = boot();
            let resumed = sleeper.resume(at(0), &block, Some(Duration::from_millis(slept)));
            assert_eq!(resumed.is_ok(), number > 0);

            let reason = wake(&mut sleeper, 0, counts);
            assert_eq!(reason, wake(&mut awake, time, counts));
            reasons.extend(reason);
            let left = |policy: &Policy, start| policy.next_deadline().unwrap() - at(start);
            assert_eq!(left(&sleeper, 0), left(&awake, time));
            // `Debug` shows every field, so this also finds one that the block leaves out.
            let state = |policy: &Policy, start: u64| {
                let last = start + if reason.is_some() { 30 } else { 20 };
                format!("{policy:?}").replace(&format!("reading: {last},"), "")
            };
            if number % 25 == 5 {
                assert_eq!(state(&sleeper, 0), state(&awake, time));
            }
            assert_eq!(sleeper.alarms(), awake.alarms());
            if number < 400 {
                assert_eq!(sleeper.alarms(), 0);
            }

            block = saved(&mut sleeper, 500);
            slept = 59_000 + u64::from(rng.next_u32() % 1000);
            time += 500 + slept;
        }
        for reason in [Reason::Age, Reason::Anomaly(Cause::BadTags), Reason::Volume] {
            assert!(reasons.contains(&reason), "{seed}: {reasons:?}");
        }
    }
}

#[test]
fn blank_damaged_and_foreign_blocks_leave_the_policy_as_it_was() {
    let mut old = Policy::new(SENSOR);
    old.count_bytes(at(0), 64);
    let good = saved(&mut old, 0);
    let refusal = |config, block: &Block| {
        let mut policy = Policy::new(config);
        let why = policy.resume(at(9), block, None).unwrap_err();
        assert_eq!(format!("{policy:?}"), format!("{:?}", Policy::new(config)));
        why
    };
    for blank in [0, 0xff] {
        assert_eq!(
            refusal(SENSOR, &[blank; Policy::SAVED_LEN]),
            ResumeError::Empty
        );
    }
    for bit in 0..8 * good.len() {
        let mut damaged = good;
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(refusal(SENSOR, &damaged), ResumeError::Empty);
    }
    assert_eq!(refusal(Config::DEFAULT, &good), ResumeError::Settings);

    let mut later = good;
    later[4] = 2;
    let fnv = |sum: u32, byte: &u8| (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    let sum = later[4..].iter().fold(0x811c_9dc5, fnv);
    later[..4].copy_from_slice(&sum.to_le_bytes());
    assert_eq!(refusal(SENSOR, &later), ResumeError::Version);
}

#[test]
fn an_unknown_sleep_keeps_the_baseline_and_retires_the_key() {
    let mut old = Policy::new(SENSOR);
    for minute in 0..40 {
        wake(&mut old, minute * 60_000, Counts::new().with_key_bytes(64));
    }
    let mut policy = Policy::new(SENSOR);
    policy.resume(at(0), &saved(&mut old, 0), None).unwrap();
    assert_eq!(policy.bandwidth(), old.bandwidth());
    assert_eq!(policy.poll(at(0)), Some(Reason::Clock));
}

#[test]
fn a_woken_key_keeps_its_age_with_or_without_a_block() {
    let mut stayed = Policy::new(SENSOR);
    stayed.count_bytes(at(900), 64);
    for mut policy in [Policy::new(SENSOR), stayed] {
        let bytes = policy.key_bytes();
        policy.set_key_age(at(5), Duration::from_secs(7199));
        assert_eq!(policy.poll(at(5)), None);
        assert_eq!(policy.next_deadline(), Some(at(1005)));
        assert_eq!(policy.key_bytes(), bytes);
    }
}

/// A sensor that was elevated by forgeries, 45 minutes into its first key.
#[test]
fn a_block_of_version_1_resumes() {
    let mut awake = Policy::new(SENSOR).with_seed(1);
    for minute in 0..45 {
        let counts = Counts::new()
            .with_key_bytes(64)
            .with_bad_tags(minute / 40 * 5);
        awake.count(at(minute * 60_000), counts);
    }
    let mut policy = Policy::new(SENSOR);
    let (now, slept) = (at(44 * 60_000), Some(Duration::ZERO));
    policy
        .resume(now, include_bytes!("saved.bin"), slept)
        .unwrap();
    assert_eq!(policy.elevated(), Some(Cause::BadTags));
    assert_eq!(format!("{policy:?}"), format!("{awake:?}"));
}
