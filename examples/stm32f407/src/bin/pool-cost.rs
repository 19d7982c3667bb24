//! Counts the instructions for adding 32 bytes to the BLAKE2s pool and drawing 32.

#![no_std]
#![no_main]

use core::hint::black_box;

use emulator::{HostNoise, report};
use trng_pool::{Claim, Pool, Source};

core::arch::global_asm!(include_str!("../memory.s"), options(raw));

emulator::entry!(main);

fn main() -> ! {
    let Ok(mut pool) = Pool::start_lean(Source::new(HostNoise, Claim::FULL_ENTROPY)) else {
        emulator::fail("the host gave no noise");
    };
    let (pool, mut bytes) = (black_box(&mut pool), [7; 32]);
    report("seeded", b"");
    pool.add_entropy(black_box(&bytes));
    if pool.fill(black_box(&mut bytes)).is_err() {
        emulator::fail("the pool failed");
    }
    report("drawn", b"");
    emulator::exit()
}
