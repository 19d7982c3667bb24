//! Prints the bit rate of the raw path through the real driver, as JSON.

use pl_drivers::Error;
use pl_drivers::trng::{Config, Trng};

const CYCLES: u64 = 400_000;

/// Raw bits that reach the caller in a cycle, from all four taps.
fn bits_per_cycle(interval: u16) -> Result<f64, Error> {
    let (bench, _) = pl_sim_trng::bench(1);
    let config = Config::new(interval).with_fixed_interval();
    let mut taps = Trng::new(bench.core_registers(), config, &mut bench.delay())?.into_rings();
    let (start, mut bytes) = (bench.cycles(), 0);
    // What gathered during the start-up must not count.
    taps.iter_mut().for_each(|tap| tap.restart());
    while bench.cycles() - start < CYCLES {
        for tap in &mut taps {
            bytes += tap.read(&mut [0; 256])?;
        }
    }
    Ok((8 * bytes) as f64 / (bench.cycles() - start) as f64)
}

fn main() -> Result<(), Error> {
    // The shortest interval at which no sample is lost.
    let mut rates = (1..=64).map(|interval| (interval, bits_per_cycle(interval)));
    let (interval, rate) = rates
        .find(|(_, rate)| *rate != Err(Error::Overflow))
        .ok_or(Error::Overflow)?;
    let figures = serde_json::json!({
        "trng_raw_bits_per_cycle": rate?,
        "trng_raw_interval_cycles": interval,
    });
    println!("{figures}");
    Ok(())
}
