//! A ring oscillator with jitter, bias, injection, locking and ageing, for tests.
//!
//! It is driven by a seeded generator: **it holds no entropy**, and shows what the health tests
//! catch, never what a real ring delivers.
//!
//! The phase, in cycles, advances by ν + √Q·N(0, 1) between samples, and the bit is 1 for the first
//! `duty` of each cycle (Baudet, Lubicz, Micolod and Tassiaux's model of oscillator-based
//! generators).
//!
//! ```
//! use trng_pool::{Claim, Error, Pool, Source, health::Test, model::Ring};
//!
//! const CLAIM: Claim = Claim::packed_bits(500);
//! assert!(Pool::start(Source::new(Ring::new(1), CLAIM)).is_ok());
//!
//! let quiet = Ring::new(1).with_jitter(0.0001);
//! assert_eq!(Pool::start(Source::new(quiet, CLAIM)).unwrap_err(), Error::Health(Test::Lag));
//! ```

extern crate std;

use core::f64::consts::{FRAC_1_PI, PI, TAU};
use std::boxed::Box;

use rand_chacha::ChaCha8Rng;
use rand_core::{Rng, SeedableRng};

use crate::{Noise, NoiseError};

/// The adaptive sampler can halve the rate this often.
const SLOWDOWN_LIMIT: u8 = 4;
const FIRST_PHASE: f64 = 0.125;

/// A sampled ring oscillator. As [`Noise`] it gives [`Format::PackedMsbFirst`](crate::Format).
#[derive(Debug)]
pub struct Ring {
    rng: ChaCha8Rng,
    phase: f64,
    cycles: f64,
    jitter: f64,
    duty: f64,
    decay: f64,
    /// What it is pulled towards, and the share of the phase difference removed at each sample.
    master: Option<(Box<Ring>, f64)>,
    slowdowns: u8,
    samples: u64,
}

impl Ring {
    /// A healthy ring: ν = 1/π, Q = 0.25 and an even duty cycle, worth 0.987 bits a sample.
    pub fn new(seed: u64) -> Self {
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            phase: FIRST_PHASE,
            cycles: FRAC_1_PI,
            jitter: 0.25,
            duty: 0.5,
            decay: 1.0,
            master: None,
            slowdowns: 0,
            samples: 0,
        }
    }

    /// Sets ν, the ring's cycles between samples. Only the fraction matters.
    #[must_use]
    pub fn with_cycles(self, cycles: f64) -> Self {
        Self { cycles, ..self }
    }

    /// Sets Q, the variance of the phase gained between samples, in cycles squared.
    #[must_use]
    pub fn with_jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// Sets the share of ones. At 0 or 1 the ring is stuck.
    #[must_use]
    pub fn with_duty(self, duty: f64) -> Self {
        Self { duty, ..self }
    }

    /// Halves the jitter every so many samples.
    #[must_use]
    pub fn with_ageing(self, half_life: f64) -> Self {
        Self {
            decay: 0.5f64.powf(half_life.recip()),
            ..self
        }
    }

    /// Pulls the phase towards a clean signal of this many `cycles` a sample. `strength`, from 0 to
    /// 1, is the share of the difference removed before each sample.
    #[must_use]
    pub fn with_injection(self, cycles: f64, strength: f64) -> Self {
        self.locked_to(Self::new(0).with_cycles(cycles).with_jitter(0.0), strength)
    }

    /// Pulls the phase towards that of `master`. For a locked pair, build the master twice from one
    /// seed: each ring then looks healthy alone.
    #[must_use]
    pub fn locked_to(self, master: Ring, strength: f64) -> Self {
        Self {
            master: Some((Box::new(master), strength)),
            ..self
        }
    }

    /// The next sample.
    pub fn sample(&mut self) -> bool {
        let intervals = f64::from(1u32 << self.slowdowns);
        self.phase += intervals * self.cycles + (intervals * self.jitter).sqrt() * self.gaussian();
        if let Some((master, strength)) = &mut self.master {
            master.sample();
            let difference = self.phase - master.phase;
            self.phase -= *strength * (difference - difference.round());
        }
        self.phase -= self.phase.floor();
        self.jitter *= self.decay;
        self.samples += 1;
        self.phase < self.duty
    }

    /// The samples taken so far.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The model's min-entropy a sample, in bits, for an observer who knows the previous phase. It
    /// holds for a free ring with an even duty cycle.
    pub fn min_entropy(&self) -> f64 {
        let jitter = self.jitter * f64::from(1u32 << self.slowdowns);
        let series: f64 = (0..1000)
            .map(|j| {
                let odd = f64::from(2 * j + 1);
                (-1f64).powi(j) / odd * (-2.0 * (PI * odd).powi(2) * jitter).exp()
            })
            .sum();
        -(0.5 + 2.0 / PI * series).min(1.0).log2()
    }

    /// Box and Muller's transform.
    fn gaussian(&mut self) -> f64 {
        let mut uniform = || (f64::from(self.rng.next_u32()) + 0.5) / 2f64.powi(32);
        (-2.0 * uniform().ln()).sqrt() * (TAU * uniform()).cos()
    }
}

impl Noise for Ring {
    fn read(&mut self, samples: &mut [u8]) -> Result<usize, NoiseError> {
        samples.fill_with(|| (0..8).fold(0, |byte, _| byte << 1 | u8::from(self.sample())));
        Ok(samples.len())
    }

    /// A real ring starts from the same phase every time; its jitter is new.
    fn restart(&mut self) {
        self.phase = FIRST_PHASE;
    }

    fn slow_down(&mut self) -> bool {
        let possible = self.slowdowns < SLOWDOWN_LIMIT;
        self.slowdowns += u8::from(possible);
        if let Some((master, _)) = &mut self.master {
            master.slowdowns = self.slowdowns;
        }
        possible
    }
}
