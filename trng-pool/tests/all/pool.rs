//! Credit, seeds and output.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use trng_pool::health::Test;
use trng_pool::profile::{Blake2sLean, Profile, Sha256Drbg};
use trng_pool::{Claim, Error, LeanPool, Pool, Source, Sources, noise::Fed};

use crate::common::{Mode, device, random};

const RING: Claim = Claim::packed_bits(500);

pub(crate) fn draw<S: Sources, P: Profile>(pool: &mut Pool<S, P>) -> Result<[u8; 32], Error> {
    let mut out = [0; 32];
    pool.fill(&mut out).map(|()| out)
}

/// Every sample reaches the generator, in the construction that the manual states.
#[test]
fn a_pool_gives_its_source_back_as_it_stands_and_the_source_its_driver() {
    let pool = Pool::start(Source::new(trng_pool::model::Ring::new(1), RING)).unwrap();
    let (status, samples) = (pool.sources().status(), pool.sources().noise().samples());
    let source = pool.into_sources();
    assert!(status.windows > 0 && source.status().windows == status.windows);
    assert_eq!(source.into_noise().samples(), samples);
}

#[test]
fn output_is_hmac_drbg_of_the_hashed_samples() {
    let mac = |key: &[u8], parts: &[&[u8]]| {
        let mac = Hmac::<Sha256>::new_from_slice(key).unwrap();
        mac.chain_update(parts.concat())
            .finalize()
            .into_bytes()
            .to_vec()
    };
    let samples = random(1, 3 * 128);
    let (nonce, entropy) = (
        Sha256::digest(&samples[..256]),
        Sha256::digest(&samples[256..]),
    );
    let (mut key, mut value) = (vec![0; 32], vec![1; 32]);
    for round in 0..2 {
        key = mac(&key, &[&value, &[round], &entropy, &nonce]);
        value = mac(&key, &[&value]);
    }
    let mut pool = Pool::start(Source::new(device(1, Mode::Trickle).0, RING)).unwrap();
    assert_eq!(draw(&mut pool).unwrap()[..], mac(&key, &[&value]));
}

#[test]
fn no_sample_earns_credit_before_its_window_has_passed() {
    // Start-up, then whole windows up to 320 bits.
    for (claim, needed) in [
        (RING, 2 * 128),
        (Claim::packed_bits(312), 3 * 128),
        (Claim::packed_bits(313), 2 * 128),
        (Claim::samples(1, 500), 2 * 1024),
        (Claim::samples(8, 200), (2 + 4) * 512),
        (Claim::FULL_ENTROPY, 3 * 512),
    ] {
        let mut pool = Pool::new_lean(Source::fed(claim));
        for byte in random(1, needed) {
            assert_eq!(draw(&mut pool), Err(Error::NeedsEntropy), "{claim:?}");
            pool.feed(0, &[byte]).unwrap();
        }
        assert!(draw(&mut pool).is_ok(), "{claim:?}");
    }
}

#[test]
fn samples_in_one_seed_earn_nothing_towards_the_next() {
    let mut pool = Pool::new_lean([RING; 2].map(Source::fed));
    let slow = random(1, 3 * 128);
    pool.feed(0, &slow[..255]).unwrap();
    pool.feed(1, &random(2, 256)).unwrap();
    assert_eq!(pool.seeds(), 1);
    pool.feed(0, &slow[255..256]).unwrap();
    assert_eq!((pool.seeds(), pool.sources()[0].status().credit), (1, 0));
    pool.feed(0, &slow[256..]).unwrap();
    assert_eq!(pool.seeds(), 2);
    assert_eq!(pool.feed(2, &slow), Err(Error::NoSuchSource));
}

#[test]
fn an_alarm_forfeits_unspent_credit() {
    let mut pool = Pool::new_lean(Source::fed(Claim::packed_bits(250)));
    let mut samples = random(1, 3 * 128);
    samples[300..316].fill(0);
    pool.feed(0, &samples[..256]).unwrap();
    assert_eq!(pool.sources().status().credit, 256);
    pool.feed(0, &samples[256..]).unwrap();
    assert_eq!(
        (pool.sources().status().credit, pool.is_ready()),
        (0, false)
    );
}

fn failure_is_final<P: Profile>() {
    let mut pool = Pool::<_, P>::with_profile(Source::fed(RING));
    pool.feed(0, &random(1, 1024)).unwrap();
    let seed = pool.next_seed().unwrap();
    let error = Err(Error::Health(Test::RepetitionCount));
    assert_eq!(pool.feed(0, &[0; 16]), error);

    assert_eq!(pool.feed(0, &random(2, 1024)), error);
    assert_eq!(pool.add_trusted_entropy(&random(3, 80), 640), error);
    assert_eq!(pool.restore_trusted_seed(seed, |_| Ok::<_, ()>(())), error);
    assert_eq!(pool.self_test(), error);
    *pool.sources_mut() = Source::fed(RING);
    let mut out = [1; 32];
    assert_eq!((pool.fill(&mut out), out), (error, [0; 32]));
    assert_eq!(pool.fill(&mut []), error);
}

#[test]
fn nothing_revives_a_failed_pool() {
    failure_is_final::<Sha256Drbg>();
    failure_is_final::<Blake2sLean>();
}

