//! The tests on the walk that steps up for a one and down for a zero.

use super::goodness_of_fit;
use crate::special::{normal_cdf, normal_two_sided};

/// The excursion tests need this many cycles (2.14.4). The other bound, 0.005 times the root of
/// the length, is lower for every length allowed.
const LEAST_CYCLES: usize = 500;

pub(super) struct Walk {
    steps: i32,
    end: i32,
    lowest: i32,
    highest: i32,
    cycles: usize,
    /// Visits to -9 ... 9.
    visits: [usize; 19],
    /// For -4 ... 4, the cycles with 0, 1, ... 5 or more visits.
    cycles_by_visits: [[usize; 6]; 9],
}

impl Walk {
    pub(super) fn new(bits: &[bool]) -> Self {
        let (mut at, mut lowest, mut highest, mut cycles) = (0i32, 0, 0, 0);
        let (mut visits, mut before) = ([0; 19], [0; 19]);
        let mut cycles_by_visits = [[0; 6]; 9];
        for (step, &bit) in bits.iter().enumerate() {
            at += 2 * i32::from(bit) - 1;
            (lowest, highest) = (at.min(lowest), at.max(highest));
            if at.abs() <= 9 {
                visits[(at + 9) as usize] += 1;
            }
            if at == 0 || step == bits.len() - 1 {
                cycles += 1;
                for (classes, state) in cycles_by_visits.iter_mut().zip(5..) {
                    classes[usize::min(visits[state] - before[state], 5)] += 1;
                }
                before = visits;
            }
        }
        Self {
            steps: bits.len() as i32,
            end: at,
            lowest,
            highest,
            cycles,
            visits,
            cycles_by_visits,
        }
    }

    pub(super) fn frequency(&self) -> f64 {
        normal_two_sided(f64::from(self.end) / f64::from(self.steps).sqrt())
    }

    pub(super) fn runs(&self, bits: &[bool]) -> f64 {
        let n = f64::from(self.steps);
        let ones = (n + f64::from(self.end)) / (2.0 * n);
        // 2.3.4, step 2: a sequence this unbalanced fails outright.
        if (ones - 0.5).abs() > 2.0 / n.sqrt() {
            return 0.0;
        }
        let changes = bits.iter().zip(&bits[1..]).filter(|(a, b)| a != b).count();
        let rate = 2.0 * ones * (1.0 - ones);
        normal_two_sided(((changes + 1) as f64 - n * rate) / (n.sqrt() * rate))
    }

    pub(super) fn cumulative_sums(&self) -> Vec<f64> {
        let from = |origin: i32| {
            let distance = (self.highest - origin).max(origin - self.lowest);
            let scale = f64::from(distance) / f64::from(self.steps).sqrt();
            let phi = |multiple: i32| normal_cdf(f64::from(multiple) * scale);
            let ratio = self.steps / distance;
            let sum = |first: i32, shift: i32| -> f64 {
                let terms = first / 4..=(ratio - 1) / 4;
                let term = |k| phi(4 * k + shift + 1) - phi(4 * k + shift - 1);
                terms.map(term).sum()
            };
            (1.0 - sum(1 - ratio, 0) + sum(-3 - ratio, 2)).clamp(0.0, 1.0)
        };
        vec![from(0), from(self.end)]
    }

    pub(super) fn excursions(&self) -> Option<Vec<f64>> {
        self.each_state(4, |state| {
            // 3.14: a cycle reaches the state, and later leaves it for good, with this probability.
            let leave = 0.5 / f64::from(state.abs());
            let probabilities = [0, 1, 2, 3, 4, 5].map(|visits| match visits {
                0 => 1.0 - leave,
                5 => leave * (1.0 - leave).powi(4),
                _ => leave * leave * (1.0 - leave).powi(visits - 1),
            });
            goodness_of_fit(&self.cycles_by_visits[(state + 4) as usize], &probabilities)
        })
    }

    pub(super) fn excursions_variant(&self) -> Option<Vec<f64>> {
        self.each_state(9, |state| {
            let (visits, cycles) = (self.visits[(state + 9) as usize] as f64, self.cycles as f64);
            normal_two_sided((visits - cycles) / (cycles * f64::from(4 * state.abs() - 2)).sqrt())
        })
    }

    fn each_state(&self, reach: i32, test: impl Fn(i32) -> f64) -> Option<Vec<f64>> {
        let states = (-reach..0).chain(1..=reach);
        (self.cycles >= LEAST_CYCLES).then(|| states.map(test).collect())
    }
}
