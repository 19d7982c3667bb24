//! The driver and the core's own logic.

use pl_drivers::trng::{Config, Ring, Trng};
use pl_drivers::{Error, Registers};
use pl_sim::{Bench, Port};
use pl_sim_trng::{INTERVAL, bench};

const CONFIG: Config = Config::new(INTERVAL);
const GATE: u64 = 1 << 14;

fn open(bench: &Bench, config: Config) -> Result<Trng<Port>, Error> {
    Trng::new(bench.core_registers(), config, &mut bench.delay())
}

fn taps(bench: &Bench, config: Config) -> [Ring<Port>; 4] {
    open(bench, config).unwrap().into_rings()
}

fn gather(len: usize, mut read: impl FnMut(&mut [u8]) -> Result<usize, Error>) -> Vec<u8> {
    let (mut bits, mut filled) = (vec![0; len], 0);
    for _ in 0..100_000 {
        filled += read(&mut bits[filled..]).unwrap();
        if filled == len {
            return bits;
        }
    }
    panic!("only {filled} bytes came");
}

fn ones(bytes: &[u8]) -> f64 {
    f64::from(bytes.iter().map(|byte| byte.count_ones()).sum::<u32>()) / (8 * bytes.len()) as f64
}

#[test]
fn samples_are_consecutive_and_at_the_interval() {
    // Without jitter, a ring that gains 1/7 of a period a cycle gives a known sequence.
    for interval in [2, 3, 11] {
        let (bench, rings) = bench(1);
        bench.set_stalls(30, 1);
        let mut model = rings.get(2);
        (model.frequency, model.jitter, model.duty) = (3.0 + 1.0 / 7.0, 0.0, 0.5);
        drop(model);
        let [_, _, mut tap, _] = taps(&bench, Config::new(interval).with_fixed_interval());
        tap.restart();
        let bytes = gather(2_048, |bits| tap.read(bits));
        let bit = |i: usize| bytes[i / 8] << (i % 8) & 0x80 != 0;
        let fits = |phase: usize| {
            let level = |i: usize| (phase + 2 * i * usize::from(interval)) % 14 < 7;
            (0..8 * bytes.len()).all(|i| bit(i) == level(i))
        };
        assert!((0..14).any(fits), "interval {interval}");
    }
}

#[test]
fn an_overflow_comes_after_the_samples_before_the_gap() {
    let (bench, _) = bench(2);
    let [mut tap, ..] = taps(&bench, CONFIG);
    bench.run(GATE);
    let mut bits = [0; 200];
    assert_eq!(tap.read(&mut bits), Ok(200));
    bench.run(GATE);
    assert_eq!(tap.read(&mut bits), Ok(56));
    assert_eq!(tap.read(&mut bits), Err(Error::Overflow));
    assert!((0.48..0.52).contains(&ones(&gather(4_096, |bits| tap.read(bits)))));
}

#[test]
fn the_counters_give_each_ring_s_frequency() {
    let (bench, rings) = bench(3);
    for (index, tap) in taps(&bench, CONFIG).iter().enumerate() {
        let measured = tap.frequency(100_000_000).unwrap() as f64;
        let expected = rings.get(index).frequency * 1e8;
        assert!((measured / expected - 1.0).abs() < 0.005, "{measured} Hz");
    }
}

#[test]
fn the_alarm_comes_at_the_cutoff_and_not_before() {
    // A ring of 1/128 period a sample has runs of exactly 64.
    for (cutoff, expected) in [(64, Err(Error::Alarm)), (65, Ok(4))] {
        let (bench, rings) = bench(4);
        let mut model = rings.get(0);
        (model.frequency, model.jitter, model.duty) = (5.0 + 1.0 / 128.0, 0.0, 0.5);
        drop(model);
        let [mut tap, ..] = taps(
            &bench,
            Config::new(1).with_fixed_interval().with_alarm_run(cutoff),
        );
        assert_eq!(tap.read(&mut [0; 4]), expected);
    }
}

