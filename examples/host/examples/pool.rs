//! `trng-pool` on its own: health-tested random bytes, and none once the source has died.

use std::cell::Cell;

use trng_pool::health::Test;
use trng_pool::{Claim, Error, NoiseError, Pool, Source};

/// Half a bit of min-entropy in each raw bit. On a device, take it from `pqlink entropy assess`.
const RING: Claim = Claim::packed_bits(500);

fn main() -> Result<(), Error> {
    // The operating system stands in for the ring oscillator that firmware would read here.
    let stuck = Cell::new(false);
    let read = |bits: &mut [u8]| {
        if stuck.get() {
            bits.fill(0);
        } else {
            getrandom::fill(bits).map_err(|_| NoiseError::Transient)?;
        }
        Ok(bits.len())
    };
    let mut pool = Pool::start(Source::from_fn(read, RING))?;

    let mut nonce = [0; 16];
    pool.fill(&mut nonce)?;
    println!("nonce: {:032x}", u128::from_be_bytes(nonce));
    if let Some(run) = pool.sources().watermark(Test::RepetitionCount) {
        let (peak, alarm) = (run.peak, run.cutoff.intermittent);
        println!("longest run: {peak} bits, alarm at {alarm}");
    }

    stuck.set(true);
    if let Err(error) = pool.fill_fresh(&mut nonce) {
        println!("with the source stuck: {error}");
    }
    Ok(())
}
