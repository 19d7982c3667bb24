//! Any samples, driver behaviour and order of calls: the pool neither panics nor hangs, serves
//! nothing before enough samples have passed, and nothing after it has failed.

#![no_main]

use std::cell::Cell;

use libfuzzer_sys::fuzz_target;
use trng_pool::health::StandardTests;
use trng_pool::{Claim, Error, Format, NoiseError, Pool, Seed, Source};

const fn claim(format: Format, millibits: u16) -> Claim {
    match Claim::new(format, millibits) {
        Ok(claim) => claim,
        Err(_) => panic!(),
    }
}

const CLAIMS: [Claim; 8] = [
    Claim::packed_bits(500),
    Claim::packed_bits(1000),
    Claim::packed_bits(59),
    claim(Format::PackedLsbFirst, 300),
    Claim::samples(1, 500),
    Claim::samples(3, 1200),
    Claim::samples(8, 118),
    Claim::FULL_ENTROPY,
];

fuzz_target!(|data: &[u8]| {
    if let Ok(seed) = Seed::from_bytes(data) {
        assert_eq!(seed.as_bytes(), data);
    }
    if let [choice, script @ ..] = data {
        let claim = CLAIMS[usize::from(choice & 7)];
        chunking_changes_nothing(claim, script, usize::from(choice >> 3) + 1);
        run(claim, script);
    }
});

fn chunking_changes_nothing(claim: Claim, samples: &[u8], len: usize) {
    let whole = StandardTests::new(claim).feed(samples);
    let mut tests = StandardTests::new(claim);
    let pieces = samples.chunks(len).filter_map(|piece| tests.feed(piece));
    assert_eq!(
        pieces.map(|alarm| alarm.level).max(),
        whole.map(|alarm| alarm.level)
    );
}

/// Each step is two bytes: a call, and how the drivers behave during it.
fn run(claim: Claim, script: &[u8]) {
    let (behaviour, delivered, state) = (Cell::new(0u8), Cell::new(0), Cell::new(1u64));
    // The bytes left in this call for a driver that runs dry.
    let ready = Cell::new(0usize);
    let read = |samples: &mut [u8]| {
        let how = behaviour.get();
        let len = match how % 8 {
            0 => 0,
            1 if how == 1 => return Err(NoiseError::Permanent),
            1 => return Err(NoiseError::Transient),
            2 => samples.len().min(how.into()),
            5 => samples.len().min(ready.get()),
            _ => samples.len(),
        };
        ready.update(|bytes| bytes.saturating_sub(len));
        for sample in &mut samples[..len] {
            state.update(|x| x.wrapping_mul(6364136223846793005).wrapping_add(1));
            let noise = (state.get() >> 56) as u8;
            *sample = match how % 8 {
                3 => noise | how,
                4 => script[delivered.get() % script.len()],
                _ => noise,
            };
            delivered.update(|bytes| bytes + 1);
        }
        Ok(len)
    };
    let sources = [(); 2].map(|()| Source::from_fn(&read, claim).with_patience(4));
    let mut pool = Pool::new_lean(sources).with_reseed_interval(3);
    let packed = matches!(
        claim.format(),
        Format::PackedMsbFirst | Format::PackedLsbFirst
    );
    let (mut failure, mut tapped): (Option<Error>, _) = (None, 0);

    for (at, &[call, how]) in script.as_chunks().0.iter().enumerate().take(64) {
        behaviour.set(how);
        ready.set(usize::from(how / 8) * 12);
        let before = delivered.get();
        let rest = &script[2 * at..];
        let index = usize::from(call >> 7);
        let mut out = [0xaa; 24];
        let served = match call % 8 {
            0 => Some(pool.fill(&mut out)),
            1 => Some(pool.fill_fresh(&mut out)),
            other => {
                match other {
                    2 => _ = pool.poll(),
                    3 => _ = pool.self_test(),
                    4 => pool.add_entropy(rest),
                    5 => _ = pool.sources_mut()[index].read_tested(&mut out),
                    6 => _ = pool.sources_mut()[index].capture(&mut out),
                    _ => {
                        delivered.update(|bytes| bytes + rest.len());
                        _ = pool.feed(index, rest);
                    }
                }
                None
            }
        };
        if let Some(result) = served {
            assert_eq!(result.is_err(), out == [0; 24]);
            assert!(
                failure.is_none_or(|why| result == Err(why)),
                "output from a failed pool"
            );
        }
        assert!(failure.is_none() || (pool.failure() == failure && !pool.is_ready()));
        failure = pool.failure();

        // Every seed took 320 bits at the claimed rate, from samples that were neither for
        // start-up nor handed to the caller. Those two may be the same samples.
        if matches!(call % 8, 5 | 6) {
            tapped += delivered.get() - before;
        }
        let per_byte = if packed { 8 } else { 1 };
        let samples = (delivered.get() * per_byte).saturating_sub((tapped * per_byte).max(1024));
        let millibits = samples * usize::from(claim.millibits());
        assert!(pool.seeds() as usize * 320_000 <= millibits);
        assert!(pool.seeds() > 0 || !pool.is_ready());
    }
}