#[test]
fn a_stopped_ring_alarms_between_samples_and_spares_the_others() {
    let (bench, rings) = bench(5);
    let trng = open(&bench, Config::new(1_000)).unwrap();
    let (mut pooled, [mut five, mut seven, ..]) = (trng.pooled(), trng.into_rings());
    rings.get(0).frequency = 0.0;
    rings.get(0).jitter = 0.0;
    bench.run(2 * GATE);
    assert_eq!(five.read(&mut [0; 4]), Err(Error::Alarm));
    assert_eq!(pooled.read(&mut [0; 4]), Err(Error::Alarm));
    assert_eq!(seven.read(&mut [0; 4]), Ok(4));

    rings.get(0).frequency = 5.4;
    five.restart();
    assert_eq!(five.read(&mut [0; 4]), Err(Error::Alarm));
}

#[test]
fn the_divider_slows_until_the_jitter_is_enough() {
    let (bench, rings) = bench(6);
    rings.get(1).frequency = 4.001;
    rings.get(1).jitter = 0.004;
    let [healthy, weak, ..] = taps(&bench, CONFIG);
    bench.run(300_000);
    assert_eq!(healthy.interval(), 4);
    assert!((16..=32).contains(&weak.interval()), "{}", weak.interval());

    let [_, mut fixed, ..] = taps(&bench, CONFIG.with_fixed_interval());
    assert_eq!(fixed.interval(), 4);
    assert_eq!((0..9).filter(|_| fixed.slow_down()).count(), 7);
    assert_eq!(fixed.interval(), 512);
}

#[test]
fn pooling_removes_the_rings_bias() {
    let (bench, rings) = bench(7);
    (0..4).for_each(|index| rings.get(index).duty = 0.85);
    let trng = open(&bench, CONFIG.with_fixed_interval()).unwrap();
    let (mut pooled, [mut tap, ..]) = (trng.pooled(), trng.into_rings());
    assert!((0.48..0.52).contains(&ones(&gather(2_048, |bits| pooled.read(bits)))));
    assert!(ones(&gather(256, |bits| tap.read(bits))) > 0.8);
}

#[test]
fn a_reset_is_reported_and_a_restart_keeps_the_slower_interval() {
    let (bench, _) = bench(8);
    let [mut tap, ..] = taps(&bench, CONFIG);
    tap.slow_down();
    bench.reset_core();
    assert_eq!(tap.read(&mut [0; 4]), Err(Error::Reset));
    tap.restart();
    assert_eq!(bench.core_registers().read(0x114), 1);
    gather(64, |bits| tap.read(bits));
}

#[test]
fn the_test_pattern_never_passes_for_noise() {
    let (bench, _) = bench(9);
    let [mut tap, ..] = taps(&bench, CONFIG);
    bench.core_registers().write(0x10C, 0);
    bench.core_registers().write(0x10C, 0b101);
    bench.run(1_000);
    assert_eq!(tap.read(&mut [0; 4]), Err(Error::Reset));
}

#[test]
fn registers_of_all_zeros_or_all_ones_give_no_samples() {
    for value in [0, u32::MAX] {
        let (bench, _) = bench(10);
        let [mut tap, ..] = taps(&bench, CONFIG);
        bench.core_registers().stick(Some(value));
        assert_eq!(tap.read(&mut [0; 4]), Err(Error::NotFound));
        assert_eq!(open(&bench, CONFIG).err(), Some(Error::NotFound));
    }
}

#[test]
fn the_self_test_catches_a_broken_data_line() {
    #[derive(Clone)]
    struct Broken(Port);
    impl Registers for Broken {
        fn read(&self, offset: usize) -> u32 {
            self.0.read(offset) | u32::from(offset == 0x404) << 8
        }
        fn write(&self, offset: usize, value: u32) {
            self.0.write(offset, value);
        }
    }
    let (bench, _) = bench(11);
    let trng = Trng::new(Broken(bench.core_registers()), CONFIG, &mut bench.delay());
    assert_eq!(trng.err(), Some(Error::SelfTest));
}
