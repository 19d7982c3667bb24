//! Waiting, driver errors, several sources, and the two ways past the conditioner.

use std::future::{pending, ready};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rand_core::Rng;
use trng_pool::health::{State, Test};
use trng_pool::{Claim, Error, NoiseError, Pool, Source};

use crate::common::{Mode, device, random, rng};

const RING: Claim = Claim::packed_bits(500);

const BROKEN: [(Mode, Error, u32); 5] = [
    (Mode::NeverReady, Error::Stalled, 1000),
    (Mode::Error(NoiseError::Transient), Error::Device, 8),
    (Mode::Overlong, Error::Device, 8),
    (Mode::Error(NoiseError::Permanent), Error::DeviceFailed, 1),
    (Mode::Stuck, Error::Health(Test::RepetitionCount), 1),
];

#[test]
fn each_broken_source_gives_its_own_error_after_bounded_work_and_no_output() {
    for claim in [RING, Claim::samples(4, 2000), Claim::FULL_ENTROPY] {
        for (mode, error, reads) in BROKEN {
            for direct in [false, true] {
                let (noise, controls) = device(1, mode);
                let mut pool = Pool::new(Source::new(noise, claim).with_patience(1000));
                let mut draw = |out: &mut [u8]| {
                    if direct {
                        pool.sources_mut().read_tested(out)
                    } else {
                        pool.fill(out)
                    }
                };
                let mut out = [0xaa; 40];
                assert_eq!(draw(&mut out), Err(error));
                assert_eq!((out, controls.reads.get()), ([0; 40], reads));

                controls.mode.set(Mode::Good);
                assert_eq!(
                    draw(&mut out),
                    if error.is_final() { Err(error) } else { Ok(()) }
                );
                assert_eq!(out == [0; 40], error.is_final());
            }
        }
    }
}

#[test]
fn a_transient_fault_restarts_the_driver() {
    let (noise, controls) = device(1, Mode::Error(NoiseError::Transient));
    assert_eq!(
        Pool::start(Source::new(noise, RING)).unwrap_err(),
        Error::Device
    );
    assert_eq!(controls.restarts.get(), 8);
}

#[test]
fn a_pool_outlives_all_but_its_last_source() {
    for (mode, error, _) in BROKEN {
        let [(a, first), (b, second)] = [1, 2].map(|seed| device(seed, Mode::Good));
        let sources = [a, b].map(|noise| Source::new(noise, RING).with_patience(50));
        let mut pool = Pool::start(sources).unwrap();
        first.mode.set(mode);
        (0..20).for_each(|_| pool.reseed().unwrap());
        let failed = pool.source(0).unwrap().status().state == State::Failed(error);
        assert_eq!(failed, error.is_final());

        second.mode.set(Mode::Stuck);
        assert_eq!(pool.reseed(), Err(error));
        assert_eq!(pool.failure().is_some(), error.is_final());
    }
}

#[test]
fn rings_of_unequal_speed_are_still_compared() {
    let sources = [Mode::Good, Mode::Trickle].map(|mode| Source::new(device(1, mode).0, RING));
    assert_eq!(
        Pool::start(sources).unwrap_err(),
        Error::Health(Test::CrossCorrelation)
    );
}

#[test]
fn credit_adds_up_across_sources() {
    // 102 bits a window: two sources take two windows each, after their start-up window.
    let [(a, controls), (b, _)] = [1, 2].map(|seed| device(seed, Mode::Good));
    let claim = Claim::packed_bits(100);
    Pool::start_lean((Source::new(a, claim), Source::new(b, claim))).unwrap();
    assert_eq!(controls.bytes.get(), 3 * 128);
}

#[test]
fn the_on_demand_test_reaches_every_source() {
    let [(a, _), (b, slow)] = [1, 2].map(|seed| device(seed, Mode::Good));
    let mut pool =
        Pool::start((Source::new(a, RING), Source::new(b, Claim::FULL_ENTROPY))).unwrap();
    slow.mode.set(Mode::Trickle);
    let before = slow.bytes.get();
    pool.self_test().unwrap();
    assert!(slow.bytes.get() - before >= 1024);
    assert_eq!(pool.source(1).unwrap().status().state, State::Healthy);

    slow.mode.set(Mode::Stuck);
    pool.self_test().unwrap();
    assert!(matches!(
        pool.source(1).unwrap().status().state,
        State::Failed(_)
    ));
}

#[test]
fn polling_never_waits_and_keeps_fill_from_reading() {
    let (noise, controls) = device(1, Mode::Trickle);
    let mut pool = Pool::new(Source::new(noise, RING)).with_reseed_interval(100);
    let mut polls = 0;
    while !pool.poll().unwrap() {
        polls += 1;
        assert!(controls.reads.get() <= 2 * polls);
    }
    for _ in 0..1000 {
        let reads = controls.reads.get();
        pool.fill(&mut [0; 8]).unwrap();
        assert_eq!(controls.reads.get(), reads);
        assert!(pool.poll().unwrap());
    }
    assert!(pool.seeds() > 10);
}

