//! The pool as its users see it.

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;
use trng_pool::{Claim, Pool, Source};

#[test]
fn both_profiles_start_and_serve() {
    let source = || Source::from_rng(ChaCha8Rng::seed_from_u64(1), Claim::packed_bits(500));
    let (mut a, mut b) = ([0; 32], [0; 32]);
    Pool::start(source()).unwrap().fill(&mut a).unwrap();
    Pool::start_lean(source()).unwrap().fill(&mut b).unwrap();
    assert_ne!(a, b);
}