#[test]
fn a_seed_serves_its_interval_and_no_more() {
    let (noise, controls) = device(1, Mode::Good);
    let mut pool = Pool::start(Source::new(noise, RING).with_patience(3))
        .unwrap()
        .with_reseed_interval(3);
    controls.mode.set(Mode::NeverReady);
    draw(&mut pool).unwrap();
    // Three requests, of which only two could be served.
    let mut long = vec![1; 2 * 65536 + 1];
    assert_eq!(pool.fill(&mut long), Err(Error::Stalled));
    assert!(long.iter().all(|&byte| byte == 0));
    controls.mode.set(Mode::Good);
    (0..7).for_each(|_| _ = draw(&mut pool).unwrap());
    assert_eq!(pool.seeds(), 4);
}

#[test]
fn prediction_resistance_counts_only_new_samples() {
    let (noise, controls) = device(1, Mode::Good);
    let source = Source::new(noise, Claim::packed_bits(100));
    let mut pool = Pool::start_lean(source).unwrap().with_reseed_interval(2);
    draw(&mut pool).unwrap();
    (0..3).for_each(|_| assert!(pool.poll().unwrap()));
    assert_eq!(pool.sources().status().credit, 307);
    let before = controls.bytes.get();
    pool.fill_fresh(&mut [0; 32]).unwrap();
    assert_eq!(controls.bytes.get() - before, 4 * 128);
}

fn outside_bytes<P: Profile>(bytes_to_start: usize) {
    let run = |early: &[u8], late: &[u8]| {
        let mut pool = Pool::<_, P>::with_profile(());
        pool.add_entropy(early);
        let trusted = random(1, bytes_to_start);
        pool.add_trusted_entropy(&trusted[1..], u32::MAX).unwrap();
        assert_eq!(draw(&mut pool), Err(Error::NeedsEntropy));
        pool.add_trusted_entropy(&trusted[..1], 8).unwrap();
        pool.add_entropy(late);
        draw(&mut pool).unwrap()
    };
    let plain = run(&[], &[]);
    assert_eq!(plain, run(&[], &[]));
    assert_ne!(plain, run(&random(2, 100_000), &[]));
    assert_ne!(plain, run(&[], &[0]));
}

#[test]
fn outside_bytes_change_the_output_and_earn_credit_only_if_trusted() {
    outside_bytes::<Sha256Drbg>(80);
    outside_bytes::<Blake2sLean>(40);
}

#[test]
fn trusted_bytes_reach_the_output_only_in_a_whole_seed() {
    let run = |seed, len| {
        let mut pool = Pool::new_lean(());
        pool.add_trusted_entropy(&random(1, 40), 320).unwrap();
        for byte in random(seed, len) {
            pool.add_trusted_entropy(&[byte], 8).unwrap();
        }
        draw(&mut pool).unwrap()
    };
    assert_eq!(run(2, 39), run(3, 39));
    assert_ne!(run(2, 40), run(3, 40));
}

#[test]
fn a_dead_pool_wants_no_entropy() {
    let mut pool = Pool::new_lean(Source::fed(RING));
    assert!(pool.wants_entropy());
    assert!(pool.feed(0, &[0; 128]).is_err());
    assert!(!pool.wants_entropy());
}

#[test]
fn a_replayed_seed_is_refused() {
    let mut pool = Pool::new_lean(()).with_reseed_interval(1);
    pool.add_trusted_entropy(&random(1, 40), 320).unwrap();
    draw(&mut pool).unwrap();
    assert_eq!(
        pool.add_trusted_entropy(&random(1, 40), 320),
        Err(Error::RepeatedSeed)
    );
    assert_eq!(draw(&mut pool), Err(Error::NeedsEntropy));
}

fn never_repeats<P: Profile>() {
    let mut pool = Pool::<_, P>::with_profile(Source::new(device(1, Mode::Good).0, RING));
    let mut seen = std::collections::HashSet::new();
    for len in (0..3000).map(|request| request % 130) {
        let mut out = vec![0; len];
        pool.fill(&mut out).unwrap();
        assert!(out.rchunks_exact(8).all(|word| seen.insert(word.to_vec())));
    }
}

#[test]
fn output_of_any_length_never_repeats() {
    never_repeats::<Sha256Drbg>();
    never_repeats::<Blake2sLean>();
}

#[test]
fn debug_output_is_the_same_for_different_secrets() {
    let text = |seed| {
        let mut pool =
            Pool::start(Source::new(device(seed, Mode::Good).0, Claim::FULL_ENTROPY)).unwrap();
        format!("{:?} {pool:?} {:?}", pool.next_seed(), pool.sources())
    };
    assert_eq!(text(1), text(2));
}

#[test]
fn a_pool_is_small_and_can_be_a_static() {
    static POOL: LeanPool<Source<Fed>> = Pool::new_lean(Source::fed(RING));
    assert!(!POOL.is_ready());
    assert!(size_of_val(&POOL) <= 480, "{}", size_of_val(&POOL));
    assert!(
        size_of::<Pool<Source<Fed>>>() <= 512,
        "{}",
        size_of::<Pool<Source<Fed>>>()
    );
}