#[test]
fn tested_samples_skip_start_up_and_failed_windows_and_never_repeat() {
    let mut stream = random(1, 8 * 512);
    stream[3 * 512 + 100..][..5].fill(9);
    let mut rest = stream.iter().copied();
    let read = |samples: &mut [u8]| {
        Ok(samples
            .iter_mut()
            .take(50)
            .zip(&mut rest)
            .map(|(to, from)| *to = from)
            .count())
    };
    let mut source = Source::from_fn(read, Claim::FULL_ENTROPY);

    let mut out = [0; 600];
    source.read_tested(&mut out).unwrap();
    assert_eq!(out[..512], stream[2 * 512..3 * 512]);
    assert_eq!(out[512..], stream[6 * 512..][..88]);
    source.read_tested(&mut out[..10]).unwrap();
    assert_eq!(out[..10], stream[7 * 512..][..10]);
}

#[test]
fn samples_of_an_unfinished_read_earn_the_pool_nothing() {
    let (stream, ready) = (std::cell::RefCell::new(rng(1)), std::cell::Cell::new(0));
    let read = |samples: &mut [u8]| {
        let len = samples.len().min(ready.get());
        ready.update(|ready| ready - len);
        stream.borrow_mut().fill_bytes(&mut samples[..len]);
        Ok(len)
    };
    let mut pool = Pool::new_lean(Source::from_fn(read, RING).with_patience(3));
    assert_eq!(pool.poll(), Ok(false));

    // The start-up window, and all but one word of the next.
    ready.set(128 + 124);
    let stalled = pool.sources_mut().read_tested(&mut [0; 128]);
    assert_eq!(stalled, Err(Error::Stalled));
    ready.set(4);
    assert_eq!(pool.fill(&mut [0; 32]), Err(Error::Stalled));
    ready.set(124);
    assert_eq!(pool.fill(&mut [0; 32]), Ok(()));
}

#[test]
fn the_tap_gives_raw_samples_and_no_credit() {
    let (noise, controls) = device(1, Mode::Trickle);
    let mut source = Source::new(noise, RING).with_patience(5);
    let mut out = [0; 1001];
    source.capture(&mut out).unwrap();
    assert_eq!(out[..], random(1, 1001));
    assert_eq!((source.status().windows, source.status().credit), (0, 0));

    controls.mode.set(Mode::Stuck);
    assert!(source.read_tested(&mut out).is_err());
    source.capture_restart(&mut out).unwrap();
    assert_eq!((out, controls.restarts.get()), ([0xff; 1001], 1));

    controls.mode.set(Mode::NeverReady);
    assert_eq!(source.capture(&mut out), Err(Error::Stalled));
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    let mut context = Context::from_waker(Waker::noop());
    let mut poll = |_| match future.as_mut().poll(&mut context) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    };
    (0..1000).find_map(&mut poll).expect("the future hangs")
}

#[test]
fn async_waits_are_bounded() {
    let (noise, controls) = device(1, Mode::NeverReady);
    let mut pool = Pool::new(Source::new(noise, RING).with_patience(10));
    let mut pauses = 0;
    assert_eq!(
        block_on(pool.ready(async || pauses += 1)),
        Err(Error::Stalled)
    );
    assert_eq!(pauses, 9);
    controls.mode.set(Mode::Trickle);
    assert_eq!(block_on(pool.ready(async || ())), Ok(()));
    assert!(pool.is_ready());
}

#[test]
fn an_async_driver_feeds_the_pool_or_says_why_not() {
    let mut pool = Pool::new(Source::fed(Claim::FULL_ENTROPY));
    let never = async |_: &mut [u8]| pending().await;
    assert_eq!(
        block_on(pool.feed_from(0, never, ready(()))),
        Err(Error::Stalled)
    );
    let failing = async |_: &mut [u8]| Err(NoiseError::Transient);
    assert_eq!(
        block_on(pool.feed_from(0, failing, pending::<()>())),
        Err(Error::Device)
    );

    let mut rng = rng(1);
    let good = async |buffer: &mut [u8]| {
        rng.fill_bytes(buffer);
        Ok(())
    };
    assert_eq!(block_on(pool.feed_from(0, good, pending::<()>())), Ok(()));
    assert!(pool.is_ready());

    let stuck = async |buffer: &mut [u8]| {
        buffer.fill(0);
        Ok(())
    };
    let error = Error::Health(Test::RepetitionCount);
    assert_eq!(
        block_on(pool.feed_from(0, stuck, pending::<()>())),
        Err(error)
    );
    assert_eq!(pool.fill(&mut [0; 1]), Err(error));
}
