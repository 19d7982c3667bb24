//! `trng-stream BYTES`: writes the output of a pool on the four simulated rings.
//!
//! The rings' noise is seeded, so these bytes are for statistical tests and never for keys.

use std::error::Error;
use std::io::Write;

use pl_drivers::trng::{Config, Trng};
use trng_pool::{Claim, Pool, Source};

/// The output of one seed. Thousands of seeds would take the simulation minutes.
const BYTES_PER_SEED: usize = 4_096;

fn main() -> Result<(), Box<dyn Error>> {
    let argument = std::env::args().nth(1).ok_or("usage: trng-stream BYTES")?;
    let mut left: usize = argument.parse()?;

    let (bench, _) = pl_sim_trng::bench(1);
    let config = Config::new(pl_sim_trng::INTERVAL);
    let rings = Trng::new(bench.core_registers(), config, &mut bench.delay())?.into_rings();
    let mut pool = Pool::start(rings.map(|ring| Source::new(ring, Claim::packed_bits(500))))?;
    while left > 0 {
        let chunk = &mut [0; BYTES_PER_SEED][..left.min(BYTES_PER_SEED)];
        pool.reseed()?;
        pool.fill(chunk)?;
        std::io::stdout().write_all(chunk)?;
        left -= chunk.len();
    }
    Ok(std::io::stdout().flush()?)
}
