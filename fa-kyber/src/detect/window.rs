//! Mean and standard deviation over a sliding window, in constant space and time.
//!
//! The window is three finished blocks and the one being filled. Each block is summarised by
//! Welford's recurrence, and the summaries are joined by the pairwise formula of Chan, Golub and
//! LeVeque. Old samples leave when their block is dropped. Nothing is ever subtracted, so no
//! rounding error outlives its block, however many samples pass.

use super::sqrt;
use crate::Config;
use crate::saved::saved;

const BLOCKS: usize = 4;

/// The statistics of `LANES` series that are sampled together.
#[derive(Clone, Debug)]
pub(super) struct Window<const LANES: usize> {
    /// Newest first.
    blocks: [[Moments; LANES]; BLOCKS],
    counts: [u16; BLOCKS],
    /// How many samples finish a block; 0 until the first arrives.
    block_len: u16,
}

/// The mean of some samples, and the sum of their squared distances from it.
#[derive(Clone, Copy, Debug)]
struct Moments {
    mean: f32,
    squares: f32,
}

saved!(Window<1>: blocks, counts, block_len);
saved!(Window<5>: blocks, counts, block_len);
saved!(Moments: mean, squares);

/// What a window says about one series.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stats {
    pub(super) mean: f32,
    pub(super) sigma: f32,
}

impl Moments {
    const ZERO: Self = Self {
        mean: 0.0,
        squares: 0.0,
    };

    /// Joins `added` samples to the `count` summarised here. For one sample this is Welford's step.
    fn join(&mut self, count: u32, other: Self, added: u32) {
        if added > 0 {
            let share = added as f32 / (count + added) as f32;
            let delta = other.mean - self.mean;
            self.mean += delta * share;
            self.squares += other.squares + delta * delta * share * count as f32;
        }
    }
}

impl<const LANES: usize> Window<LANES> {
    pub(super) const fn new() -> Self {
        Self {
            blocks: [[Moments::ZERO; LANES]; BLOCKS],
            counts: [0; BLOCKS],
            block_len: 0,
        }
    }

    pub(super) fn len(&self) -> u32 {
        self.counts.iter().map(|&count| u32::from(count)).sum()
    }

    pub(super) fn stats(&self, lane: usize) -> Stats {
        let (mut all, mut count) = (Moments::ZERO, 0);
        for (block, &added) in self.blocks.iter().zip(&self.counts) {
            all.join(count, block[lane % LANES], added.into());
            count += u32::from(added);
        }
        Stats {
            mean: all.mean,
            sigma: sqrt(all.squares / (count.max(2) - 1) as f32),
        }
    }

    /// Adds the same sample `times` times.
    pub(super) fn push(&mut self, config: &Config, sample: [f32; LANES], mut times: u32) {
        // The window holds between three and four blocks' worth.
        let shortest = config.min_window.div_ceil(BLOCKS as u16 - 1).max(1);
        let longest = (config.max_window / BLOCKS as u16).max(shortest);
        if self.block_len == 0 {
            self.block_len = (shortest * 2).min(longest);
        }
        // After this many rounds the window holds nothing but `sample`.
        for _ in 0..=BLOCKS {
            let added = times.min(self.block_len.saturating_sub(self.counts[0]).into());
            for (moments, mean) in self.blocks[0].iter_mut().zip(sample) {
                moments.join(self.counts[0].into(), Moments { mean, squares: 0.0 }, added);
            }
            self.counts[0] += added as u16;
            times -= added;
            if self.counts[0] < self.block_len {
                break;
            }
            let len = self.block_len;
            let len = if self.is_steady() {
                len.saturating_add(len.div_ceil(4))
            } else {
                len / 2
            };
            self.block_len = len.max(shortest).min(longest);
            age(&mut self.blocks, [Moments::ZERO; LANES]);
            age(&mut self.counts, 0);
        }
    }

    /// Whether the newest block has about the mean and the spread of the whole window.
    fn is_steady(&self) -> bool {
        (0..LANES).all(|lane| {
            let (Stats { mean, sigma }, newest) = (self.stats(lane), self.blocks[0][lane]);
            let spread = sqrt(newest.squares / f32::from(self.counts[0]));
            (newest.mean - mean).abs().max((spread - sigma).abs()) <= sigma / 2.0
        })
    }
}

/// Drops the oldest item and puts `newest` first.
fn age<T: Copy>(items: &mut [T; BLOCKS], newest: T) {
    *items = [newest, items[0], items[1], items[2]];
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use rand_chacha::ChaCha8Rng;
    use rand_core::{Rng, SeedableRng};

    use super::*;

    /// Uniform noise with a standard deviation of 2.
    fn noise(rng: &mut ChaCha8Rng) -> f32 {
        (rng.next_u32() as f32 / 2f32.powi(32) - 0.5) * 48f32.sqrt()
    }

    /// Compares the window with two passes over the samples that it claims to hold.
    fn agrees_with_two_passes(samples: u64) {
        let mut rng = ChaCha8Rng::seed_from_u64(samples);
        let (mut window, mut recent) = (Window::new(), VecDeque::from([0.0; 2000]));
        for index in 1..=samples {
            // A huge burst leaves rounding error behind in any method that subtracts.
            let sample = if index % 9973 == 5000 {
                1e9
            } else {
                100.0 + noise(&mut rng)
            };
            window.push(&Config::DEFAULT, [sample], 1);
            recent.pop_back();
            recent.push_front(f64::from(sample));
            if index % (samples / 500) == 0 {
                let held = || recent.iter().take(window.len() as usize);
                let count = f64::from(window.len());
                let mean = held().sum::<f64>() / count;
                let sigma =
                    (held().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
                let stats = window.stats(0);
                assert!(
                    (f64::from(stats.mean) / mean - 1.0).abs() < 1e-5,
                    "{stats:?} {mean}"
                );
                assert!(
                    (f64::from(stats.sigma) / sigma - 1.0).abs() < 1e-5,
                    "{stats:?} {sigma}"
                );
                assert!((500..=2000).contains(&window.len()));
            }
        }
    }

    #[test]
    fn a_million_samples_leave_no_drift() {
        agrees_with_two_passes(1_000_000);
    }

    #[test]
    #[ignore = "run by `cargo xtask soak policy`"]
    fn a_billion_samples_leave_no_drift() {
        agrees_with_two_passes(1_000_000_000);
    }

    #[test]
    fn the_window_grows_on_a_steady_link_and_shrinks_on_a_changing_one() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let mut window = Window::new();
        for _ in 0..86_400 {
            window.push(&Config::DEFAULT, [noise(&mut rng)], 1);
        }
        assert!(window.len() >= 1500);
        assert!((window.stats(0).sigma - 2.0).abs() < 0.1);
        for index in 0..5000 {
            window.push(&Config::DEFAULT, [index as f32 + noise(&mut rng)], 1);
        }
        assert!((500..700).contains(&window.len()));
    }

    #[test]
    fn a_run_of_samples_at_once_is_the_same_as_one_by_one() {
        let mut at_once = Window::new();
        at_once.push(&Config::DEFAULT, [9.0], 300);
        let mut singly = at_once.clone();
        at_once.push(&Config::DEFAULT, [1.0], 400);
        (0..400).for_each(|_| singly.push(&Config::DEFAULT, [1.0], 1));
        assert_eq!(at_once.counts, singly.counts);
        assert!((at_once.stats(0).sigma - singly.stats(0).sigma).abs() < 1e-4);
        at_once.push(&Config::DEFAULT, [1.0], u32::MAX);
        assert_eq!(at_once.stats(0).sigma, 0.0);
    }
}
