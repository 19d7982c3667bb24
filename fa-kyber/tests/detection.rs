//! What raises an alarm, what does not, and what ends one. Samples are a second long.

use fa_kyber::{Cause, Config, Counts, Instant, Policy};
use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

struct Link {
    policy: Policy,
    second: u64,
    rng: ChaCha8Rng,
}

/// A megabyte a second.
fn usual() -> Counts {
    times(1.0)
}

fn times(multiple: f64) -> Counts {
    Counts::new().with_key_bytes((1e6 * multiple) as u64)
}

impl Link {
    fn new() -> Self {
        Self {
            policy: Policy::new(Config::DEFAULT),
            second: 0,
            rng: ChaCha8Rng::seed_from_u64(7),
        }
    }

    fn warm() -> Self {
        let mut link = Self::new();
        assert_eq!(link.run(1000, |_, _| usual()), []);
        link
    }

    /// Returns the alarms, each with its sample's number in this run. Bytes vary by 10%.
    fn run(
        &mut self,
        seconds: u64,
        mut counts: impl FnMut(u64, &mut ChaCha8Rng) -> Counts,
    ) -> Vec<(u64, Cause)> {
        let mut alarms = Vec::new();
        for index in 1..=seconds {
            let counts = counts(index, &mut self.rng);
            let bytes = counts.key_bytes() * u64::from(90 + self.rng.next_u32() % 21) / 100;
            self.second += 1;
            let (now, before) = (
                Instant::from_millis(self.second * 1000),
                self.policy.alarms(),
            );
            if self
                .policy
                .observe(now, counts.with_key_bytes(bytes))
                .is_some()
            {
                self.policy.rotated(now);
            }
            if self.policy.alarms() != before {
                alarms.push((index, self.policy.elevated().unwrap()));
            }
        }
        alarms
    }
}

/// A count of independent events with this mean, up to about 20.
fn poisson(rng: &mut ChaCha8Rng, mean: f64) -> u64 {
    let mut product = 1.0;
    (0..)
        .find(|_| {
            product *= f64::from(rng.next_u32()) / 2f64.powi(32);
            product < (-mean).exp()
        })
        .unwrap()
}

#[test]
fn each_counter_raises_its_own_alarm_on_the_third_sample_and_no_sooner() {
    for (counts, cause) in [
        (usual().with_wire_bytes(1 << 30), Cause::Bandwidth),
        (usual().with_crc_errors(500), Cause::CrcErrors),
        (usual().with_length_errors(500), Cause::LengthErrors),
        (usual().with_replays(500), Cause::Replays),
        (usual().with_bad_tags(u64::MAX), Cause::BadTags),
        (usual().with_saturated(true), Cause::Saturated),
    ] {
        let mut link = Link::warm();
        let pairs = link.run(1000, |index, _| {
            if index % 100 / 2 == 1 {
                counts
            } else {
                usual()
            }
        });
        assert_eq!(pairs, [], "{cause}");
        assert_eq!(link.run(10, |_, _| counts), [(3, cause)]);
    }
}

#[test]
fn forgeries_during_a_surge_change_the_cause_but_are_no_second_alarm() {
    let mut link = Link::warm();
    assert_eq!(link.run(10, |_, _| times(50.0)), [(3, Cause::Bandwidth)]);
    assert_eq!(link.run(3, |_, _| times(50.0).with_bad_tags(9)), []);
    assert_eq!(link.policy.elevated(), Some(Cause::BadTags));
}

#[test]
fn nothing_alarms_during_warm_up() {
    let noisy = |index: u64, _: &mut _| times(index as f64).with_crc_errors(index * index);
    assert_eq!(Link::new().run(60, noisy), []);
}

#[test]
fn honest_errors_at_any_level_raise_at_most_an_alarm_a_day() {
    for mean in [0.001, 0.1, 1.0, 15.0] {
        let alarms = Link::new().run(DAY, |_, rng| usual().with_crc_errors(poisson(rng, mean)));
        assert!(alarms.len() <= 1, "{mean}: {alarms:?}");
    }
}

#[test]
fn one_forgery_a_sample_adds_up_to_an_alarm() {
    assert_eq!(
        Link::warm().run(20, |_, _| usual().with_bad_tags(1)),
        [(4, Cause::BadTags)]
    );
}

#[test]
fn traffic_and_errors_that_are_each_too_faint_alarm_together() {
    assert_eq!(Link::warm().run(4, |_, _| times(1.35)), []);
    assert_eq!(Link::warm().run(3, |_, _| usual().with_replays(1)), []);
    assert_eq!(
        Link::warm().run(4, |_, _| times(1.35).with_replays(1)),
        [(3, Cause::CrossCheck)]
    );
}

#[test]
fn a_bad_cable_may_spoil_more_frames_when_there_are_more() {
    let day = |second: u64| 2.0 + (second as f64 / 600.0).sin();
    let alarms = Link::new().run(4 * HOUR, |second, _| {
        times(day(second)).with_crc_errors((200.0 * day(second)) as u64)
    });
    assert_eq!(alarms, []);
}

