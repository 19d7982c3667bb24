//! Linked and inspected, never run: the "device" is whatever the compiler cannot see through.

#![no_std]
#![no_main]

use core::hint::black_box;

use trng_pool::{Claim, Error, Format, Pool, Source};

#[cfg(feature = "lean")]
type Profile = trng_pool::profile::Blake2sLean;
#[cfg(not(feature = "lean"))]
type Profile = trng_pool::profile::Sha256Drbg;

const RING: Claim = Claim::packed_bits(500);

fn run() -> Result<(), Error> {
    // A claim made at run time, as the C library's is, must need no floating point either.
    let claim = Claim::new(Format::PackedMsbFirst, black_box(500)).unwrap_or(RING);
    let source = Source::from_fn(|samples| Ok(black_box(samples).len()), claim);
    let mut pool = Pool::<_, Profile>::with_profile(source);
    let mut key = [0; 32];
    pool.self_test()?;
    pool.add_entropy(black_box(&key));
    pool.fill(black_box(&mut key))
}

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    loop {
        _ = black_box(run());
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
