//! The phase model of Baudet, Lubicz, Micolod and Tassiaux, with its faults.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// One ring. Phases are in the ring's periods, and times in clock cycles.
#[derive(Clone, Debug)]
pub struct Ring {
    /// Periods in a clock cycle.
    pub frequency: f64,
    /// The variance that the phase gains in a cycle.
    pub jitter: f64,
    /// What `jitter` is multiplied by in every cycle; below one for a ring that ages.
    pub ageing: f64,
    /// The part of a period for which the ring is sampled as high.
    pub duty: f64,
    /// An injected signal's frequency, and how hard it pulls the phase towards its own.
    pub injection: Option<(f64, f64)>,
    phase: f64,
    injected_phase: f64,
    rng: Xoshiro256PlusPlus,
}

impl Ring {
    /// A ring with gates of 185 ps under a 100 MHz clock. It gathers a variance of 0.28 in four
    /// cycles, which takes a real ring thousands: the simulation has no time for that.
    pub(crate) fn healthy(stages: u8, seed: u64) -> Self {
        Self {
            frequency: 10_000.0 / (2.0 * 185.0 * f64::from(stages)),
            jitter: 0.07,
            ageing: 1.0,
            duty: 0.5,
            injection: None,
            phase: 0.0,
            injected_phase: 0.0,
            rng: SeedableRng::seed_from_u64(seed << 8 | u64::from(stages)),
        }
    }

    /// One clock cycle. Returns the ring's level and that of the ring divided by 32.
    pub(crate) fn step(&mut self) -> (bool, bool) {
        if let Some((frequency, pull)) = self.injection {
            self.phase -= pull * (TAU * (self.phase - self.injected_phase)).sin();
            self.injected_phase = (self.injected_phase + frequency).fract();
        }
        self.jitter *= self.ageing;
        self.phase += self.frequency + self.jitter.sqrt() * self.normal();
        self.phase -= 32.0 * (self.phase / 32.0).floor();
        (self.phase.fract() < self.duty, self.phase >= 16.0)
    }

    /// The sum of four uniform values, scaled to variance one. Several cycles make a sample, and
    /// their sum is as good as normal.
    fn normal(&mut self) -> f64 {
        let bits = self.rng.next_u64();
        let sum: u32 = (0..4).map(|i| u32::from((bits >> (16 * i)) as u16)).sum();
        (f64::from(sum) / 65_535.0 - 2.0) * 3f64.sqrt()
    }
}
