//! The command's random generator.

use anyhow::{Context, Result};
use trng_pool::noise::FromFn;
use trng_pool::{Claim, NoiseError, Pool, Source};

/// The operating system's generator, health-tested and conditioned as a device's would be.
pub(crate) type Generator = Pool<Source<FromFn<fn(&mut [u8]) -> Result<usize, NoiseError>>>>;

pub(crate) fn generator() -> Result<Generator> {
    let read: fn(&mut [u8]) -> _ = |bytes| {
        getrandom::fill(bytes)
            .map(|()| bytes.len())
            .map_err(|_| NoiseError::Transient)
    };
    Pool::start(Source::from_fn(read, Claim::whitened(4000)))
        .context("the operating system's random generator is unusable")
}
