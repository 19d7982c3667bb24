//! Faults of the rings, as `trng-pool` sees them through the core and the driver.

use pl_drivers::trng::{Config, Ring, Trng};
use pl_sim::{Bench, Port};
use pl_sim_trng::{INTERVAL, Rings};
use trng_pool::health::{State, Test};
use trng_pool::{Claim, Error, Pool, Source};

type RingPool = Pool<[Source<Ring<Port>>; 4]>;

const CLAIM: Claim = Claim::packed_bits(500);

fn start(seed: u64) -> (Bench, Rings, RingPool) {
    let (bench, rings) = pl_sim_trng::bench(seed);
    let trng = Trng::new(
        bench.core_registers(),
        Config::new(INTERVAL),
        &mut bench.delay(),
    );
    let sources = trng
        .unwrap()
        .into_rings()
        .map(|ring| Source::new(ring, CLAIM));
    (bench, rings, Pool::start(sources).unwrap())
}

fn failures(pool: &RingPool) -> [Option<Error>; 4] {
    pool.sources()
        .each_ref()
        .map(|source| match source.status().state {
            State::Failed(why) => Some(why),
            _ => None,
        })
}

/// Spoils the rings in `victims`, and draws seeds until the pool has shut all of those out.
fn verdicts(victims: &[usize], spoil: impl Fn(&mut pl_sim_trng::Ring)) -> Vec<Error> {
    let (_, rings, mut pool) = start(1);
    victims
        .iter()
        .for_each(|&index| spoil(&mut rings.get(index)));
    for _ in 0..400 {
        let drawn = pool.reseed();
        let failures = failures(&pool);
        if victims.iter().all(|&index| failures[index].is_some()) {
            let failed: Vec<_> = failures.into_iter().flatten().collect();
            assert_eq!(failed.len(), victims.len(), "a healthy ring was blamed");
            assert_eq!(pool.fill_fresh(&mut [0; 32]).is_ok(), victims.len() < 4);
            return failed;
        }
        drawn.unwrap();
    }
    panic!("the pool never noticed: {:?}", pool.sources());
}

#[test]
fn healthy_rings_seed_the_pool_busy_or_idle() {
    let (bench, _, mut pool) = start(2);
    for idle in [0, 20_000].repeat(20) {
        bench.run(idle);
        pool.reseed().unwrap();
        assert!(pool.sources()[0].noise().frequency(1).is_some());
    }
    assert!(
        pool.sources()
            .iter()
            .all(|source| source.status().alarms == 0)
    );
}

#[test]
fn stuck_rings_stop_the_pool() {
    // The pool's own test and the core's race each other.
    for why in verdicts(&[0, 1, 2, 3], |ring| ring.duty = 0.0) {
        assert!(matches!(
            why,
            Error::DeviceFailed | Error::Health(Test::RepetitionCount)
        ));
    }
}

#[test]
fn a_ring_that_stuck_while_no_one_was_reading_is_shut_out() {
    let (bench, rings, mut pool) = start(5);
    rings.get(3).duty = 1.0;
    bench.run(2_000);
    rings.get(3).duty = 0.5;
    pool.reseed().unwrap();
    assert_eq!(
        failures(&pool),
        [None, None, None, Some(Error::DeviceFailed)]
    );
}

#[test]
fn a_biased_ring_fails_the_health_tests() {
    let failed = verdicts(&[1], |ring| ring.duty = 0.88);
    assert!(matches!(failed[..], [Error::Health(_)]), "{failed:?}");
}

#[test]
fn a_ring_locked_to_an_injected_signal_fails_the_health_tests() {
    let failed = verdicts(&[2], |ring| {
        ring.jitter = 0.001;
        ring.injection = Some((ring.frequency + 0.02, 0.15));
    });
    assert!(matches!(failed[..], [Error::Health(_)]), "{failed:?}");
}

#[test]
fn rings_locked_to_each_other_show_in_the_frequency_counters() {
    // Each of the two still passes every test by itself; only their frequencies agree.
    let failed = verdicts(&[2, 3], |ring| ring.frequency = 2.7);
    assert_eq!(failed, [Error::DeviceFailed; 2]);
}

#[test]
fn an_ageing_ring_is_slowed_and_then_shut_out() {
    let (_, rings, mut pool) = start(3);
    rings.get(0).ageing = 1.0 - 4e-6;
    let mut slowed_while_healthy = false;
    for _ in 0..2_000 {
        pool.reseed().unwrap();
        if let [Some(why), None, None, None] = failures(&pool) {
            assert!(slowed_while_healthy && why.is_final(), "{why}");
            return;
        }
        slowed_while_healthy |= pool.sources()[0].noise().interval() > INTERVAL.into();
    }
    panic!("the pool never noticed: {:?}", pool.sources());
}

#[test]
fn the_pool_outlives_a_reset_of_the_core_but_not_its_absence() {
    let (bench, _, mut pool) = start(4);
    bench.reset_core();
    pool.reseed().unwrap();
    for value in [0, u32::MAX] {
        bench.core_registers().stick(Some(value));
        assert_eq!(pool.fill_fresh(&mut [0; 32]), Err(Error::Device));
    }
}
