//! The speed of `trng-pool`: its standard tests beside a bitwise reference, and the whole pool.

use std::cell::Cell;
use std::hint::black_box;

use bench::{Figures, least_ns};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use trng_pool::health::{Level, StandardTests, Test};
use trng_pool::profile::{Blake2sLean, Profile, Sha256Drbg};
use trng_pool::{Claim, Pool, Source};

const RING: Claim = Claim::packed_bits(500);
const ROUNDS: u32 = 25;
/// What a pool asks of a driver at once.
const READ_LEN: usize = 128;

/// The same two tests, a bit at a time. It is branch-free, as a branch on noise would mostly
/// measure the branch predictor.
#[derive(Default)]
struct Bitwise {
    last: u32,
    run: u32,
    ones: u32,
    seen: u32,
}

impl Bitwise {
    fn feed(&mut self, bytes: &[u8]) -> Option<Level> {
        let (mut longest, mut most) = (0, 0);
        for &byte in bytes {
            for place in (0..8).rev() {
                let bit = u32::from(byte >> place & 1);
                self.run = self.run * u32::from(bit == self.last) + 1;
                self.last = bit;
                self.ones += bit;
                longest = self.run.max(longest);
            }
            self.seen += 8;
            most = most.max(self.ones).max(self.seen - self.ones);
            if self.seen == 1024 {
                (self.ones, self.seen) = (0, 0);
            }
        }
        level(Test::RepetitionCount, longest).max(level(Test::AdaptiveProportion, most))
    }
}

fn level(test: Test, count: u32) -> Option<Level> {
    let cutoff = RING.cutoff(test)?;
    if count >= cutoff.permanent.into() {
        Some(Level::Permanent)
    } else {
        (count >= cutoff.intermittent.into()).then_some(Level::Intermittent)
    }
}

fn main() {
    let mut noise = vec![0; 1 << 20];
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut noise);
    let mut figures = Figures::default();
    standard_tests(&noise, &mut figures);
    whole_pool::<Sha256Drbg>("pool", &noise, &mut figures);
    whole_pool::<Blake2sLean>("lean_pool", &noise, &mut figures);
    figures.print();
}

fn mbps(bytes: usize, ns: f64) -> f64 {
    8000.0 * bytes as f64 / ns
}

fn standard_tests(noise: &[u8], figures: &mut Figures) {
    // The two must agree, on alarms as well, before their speeds mean anything.
    let mut faulty = noise.to_vec();
    for (index, stretch) in faulty.chunks_mut(4099).enumerate() {
        stretch[..index % 20].fill(0);
    }
    for len in [1, 7, READ_LEN, 1000] {
        let (mut ours, mut reference) = (StandardTests::new(RING), Bitwise::default());
        for piece in faulty.chunks(len) {
            assert_eq!(
                ours.feed(piece).map(|alarm| alarm.level),
                reference.feed(piece)
            );
        }
    }

    let (mut ours, mut reference) = (StandardTests::new(RING), Bitwise::default());
    let pieces = || black_box(noise).chunks(READ_LEN);
    let ns = least_ns(
        ROUNDS,
        1,
        &mut [
            &mut || pieces().for_each(|piece| assert_eq!(ours.feed(piece), None)),
            &mut || pieces().for_each(|piece| assert_eq!(reference.feed(piece), None)),
        ],
    );
    figures.set("health_mbps", mbps(noise.len(), ns[0]));
    figures.set("bitwise_mbps", mbps(noise.len(), ns[1]));
    figures.set("health_vs_bitwise", ns[1] / ns[0]);
}

/// Raw bits through every test, the conditioner and a reseed before each 32 bytes of output; and
/// output alone, in 1 KiB requests at the default reseed interval.
fn whole_pool<P: Profile>(name: &str, noise: &[u8], figures: &mut Figures) {
    const CALLS: u32 = 1000;
    let taken = Cell::new(0);
    let read = |samples: &mut [u8]| {
        samples.copy_from_slice(&noise[taken.get() % noise.len()..][..samples.len()]);
        taken.update(|taken| taken + samples.len());
        Ok(samples.len())
    };
    let mut pool = Pool::<_, P>::with_profile(Source::from_fn(read, RING));
    pool.reseed().unwrap();

    taken.set(0);
    let mut fresh = || pool.fill_fresh(black_box(&mut [0; 32])).unwrap();
    let ns = least_ns(ROUNDS, CALLS, &mut [&mut fresh])[0];
    let raw = taken.get() / (ROUNDS * CALLS) as usize;
    figures.set(format!("{name}_raw_mbps"), mbps(raw, ns));
    figures.set(format!("{name}_fresh_mbps"), mbps(32, ns));

    let mut bulk = || pool.fill(black_box(&mut [0; 1024])).unwrap();
    let ns = least_ns(ROUNDS, 1024, &mut [&mut bulk])[0];
    figures.set(format!("{name}_output_mbps"), mbps(1024, ns));
}