#[test]
fn the_elevated_state_ends_after_fifteen_calm_minutes_under_the_lower_threshold() {
    let noisy = |errors| move |_, _: &mut _| usual().with_replays(errors);
    // The mean is 100 and sigma 12: equation 6 gives 142, and equation 7 gives 134.
    let mut link = Link::new();
    link.run(1000, noisy(100));
    assert_eq!(link.run(3, noisy(145)), [(3, Cause::Replays)]);
    assert_eq!(link.run(HOUR, noisy(137)), []);
    link.run(899, noisy(100));
    assert_eq!(link.policy.elevated(), Some(Cause::Replays));
    link.run(1, noisy(100));
    assert_eq!(link.policy.elevated(), None);
}

#[test]
fn an_attack_teaches_the_baseline_nothing() {
    let mut link = Link::warm();
    for _ in 0..5 {
        assert_eq!(link.run(HOUR, |_, _| usual().with_replays(1000)).len(), 1);
        link.run(1000, |_, _| usual());
    }
    assert_eq!(link.run(3, |_, _| usual().with_replays(3)).len(), 1);
}

#[test]
fn huge_lone_outliers_do_not_blind_the_policy() {
    let mut link = Link::warm();
    let outlier = times(1e4).with_crc_errors(1 << 30).with_bad_tags(1 << 30);
    assert_eq!(
        link.run(5010, |index, _| if index % 50 == 0 {
            outlier
        } else {
            usual()
        }),
        []
    );
    let mut other = Link {
        policy: link.policy.clone(),
        second: link.second,
        rng: link.rng.clone(),
    };
    assert_eq!(link.run(3, |_, _| usual().with_bad_tags(4)).len(), 1);
    assert_eq!(other.run(5, |_, _| times(3.0)).len(), 1);
}

#[test]
fn a_slow_ramp_raises_an_alarm_before_it_gets_far() {
    // One more error a sample every hour, and 30% more traffic every hour.
    let errors = Link::warm().run(8 * HOUR, |second, rng| {
        usual().with_crc_errors(poisson(rng, second as f64 / 3600.0))
    });
    assert!(errors[0].0 < 3 * HOUR, "{errors:?}");
    let growth = |second: u64| 1.3f64.powf(second as f64 / 3600.0);
    let traffic = Link::warm().run(8 * HOUR, |second, _| times(growth(second)));
    assert!(growth(traffic[0].0) < 5.0, "{traffic:?}");
}

#[test]
fn a_lasting_change_is_one_alarm_and_then_the_new_normal() {
    for level in [
        times(2.5),
        times(1000.0),
        usual().with_crc_errors(50),
        times(30.0).with_replays(9),
        usual().with_crc_errors(1023).with_saturated(true),
    ] {
        let mut link = Link::warm();
        assert_eq!(
            link.run(2 * HOUR + 1000, |_, _| level).len(),
            1,
            "{level:?}"
        );
        assert_eq!(link.policy.elevated(), None, "{level:?}");
        assert_eq!(link.run(6 * HOUR, |_, _| level), []);
        assert_eq!(
            link.run(10, |_, _| level.with_wire_bytes(level.key_bytes() * 100))
                .len(),
            1
        );
    }
}

#[test]
fn recalibration_follows_honest_growth() {
    // Five times the traffic in six days, with a nightly dip.
    let growth = |second: u64| 1.31f64.powf(second as f64 / DAY as f64);
    let nightly = |second: u64| if second % DAY > 22 * HOUR { 0.9 } else { 1.0 };
    assert_eq!(
        Link::warm().run(6 * DAY, |second, _| times(growth(second) * nightly(second))),
        []
    );

    let mut never = Link::new();
    never.policy = Policy::new(Config::DEFAULT.with_recalibration(core::time::Duration::MAX));
    assert_ne!(
        never.run(6 * DAY, |second, _| times(growth(second) * nightly(second))),
        []
    );
}

#[test]
fn a_habitual_burst_alarms_twice_but_a_larger_or_lasting_one_always() {
    let bursts = |second: u64, _: &mut _| times(if second % 300 < 5 { 50.0 } else { 1.0 });
    let habituated = || {
        let mut link = Link::warm();
        assert!((1..=2).contains(&link.run(4 * HOUR + 100, bursts).len()));
        assert_eq!(link.policy.elevated(), None);
        link
    };
    assert_eq!(habituated().run(5, |_, _| times(500.0)).len(), 1);
    assert_eq!(
        habituated().run(20, |_, _| times(6.0)),
        [(20, Cause::Bandwidth)]
    );
}

#[test]
fn a_pause_is_no_event_but_a_flood_on_a_silent_link_is() {
    let mut link = Link::warm();
    link.run(HOUR, |_, _| Counts::new());
    assert_eq!(link.run(100, |_, _| usual()), []);

    let mut silent = Link::new();
    silent.run(100, |_, _| Counts::new());
    assert_eq!(silent.run(3, |_, _| usual()), [(3, Cause::Bandwidth)]);
}
