//! Nothing random is left in a pool's memory after drop.

#![allow(unsafe_code, reason = "it reads memory that has been given up")]

use std::collections::HashSet;
use std::mem::MaybeUninit;

use trng_pool::profile::{Blake2sLean, Profile, Sha256Drbg};
use trng_pool::{Claim, Pool, Source};

use crate::common::random;

/// Counters and cutoffs hold zeros or repeats; keys, hash states and samples do not.
fn looks_random<T>(place: &MaybeUninit<T>) -> bool {
    // SAFETY: the bytes are allocated. Padding is read as whatever the machine holds there.
    let byte = |i| unsafe { place.as_ptr().cast::<u8>().add(i).read_volatile() };
    let bytes: Vec<u8> = (0..size_of::<T>()).map(byte).collect();
    (bytes.windows(24)).any(|run| run.iter().collect::<HashSet<_>>().len() >= 22)
}

#[inline(never)]
fn drop_in_mid_window<P: Profile>(claim: Claim) {
    let mut place = Box::new(MaybeUninit::zeroed());
    let pool = place.write(Pool::<_, P>::with_profile(Source::fed(claim)));
    pool.feed(0, &random(1, 8192 + 100)).unwrap();
    pool.fill(&mut [0; 32]).unwrap();
    assert!(looks_random(&place), "the search misses a live secret");
    // SAFETY: it was written above, and from here on is only read as bytes.
    unsafe { place.assume_init_drop() };
    assert!(!looks_random(&place), "{claim:?}");
}

#[test]
fn a_pool_leaves_no_key_and_no_sample() {
    for claim in [Claim::FULL_ENTROPY, Claim::packed_bits(500)] {
        for case in [
            drop_in_mid_window::<Sha256Drbg>,
            drop_in_mid_window::<Blake2sLean>,
        ] {
            // Or what others left on the stack would be copied into the unused parts of a new pool.
            zeroize::zeroize_stack::<{ 1 << 16 }>();
            case(claim);
        }
    }
}
