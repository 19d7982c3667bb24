//! Generators of every `rand_core` version, as sources and as consumers.

use trng_pool::{Claim, Error, Pool, Source};

use crate::common::{Mode, device, rng};
use crate::pool::draw;

const CLAIM: Claim = Claim::FULL_ENTROPY;

#[test]
fn pools_chain_through_every_version_and_a_closure() {
    let (noise, controls) = device(1, Mode::Good);
    let first = Pool::start(Source::new(noise, CLAIM))
        .unwrap()
        .with_reseed_interval(1);
    let second = Pool::start(Source::from_rng_0_6(first, CLAIM))
        .unwrap()
        .with_reseed_interval(1);
    let third = Pool::start(Source::from_rng_0_9(second, CLAIM))
        .unwrap()
        .with_reseed_interval(1);
    let mut fourth = Pool::start(Source::from_rng(third, CLAIM))
        .unwrap()
        .with_reseed_interval(1);
    let read = |out: &mut [u8]| match fourth.fill(out) {
        Ok(()) => Ok(out.len()),
        Err(_) => Err(trng_pool::NoiseError::Permanent),
    };
    let mut last = Pool::start(Source::from_fn(read, CLAIM)).unwrap();
    draw(&mut last).unwrap();

    controls.mode.set(Mode::Stuck);
    assert_eq!(last.reseed(), Err(Error::DeviceFailed));
}

#[test]
fn every_version_gives_the_same_words() {
    let pool = || Pool::start_lean(Source::from_rng(rng(1), CLAIM)).unwrap();
    let word = u64::from_le_bytes(*draw(&mut pool()).unwrap().first_chunk().unwrap());
    assert_eq!(rand_core::TryRng::try_next_u64(&mut pool()), Ok(word));
    assert_eq!(
        rand_core_0_9::TryRngCore::try_next_u32(&mut pool()),
        Ok(word as u32)
    );
    assert_eq!(rand_core_0_6::RngCore::next_u64(&mut pool()), word);
}

#[test]
#[should_panic(expected = "no random bytes")]
fn the_infallible_calls_of_0_6_panic_rather_than_lie() {
    rand_core_0_6::RngCore::next_u32(&mut Pool::new(()));
}

#[test]
fn a_weak_generator_is_mixed_in_but_can_neither_seed_nor_stop_a_pool() {
    let mut alone = Pool::new(Source::from_weak_rng(rng(1)));
    (0..20).for_each(|_| assert_eq!(draw(&mut alone), Err(Error::NeedsEntropy)));

    let beside = |seed, mode| {
        let weak = Source::new(device(seed, mode).0, CLAIM).uncredited();
        draw(&mut Pool::start((weak, Source::from_rng(rng(9), CLAIM))).unwrap()).unwrap()
    };
    assert_ne!(beside(1, Mode::Good), beside(2, Mode::Good));
    assert_ne!(beside(1, Mode::Good), beside(1, Mode::Stuck));
}
