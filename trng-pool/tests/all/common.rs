//! Drivers that the tests steer.

use std::cell::Cell;
use std::rc::Rc;

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};
use trng_pool::{Noise, NoiseError};

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn random(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng(seed).fill_bytes(&mut bytes);
    bytes
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Mode {
    #[default]
    Good,
    /// One word, then nothing, in turn.
    Trickle,
    NeverReady,
    Error(NoiseError),
    Stuck,
    /// Says that it wrote more than it was asked for.
    Overlong,
}

#[derive(Default)]
pub(crate) struct Controls {
    pub(crate) mode: Cell<Mode>,
    pub(crate) reads: Cell<u32>,
    pub(crate) bytes: Cell<usize>,
    pub(crate) restarts: Cell<u32>,
}

/// While good, it delivers the bytes of `random(seed, ..)`.
pub(crate) struct Device(ChaCha8Rng, Rc<Controls>);

pub(crate) fn device(seed: u64, mode: Mode) -> (Device, Rc<Controls>) {
    let controls = Rc::new(Controls {
        mode: mode.into(),
        ..Controls::default()
    });
    (Device(rng(seed), controls.clone()), controls)
}

impl Noise for Device {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        let Self(rng, controls) = self;
        assert_eq!(samples.len() % 4, 0, "asked for part of a word");
        controls.reads.update(|reads| reads + 1);
        let len = match controls.mode.get() {
            Mode::Good | Mode::Stuck => samples.len(),
            Mode::Trickle => 4 * (controls.reads.get() as usize % 2),
            Mode::NeverReady => 0,
            Mode::Error(error) => return Err(error),
            Mode::Overlong => return Ok(samples.len() + 1),
        };
        match controls.mode.get() {
            Mode::Stuck => samples.fill(0xff),
            _ => rng.fill_bytes(&mut samples[..len]),
        }
        controls.bytes.update(|bytes| bytes + len);
        Ok(len)
    }

    fn restart(&mut self) {
        self.1.restarts.update(|restarts| restarts + 1);
    }
}
